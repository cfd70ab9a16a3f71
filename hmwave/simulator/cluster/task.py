"""What a scheduler runs on a compute node, as a module with the arguments FOLDER NUMBER."""

import json
import sys
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from hmwave.errors import HmwaveError, listing
from hmwave.simulator.cluster.queues import Task
from hmwave.simulator.inputs.fingerprint import fingerprint
from hmwave.simulator.inputs.run_inputs import Inputs
from hmwave.simulator.local.pool import run_here
from hmwave.simulator.readers import Reading
from hmwave.simulator.requests import Request
from hmwave.simulator.results.inspector import Inspector
from hmwave.simulator.results.journal import Journal, Writer
from hmwave.simulator.simulator_settings import SimulatorSettings


class Orders(BaseModel):
    """All that a task needs besides its requests, so that it never opens the run file."""

    model_config = ConfigDict(defer_build=True)

    settings: SimulatorSettings
    readings: dict[str, Reading]
    config_dir: Path
    root: Path
    study_id: str
    files: dict[str, str]  # the simulator's fingerprint when this job was submitted


def perform(folder: Path, number: int) -> None:
    try:
        requests = [Request(*row) for row in json.loads((folder / f"{number}.json").read_bytes())]
        orders = Orders.model_validate_json((folder / "orders.json").read_bytes())
    except FileNotFoundError:  # withdrawn while it was queued; another task has these runs
        return
    now = fingerprint(orders.settings, orders.config_dir, orders.root)
    if changed := sorted({name for name, _ in now.items() ^ orders.files.items()}):
        raise HmwaveError(f"{listing(changed)} changed after this job was submitted")
    started = folder / f"{number}.started"
    started.touch()
    try:
        run_here(
            Inputs(orders.settings, orders.config_dir),
            Inspector(orders.settings, orders.readings, orders.root),
            requests,
            Writer(Journal(orders.root, orders.study_id), Task(folder.name, number).name),
            jobs=1,
            progress=lambda _: None,
            patient=True,
        )
    except HmwaveError:
        started.unlink()  # no one run is to blame
        raise


if __name__ == "__main__":
    try:
        perform(Path(sys.argv[1]), int(sys.argv[2]))
    except (HmwaveError, OSError) as error:
        sys.exit(f"hmwave: {error}")

"""What a scheduler runs on a compute node, as a module with the arguments FOLDER NUMBER."""

import json
import sys
from contextlib import closing
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from hmwave.errors import HmwaveError
from hmwave.simulator.cluster.eviction import ConfirmingWriter, Evicted
from hmwave.simulator.cluster.queue import Task
from hmwave.simulator.inputs.edit_watch import EditWatch
from hmwave.simulator.inputs.fingerprint import SimulatorFiles
from hmwave.simulator.inputs.run_inputs import Inputs
from hmwave.simulator.local.pool import Pool
from hmwave.simulator.readers import Reading
from hmwave.simulator.requests import Request
from hmwave.simulator.results.inspector import Inspector
from hmwave.simulator.results.journal import Journal
from hmwave.simulator.simulator_settings import SimulatorSettings

_WATCH_SECONDS = 300.0  # a thousand tasks may be asking one shared disk


class Orders(BaseModel):
    """All that a task needs besides its requests, so that it never opens the run file."""

    model_config = ConfigDict(defer_build=True)

    settings: SimulatorSettings
    readings: dict[str, Reading]
    config_dir: Path
    root: Path
    study_id: str
    files: dict[str, str]  # the simulator's fingerprint when this job was submitted
    simulator: str  # its digest


def perform(folder: Path, number: int) -> None:
    try:
        requests = [Request(*row) for row in json.loads((folder / f"{number}.json").read_bytes())]
        orders = Orders.model_validate_json((folder / "orders.json").read_bytes())
    except FileNotFoundError:  # withdrawn while it was queued; another task has these runs
        return
    settings, home, root = orders.settings, orders.config_dir, orders.root
    watch = EditWatch(
        SimulatorFiles(settings, home, root, installed=False), orders.files, _WATCH_SECONDS
    )
    journal = Journal(root, orders.study_id, orders.simulator)
    writer = ConfirmingWriter(journal, Task(folder.name, number).name)
    inputs, inspector = Inputs(settings, home), Inspector(settings, orders.readings, root)
    started = folder / f"{number}.started"
    started.touch()
    try:
        with closing(Pool(inputs, inspector, writer, watch, jobs=1)) as pool:
            pool.assign(requests, patient=True)
            pool.wait(writer.release_if_due)
    except HmwaveError as error:
        if not isinstance(error, Evicted):
            started.unlink()  # no one run is to blame
        raise


if __name__ == "__main__":
    try:
        perform(Path(sys.argv[1]), int(sys.argv[2]))
    except (HmwaveError, OSError) as error:
        sys.exit(f"hmwave: {error}")

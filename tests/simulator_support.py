"""Small simulators, and ways to drive them, for the simulator tests."""

import json
import time
from pathlib import Path

from hmwave.simulator.cluster import task
from hmwave.simulator.execution_settings import ExecutionSettings
from hmwave.simulator.readers import Reading
from hmwave.simulator.requests import Request
from hmwave.simulator.simulation import Simulation
from hmwave.simulator.simulator_settings import SimulatorSettings

# A folder of scripts that stands for a queue.
FAKE_SCHEDULER = {
    "submit": '#!/bin/sh\ncp "$2" queue/$1 && [ ! -e refuse ]',
    "list": '#!/bin/sh\n[ ! -e down ] && for n in $(ls queue); do echo "id.$n me $n R"; done',
    "cancel": "#!/bin/sh\nrm queue/${1#id.}",
}
COMMANDS = {"submit": "./submit {{name}} {{script}}", "list": "./list", "cancel": "./cancel {{id}}"}


def queued_jobs(folder):
    return sorted((folder / "queue").iterdir(), key=lambda job: job.name[-3:])


def run_job(folder, job):
    task.perform(folder / "study.runs/jobs" / job.name[:-3], int(job.name[-3:]))
    job.unlink(missing_ok=True)


def run_queued(folder, count=None):
    for job in queued_jobs(folder)[:count]:
        run_job(folder, job)


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        if text.startswith("#!"):
            (folder / name).chmod(0o755)


def write_study(script, files=None, keys=None, folder=Path(), **sections):
    """study.yaml, whose simulator is a shell script that gets the parameter `a` and the run_id."""
    config = {
        "simulator": {"command": "sh m.sh {{a}} {{run_id}}"} | (keys or {}),
        "parameters": {"a": [0, 1]},
        "outputs": {"y": {"observed": 0.5, "sd": 0.05}},
        "waves": {"runs": 10},
        "execution": {"jobs": 1},
    }
    text = json.dumps(config | sections, indent=1)
    write_files(folder, {"m.sh": script, "study.yaml": text} | (files or {}))


def simulation(folder, files=None, outputs=None, execution=None, study="study", **settings):
    write_files(folder, files or {})
    readings = {name: Reading(**keys) for name, keys in (outputs or {"y": {}}).items()}
    execution = ExecutionSettings(**(execution or {}))
    runs = folder / "study.runs"
    return Simulation(SimulatorSettings(**settings), execution, readings, folder, runs, study)


def requests(count, attempt=1):
    """The parameter `a` of each is its run_id."""
    return [Request(n, attempt, 100 + n, {"a": n}) for n in range(1, count + 1)]


def advance(sim, asked, jobs=2, wait=True, patient=True, progress=lambda done, total: None):
    sim.advance(asked, jobs=jobs, wait=wait, progress=progress, patient=patient)
    return sim.collect(asked)


def run_one(sim, **parameters):
    (result,) = advance(sim, [Request(1, 1, 7, parameters or {"a": 1})])
    return result


def ys(results):
    return [result.outputs.get("y") for result in results]


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


def lines(file):
    return file.read_text().split() if file.exists() else []


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False

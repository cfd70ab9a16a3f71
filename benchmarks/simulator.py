"""What hmwave adds to the cost of a simulator. Exits 1 if a target is missed.

Each figure is for the whole of `hmwave run-wave --stop-after simulate`: starting, designing,
running, reading and storing. Times are the best of --repeats.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

HMWAVE = [sys.executable, "-m", "hmwave"]
COMMAND_RUNS, MOST_RATIO = 3000, 3.0
BATCH_RUNS, MOST_GROWTH, MOST_MEGABYTES = (25_000, 100_000), 1.25, 1000
NAMES = [f"p{number}" for number in range(10)]
OUTPUTS = [f"y{number}" for number in range(10)]
# Output k is parameter k.
AWK = f"""BEGIN {{ FS = OFS = ","; print "run_id,{",".join(OUTPUTS)}" > results }}
NR > 1 {{ print $1, {", ".join(f"${column}" for column in range(3, 13))} > results }}
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.wall:6.2f} s wall {self.cpu:6.2f} s CPU {self.megabytes:5.0f} MB"


def measure(command: list[str], folder: Path) -> Cost:
    began = time.perf_counter()
    with (folder / "log").open("w") as log:
        child = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        _, status, used = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command} failed:\n{(folder / 'log').read_text()}")
    return Cost(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1000)


def xargs(folder: Path) -> Cost:
    (folder / "values").write_text("".join(f"{run}\n" for run in range(COMMAND_RUNS)))
    return measure(["xargs", "-a", "values", "-P2", "-n1", "echo", "y0", "="], folder)


def wave(folder: Path, simulator: dict[str, object], outputs: list[str], runs: int) -> Cost:
    config = {
        "simulator": simulator,
        "parameters": {name: [0, 1] for name in NAMES},
        "outputs": {name: {"observed": 0.5, "sd": 0.1} for name in outputs},
        "waves": {"runs": runs},
        "execution": {"jobs": 2},
    }
    folder = Path(tempfile.mkdtemp(dir=folder))
    (folder / "study.yaml").write_text(json.dumps(config))
    (folder / "model.awk").write_text(AWK)
    measure([*HMWAVE, "init", "study.yaml"], folder)
    cost = measure([*HMWAVE, "run-wave", "study.h5", "--stop-after", "simulate"], folder)
    status = json.loads(subprocess.check_output([*HMWAVE, "status", folder / "study.h5", "--json"]))
    assert (status["runs"], status["failed"]) == (runs, 0), status
    return cost


def commands(folder: Path, repeats: int) -> bool:
    simulator: dict[str, object] = {"command": "echo y0 = {{p0}}"}
    pairs = [(xargs(folder), wave(folder, simulator, ["y0"], COMMAND_RUNS)) for _ in range(repeats)]
    bare, ours = (min(costs) for costs in zip(*pairs, strict=True))
    print(f"{COMMAND_RUNS:7,} commands, xargs -P2 {bare}")
    print(f"{COMMAND_RUNS:7,} commands, hmwave    {ours}")
    ratio = ours.wall / bare.wall
    print(f"ratio {ratio:.2f} (at most {MOST_RATIO:g}); in CPU time {ours.cpu / bare.cpu:.2f}")
    return ratio <= MOST_RATIO


def batches(folder: Path, repeats: int) -> bool:
    simulator = {"command": "awk -v results={{results}} -f model.awk {{design}}", "batch": 5000}
    costs = []
    for runs in BATCH_RUNS:
        costs.append(min(wave(folder, simulator, OUTPUTS, runs) for _ in range(repeats)))
        print(f"{runs:7,} runs in batches     {costs[-1]}")
    small, large = costs
    growth = large.cpu / small.cpu * BATCH_RUNS[0] / BATCH_RUNS[1]
    print(f"CPU time a run grows by a factor of {growth:.2f} (at most {MOST_GROWTH:g})")
    return growth <= MOST_GROWTH and large.megabytes < MOST_MEGABYTES


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as scratch:
        met = [part(Path(scratch), repeats) for part in (commands, batches)]
    sys.exit(0 if all(met) else 1)

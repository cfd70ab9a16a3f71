"""Run hmwave's default settings on a problem, through its commands, and score every wave.

Exits 1 unless every seed reaches a good region within the problem's budget of runs and stays
good to its last wave. A problem without a budget runs for 10 waves and is only reported.
"""

from __future__ import annotations

import argparse
import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from catalogue import PROBLEMS
from reference import Score, truth_of

HERE = Path(__file__).resolve().parent
BUDGETS = json.loads((HERE / "budgets.json").read_text())
RUNS_PER_INPUT = 5  # the wave size; fixed, since smaller waves would save runs for any tool
WAVES_WITHOUT_BUDGET = 10
HEADER = (
    "seed  runs  seconds  claimed volume  true volume"
    "  claimed precision  precision   kept  kept clear"
)


@dataclass(frozen=True)
class Wave:
    """What hmwave claims after a wave, beside the truth. Runs and seconds are totals so far."""

    runs: int
    seconds: float
    claimed_volume: float
    claimed_precision: float | None
    score: Score

    def row(self, seed: int) -> str:
        true = self.score
        claimed = "-" if self.claimed_precision is None else f"{self.claimed_precision:.3f}"
        return (
            f"{seed:4} {self.runs:5} {self.seconds:8.1f} {self.claimed_volume:15.3g}"
            f" {true.volume:12.3g} {claimed:>18} {true.precision:10.3f}"
            f" {true.kept:6.3f} {true.kept_clear:11.3f}"
        )


def is_good(score: Score) -> bool:
    return score.precision >= 0.8 and score.kept >= 0.9 and score.kept_clear >= 0.99


def config(name: str, seed: int) -> dict[str, object]:
    problem, script = PROBLEMS[name], str(HERE / "catalogue.py")
    return {
        "seed": seed,
        "simulator": {
            "command": [sys.executable, script, name, "{{design}}", "{{results}}"],
            "batch": 1000,
        },
        "parameters": dict(problem.ranges),
        "outputs": {n: {"observed": v, "sd": sd} for n, (v, sd) in problem.targets.items()},
        "thresholds": {"implausibility": 3, "rank": 1},
        "waves": {"runs": RUNS_PER_INPUT * len(problem.ranges)},
    }


def waves(hmwave: str, name: str, seed: int) -> Iterator[Wave]:
    """Run one study in a scratch folder, a wave at a time, for as long as asked."""
    problem, truth = PROBLEMS[name], truth_of(name)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def call(*words: str) -> str:
            done = subprocess.run([hmwave, *words], cwd=folder, capture_output=True, text=True)
            if done.returncode:
                reason = done.stderr.strip()[-600:]
                sys.exit(f"hmwave {words[0]} exited {done.returncode}: {reason}")
            return done.stdout

        (folder / "study.yaml").write_text(json.dumps(config(name, seed)))
        points, header = problem.from_unit(truth.unit), ",".join(problem.ranges)
        np.savetxt(folder / "points.csv", points, delimiter=",", header=header, comments="")
        call("init", "study.yaml")
        seconds = 0.0
        while True:
            began = time.perf_counter()
            call("run-wave", "study.h5")
            seconds += time.perf_counter() - began
            status = json.loads(call("status", "study.h5", "--json"))
            call("predict", "study.h5", "points.csv", "-o", "judged.csv")
            with open(folder / "judged.csv", newline="") as judged:
                inside = np.array([row["nroy"] == "true" for row in csv.DictReader(judged)])
            last, score = status["waves"][-1], truth.score(inside)
            yield Wave(status["runs"], seconds, last["nroy_fraction"], last.get("precision"), score)


def runs_to_good(args: argparse.Namespace, seed: int) -> float:
    """Print a row a wave; return the runs from which the region stayed good, or infinity."""
    budget = BUDGETS.get(args.problem)
    count = args.waves or (None if budget else WAVES_WITHOUT_BUDGET)
    first_good, good_waves = np.inf, 0
    for wave in islice(waves(args.hmwave, args.problem, seed), count):
        print(wave.row(seed), flush=True)
        if is_good(wave.score):
            first_good, good_waves = min(first_good, wave.runs), good_waves + 1
        else:
            first_good, good_waves = np.inf, 0
        if count:
            continue
        if good_waves > args.extra or (not good_waves and wave.runs >= args.patience * budget):
            break
    return first_good


def program(name: str) -> str:
    """An absolute path, since studies run elsewhere; this Python's own scripts come first."""
    folders = [str(Path(sys.executable).parent), *os.get_exec_path()]
    found = shutil.which(name, path=os.pathsep.join(folders))
    if found is None:
        raise argparse.ArgumentTypeError(f"no such program: {name}")
    return os.path.abspath(found)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problem", choices=PROBLEMS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--hmwave", type=program, default="hmwave", help="the program to score")
    parser.add_argument("--extra", type=int, default=0, help="waves after the first good one")
    parser.add_argument("--patience", type=float, default=2, help="give up at this many budgets")
    parser.add_argument("--waves", type=int, help="run exactly this many waves, good or not")
    args = parser.parse_args()
    if args.waves is not None and args.waves < 1:
        parser.error("--waves must be at least 1")
    print(HEADER)
    needed = [runs_to_good(args, seed) for seed in args.seeds]
    budget = BUDGETS.get(args.problem)
    print(f"{args.problem}: runs to a good region {needed}, budget {budget or 'none'}")
    return int(budget is not None and max(needed) > budget)


if __name__ == "__main__":
    sys.exit(main())

"""Whole studies with and without `wait_for`, when run times vary tenfold.

    python benchmarks/stragglers.py [SEEDS]

The simulator sleeps for 3 to 30 s, evenly on a log scale, and there is a slot for each run of a
wave, as in an allocation. Regions are scored against the formula, by brute force.
"""

import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from hmwave.study import Study

RUNS, SHORTEST, SHARE = 20, 3.0, 0.7
MOST_RATIO = 0.7
TRUTH, SD = np.array([0.35, 0.6, 0.45, 0.7]), 0.02
FORMULAS = {
    "y1": "a + b * b + 0.3 * sin(7 * c)",
    "y2": "exp(-2 * a * d) + 0.3 * cos(6 * b + 2 * c)",
    "y3": "c * d + 0.4 * sin(5 * a) * b",
}
MODEL = """time=$(awk "BEGIN {{srand($5); print {shortest} * 10 ^ rand()}}"); sleep $time
awk -v a=$1 -v b=$2 -v c=$3 -v d=$4 -v OFMT=%.17g 'BEGIN {{{prints}}}'
"""


def outputs(x: np.ndarray) -> np.ndarray:
    names = dict(zip("abcd", x.T, strict=True)) | {"sin": np.sin, "cos": np.cos, "exp": np.exp}
    return np.column_stack([eval(text, names) for text in FORMULAS.values()])


def misfit(x: np.ndarray) -> np.ndarray:
    return np.abs(outputs(x) - outputs(TRUTH[None])).max(axis=1) / SD


def study(seed: int, share: float) -> list[float]:
    """Seconds, waves, runs, the share of the region that matches, and of clear matches kept."""
    observed = dict(zip(FORMULAS, outputs(TRUTH[None])[0].tolist(), strict=True))
    config = {
        "seed": seed,
        "simulator": {"command": "sh model.sh {{a}} {{b}} {{c}} {{d}} {{seed}}"},
        "parameters": {name: [0, 1] for name in "abcd"},
        "outputs": {name: {"observed": value, "sd": SD} for name, value in observed.items()},
        "waves": {"runs": RUNS},
        "execution": {"jobs": RUNS, "wait_for": share},
    }
    prints = "; ".join(f'print "{name} =", {text}' for name, text in FORMULAS.items())
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.sh").write_text(MODEL.format(shortest=SHORTEST, prints=prints))
        Path(folder, "study.yaml").write_text(json.dumps(config))

        def hmwave(command: str) -> None:
            words = [sys.executable, "-m", "hmwave", *command.split()]
            subprocess.run(words, cwd=folder, check=True, capture_output=True)

        hmwave("init study.yaml")
        start = time.monotonic()
        hmwave("run-wave study.h5 --until-done")
        seconds = time.monotonic() - start
        hmwave("verify study.h5")
        done = Study.open(Path(folder, "study.h5"))
        x = np.random.default_rng(0).random((2_000_000, 4))
        precision = np.mean(misfit(done.config.space.from_unit(done.cloud().unit)) <= 3)
        kept = done.region().contains(x[misfit(x) <= 2]).mean()
        return [seconds, len(done.summaries), done.runs.finished.sum(), precision, kept]


def main(seeds: int) -> bool:
    cases = [(seed, share) for seed in range(1, seeds + 1) for share in (1.0, SHARE)]
    with ThreadPoolExecutor(4) as pool:  # they mostly sleep
        rows = np.array(list(pool.map(lambda case: study(*case), cases))).reshape(seeds, 2, -1)
    print("seed  wait_for  seconds  waves   runs  precision   kept")
    for seed, pair in [*enumerate(rows, 1), ("mean", rows.mean(axis=0))]:
        for share, (seconds, waves, runs, precision, kept) in zip((1, SHARE), pair, strict=True):
            figures = f"{seconds:8.0f} {waves:6.1f} {runs:6.0f} {precision:10.2f} {kept:6.3f}"
            print(f"{seed:>4} {share:9.0%} {figures}")
    whole, early = rows.mean(axis=0)
    print(f"Wall time with wait_for: {early[0] / whole[0]:.2f} of without (at most {MOST_RATIO})")
    as_good = early[3] >= whole[3] - 0.05 and early[4] >= whole[4] - 0.005
    return bool(early[0] <= MOST_RATIO * whole[0] and as_good)


if __name__ == "__main__":
    sys.exit(0 if main(int(sys.argv[1]) if sys.argv[1:] else 6) else 1)

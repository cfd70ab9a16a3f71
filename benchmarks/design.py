"""Designs on samples of a 2-D GP, whose plausible set is -2 < f < 0: python benchmarks/design.py

Prints the runs that bring the mean misclassified area down to each level. The samples have a
squared-exponential kernel or, with --matern, a Matern 5/2 one.
"""

import json
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from studies import finish_wave

from hmwave.parallel import single_threaded_blas
from hmwave.wave.planning import plan
from hmwave.wave.setup import create

SAMPLES, LENGTH, SD = 20, 0.2, 2.0
MATERN = "--matern" in sys.argv
FIRST, BATCH, LAST = 10, 5, 60 + 40 * MATERN
SPACE_FILLING = (10, 20, 30, 40, 50, 60, 80, 100, 120, 160, 240)
AREAS = (0.1, 0.05, 0.02, 0.01, 0.005, 0.002)
GRID = np.random.default_rng(0).random((20_000, 2))


def areas(sample: int, design: str, sizes: list[int]) -> list[float]:
    """After each wave: the share of the square on the wrong side of a probability of one half."""
    rng = np.random.default_rng(sample)
    waves, phases = rng.normal(size=(2, 300)) / LENGTH, rng.uniform(0, 2 * np.pi, 300)
    if MATERN:
        waves *= np.sqrt(5 / rng.chisquare(5, 300))

    def f(x: np.ndarray, _: object = None) -> np.ndarray:
        return SD * np.sqrt(2 / 300) * np.cos(x @ waves + phases).sum(axis=1, keepdims=True)

    config = {
        "seed": sample,
        "parameters": {"a": [0, 1], "b": [0, 1]},
        "outputs": {"f": {"range": [-2, 0]}},
        "waves": {"design": design},
    }
    truth, found = np.abs(f(GRID)[:, 0] + 1) < 1, []
    with tempfile.TemporaryDirectory() as folder, single_threaded_blas():
        path = Path(folder) / "study.yaml"
        path.write_text(json.dumps(config))
        study = create(path, None)
        for size in sizes:
            plan(study, size)
            finish_wave(study, f)
            found.append(np.mean((study.wave().fit.probability(GRID) > 0.5) != truth))
    return found


def curves(sample: int) -> dict[str, list[float]]:
    sizes = [FIRST] + [BATCH] * ((LAST - FIRST) // BATCH)
    return {
        "maximin": [areas(sample, "maximin", [size])[0] for size in SPACE_FILLING],
        **{design: areas(sample, design, sizes) for design in ("entropy", "expected_entropy")},
    }


def main() -> None:
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(curves, range(SAMPLES)))
    needed = {}
    print(f"{'runs to an area of':20}" + "".join(f"{area:8}" for area in AREAS))
    for design in results[0]:
        runs = SPACE_FILLING if design == "maximin" else range(FIRST, LAST + 1, BATCH)
        mean = np.minimum.accumulate(np.mean([result[design] for result in results], axis=0))
        needed[design] = np.interp(-np.log(AREAS), -np.log(mean), runs, right=np.nan)
        print(f"{design:20}" + "".join(f"{count:8.0f}" for count in needed[design]))
    ratios = needed["expected_entropy"] / needed["maximin"]
    print(f"{'ratio (target 0.5)':20}" + "".join(f"{ratio:8.2f}" for ratio in ratios))
    sys.exit(not np.nanmin(ratios) <= 0.5)


if __name__ == "__main__":
    main()

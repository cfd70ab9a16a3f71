"""hmwave's computing time, beside scikit-learn's GP: python benchmarks/speed.py [peer] [large]"""

import json
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.stats import qmc
from yardstick.problems import PROBLEMS

from hmwave.parallel import single_threaded_blas
from hmwave.study import Study

HIV = PROBLEMS["hiv"]
POINTS = 100_000


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Wall seconds, and CPU seconds with those of child processes."""

    def clocks() -> np.ndarray:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu = time.process_time() + children.ru_utime + children.ru_stime
        return np.array([time.perf_counter(), cpu])

    began = clocks()
    work()
    return tuple(clocks() - began)


def hmwave(folder: Path, *arguments: str) -> None:
    command = [sys.executable, "-m", "hmwave", *arguments]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def imported(folder: Path, ranges: dict, targets: dict, x: np.ndarray, y: np.ndarray) -> None:
    outputs = {name: {"observed": value, "sd": sd} for name, (value, sd) in targets.items()}
    (folder / "study.yaml").write_text(json.dumps({"parameters": ranges, "outputs": outputs}))
    header = ",".join([*ranges, *targets])
    np.savetxt(folder / "runs.csv", np.hstack([x, y]), delimiter=",", header=header, comments="")
    hmwave(folder, "init", "study.yaml")
    hmwave(folder, "import", "study.h5", "runs.csv")


def peer(folder: Path) -> bool:
    """200 runs of the hiv problem: 23 inputs and 23 outputs."""
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

    unit = qmc.LatinHypercube(23, rng=1).random(200)
    new = np.random.default_rng(2).random((POINTS, 23))
    y, values = HIV.simulate(HIV.from_unit(unit)), HIV.from_unit(new)
    kernel = ConstantKernel() * RBF(np.ones(23)) + WhiteKernel(1e-4)
    models = [GaussianProcessRegressor(kernel, normalize_y=True) for _ in y.T]
    with warnings.catch_warnings(action="ignore"):
        fit = timed(lambda: [m.fit(unit, column) for m, column in zip(models, y.T, strict=True)])
    blocks = np.array_split(new, 20)
    predict = timed(lambda: [m.predict(x, return_std=True) for m in models for x in blocks])

    imported(folder, HIV.ranges, HIV.targets, HIV.from_unit(unit), y)
    wave = timed(lambda: hmwave(folder, "run-wave", "study.h5"))
    study = Study.open(folder / "study.h5")
    own, region = study.wave().fit, study.region()
    rows = [
        ("run-wave, against a fit", fit, wave, 10),
        ("mean and variance", predict, timed(lambda: own.predict(values)), 5),
        ("deciding NROY", predict, timed(lambda: region.contains(values)), 25),
    ]
    print(f"{'wall (CPU) seconds':26}{'scikit-learn':>16}{'hmwave':>16}{'ratio':>16}  target")
    for name, theirs, ours, target in rows:
        cells = (theirs, ours, np.divide(theirs, ours))
        print(f"{name:26}" + "".join(f"{f'{a:.2f} ({b:.2f})':>16}" for a, b in cells), "", target)
    return all(theirs[0] >= target * ours[0] for _, theirs, ours, target in rows)


def large(folder: Path) -> bool:
    """5,000 runs, 50 inputs and 20 outputs; most runs lie near the truth, as after many waves."""
    rng = np.random.default_rng(0)
    directions, truth = rng.normal(size=(2, 50, 20)) / np.arange(1, 51)[:, None], rng.random(50)

    def simulate(x: np.ndarray) -> np.ndarray:
        return np.exp((x - 0.5) @ directions[0]) + 0.5 * np.sin(2 * x @ directions[1])

    x = truth + (rng.random((5000, 50)) - truth) * np.repeat([1, 0.7, 0.4, 0.2, 0.1], 1000)[:, None]
    targets = {f"y{j}": (value, 0.03) for j, value in enumerate(simulate(truth).tolist())}
    imported(folder, {f"x{i}": [0, 1] for i in range(50)}, targets, x, simulate(x))
    wall, cpu = timed(lambda: hmwave(folder, "run-wave", "study.h5"))
    gigabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    study = Study.open(folder / "study.h5")
    kept = bool(study.region().contains(truth[None])[0])
    print(f"5,000 x 50 x 20: {wall:.0f} s ({cpu:.0f} s of CPU), {gigabytes:.2f} GB")
    print(f"volume {study.cloud().volume:.2g}, truth kept: {kept}")
    return wall < 300 and gigabytes < 4 and kept


if __name__ == "__main__":
    cases, met = {"peer": peer, "large": large}, []
    for name in sys.argv[1:] or cases:
        with tempfile.TemporaryDirectory() as scratch, single_threaded_blas():
            met.append(cases[name](Path(scratch)))
    sys.exit(not all(met))

"""Studies that run in memory, on the unit cube, with a vectorised function as the simulator."""

from pathlib import Path

import numpy as np

from hmwave.config.schema import Config
from hmwave.runs import FAILED, OK, PENDING, Runs
from hmwave.study import Study
from hmwave.wave.judging import judge
from hmwave.wave.planning import add_runs, plan


def new_study(inputs, targets, seed=1, **sections):
    """`targets` are pairs of an observation and its sd, or outputs as a config gives them."""
    targets = list(targets)
    outputs = [t if isinstance(t, dict) else {"observed": t[0], "sd": t[1]} for t in targets]
    config = {
        "seed": seed,
        "parameters": {f"x{i}": [0, 1] for i in range(inputs)},
        "outputs": {f"y{j}": output for j, output in enumerate(outputs)},
        "thresholds": {"implausibility": 3},
    }
    runs = Runs.pending(np.empty((0, inputs)), np.empty(0, int), 1, 1, len(targets))
    return Study(Path("study.h5"), Config.model_validate(config | sections), "", Path(), {}, runs)


def run_waves(study, simulate, *sizes):
    """Each size is a number of runs to design, or the points themselves."""
    for size in sizes:
        if np.ndim(size):
            add_runs(study, size, study.judged + 1)
        else:
            plan(study, size)
        rows = study.runs.status == PENDING
        outputs = simulate(*study.runs.parameters[rows].T)
        outputs = np.column_stack(outputs)
        status = np.where(np.isnan(outputs).all(axis=1), FAILED, OK)
        study.runs = study.runs.changed(rows, outputs=outputs, status=status)
        study.put_wave(study.judged + 1, judge(study, study.judged + 1))
    return study


def score(study, simulate, draws=200_000):
    """By brute force: the region's precision, and the share of clear matches that it keeps."""
    targets, space = study.config.targets(1), study.config.space
    x = np.random.default_rng(0).random((draws, space.size))
    clear = x[targets.misfit(np.column_stack(simulate(*x.T))) <= 2][:2000]
    assert len(clear) >= 50
    inside = space.from_unit(study.cloud().unit)
    precision = np.mean(targets.misfit(np.column_stack(simulate(*inside.T))) <= 3)
    return precision, study.region().contains(clear).mean()

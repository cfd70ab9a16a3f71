"""Waves of a vectorised simulator, run in the test's own process."""

import json
import sys
from pathlib import Path

import numpy as np

from hmwave.runs import FAILED, OK, PENDING
from hmwave.wave.judging import judge
from hmwave.wave.planning import plan
from hmwave.wave.setup import create


def run(folder, simulate, count=1, replicates=1, **config):
    """`count` waves. `simulate(x, rng)` gives a row of outputs for each row of parameters."""
    path = Path(folder) / f"study{len(list(Path(folder).iterdir()))}.yaml"
    simulator = {"command": [sys.executable], "replicates": replicates}
    path.write_text(json.dumps({"simulator": simulator} | config))
    study = create(path, None)
    for number in range(1, count + 1):
        plan(study, None)
        pending = study.runs.status == PENDING
        rng = np.random.default_rng(study.runs.seed[pending])
        y = simulate(study.runs.parameters[pending], rng).reshape(pending.sum(), -1)
        status = np.where(np.isnan(y).all(axis=1), FAILED, OK)
        study.runs = study.runs.changed(pending, status=status, outputs=y)
        study.put_wave(number, judge(study, number))
    return study


def exact(value):
    return {"observed": value, "sd": 1e-6}


def overlap(study, grid, inside):
    found = study.region().contains(grid.reshape(len(grid), -1))
    return (found & inside).sum() / (found | inside).sum()

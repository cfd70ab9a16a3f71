"""Studies that run in this process, for benchmarks that need many of them."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from hmwave.runs import OK, PENDING
from hmwave.study import Study
from hmwave.wave.judging import judge
from hmwave.wave.planning import plan
from hmwave.wave.setup import create

Simulator = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (values, seeds) to rows of outputs


def finish_wave(study: Study, simulate: Simulator) -> None:
    runs, rows = study.runs, study.runs.status == PENDING
    outputs = simulate(runs.parameters[rows], runs.seed[rows])
    study.runs = runs.changed(rows, status=OK, outputs=outputs)
    study.put_wave(study.judged + 1, judge(study, study.judged + 1))


@contextmanager
def finished(config: dict, simulate: Simulator) -> Iterator[Study]:
    """As after `run-wave --until-done`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "study.yaml"
        path.write_text(json.dumps(config))
        study = create(path, None)
        while study.status()["state"] == "ready":
            plan(study, None)
            finish_wave(study, simulate)
        yield study

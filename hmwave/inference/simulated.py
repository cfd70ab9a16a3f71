"""The likelihood by real simulator runs.

The runs are kept in the run file as set aside, so they join no wave. A command that is given
again asks for the same points and seeds, finds them there, and so resumes where it stopped.
"""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.surfaces import Surface
from hmwave.emulation.prediction import Prediction
from hmwave.emulation.replicates import Points
from hmwave.errors import InputError
from hmwave.inference.model import Model
from hmwave.runs import OK, SET_ASIDE, Runs
from hmwave.study import Study
from hmwave.wave.control_runs import require_working
from hmwave.wave.evidence import evidence_for
from hmwave.wave.simulating import requests_for, simulation_of, with_results

LABEL = "made by `calibrate`"


@dataclass
class Simulated:
    study: Study
    model: Model
    jobs: int | None
    progress: Callable[[int, int], None]  # is told the points done and planned
    planned: int
    rng: np.random.Generator  # of the seeds alone
    runs: int = 0
    failures: list[str] = field(default_factory=list)

    def log_likelihood(self, unit: Array) -> Array:
        """At unit points; -inf where the runs fail."""
        config = self.study.config
        values = np.repeat(self.model.values(unit), config.replicates, axis=0)
        runs = self._runs(values, self.rng.integers(1, 2**31, len(values)))
        points = Points(values[:: config.replicates], np.arange(len(runs)) // config.replicates)
        if isinstance(criterion := self.model.fit.criterion, Surface):
            logs = criterion.estimates(evidence_for(self.study, self.study.judged, runs), points)[0]
        else:
            logs = _of_outputs(self.model, unit, runs, points)
        self.runs += len(runs)
        self.failures += runs.message[np.isnan(runs.outputs).all(axis=1)].tolist()
        return np.where(np.isfinite(logs), logs, -np.inf)

    def _runs(self, values: Array, seeds: Array) -> Runs:
        study, known = self.study, self.study.runs
        rows = np.flatnonzero(
            (known.status == SET_ASIDE) & known.holds & np.isin(known.seed, seeds)
        )
        # A template's format may have rounded the stored parameters.
        places = dict(zip(known.seed[rows].tolist(), rows.tolist(), strict=True))
        rows = np.array([places.get(seed, -1) for seed in seeds.tolist()])
        new = (rows < 0) | ~np.isclose(known.parameters[rows], values, 1e-3, 0).all(axis=1)
        if new.any():
            rows[new] = len(known) + np.arange(new.sum())
            self._make(values[new], seeds[new], self.runs + int(np.sum(~new)))
        return study.runs[rows]

    def _make(self, values: Array, seeds: Array, before: int) -> None:
        study, config = self.study, self.study.config
        runs = Runs.pending(values, seeds, study.judged, len(study.runs) + 1, len(config.columns))
        source, requests = simulation_of(study), requests_for(config, runs)

        def progress(done: int, _: int) -> None:
            self.progress(before + done, self.planned * config.replicates)

        source.advance(requests, jobs=self.jobs, wait=True, progress=progress, patient=True)
        with closing(source):
            require_working(study, source, runs, results := source.collect(requests), self.jobs)
        runs = with_results(config, runs, results)
        messages = np.where(runs.status == OK, LABEL, runs.message)
        study.runs += runs.changed(np.arange(len(runs)), status=SET_ASIDE, message=messages)
        study.save()
        source.forget(requests)


def _of_outputs(model: Model, unit: Array, runs: Runs, points: Points) -> Array:
    """The replicates' mean carries a share of a stochastic simulator's variance. With the rest
    added from the emulator, the estimate is unbiased for normal outputs."""
    errors = replace(model.errors(unit), ignored=None)
    count, mean, _ = points.moments(runs.outputs[:, errors.columns])
    noise = np.nan_to_num(model.fit.predict(model.space.features(points.x), errors.columns).noise)
    outputs = Prediction(mean, np.zeros_like(mean), noise * (1 - 1 / np.maximum(count, 1)))
    return np.where(np.isfinite(mean).all(axis=1), errors.log_likelihood(outputs), -np.inf)


def require_likelihood(study: Study, method: str) -> None:
    config, criterion = study.config, study.config.criterion
    if not config.simulator:
        raise InputError(f"--method {method} runs the simulator, and {study.path} has none")
    if criterion.kind == "distance":
        raise InputError(f"--method {method} needs a likelihood, and a distance is none")
    if criterion.kind == "abc_likelihood" and method != "importance":
        raise InputError("an ABC kernel is sized for each batch of runs; use --method importance")

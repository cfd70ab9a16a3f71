"""Gathering what a criterion is fitted to."""

import numpy as np

from hmwave.criteria.evidence import Evidence, within_reach
from hmwave.runs import FAILED, Runs
from hmwave.study import Study

POINTS = 1000  # that stand for the prior, or for a region, in shares and averages


def evidence_for(study: Study, number: int, runs: Runs) -> Evidence:
    config, space, rng = study.config, study.config.space, study.rng(number, "fit")
    # The same prior points every wave, so that hyperparameters keep their meaning.
    prior = space.features(space.from_unit(space.draw(POINTS, study.rng(0, "fit"))))
    before = study.wave(number - 1) if number > 1 else None
    focus = space.features(space.from_unit(before.cloud.some(POINTS, rng))) if before else prior
    targets, fields = within_reach(config.targets(number), config.fields, runs.outputs)
    lacking = np.isnan(runs.outputs[:, targets.matched]).sum(axis=1) >= targets.rank
    return Evidence(
        space.features(runs.parameters), runs.outputs,
        (runs.status == FAILED) | (lacking & (runs.message != "")), runs.wave == number,
        config.columns, targets, prior, focus, before.fit.outputs if before else None,
        config.emulator, config.criterion, int(rng.integers(2**63)), fields,
    )  # fmt: skip

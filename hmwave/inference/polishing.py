"""One more wave, with its runs where the posterior is."""

import numpy as np

from hmwave.design.base import unrun
from hmwave.emulation.linalg import farthest, whitener
from hmwave.inference.stored import Posterior
from hmwave.study import Study
from hmwave.wave.planning import add_runs, check_room


def plan_polish(study: Study, posterior: Posterior, count: int) -> int:
    """Add pending runs at draws that are far from each other and from earlier runs.

    Distance is measured in the posterior's own spread. Returns the number of design points.
    """
    space, replicates = study.config.space, study.config.replicates
    check_room(study, count * replicates)
    done = np.unique(study.runs.parameters[study.runs.finished], axis=0)
    draws = space.to_unit(posterior.values)
    scale = whitener(np.atleast_2d(np.cov(draws.T)) + 1e-14 * np.eye(space.size)).T
    inside = study.region().contains(posterior.values)  # the far tails are not worth a run
    unit = unrun(space, draws[inside] if inside.mean() > 0.5 else draws, done)
    picked = unit[farthest(unit @ scale, space.to_unit(done) @ scale, count)]
    add_runs(study, np.repeat(space.from_unit(picked), replicates, axis=0), study.judged + 1)
    return len(picked)

"""A design for likelihoods, whose peak matters as well as the region's edge."""

from dataclasses import replace

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.design.base import Situation, unrun
from hmwave.design.filling import farthest
from hmwave.design.learning import mixed
from hmwave.region.moves import Mover

CENTRAL = 0.4  # the share of the runs that goes where the posterior is
POWER = 0.7  # of the likelihood, so that those runs reach a little beyond it
PARTICLES, MOVES = 400, 20


def peak_and_edge(situation: Situation) -> Array:
    """The peak sets the level of the cut, and is all that a posterior needs."""
    space, rng, existing = situation.space, situation.rng, situation.runs.parameters

    def log_density(unit: Array) -> Array:
        logs = POWER * np.maximum(
            situation.fit.judge.log_likelihood(situation.features(unit)), -1e12
        )
        return np.where(situation.region.contains(space.from_unit(unit)), logs, -1e15)

    unit = situation.cloud.unit
    logs = log_density(unit)
    # Capping the weights keeps the particles varied; the moves then finish the climb.
    weights = special.softmax(np.minimum(logs, np.quantile(logs, 0.95)))
    parents = rng.choice(len(unit), PARTICLES, p=weights)
    unit, logs = Mover(rng).mix_by(unit[parents], logs[parents], log_density, MOVES)
    unit = unrun(space, unit[logs >= np.quantile(logs, 0.25)], existing)
    central = unit[farthest(unit, space.to_unit(existing), int(CENTRAL * situation.count))]
    others = mixed(replace(situation, count=situation.count - len(central)))
    return unrun(space, np.vstack([central, others]), existing)

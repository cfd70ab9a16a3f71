"""A design for likelihoods, whose peak matters as well as the region's edge."""

from dataclasses import replace

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.design.base import Design, Situation, unrun
from hmwave.design.learning import automatic
from hmwave.sampling.metropolis import Walk, Walkers, resampled
from hmwave.sampling.moves import Difference, Ellipse

CENTRAL = 0.4  # the share of the runs that goes where the posterior is
POWER = 0.7  # of the likelihood, so that those runs reach a little beyond it
PARTICLES, MOVES = 400, 10


def peak_and_edge(situation: Situation) -> Array:
    """The peak sets the level of the cut, and is all that a posterior needs."""
    space, rng, existing = situation.space, situation.rng, situation.runs.parameters

    def density(unit: Array) -> Array:
        logs = np.maximum(situation.fit.log_likelihood(situation.features(unit)), -1e12)
        return np.where(situation.region.depth(unit) >= 0, logs, -1e15)

    walk, walkers = Walk(density, rng), Walkers.at(situation.cloud.unit, density)
    # Capping the weights keeps the particles varied; the moves then finish the climb.
    weights = special.softmax(POWER * np.minimum(walkers.logs, np.quantile(walkers.logs, 0.95)))
    walkers = walkers[resampled(weights, PARTICLES, rng)]
    for move in (Ellipse(), Difference()) * MOVES:
        walkers, moved = walk.step(walkers, move, POWER)
        move.tune(moved)
    unit = unrun(space, walkers.unit[walkers.logs >= np.quantile(walkers.logs, 0.25)], existing)
    central = situation.apart(unit, int(CENTRAL * situation.count))
    others = automatic(replace(situation, count=situation.count - len(central)))
    return unrun(space, np.vstack([central, others]), existing)


PEAK_AND_EDGE = Design(peak_and_edge, "near the likelihood's peak, and at the region's edge")

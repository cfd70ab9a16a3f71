"""Space-filling designs."""

import numpy as np

from hmwave.arrays import Array
from hmwave.design.base import Design, Situation, unrun
from hmwave.emulation.linalg import farthest, squared_distances
from hmwave.space import Space

MOST_OPTIMISED = 2000  # past this many points, random ones fill the space as well
SWAPS = 3000


def latin_hypercube(count: int, size: int, rng: np.random.Generator) -> Array:
    """Maximin: a coordinate of a crowded point is swapped whenever that eases the crowding."""
    unit = (np.argsort(rng.random((count, size)), axis=0) + rng.random((count, size))) / count
    if not 2 < count <= MOST_OPTIMISED or size == 1:
        return unit

    def crowding(rows: Array) -> Array:
        gaps = squared_distances(unit[rows], unit)
        gaps[np.arange(len(rows)), rows] = np.inf
        return np.maximum(gaps, 1e-12) ** -5.0

    terms = crowding(np.arange(count))
    totals = terms.sum(axis=1)
    for _ in range(min(SWAPS, 20 * count)):
        rivals = rng.integers(count, size=4)
        pair, column = (
            np.array([rivals[totals[rivals].argmax()], rivals[0] - 1]),
            rng.integers(size),
        )
        unit[pair, column] = unit[pair[::-1], column]
        new = crowding(pair)
        if new.sum() < totals[pair].sum():
            totals += (new - terms[pair]).sum(axis=0)
            terms[pair], terms[:, pair], totals[pair] = new, new.T, new.sum(axis=1)
        else:
            unit[pair, column] = unit[pair[::-1], column]
    return unit


def sobol(count: int, size: int, rng: np.random.Generator) -> Array:
    from scipy.stats import qmc  # slow to import

    return qmc.Sobol(size, rng=rng).random_base2(int(np.ceil(np.log2(count))))[:count]


def fill_prior(space: Space, unit: Array, existing: Array, rng: np.random.Generator) -> Array:
    """`unit`, with new points in place of those that break a constraint or repeat a run."""
    count = len(unit)
    unit = unrun(space, unit[space.obeys(space.from_unit(unit))], existing)
    if len(unit) == count:
        return unit
    taken = np.vstack([existing, space.from_unit(unit)])
    spare = unrun(space, space.draw(max(20 * min(count, 500), 2 * count), rng), taken)
    return np.vstack([unit, spare[farthest(spare, unit, count - len(unit))]])


def maximin(situation: Situation) -> Array:
    """Spread through the region, away from the runs that are already there."""
    unit = situation.candidates(max(2000, situation.count))
    taken = situation.space.to_unit(situation.runs.parameters)
    return unit[farthest(unit, taken, situation.count)]


def completed(situation: Situation, *picked: Array) -> Array:
    """The picks that are new, and as many spread points as the wave still needs."""
    space, done = situation.space, situation.runs.parameters
    unit = unrun(space, np.vstack(picked), done)
    if len(unit) < situation.count:
        unit = unrun(space, np.vstack([unit, maximin(situation)]), done)
    return unit[: situation.count]


MAXIMIN = Design(maximin, "by a maximin rule, within the region left by the wave before")

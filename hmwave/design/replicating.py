"""Sharing a wave's runs between new points and more replicates of old ones."""

import numpy as np

from hmwave.arrays import Array
from hmwave.design.base import Situation, unrun
from hmwave.design.news import News

MOST_OLD, MOST_SPARE, MOST_STEPS = 200, 300, 300


def allocate(situation: Situation, unit: Array, budget: int, fewest: int) -> tuple[Array, Array]:
    """`Space` values, and how many of `budget` runs each gets. A new point gets `fewest` or more.

    The designed points `unit` share half of the budget. The rest goes, a block at a time, to
    whichever of those, of the old points and of further new ones would teach most for each run.
    """
    space, runs, rng = situation.space, situation.runs, situation.rng
    old = np.unique(runs.parameters[np.isfinite(runs.outputs).any(axis=1)], axis=0)
    old = rng.permutation(old[situation.region.margins(old)[0] > -0.2])[:MOST_OLD]
    designed = space.from_unit(unit)
    spare = unrun(space, situation.candidates(MOST_SPARE), designed)
    values = np.vstack([designed, old, space.from_unit(spare)])
    counts = np.zeros(len(values), dtype=int)
    counts[: len(unit)] = max(budget // (2 * len(unit)), min(fewest, budget // len(unit)))
    # Of a very large design, only the first points may get more.
    sites = np.delete(np.arange(len(values)), np.s_[MOST_STEPS : len(unit)])
    unopened = sites >= len(unit) + len(old)

    news, usual = News(situation.fit, space.features(values[sites])), budget / len(unit)
    for site in np.flatnonzero(counts[sites]).tolist():
        news.add(site, counts[site] / usual)
    block = max(budget // (4 * len(unit)), (budget - counts.sum()) // MOST_STEPS, 1)
    while left := budget - counts.sum():
        sizes = np.where(unopened, max(block, fewest), min(block, left))
        gains = (news.gains(sizes / usual) + 1e-30 / (1 + counts[sites])) / sizes
        site = int(np.where(sizes <= left, gains, -1).argmax())
        counts[sites[site]] += sizes[site]
        unopened[site] = False
        news.add(site, sizes[site] / usual)
    return values[counts > 0], counts[counts > 0]

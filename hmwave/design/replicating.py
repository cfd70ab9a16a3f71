"""Sharing a wave's runs between new points and more replicates of old ones."""

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.criteria.band import Doubt
from hmwave.criteria.stochastic.replicates import Points
from hmwave.design.base import Situation, unrun
from hmwave.emulators.linalg import squared_distances

REFERENCE = 300  # points that stand for the region
MOST_OLD, MOST_SPARE, MOST_BANDS, MOST_STEPS = 200, 200, 6, 300


def _entropy(doubt: Doubt) -> Array:
    chance = np.exp(np.minimum(doubt.log_chance, 0))
    return special.entr(chance) + special.entr(1 - chance)


class _Learning:
    """What one emulator would learn about the region's edge from runs at each site."""

    def __init__(self, doubt: Doubt, sites: int, points: Points) -> None:
        """`doubt` is about the sites, and after them the points that stand for the region."""
        gp, size, covariance = doubt.gp, points.x.shape[1], doubt.gp.covariance(*[doubt.inputs] * 2)
        self.doubt = _entropy(doubt)[sites:]
        self.among, self.cross = covariance[:sites, :sites], covariance[:sites, sites:]
        self.start = self.variance = np.maximum(covariance.diagonal()[sites:], 1e-12)

        def nearest(a: Array, b: Array) -> Array:
            a, b = ((x[:, :size] - gp.origin[:size]) / gp.width[:size] for x in (a, b))
            return squared_distances(a, b).argmin(axis=1)

        # One run's noise is taken from the nearest point that has been run.
        near = nearest(doubt.inputs[:sites], gp.x)
        self.noise = gp.noise[near] * points.counts[nearest(gp.x[near], points.x)]

    def _total(self, runs: Array) -> Array:
        return np.maximum(self.among.diagonal(), 0) + self.noise / runs + 1e-12

    def gains(self, runs: Array) -> Array:
        """The fall in the region's entropy, which is taken to fall in step with the sd."""
        return (
            self.cross**2 @ (self.doubt / np.sqrt(self.variance * self.start)) / self._total(runs)
        )

    def add(self, site: int, runs: Array) -> None:
        pull = self.among[site] / self._total(runs)[site]
        fall = self.cross[site] ** 2 / self._total(runs)[site]
        self.variance = np.maximum(self.variance - fall, 1e-3 * self.start)
        self.cross -= np.outer(pull, self.cross[site])
        self.among -= np.outer(pull, self.among[site])


def allocate(situation: Situation, unit: Array, budget: int, fewest: int) -> tuple[Array, Array]:
    """`Space` values, and how many of `budget` runs each gets. A new point gets `fewest` or more.

    The designed points `unit` share half of the budget. The rest goes, a block at a time, to
    whichever of those, of the old points and of further new ones would teach most for each run.
    """
    space, runs, rng = situation.space, situation.runs, situation.rng
    old = np.unique(runs.parameters[np.isfinite(runs.outputs).any(axis=1)], axis=0)
    old = rng.permutation(old[situation.region.contains(old, 1.2)])[:MOST_OLD]
    designed = space.from_unit(unit)
    spare = unrun(space, situation.candidates(MOST_SPARE), designed)
    values = np.vstack([designed, old, space.from_unit(spare)])
    counts = np.zeros(len(values), dtype=int)
    counts[: len(unit)] = max(budget // (2 * len(unit)), min(fewest, budget // len(unit)))
    # Of a very large design, only the first points may get more.
    sites = np.delete(np.arange(len(values)), np.s_[MOST_STEPS : len(unit)])
    unopened = sites >= len(unit) + len(old)

    region = situation.features(situation.cloud.some(REFERENCE, rng))
    x, points = space.features(values[sites]), Points.of(space.features(runs.parameters))
    doubts = [
        d for band in situation.fit.emulation.bands for d in band.doubts(np.vstack([x, region]))
    ]
    doubts.sort(key=lambda doubt: -_entropy(doubt)[len(x) :].sum())
    models = [_Learning(doubt, len(x), points) for doubt in doubts[:MOST_BANDS]]
    for site in np.flatnonzero(counts[sites]).tolist():
        for model in models:
            model.add(site, np.full(len(sites), counts[site]))
    block = max(budget // (4 * len(unit)), (budget - counts.sum()) // MOST_STEPS, 1)
    while left := budget - counts.sum():
        sizes = np.where(unopened, max(block, fewest), min(block, left))
        gains = sum((model.gains(sizes) for model in models), 1e-30 / (1 + counts[sites])) / sizes
        site = int(np.where(sizes <= left, gains, -1).argmax())
        counts[sites[site]] += sizes[site]
        unopened[site] = False
        for model in models:
            model.add(site, sizes)
    return values[counts > 0], counts[counts > 0]

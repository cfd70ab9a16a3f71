"""Designs that put runs where they teach most about which points match.

Each picks a batch one point at a time. A pick's result is unknown, but its effect on the
emulators' variances is not, and later picks allow for it.
"""

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.design.base import Situation, unrun
from hmwave.design.filling import completed, maximin
from hmwave.design.seeking import audit, likely_points

POOL = 600  # candidate points, which also stand for the region
MOST_DOUBTS = 8
ROUNDING = 1e-4
MOST_PICKS = 300  # a larger batch is completed by spreading points
POWERS = (1, 3, 8)  # of the probability, by which the default design draws candidates
TEMPER = 0.5  # flattens doubts, so that the default design neglects no part of the region


def _entropy(chance: Array) -> Array:
    return special.entr(chance) + special.entr(1 - chance)


class _Batch:
    """What is uncertain about a pool of points, as runs are planned at some of them."""

    def __init__(self, situation: Situation, unit: Array, power: float) -> None:
        x = situation.features(unit)
        fit = situation.fit
        sources = (*fit.emulation.bands, *([fit.failures] if fit.failures else []))
        doubts = [doubt for source in sources for doubt in source.doubts(x)]
        own = np.array([doubt.log_chance for doubt in doubts])
        others = np.minimum(situation.fit.log_probability(x) - own, 0)
        # A band's doubt about a point matters only if the others leave that point a chance.
        doubt = _entropy(np.exp(np.maximum(own, -30))) ** power * np.exp(
            power * (others - others.max())
        )
        chosen = np.argsort(-doubt.sum(axis=1), kind="stable")[:MOST_DOUBTS]
        covariance = np.array([doubts[k].gp.covariance(*[doubts[k].inputs] * 2) for k in chosen])
        # Each is scaled to its typical variance, so that single precision will do.
        typical = np.maximum(np.einsum("bii->b", covariance) / len(x), 1e-10)[:, None]
        self.covariance = (covariance / typical[..., None]).astype(np.float32)
        self.nugget = np.array([[doubts[k].gp.nugget] for k in chosen]) / typical + ROUNDING
        self.start = self.variance
        self.doubt = doubt[chosen] / (doubt.max() + 1e-300)
        self.works = np.ones(len(x))
        if situation.fit.failures:
            self.works = np.exp(situation.fit.failures.log_probability(x))

    @property
    def variance(self) -> Array:
        return np.maximum(np.einsum("bii->bi", self.covariance), 1e-12) + self.nugget

    @property
    def left(self) -> Array:
        """The entropy that is expected to remain, which falls in step with the sd."""
        return self.doubt * np.sqrt(self.variance / self.start)

    def pointwise(self) -> Array:
        return self.left.sum(axis=0)

    def average(self) -> Array:
        """The fall in the pool's expected entropy from a run at each point, to first order."""
        variance = self.variance
        weights = (self.left / variance).astype(np.float32)
        gains = [w @ np.square(c) for w, c in zip(weights, self.covariance, strict=True)]
        return (gains / variance).sum(axis=0)

    def add(self, index: int) -> None:
        for covariance, variance in zip(self.covariance, self.variance, strict=True):
            column = covariance[index] / np.float32(np.sqrt(variance[index]))
            column = np.clip(column, *np.outer([-1, 1], np.sqrt(variance)).astype(np.float32))
            covariance -= np.outer(column, column)


def _greedy(situation: Situation, unit: Array, count: int, power: float, average: bool) -> Array:
    unit = unrun(situation.space, unit, situation.runs.parameters)
    if len(unit) <= count:
        return unit
    batch = _Batch(situation, unit, power)
    picks: list[int] = []
    for _ in range(count):
        gains = (batch.average() if average else batch.pointwise()) * batch.works
        gains[picks] = -1
        picks.append(int(gains.argmax()))
        batch.add(picks[-1])
    return unit[picks]


def _learn(situation: Situation, average: bool) -> Array:
    if not situation.fit.emulation.bands:
        return maximin(situation)
    count = min(situation.count, MOST_PICKS)
    return completed(situation, _greedy(situation, situation.candidates(POOL), count, 1, average))


def entropy(situation: Situation) -> Array:
    """Where it is least certain whether a point matches."""
    return _learn(situation, average=False)


def expected_entropy(situation: Situation) -> Array:
    """Where a run is expected to lower the region's average entropy most."""
    return _learn(situation, average=True)


def mixed(situation: Situation) -> Array:
    """Expected entropy over the region and over its likely matches, and a few audits."""
    if not situation.fit.emulation.bands:
        return maximin(situation)
    audits, each = audit(situation), POOL // (len(POWERS) + 1)
    pool = np.vstack([situation.candidates(each), likely_points(situation, each, POWERS)])
    count = min(situation.count - len(audits), MOST_PICKS)
    return completed(situation, _greedy(situation, pool, count, TEMPER, True), audits)

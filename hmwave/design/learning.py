"""Designs that put runs where they teach most about which points match.

Each picks a batch one point at a time. A pick's result is unknown, but its effect on the
emulators' variances is not, and later picks allow for it.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.design.base import Situation, unrun
from hmwave.design.filling import maximin
from hmwave.emulators.linalg import farthest
from hmwave.region.moves import Mover
from hmwave.region.sampling import resampled

POOL = 600  # candidate points, which also stand for the region
MOST_BANDS = 8
MOST_PICKS = 300  # a larger batch is completed by spreading points
MOST_STEPS = 8  # of tempering
TEMPER = 0.5
POWERS = (1, 3, 8)
PARTICLES = 400
AUDITED, MORE_AUDITED = 0.07, 0.35  # shares of a wave: always, and at full precision
SCEPTICISM, AUDIT_MOVES = 0.15, 15


def _entropy(chance: Array) -> Array:
    return special.entr(chance) + special.entr(1 - chance)


def _log_chance(situation: Situation, unit: Array) -> Array:
    values = situation.space.from_unit(unit)
    logs = np.maximum(situation.fit.log_probability(situation.space.features(values)), -1e12)
    return np.where(situation.space.obeys(values), logs, -np.inf)


def likely_points(situation: Situation, count: int, powers: Sequence[float]) -> Array:
    """Points of the region: for each power, `count` whose density is that power of the chance of
    a match. High powers seek matches, and low ones cover everything that may be one."""
    rng, space, region = situation.rng, situation.space, situation.region
    unit, mover, reached = situation.cloud.some(PARTICLES, rng), Mover(rng), 0.0

    log_chance = partial(_log_chance, situation)
    logs, found = log_chance(unit), []
    for power in powers:
        for _ in range(MOST_STEPS):
            steps = (power - reached) * 0.7 ** np.arange(80)
            weights = special.softmax(steps[:, None] * logs, axis=1)
            index = int(np.argmax(1 / (weights**2).sum(axis=1) >= 0.4 * len(unit)))
            reached += steps[index]
            parents = resampled(np.arange(len(unit)), weights[index], len(unit), rng)
            unit, logs = mover.mix_by(
                unit[parents], reached * logs[parents], lambda u, p=reached: p * log_chance(u), 5
            )
            logs /= reached
            if index == 0:
                break
        found.append(rng.permutation(unit)[:count])
    unit = np.vstack(found)
    return unit[region.within(space.from_unit(unit))] if situation.cloud.volume else unit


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
        chosen = np.argsort(-doubt.sum(axis=1), kind="stable")[:MOST_BANDS]
        self.bands = [doubts[index] for index in chosen]
        self.covariance = np.array([band.gp.covariance(band.inputs, band.inputs) for band in self.bands])
        self.nugget = np.array([[band.gp.nugget] for band in self.bands])
        self.start = self.variance
        self.covariance = (self.covariance / self.start.mean(axis=1)[:, None, None]).astype(
            np.float32
        )
        self.nugget = self.nugget / self.start.mean(axis=1)[:, None]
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
            covariance -= np.outer(column, column)


def _greedy(situation: Situation, unit: Array, count: int, power: float, average: bool) -> Array:
    unit = unrun(situation.space, unit, situation.runs.parameters)
    if len(unit) <= count:
        return unit
    batch, picks = _Batch(situation, unit, power), []
    for _ in range(count):
        gains = (batch.average() if average else batch.pointwise()) * batch.works
        gains[picks] = -1
        picks.append(int(gains.argmax()))
        batch.add(picks[-1])
    return unit[picks]


def _completed(situation: Situation, *picked: Array) -> Array:
    unit = unrun(situation.space, np.vstack(picked), situation.runs.parameters)
    if len(unit) < situation.count:
        unit = unrun(
            situation.space, np.vstack([unit, maximin(situation)]), situation.runs.parameters
        )
    return unit[: situation.count]


def _learn(situation: Situation, average: bool) -> Array:
    if not situation.fit.emulation.bands:
        return maximin(situation)
    count = min(situation.count, MOST_PICKS)
    return _completed(situation, _greedy(situation, situation.candidates(POOL), count, 1, average))


def entropy(situation: Situation) -> Array:
    """Where it is least certain whether a point matches."""
    return _learn(situation, average=False)


def expected_entropy(situation: Situation) -> Array:
    """Where a run is expected to lower the region's average entropy most."""
    return _learn(situation, average=True)


def matches(situation: Situation) -> Array:
    """Spread over the points that are likeliest to match."""
    unit = unrun(situation.space, likely_points(situation, PARTICLES, [3]), situation.runs.parameters)
    logs = situation.fit.log_probability(situation.features(unit))
    unit = unit[np.argsort(-logs)[: max(len(unit) // 2, situation.count)]]
    taken = situation.space.to_unit(situation.runs.parameters)
    return _completed(situation, unit[farthest(unit, taken, situation.count)])


def audit(situation: Situation) -> Array:
    """Ruled-out points beside the region that would match if the emulators were overconfident.

    A wrong cut is never found by runs inside the region. The better that is known, the more runs
    can be spared to look outside it.
    """
    rng, space, unit = situation.rng, situation.space, situation.cloud.some(PARTICLES, situation.rng)
    logs = _log_chance(situation, unit)
    count = int(situation.count * (AUDITED + MORE_AUDITED * np.exp(logs).mean() ** 2))
    if not (count and situation.cloud.volume):
        return unit[:0]
    unit, logs = Mover(rng).mix_by(
        unit, SCEPTICISM * logs, lambda u: SCEPTICISM * _log_chance(situation, u), AUDIT_MOVES
    )
    unit = unit[~situation.region.within(space.from_unit(unit))]
    scale = situation.cloud.unit.std(axis=0) + 1e-12
    return unit[farthest(unit / scale, space.to_unit(situation.runs.parameters) / scale, count)]


def mixed(situation: Situation) -> Array:
    """Expected entropy over the region and over its likely matches, and a few audits."""
    if not situation.fit.emulation.bands:
        return maximin(situation)
    audits, each = audit(situation), POOL // (len(POWERS) + 1)
    pool = np.vstack([situation.candidates(each), likely_points(situation, each, POWERS)])
    count = min(situation.count - len(audits), MOST_PICKS)
    return _completed(situation, _greedy(situation, pool, count, TEMPER, True), audits)

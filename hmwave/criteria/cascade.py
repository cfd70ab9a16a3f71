"""Emulators that build on each other: a hard output is a function of the inputs and of easy ones.

Outputs of one simulator share its nonlinearities, so the easy ones are better coordinates than the
inputs alone. Errors pass down the cascade as in an extended Kalman filter. When asking whether a
point matches, each output is conditioned on its target before the next is predicted, which tests
the outputs jointly and keeps the later GPs where their runs are.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.band import LIMIT_SHARPNESS, Band, Doubt, log_between
from hmwave.prediction import Prediction

CHUNK = 1000  # points at a time, each with a covariance matrix
FARTHEST = 3.0  # standard deviations that conditioning may move an output
GROWTH = 0.6  # the extra power of a variance beyond those that were tested
MOST_ADDED, MOST_SHARE = 2.0, 0.7  # what that may add: in the target's sds, or of the variance
AGREEMENT = 2.0  # in the wide emulator's standard deviations

# From an output's mean and sd: the shift of its mean in sds, and the share of its variance removed.
Update = Callable[[Band, Array, Array], tuple[Array, Array]]


def _within_target(band: Band, mean: Array, sd: Array) -> tuple[Array, Array]:
    """The moments of a truncated normal."""
    low, high = (band.low - mean) / sd, (band.high - mean) / sd
    width = np.clip((band.high - band.low) / sd, 1e-3, 50)
    low, high = np.clip(low, -40, FARTHEST), np.clip(high, -FARTHEST, 40)
    low, high = (
        np.where(high == -FARTHEST, high - width, low),
        np.where(low == FARTHEST, low + width, np.maximum(high, low + 1e-3)),
    )
    scale = log_between(low, high) + np.log(2 * np.pi) / 2
    below, above = np.exp(-(low**2) / 2 - scale), np.exp(-(high**2) / 2 - scale)
    shift = below - above
    return shift, np.clip(shift**2 + high * above - low * below, 0, 1)


def _observed(band: Band, mean: Array, sd: Array) -> tuple[Array, Array]:
    if max(band.below, band.above) == np.inf:
        return _within_target(band, mean, sd)
    share = sd**2 / (sd**2 + ((band.below + band.above) / 2) ** 2)
    return np.clip(share * (band.centre - mean) / sd, -FARTHEST, FARTHEST), share


@dataclass(frozen=True)
class Link:
    """An output's two emulators, on one scale. The close one gives little weight to runs that are
    far from the targets, so only the wide one knows the rest of the prior."""

    wide: Band
    close: Band | None = None
    # Earlier links, whose values are the close GP's last inputs.
    parents: Array = field(default_factory=lambda: np.empty(0, dtype=int))
    # Variance added where the close GP rules or predicts, while few runs are near the targets.
    # Probabilities leave it out, so that designs stay bold while the region stays safe.
    caution: float = 0.0
    tested: float = np.inf  # the largest close variance at which many runs have been checked

    @property
    def band(self) -> Band:
        return self.close or self.wide

    def untested(self, variance: Array) -> Array:
        """Beyond the runs, errors grow faster than a stationary GP expects. The allowance is
        capped, or places that are already vague could never be ruled out."""
        more = variance * (np.maximum(variance / self.tested, 1) ** GROWTH - 1)
        most = (MOST_ADDED * min(self.wide.below, self.wide.above)) ** 2
        return np.minimum(more, np.maximum(most, MOST_SHARE * variance))


class Step(NamedTuple):
    link: Link
    inputs: Array
    mean: Array
    variance: Array


@dataclass(frozen=True)
class Cascade:
    """A `Part`."""

    links: tuple[Link, ...]
    joint: bool  # whether a match must meet every target
    gate: Band | None = None  # whether a point is near the targets, as the close GPs assume
    opening: float = 0.0  # the log chance of being near that counts as near: the gate is rough

    @property
    def columns(self) -> Array:
        return np.array([link.wide.column for link in self.links])

    def _steps(self, x: Array, update: Update | None) -> Iterator[Step]:
        # The state holds only the outputs that are parents, and grows as they are reached.
        kept = np.unique(np.concatenate([link.parents for link in self.links]))
        means, covariance = np.zeros((len(kept), len(x))), np.zeros((len(kept), len(kept), len(x)))
        size = 0
        for index, link in enumerate(self.links):
            slots = np.searchsorted(kept, link.parents)
            inputs = np.hstack([x, means[slots].T])
            mean, variance, slopes = link.band.gp.linearise(inputs, x.shape[1])
            variance += link.untested(variance)
            shared = np.einsum("mp,pkm->km", slopes, covariance[slots, :size])
            variance += np.maximum(np.einsum("mp,pm->m", slopes, shared[slots]), 0)
            yield Step(link, inputs, mean, variance)
            if index in kept:
                shared, means[size] = np.vstack([shared, variance]), mean
                size += 1
                covariance[size - 1, :size] = covariance[:size, size - 1] = shared
            if update and link.band.matched and link.band.trusted:
                sd = np.sqrt(variance + LIMIT_SHARPNESS)
                shift, share = update(link.band, mean, sd)
                shared /= sd
                means[:size] += shared * shift
                covariance[:size, :size] -= (shared * share)[:, None] * shared

    def _moments(self, x: Array, update: Update | None) -> Iterator[tuple[Link, Array, Array]]:
        moments = np.zeros((len(self.links), 2, len(x)))
        for start in range(0, len(x), CHUNK):
            rows = slice(start, start + CHUNK)
            moments[..., rows] = [step[2:] for step in self._steps(x[rows], update)]
        return zip(self.links, *moments.swapaxes(0, 1), strict=True)

    @property
    def _matching(self) -> Update | None:
        return _within_target if self.joint else None

    def predict(self, x: Array) -> Prediction:
        moments = []
        for link, mean, variance in self._moments(x, None):
            if link.close:
                wide, spread = (column[:, 0] for column in link.wide.gp.predict(x))
                variance = variance + link.caution
                better = (variance < spread) & ((mean - wide) ** 2 < AGREEMENT**2 * spread)
                mean, variance = np.where(better, mean, wide), np.where(better, variance, spread)
            moments.append(link.wide.warp.moments(mean, variance))
        mean, variance = np.transpose(moments, (1, 2, 0))
        return Prediction(mean, variance, np.zeros_like(mean))

    def close_scores(self, x: Array) -> Array:
        """By each link's better emulator alone."""
        return np.column_stack([
            np.where(link.band.trusted, link.band.score(mean, variance + link.caution), 0)
            for link, mean, variance in self._moments(x, self._matching)
        ])  # fmt: skip

    def scores(self, x: Array, floor: Array) -> Array:
        scores = self.close_scores(x)
        for own, link in zip(scores.T, self.links, strict=True):
            if link.close:
                np.maximum(own, link.wide.scores(x, np.maximum(floor, own))[:, 0], out=own)
        return scores

    def log_chances(self, x: Array) -> Array:
        """Each given that the earlier ones are met."""
        logs = [link.band.log_chance(*normal) for link, *normal in self._moments(x, self._matching)]
        if self.gate:
            logs[0] += np.minimum(self.gate.log_chances(x)[:, 0] - self.opening, 0)
        return np.column_stack(logs)

    def log_likelihood(self, x: Array) -> Array:
        moments = self._moments(x, _observed)
        return np.sum([link.band.log_density(*normal) for link, *normal in moments], axis=0)

    def doubts(self, x: Array) -> list[Doubt]:
        return [
            Doubt(link.band.log_chance(mean, variance), link.band.gp, inputs)
            for link, inputs, mean, variance in self._steps(x, self._matching)
            if link.band.matched
        ]

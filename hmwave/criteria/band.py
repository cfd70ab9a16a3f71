"""One emulated quantity and the interval that it should lie in."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.emulators.gp import GP
from hmwave.emulators.warps import Warp
from hmwave.prediction import Prediction
from hmwave.targets import Targets, implausibility

LIMIT_SHARPNESS = 1e-300  # keeps a hard limit's score defined where the emulator is exact


def log_between(low: Array, high: Array) -> Array:
    """log P(low < Z < high) for a standard normal, accurate far into either tail."""
    flip = low > -high
    low, high = np.where(flip, -high, low), np.where(flip, -low, high)
    upper = special.log_ndtr(np.maximum(high, -1e100))
    share = -np.expm1(np.minimum(special.log_ndtr(low) - upper, 0))
    return upper + np.log(np.maximum(share, 1e-300))


class Doubt(NamedTuple):
    """One thing that is unsure about some points, and the GP whose runs would settle it."""

    log_chance: Array
    gp: GP
    inputs: Array  # the points, as that GP takes them


@dataclass(frozen=True)
class Band:
    """A `Part` for one output. The GP and the target are both on the warp's scale."""

    gp: GP
    warp: Warp
    column: int
    centre: float
    below: float  # the target's sd on each side of its centre; infinite if that side is open
    above: float
    cutoff: float
    trusted: bool = True  # one that failed its checks rules nothing out

    @classmethod
    def of(cls, gp: GP, warp: Warp, targets: Targets, column: int) -> "Band":
        """The interval's ends are warped, so that an exact emulator gives the same region."""
        ends = np.array([targets.low[column], targets.centre[column], targets.high[column]])
        finite = np.isfinite(ends)
        ends[finite] = warp(ends[finite])
        below, above = np.diff(ends) / targets.cutoff
        return cls(gp, warp, column, float(ends[1]), float(below), float(above), targets.cutoff)

    @property
    def columns(self) -> Array:
        return np.array([self.column])

    @property
    def low(self) -> float:
        return self.centre - self.cutoff * self.below

    @property
    def high(self) -> float:
        return self.centre + self.cutoff * self.above

    @property
    def matched(self) -> bool:
        return min(self.below, self.above) < np.inf

    def widened(self, factor: float, more: float) -> "Band":
        """With each variance multiplied by `factor`, and then `more` added."""
        share = more / (float(self.gp.scale[0]) * factor + 1e-300)
        return replace(self, gp=self.gp.scaled(factor, self.gp.floor + share))

    def score(self, mean: Array, variance: Array | float) -> Array:
        return implausibility(mean, variance, self.centre, self.below, self.above)

    def log_chance(self, mean: Array, variance: Array) -> Array:
        sd = np.sqrt(variance + LIMIT_SHARPNESS)
        return log_between((self.low - mean) / sd, (self.high - mean) / sd)

    def predict(self, x: Array) -> Prediction:
        mean, variance = self.warp.moments(*self.gp.predict(x))
        return Prediction(mean, variance, np.zeros_like(mean))

    def scores(self, x: Array, floor: Array) -> Array:
        if not (self.trusted and self.matched):
            return np.zeros((len(x), 1))
        return self.score(*self.gp.predict(x, lambda m, rows: self.score(m[:, 0], 0) > floor[rows]))

    def log_chances(self, x: Array) -> Array:
        return self.log_chance(*self.gp.predict(x)) if self.matched else np.zeros((len(x), 1))

    def doubts(self, x: Array) -> list[Doubt]:
        return [Doubt(self.log_chances(x)[:, 0], self.gp, x)]

    def log_likelihood(self, x: Array) -> Array:
        return self.log_density(*self.gp.predict(x))[:, 0]

    def log_density(self, mean: Array, variance: Array) -> Array:
        """Normal in the output's own units; a one-sided limit counts by its probability."""
        if not (self.trusted and self.matched):
            return np.zeros(mean.shape)
        if max(self.below, self.above) == np.inf:
            sd = np.sqrt(variance + min(self.below, self.above) ** 2 + LIMIT_SHARPNESS)
            return special.log_ndtr(np.sign(self.above - self.below) * (mean - self.centre) / sd)
        low, observed, high = self.warp.inverse(np.array([self.low, self.centre, self.high]))
        value = self.warp.inverse(mean)
        # The slope between prediction and observation carries the error to the output's scale.
        slope = self.warp.slope((value + observed) / 2)
        total = variance / slope**2 + ((high - low) / (2 * self.cutoff)) ** 2
        return -((value - observed) ** 2 / total + np.log(2 * np.pi * total)) / 2

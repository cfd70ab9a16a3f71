"""Ruling out points that no one output condemns, but that all together leave almost no chance."""

from dataclasses import dataclass

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.base import Chancy


def just_over(excess: Array) -> Array:
    """The ratio of a cut that has no implausibility: 0 inside it, and a little over 1 outside."""
    return np.where(excess > 0, 1.001 + 1e-3 * np.log1p(np.clip(excess, 0, 1e100)), 0.0)


@dataclass(frozen=True)
class Unlikely:
    judge: Chancy
    least: float  # log probability of a match

    def ratio(self, x: Array, floor: Array) -> Array:
        ratio, rows = floor.copy(), floor < 1.25
        ratio[rows] = np.maximum(
            just_over(self.least - self.judge.log_probability(x[rows])), floor[rows]
        )
        return ratio

    def passes(self, x: Array, level: float) -> Array:
        return self.ratio(x, np.zeros(len(x))) <= level

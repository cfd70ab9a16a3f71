"""What the outputs should be."""

from dataclasses import dataclass

import numpy as np

from hmwave.arrays import Array


@dataclass(frozen=True)
class Targets:
    """A centre for each output, and a standard deviation on either side of it.

    Observations, intervals and limits all take this form. An open side has an infinite sd, a hard
    limit has zero, and an output that is not matched is open on both sides.
    """

    centre: Array
    below: Array
    above: Array
    cutoff: float
    rank: int = 1  # a point is judged by its rank-th worst output
    observed: Array | None = None  # which are observations, as against intervals and limits

    def __getitem__(self, columns: Array) -> "Targets":
        observed = None if self.observed is None else self.observed[columns]
        sides = self.centre[columns], self.below[columns], self.above[columns]
        return Targets(*sides, self.cutoff, self.rank, observed)

    @property
    def matched(self) -> Array:
        return np.isfinite(self.below) | np.isfinite(self.above)

    @property
    def observations(self) -> Array:
        """Which targets are observations; by default, those with the same sd on either side."""
        return self.matched & (self.below == self.above) if self.observed is None else self.observed

    @property
    def low(self) -> Array:
        return self.centre - self.cutoff * self.below

    @property
    def high(self) -> Array:
        return self.centre + self.cutoff * self.above

    def misses(self, outputs: Array) -> Array:
        """Each value's implausibility with no emulator error; NaN for a missing matched one."""
        misses = implausibility(outputs, 0.0, self.centre, self.below, self.above)
        return np.where(self.matched, misses, 0.0)

    def misfit(self, outputs: Array) -> Array:
        """Each run's implausibility. A missing value counts as a miss."""
        return worst(np.nan_to_num(self.misses(outputs), nan=np.inf, posinf=np.inf), self.rank)


def implausibility(
    mean: Array,
    variance: Array | float,
    centre: Array | float,
    below: Array | float,
    above: Array | float,
) -> Array:
    """|mean - centre| / sqrt(variance + sd^2), with the sd of the side that the mean lies on."""
    gap = mean - centre
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ratio = np.abs(gap) / np.hypot(np.sqrt(variance), np.where(gap < 0, below, above))
    return np.where(gap == 0, 0.0, ratio)


def worst(scores: Array, rank: int) -> Array:
    """The rank-th largest of each row; zero where there are fewer."""
    if scores.shape[1] < rank:
        return np.zeros(len(scores))
    return scores.max(axis=1) if rank == 1 else np.partition(scores, -rank, axis=1)[:, -rank]

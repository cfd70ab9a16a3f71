"""Runs grouped by design point."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hmwave.arrays import Array


@dataclass(frozen=True)
class Points:
    """Runs with equal parameters are replicates, however they came and however many they are."""

    x: Array  # (points, features)
    index: Array  # (runs,) each run's point

    @classmethod
    def of(cls, x: Array) -> "Points":
        """In the order in which they were first run."""
        # Replicates usually follow each other, which spares sorting every row.
        starts = np.append(True, (x[1:] != x[:-1]).any(axis=1))[: len(x)]
        distinct, first, index = np.unique(x[starts], True, True, axis=0)
        order = np.argsort(first)
        return cls(distinct[order], np.argsort(order)[index][np.cumsum(starts) - 1])

    def __len__(self) -> int:
        return len(self.x)

    @cached_property
    def rows(self) -> list[Array]:
        """Each point's runs."""
        return np.split(np.argsort(self.index, kind="stable"), np.cumsum(self.counts)[:-1])

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.index, minlength=len(self))

    def total(self, values: Array) -> Array:
        """Over each point's runs; `values` has a row a run."""
        totals = np.zeros((len(self), *values.shape[1:]))
        np.add.at(totals, self.index, values.astype(float))
        return totals

    def moments(self, values: Array) -> tuple[Array, Array, Array]:
        """Each point's count of finite values, their mean (or NaN) and variance (or zero)."""
        finite = np.isfinite(values)
        count = self.total(finite)
        with np.errstate(invalid="ignore"):
            mean = self.total(np.where(finite, values, 0)) / count
        squares = self.total(np.where(finite, values - mean[self.index], 0) ** 2)
        variance = squares / np.maximum(count - 1, 1)
        return count, mean, np.where(variance > (1e-9 * mean) ** 2, variance, 0)


def typical_variance(variance: Array) -> Array:
    """Each column's median over the points at which it varies; zero if there is none."""
    return np.array([np.median(v[v > 0]) if v.any() else 0.0 for v in variance.T])


def resolution(values: Array) -> float:
    """The least step between values: 1 for counts, and next to nothing for real numbers."""
    steps = np.diff(np.unique(values[np.isfinite(values)]))
    return float(steps.min()) if len(steps) else 0.0

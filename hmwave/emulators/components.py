"""Emulating many outputs through their principal components."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hmwave.arrays import Array
from hmwave.emulators.basis import cross_validated, principal_axes
from hmwave.emulators.fitting import Fitted, is_constant
from hmwave.emulators.gp import GP
from hmwave.emulators.multivariate import overfitting, repeatable
from hmwave.parallel import spread
from hmwave.prediction import Prediction

MOST_COMPONENTS = 120
# Where each GP's components end. Minor ones share a correlation, which makes them nearly free.
GROUPS = (1, 2, 3, 4, 6, 9, 16)
NEGLIGIBLE = 0.003  # of a cell's spread over the runs

Fitter = Callable[[Array], Fitted]  # of columns of values, one row a run


@dataclass(frozen=True)
class Basis:
    """y = level + scores @ vectors + an error whose variance is `truncation`."""

    level: Array  # (q,)
    vectors: Array  # (k, q)
    truncation: Array  # (q,)
    scores: Array  # (n, k)

    @classmethod
    def of(cls, y: Array, weights: Array, tolerance: Array) -> "Basis":
        """With as few components as leave each cell an error within its `tolerance`."""
        weights = weights / np.linalg.norm(weights)
        level = y[0] + weights**2 @ (y - y[0])
        rows = (y - level) * weights[:, None]
        size = np.where(is_constant(y), 0, np.linalg.norm(rows, axis=0))
        rows /= np.where(size > 0, size, np.inf)
        axes, sums = principal_axes(rows, MOST_COMPONENTS)
        left = (size > 0) - np.cumsum(sums[:, None] * axes**2, axis=0)
        allowed = np.clip(tolerance / np.maximum(size, 1e-300), 1e-5, NEGLIGIBLE)
        axes = axes[: 1 + np.sum((left > allowed**2).any(axis=1))]
        scores = rows @ axes.T / weights[:, None]
        lost = cross_validated(rows, len(axes))[0]
        truncation = np.einsum("ij,ij->j", lost, lost) * size**2
        return cls(level, axes * size, truncation, scores)


@dataclass(frozen=True)
class Components:
    """A `Multivariate`. The GPs' columns, side by side, are the scores of `vectors`."""

    gps: tuple[GP, ...]
    level: Array
    vectors: Array
    truncation: Array

    @cached_property
    def _spreads(self) -> Array:
        """Each cell's variance for a unit of each GP's: a GP's columns differ only in scale."""
        ends = np.cumsum([0, *(len(gp.scale) for gp in self.gps)])
        return np.array([
            gp.scale @ self.vectors[start:end] ** 2 / max(gp.scale[0], 1e-300)
            for gp, start, end in zip(self.gps, ends, ends[1:], strict=False)
        ]).reshape(len(self.gps), len(self.level))  # fmt: skip

    def _combined(self, parts: list[tuple[Array, Array]], cells: Array) -> Prediction:
        mean = np.hstack([mean for mean, _ in parts]) @ self.vectors[:, cells]
        mean += self.level[cells]
        variance = np.hstack([variance[:, :1] for _, variance in parts]) @ self._spreads[:, cells]
        variance += self.truncation[cells]
        return repeatable(mean, variance)

    def predict(self, x: Array, cells: Array) -> Prediction:
        return self._combined([gp.predict(x) for gp in self.gps], cells)

    def leave_one_out(self, cells: Array) -> Prediction:
        return self._combined([gp.leave_one_out() for gp in self.gps], cells)


def honest(fitted: Fitted) -> GP:
    """The GP, with variances that cover its leave-one-out errors, and allow for overfitting."""
    gp = fitted.gp
    mean, variance = gp.leave_one_out()
    excess = np.mean((gp.y - mean) ** 2 / (variance + 1e-300), axis=0)
    return gp.scaled(np.maximum(excess, 1) * overfitting(fitted))


def _fit_each(groups: list[Array], fitter: Fitter) -> tuple[GP, ...]:
    return tuple(spread(lambda values: honest(fitter(values)), groups, len(groups[0]) > 120))


def fit_components(basis: Basis, fitter: Fitter) -> Components:
    scores, vectors = basis.scores, basis.vectors
    if not len(vectors):  # every output is constant
        scores, vectors = np.zeros((len(scores), 1)), np.zeros((1, len(basis.level)))
    groups = np.split(scores, [end for end in GROUPS if end < len(vectors)], axis=1)
    return Components(_fit_each(groups, fitter), basis.level, vectors, basis.truncation)


def fit_independent(y: Array, fitter: Fitter) -> Components:
    """A GP for each cell: the basis is the identity."""
    none = np.zeros(y.shape[1])
    return Components(_fit_each(np.hsplit(y, len(none)), fitter), none, np.eye(len(none)), none)

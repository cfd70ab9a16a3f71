"""Emulating many outputs through their principal components."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hmwave.arrays import Array
from hmwave.emulation.basis import cross_validated, filled, principal_axes
from hmwave.emulation.chained import fit_unchained
from hmwave.emulation.kind import Kind
from hmwave.emulation.prediction import Emulator, Prediction
from hmwave.emulation.training import TrainingSet

MOST_COMPONENTS = 120
MOST_POINTS = 600  # that the basis is found from
# Where each GP's components end. Minor ones share a correlation, which makes them nearly free.
GROUPS = (1, 2, 3, 4, 6, 9, 16)


@dataclass(frozen=True)
class LowRank:
    """y = level + scores @ vectors + an error whose variance is `truncation`."""

    scores: Emulator
    level: Array  # (k,)
    vectors: Array  # (r, k)
    truncation: Array  # (k,)

    def _combined(self, scores: Prediction, columns: Array) -> Prediction:
        vectors = self.vectors[:, columns]
        mean, variance = scores.mean @ vectors, scores.variance @ vectors**2
        mean += self.level[columns]
        variance += self.truncation[columns]
        return Prediction.repeatable(mean, variance)

    def predict(self, x: Array, columns: Array) -> Prediction:
        return self._combined(self.scores.predict(x, np.arange(len(self.vectors))), columns)

    def held_out(self, columns: Array) -> Prediction:
        return self._combined(self.scores.held_out(np.arange(len(self.vectors))), columns)


def fit_low_rank(training: TrainingSet, fit: Callable[[TrainingSet], Emulator]) -> LowRank:
    """With as few components as leave each output a negligible error, or one within its noise."""
    present = np.isfinite(training.y).mean(axis=1)
    usable = present >= np.median(present) / 2
    y, found = filled(training.y), training.thinned(MOST_POINTS, usable)
    weights = training.relevance[found] ** 0.5
    weights /= np.linalg.norm(weights)
    level = y[0] + weights**2 @ (y[found] - y[0])
    rows = (y[found] - level) * weights[:, None]
    size = np.linalg.norm(rows, axis=0) * (training.spread > 0)
    unit = np.where(size > 0, size, np.inf)
    rows /= unit
    axes, sums = principal_axes(rows, MOST_COMPONENTS)
    left = (size > 0) - np.cumsum(sums[:, None] * axes**2, axis=0)
    known = np.nan_to_num(training.known) if training.errors is not None else None
    noise = 0 if known is None else weights**2 @ known[found]
    allowed = np.maximum((training.tolerance / 3) ** 2, noise) / unit**2 + 1e-10
    axes = axes[: 1 + np.sum((left > allowed).any(axis=1))] if len(axes) else rows[:1] * 0
    lost = cross_validated(rows, len(axes))[0]
    # A basis fits its own runs too well, so its error is measured on others, less their noise.
    truncation = np.einsum("ij,ij->j", lost, lost) * size**2
    truncation = np.maximum(truncation - noise, truncation / len(found))
    vectors, scores = axes * size, np.where(usable[:, None], (y - level) @ (axes / unit).T, np.nan)
    sd = 1 / (np.abs(vectors) / (10 * training.tolerance) + 1e-300).max(axis=1)
    errors = None if known is None else known @ (axes / unit).T ** 2
    return LowRank(fit(training.with_values(scores, errors, sd)), level, vectors, truncation)


def fit_scores(training: TrainingSet) -> Emulator:
    ends = [end for end in GROUPS if end < training.size]
    return fit_unchained(training, np.split(np.arange(training.size), ends))


COMPONENTS = Kind(
    lambda training: fit_low_rank(training, fit_scores),
    "Gaussian processes of principal components",
)

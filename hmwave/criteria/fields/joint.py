"""The Mahalanobis distance of a prediction from the observations, emulator error included.

With W whitening the observations' errors, the covariance of W (prediction - observations) is

    I + size(x) (U diag(strengths) U' + rest I) + allowance U U'

`size` is the emulator's total variance at x, and U and the strengths are the principal components
of its validation errors. That is diagonal in U, so no point needs a factorisation.
"""

from dataclasses import dataclass

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.fields.errors import Errors, squares
from hmwave.emulators.basis import cross_validated, principal_axes
from hmwave.emulators.multivariate import Stretch

MOST_AXES = 60


@dataclass(frozen=True)
class Joint:
    """Methods take a prediction's stretched mean and variance at `cells`."""

    cells: Array
    errors: Errors
    stretch: Stretch
    axes: Array  # (k, cells)
    strengths: Array
    rest: float  # the mean variance along any other direction ...
    safe_rest: float  # ... and one that even the worst run's remainder stays within
    allowance: float  # for a pattern that the runs lack

    @classmethod
    def of(
        cls, cells: Array, errors: Errors, stretch: Stretch, misses: Array, variance: Array,
        weights: Array, lacking: Array,
    ) -> "Joint":  # fmt: skip
        """`misses` and their `variance` come from validation, a row for each run."""
        slope = stretch.slope(errors.observed)
        shapes = misses / slope / np.sqrt(variance @ (slope * errors.sd) ** -2.0 + 1e-300)[:, None]
        # The variances carry margins that the errors alone would lose.
        weights = weights / np.sqrt(weights**2 @ squares(shapes / errors.sd) + 1e-300)
        white = errors.whiten(shapes) * weights[:, None]
        axes, strengths = principal_axes(white, min(MOST_AXES, int(0.8 * len(white))))
        left, unseen = cross_validated(white, len(axes))
        others = max(len(cells) - len(axes), 1)
        rest = squares(left) / others
        safe = max(np.max(rest / weights**2) * np.sum(weights**2), 3 * rest.sum())
        pattern = errors.whiten(lacking[None] / slope)
        strengths = np.maximum(strengths, unseen)
        new = pattern - pattern @ axes.T @ axes
        if squares(new)[0] > 1e-12 * squares(pattern)[0]:
            axes, strengths = np.vstack([axes, new / np.linalg.norm(new)]), np.append(strengths, 0)
        allowance = float(squares(pattern)[0]) / 4  # which puts the pattern two sds out
        return cls(
            cells, errors, stretch, axes, strengths, float(rest.sum()), float(safe), allowance
        )

    def _spreads(self, variance: Array, rest: float) -> tuple[Array, Array]:
        """The emulator's whitened variance along each axis, and along any other direction."""
        slope = self.stretch.slope(self.errors.observed)
        size = (variance @ (slope * self.errors.sd) ** -2.0)[:, None]
        return size * (self.strengths + rest) + self.allowance, size * rest

    def _distance(self, mean: Array, along: Array, across: Array) -> Array:
        errors, stretch = self.errors, self.stretch
        target, slope = stretch(errors.observed), stretch.slope(errors.observed)
        gap = errors.whiten((mean - target) / slope)
        parts = gap @ self.axes.T
        # What is left for the observations' errors, once the emulator's has taken its share.
        left = (parts / (1 + along) - parts / (1 + across)) @ self.axes + gap / (1 + across)
        distance = np.einsum("ij,ij->i", gap, left)
        if not stretch.curved:
            return distance
        # Those errors are normal in the outputs' own units, not on the stretched scale.
        exact = stretch.inverse(target + errors.colour(left) * slope) - errors.observed
        return distance - squares(left) + squares(errors.whiten(exact))

    def distance(self, mean: Array, variance: Array) -> Array:
        """Squared, and erring on the small side."""
        return self._distance(mean, *self._spreads(variance, self.safe_rest))

    def log_density(self, mean: Array, variance: Array) -> Array:
        along, across = self._spreads(variance, self.rest)
        count = len(self.cells)
        volume = np.log1p(along).sum(axis=1) + (count - len(self.axes)) * np.log1p(across[:, 0])
        constant = self.errors.log_determinant + count * np.log(2 * np.pi)
        return -(self._distance(mean, along, across) + volume + constant) / 2

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The mean and variance of the squared distance that a run would have."""
        along, across = self._spreads(variance, self.rest)
        gap = self.errors.whiten(self.stretch.inverse(mean) - self.errors.observed)
        parts, total = (gap @ self.axes.T) ** 2, squares(gap)
        across, others = across[:, 0], len(self.cells) - len(self.axes)
        mixed = np.sum(parts * along, axis=1) + np.maximum(total - parts.sum(axis=1), 0) * across
        own = squares(along) + others * across**2
        return total + along.sum(axis=1) + others * across, 4 * mixed + 2 * own

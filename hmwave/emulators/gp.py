"""A Gaussian process with known hyperparameters, conditioned on runs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hmwave.arrays import Array
from hmwave.emulators.kernels import KERNELS
from hmwave.emulators.linalg import lifted, squared_distances, whitener
from hmwave.emulators.warps import bent

BLOCK = 48_000  # correlations computed at a time, so that they stay in the cache
PANEL = 96  # columns of the triangular product at a time, which skips its zeros


@dataclass(frozen=True)
class GP:
    """k columns of outputs that share one correlation: for column j,

        cov(f(a), f(b)) = scale_j (kernel(|(a - b) metric|^2) + 1 + trend a.b)

    where a and b are inputs, standardised and then bent. The last two terms are a linear
    regression mean whose coefficients are integrated out.
    """

    kernel: str
    x: Array  # (n, d)
    y: Array  # (n, k)
    origin: Array  # (d,)
    width: Array  # (d,)
    bend: Array  # (d,)
    metric: Array  # (d, r)
    trend: float
    noise: Array  # (n,) each run's nugget, relative to `scale`
    nugget: float  # the same at a new point
    level: Array  # (k,) the prior mean
    scale: Array  # (k,)
    floor: float = 0.0  # added at a new point like the nugget, for faults of the model itself

    def scaled(self, factor: Array | float, floor: float | None = None) -> "GP":
        """With every variance multiplied by `factor`. The algebra already done carries over."""
        copy = replace(self)
        changes = {"scale": self.scale * factor, "floor": self.floor if floor is None else floor}
        copy.__dict__.update(self.__dict__ | changes)
        return copy

    def _inputs(self, x: Array) -> Array:
        return bent((x - self.origin) / self.width, self.bend)

    def _regressors(self, centred: Array) -> Array:
        return np.hstack([np.ones((len(centred), 1)), centred * np.sqrt(self.trend)])

    def correlation(self, a: Array, b: Array) -> Array:
        """The prior covariance over `scale`, without nuggets."""
        a, b = self._inputs(a), self._inputs(b)
        smooth = KERNELS[self.kernel].value(squared_distances(a @ self.metric, b @ self.metric))
        smooth += self._regressors(a) @ self._regressors(b).T
        return smooth

    @cached_property
    def whitener(self) -> Array:
        return whitener(self.correlation(self.x, self.x) + np.diag(self.noise))

    @cached_property
    def weights(self) -> Array:
        return self.whitener.T @ (self.whitener @ (self.y - self.level))

    @cached_property
    def _fixed(self) -> tuple[Array, Array, Array, list[Array]]:
        """The parts of a prediction that do not depend on the new points."""
        centred = self._inputs(self.x)
        regressors = self._regressors(centred).T
        panels = [
            self.whitener[start : start + PANEL, : start + PANEL].T.copy()
            for start in range(0, len(self.x), PANEL)
        ]
        anchors = lifted(centred @ self.metric, False).T.copy()
        return anchors, regressors.copy(), regressors @ self.weights, panels

    def _blocks(self, count: int) -> list[slice]:
        step = max(BLOCK // len(self.x), 64)
        return [slice(start, start + step) for start in range(0, count, step)]

    def _unexplained(self, cross: Array, regressors: Array) -> Array:
        """The posterior variance over `scale`. Overwrites `cross`."""
        _, known, _, panels = self._fixed
        cross += regressors @ known
        left = 1 + np.einsum("ij,ij->i", regressors, regressors)
        for panel in panels:
            explained = cross[:, : len(panel)] @ panel
            left -= np.einsum("ij,ij->i", explained, explained)
        return left

    def _variance(self, unexplained: Array) -> Array:
        return (np.maximum(unexplained, 0) + self.nugget + self.floor)[:, None] * self.scale

    def predict(
        self, x: Array, wanted: Callable[[Array, slice], Array] | None = None
    ) -> tuple[Array, Array]:
        """Mean and variance, each (m, k).

        The variance is most of the cost. `wanted` is shown a block's means and rows, and picks
        those that need one; the others get only the nugget's and the floor's.
        """
        anchors, _, coefficients, _ = self._fixed
        centred = self._inputs(x)
        points, regressors = lifted(centred @ self.metric, True), self._regressors(centred)
        mean, left = regressors @ coefficients + self.level, np.zeros(len(x))
        for block in self._blocks(len(x)):
            cross = KERNELS[self.kernel].value(points[block] @ anchors)
            mean[block] += cross @ self.weights
            if wanted is None:
                left[block] = self._unexplained(cross, regressors[block])
            elif len(picked := np.flatnonzero(wanted(mean[block], block))):
                rows = block.start + picked
                left[rows] = self._unexplained(cross[picked], regressors[rows])
        return mean, self._variance(left)

    def linearise(self, x: Array, first: int) -> tuple[Array, Array, Array]:
        """For a single output: mean, variance, and the mean's slopes in inputs `first` onwards."""
        anchors, _, coefficients, _ = self._fixed
        centred, along = self._inputs(x), self.metric[first:].T
        mapped, regressors = centred @ self.metric, self._regressors(centred)
        points = lifted(mapped, True)
        pulls = self.weights * np.hstack([np.ones((len(self.x), 1)), anchors[:-2].T @ along / -2])
        mean, left = regressors @ coefficients + self.level, np.zeros(len(x))
        sums = np.zeros((len(x), pulls.shape[1]))
        for block in self._blocks(len(x)):
            cross, slope = KERNELS[self.kernel].with_slope(points[block] @ anchors)
            mean[block] += cross @ self.weights
            sums[block] = slope @ pulls
            left[block] = self._unexplained(cross, regressors[block])
        slopes = 2 * (sums[:, 1:] - sums[:, :1] * (mapped @ along))
        slopes += np.sqrt(self.trend) * coefficients[1 + first :, 0]
        stretch = (1 + self.bend[first:] * centred[:, first:]) / self.width[first:]
        return mean[:, 0], self._variance(left)[:, 0], slopes * stretch

    def covariance(self, a: Array, b: Array) -> Array:
        """The posterior covariance over `scale`, without nuggets."""
        left, right = (self.correlation(points, self.x) @ self.whitener.T for points in (a, b))
        return self.correlation(a, b) - left @ right.T

    def leave_one_out(self) -> tuple[Array, Array]:
        """Each run's mean and variance given the others, its own noise included; each (n, k)."""
        precision = np.einsum("ij,ij->j", self.whitener, self.whitener)[:, None]
        return self.y - self.weights / precision, self.scale / precision

    def gradients(self) -> Array:
        """The mean's slope at each run, along the bent inputs: (k, n, d)."""
        centred = self._inputs(self.x)
        mapped = centred @ self.metric
        _, slope = KERNELS[self.kernel].with_slope(squared_distances(mapped, mapped))
        return np.array([
            2 * (slope @ (w[:, None] * mapped) - (slope @ w)[:, None] * mapped) @ self.metric.T
            + self.trend * (w @ centred)
            for w in self.weights.T
        ])  # fmt: skip

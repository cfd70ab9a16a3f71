"""A Gaussian process with known hyperparameters, conditioned on runs."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hmwave.arrays import Array
from hmwave.emulation.kernels import KERNELS
from hmwave.emulation.linalg import lifted, squared_distances, whitener

BLOCK = 48_000  # correlations computed at a time, so that they stay in the cache
PANEL = 96  # columns of the triangular product at a time, which skips its zeros


def bent(z: Array, bend: Array) -> Array:
    """(exp(bend z) - 1) / bend: stretches the end of an input over which the output is lively."""
    if not bend.any():
        return z
    bend = np.where(np.abs(bend) < 1e-6, 1e-6, bend)
    return np.expm1(np.clip(z, -20, 20) * bend) / bend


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
    far: Array = field(default_factory=lambda: np.array([-np.inf, 0]))  # see `remote_nugget`

    def scaled(self, scale: Array) -> "GP":
        """With another `scale`. The algebra already done carries over."""
        copy = replace(self)
        copy.__dict__.update(self.__dict__ | {"scale": scale})
        return copy

    def remote_nugget(self, remoteness: Array) -> Array:
        """The further variance, (m, k), of runs that are far from the targets."""
        return np.exp(np.minimum(self.far[0] + self.far[1] * remoteness, 20))[:, None] * self.scale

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

    def predict(self, x: Array) -> tuple[Array, Array]:
        """Mean and variance, each (m, k)."""
        return self.linearise(x, x.shape[1])[:2]

    def mean(self, x: Array) -> Array:
        """Of the first column, without the cost of the variance."""
        return self.level[0] + self.correlation(x, self.x) @ self.weights[:, 0]

    def linearise(self, x: Array, first: int) -> tuple[Array, Array, Array]:
        """Also the slopes of the first column's mean, in the inputs from `first` onwards."""
        anchors, _, coefficients, _ = self._fixed
        centred, along, kernel = self._inputs(x), self.metric[first:].T, KERNELS[self.kernel]
        mapped, regressors = centred @ self.metric, self._regressors(centred)
        points, ones = lifted(mapped, True), np.ones((len(self.x), 1))
        pulls = self.weights[:, :1] * np.hstack([ones, anchors[:-2].T @ along / -2])
        mean, left = regressors @ coefficients + self.level, np.zeros(len(x))
        sums = np.zeros((len(x), pulls.shape[1]))
        for block in self._blocks(len(x)):
            if along.size:
                cross, slope = kernel.with_slope(points[block] @ anchors)
                sums[block] = slope @ pulls
            else:
                cross = kernel.value(points[block] @ anchors)
            mean[block] += cross @ self.weights
            left[block] = self._unexplained(cross, regressors[block])
        slopes = 2 * (sums[:, 1:] - sums[:, :1] * (mapped @ along))
        slopes += np.sqrt(self.trend) * coefficients[1 + first :, 0]
        slopes *= (1 + self.bend[first:] * centred[:, first:]) / self.width[first:]
        return mean, (np.maximum(left, 0) + self.nugget)[:, None] * self.scale, slopes

    def omissions(self, x: Array) -> tuple[Array, Array]:
        """What leaving out run i adds to the mean and variance at x[i]; each (n, k)."""
        root = self.whitener
        precision = np.einsum("ij,ij->j", root, root)[:, None]
        pull = np.einsum("ij,ij->j", root @ self.correlation(self.x, x), root)[:, None]
        return -pull * self.weights / precision, pull**2 / precision * self.scale

    def covariance(self, a: Array, b: Array) -> Array:
        """The posterior covariance over `scale`, without nuggets."""
        left, right = (self.correlation(points, self.x) @ self.whitener.T for points in (a, b))
        return self.correlation(a, b) - left @ right.T

    def leave_one_out(self) -> tuple[Array, Array]:
        """Each run's mean and variance given the others, its own noise included; each (n, k)."""
        precision = np.einsum("ij,ij->j", self.whitener, self.whitener)[:, None]
        return self.y - self.weights / precision, self.scale / precision

    @property
    def cost(self) -> float:
        """Minus the log marginal likelihood for each run and column, up to a constant."""
        return float(
            np.log(self.scale + 1e-300).mean() / 2 - np.log(self.whitener.diagonal()).mean()
        )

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

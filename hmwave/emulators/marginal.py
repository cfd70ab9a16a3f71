"""A GP's marginal likelihood, with the priors of its hyperparameters, and their gradient."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hmwave.arrays import Array
from hmwave.emulators.gp import GP
from hmwave.emulators.kernels import KERNELS
from hmwave.emulators.linalg import squared_distances, whitener
from hmwave.emulators.warps import Warp, bent

JITTER = 1e-10  # keeps an exactly linear output's covariance regular
STEP = 1e-6  # of the warp's finite differences, which cost no algebra

# The vector of hyperparameters is: these, then d log rates, d bends, and d x r direction entries.
TREND, NUGGET, FAR, FAR_POWER, POWER, SHIFT, KNOWN = range(7)
SCALARS = 7
# Start, prior mean, prior sd, bounds, and the typical step that the optimiser is told to expect.
_SCALARS = np.array([
    (-1, -1, 2, -12, 8, 2),  # log variance of the linear trend
    (-7, -11, 4, -22, 4, 2),  # log nugget
    (-7, -9, 4, -22, 4, 2),  # log nugget of a run at remoteness 0 ...
    (4, 4, 2, 1, 10, 0.5),  # ... and its slope in remoteness
    (0.7, 0.5, 1, -3, 4, 0.2),  # the warp's power ...
    (0, 0, 1.5, -6, 4, 0.5),  # ... and shift
    (0, 0, 10, -25, 10, 0.5),  # log(variance of y / scale), which converts known noise
]).T  # fmt: skip
RATE = 0.4  # the typical correlation rate, over all inputs together
SHARP_RATE = 1.0
RATE_SD, RATE_SPREAD = 1.5, 1.2  # of the log rates' mean, and of each about that mean
BEND_SD, DIRECTION_SD = 0.2, 0.3


@dataclass(frozen=True)
class Training:
    """Runs to fit to, and which parts of the model to learn."""

    x: Array  # (n, d)
    y: Array  # (n, k), columns that share one correlation
    origin: Array  # (d,) the prior's mean ...
    width: Array  # (d,) ... and standard deviation
    kernel: str = "rational_quadratic"
    warp: bool = False  # for a single column
    bend: bool = False
    known: Array | None = None  # (n,) variances of y's errors; for a single, unwarped column
    remoteness: Array | None = None  # (n,) the nugget grows exponentially with this
    sharp: int = 0  # the search starts by crediting the curvature to this many last inputs

    def __getitem__(self, rows: Array) -> "Training":
        known, remoteness = (None if a is None else a[rows] for a in (self.known, self.remoteness))
        return replace(self, x=self.x[rows], y=self.y[rows], known=known, remoteness=remoteness)

    @cached_property
    def z(self) -> Array:
        return (self.x - self.origin) / self.width

    @property
    def log_rate(self) -> float:
        return float(np.log(RATE / np.sqrt(self.x.shape[1])))

    def start(self) -> Array:
        d = self.x.shape[1]
        rates = np.full(d, self.log_rate - 2.0 * bool(self.sharp))
        rates[d - self.sharp :] = np.log(SHARP_RATE / np.sqrt(max(self.sharp, 1)))
        return np.concatenate([_SCALARS[0], rates, np.zeros(d)])

    def table(self, size: int) -> Array:
        """Prior mean, prior sd, bounds and step for a vector of `size`. Rates have their own."""
        d = self.x.shape[1]
        rows = [(0, np.inf, -9, 3, 1), (0, BEND_SD, -1.2, 1.2, 0.2), (0, DIRECTION_SD, -9, 9, 0.04)]
        rest = np.repeat(np.array(rows), [d, d, size - SCALARS - 2 * d], axis=0)
        return np.hstack([_SCALARS[1:], rest.T])

    def split(self, theta: Array) -> tuple[Array, Array, Array]:
        """The log rates, the bends, and the metric: a diagonal beside any learned directions."""
        d = self.x.shape[1]
        rates, bends, directions = np.split(theta[SCALARS:], [d, 2 * d])
        return (
            rates,
            bends * self.bend,
            np.hstack([np.diag(np.exp(rates)), directions.reshape(d, -1)]),
        )

    def noises(self, theta: Array) -> Array:
        """Each run's nugget in three parts: common, remote and known."""
        parts = np.zeros((3, len(self.x)))
        parts[0] = np.exp(theta[NUGGET]) + JITTER
        if self.remoteness is not None:
            parts[1] = np.exp(np.minimum(theta[FAR] + theta[FAR_POWER] * self.remoteness, 20))
        if self.known is not None:
            parts[2] = np.exp(theta[KNOWN]) * self.known / self.y.var()
        return parts

    def warp_at(self, power: float, shift: float) -> Warp:
        return Warp.covering(self.y, power, shift) if self.warp else Warp()

    def _warped(self, power: float, shift: float) -> tuple[Array, float]:
        """Centred values, and the log Jacobian."""
        if not self.warp:
            return self.y - self.y.mean(axis=0), 0.0
        warp = self.warp_at(power, shift)
        values = warp(self.y)
        return values - values.mean(), float(np.log(warp.slope(self.y)).sum())

    def cost(self, theta: Array) -> tuple[float, Array]:
        """Minus the log posterior, and its gradient, from one Cholesky factor."""
        (n, d), k = self.x.shape, self.y.shape[1]
        rates, bends, metric = self.split(theta)
        z = bent(self.z, bends)
        mapped, trend, noises = z @ metric, np.exp(theta[TREND]) / d, self.noises(theta)
        covariance, slope = KERNELS[self.kernel].with_slope(squared_distances(mapped, mapped))
        regressors = np.hstack([np.ones((n, 1)), np.sqrt(trend) * z])
        covariance += regressors @ regressors.T
        covariance.flat[:: n + 1] += noises.sum(axis=0)
        root = whitener(covariance)
        pull = root.T @ root
        values, jacobian = self._warped(theta[POWER], theta[SHIFT])
        weights = pull @ values
        sums = np.maximum(np.einsum("ij,ij->j", values, weights), 1e-300)
        # The scale is at its optimum, unless known noise ties it to the output's units.
        scale = sums / n if self.known is None else self.y.var() / np.exp(theta[[KNOWN]])
        cost = (sums / scale + n * np.log(scale)).mean() / 2 - np.log(root.diagonal()).sum()
        pull -= (weights / (k * scale)) @ weights.T  # twice the cost's slope in each covariance

        gradient = np.zeros(len(theta))
        diagonal, along = pull.diagonal(), pull @ z
        gradient[TREND] = trend * np.vdot(along, z) / 2
        gradient[[NUGGET, FAR, KNOWN]] = noises @ diagonal / 2
        if self.remoteness is not None:
            gradient[FAR_POWER] = (noises[1] * self.remoteness) @ diagonal / 2
        if self.known is not None:
            gradient[KNOWN] += (sums / scale - n).mean() / 2
        if self.warp:
            for index, (power, shift) in ((POWER, (STEP, 0)), (SHIFT, (0, STEP))):
                moved, changed = self._warped(theta[POWER] + power, theta[SHIFT] + shift)
                rise = np.vdot(weights, moved - values) / scale[0] - (changed - jacobian)
                gradient[index] = rise / STEP
        slope *= pull
        spread = -2 * (slope.sum(axis=1)[:, None] * z - slope @ z)
        by_metric = z.T @ spread @ metric
        gradient[SCALARS : SCALARS + d] = by_metric.diagonal() * np.exp(rates)
        gradient[SCALARS + 2 * d :] = by_metric[:, d:].ravel()
        if self.bend:
            by_input = spread @ (metric @ metric.T) + trend * along
            change = (bent(self.z, bends + 10 * STEP) - z) / (10 * STEP)
            gradient[SCALARS + d : SCALARS + 2 * d] = np.einsum("ij,ij->j", by_input, change)

        penalty, by_prior = self._prior(theta, rates)
        share = 1 / np.sqrt(k)  # columns are correlated, so they count for fewer than they are
        return float(cost - jacobian + share * penalty), gradient + share * by_prior

    def _prior(self, theta: Array, rates: Array) -> tuple[float, Array]:
        mean, sd = self.table(len(theta))[:2]
        scores, apart = (theta - mean) / sd, (rates - rates.mean()) / RATE_SPREAD
        common = (rates.mean() - self.log_rate) / RATE_SD
        gradient = scores / sd
        gradient[SCALARS : SCALARS + len(rates)] = apart / RATE_SPREAD + common / RATE_SD / len(
            rates
        )
        return float(scores @ scores + apart @ apart + common**2) / 2, gradient

    def gp(self, theta: Array) -> tuple[GP, Warp]:
        _, bends, metric = self.split(theta)
        warp, noises = self.warp_at(theta[POWER], theta[SHIFT]), self.noises(theta)
        y = warp(self.y) if self.warp else self.y
        level, trend = y.mean(axis=0), float(np.exp(theta[TREND])) / self.x.shape[1]
        gp = GP(
            self.kernel, self.x, y, self.origin, self.width, bends, metric, trend,
            noises.sum(axis=0), float(noises[0, 0]), level, np.ones(y.shape[1]),
        )  # fmt: skip
        if self.known is not None:
            return gp.scaled(self.y.var() / np.exp(theta[KNOWN])), warp
        return gp.scaled(np.einsum("ij,ij->j", y - level, gp.weights) / len(y)), warp

"""A GP's marginal likelihood, with the priors of its hyperparameters, and their gradient."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hmwave.arrays import Array
from hmwave.emulation.gp import GP, bent
from hmwave.emulation.kernels import KERNELS
from hmwave.emulation.linalg import squared_distances, whitener
from hmwave.emulation.transform import Transform

JITTER = 1e-10  # keeps an exactly linear output's covariance regular
STEP = 1e-6  # of the transform's finite differences, which cost no algebra

# The vector of hyperparameters is: these, then d log rates, d bends, and d x r direction entries.
TREND, NUGGET, FAR, FAR_POWER, POWER, SHIFT, KNOWN = range(7)
SCALARS = 7
# Start, prior mean, prior sd, bounds, and the typical step that the optimiser is told to expect.
_SCALARS = np.array([
    (-1, -1, 2, -12, 8, 2),  # log variance of the linear trend
    (-7, -11, 4, -22, 4, 2),  # log nugget
    (-7, -9, 4, -22, 4, 2),  # log nugget of a run at remoteness 0 ...
    (4, 4, 2, 1, 10, 0.5),  # ... and its slope in remoteness
    (0.7, 0.5, 1, -3, 4, 0.2),  # the transform's power ...
    (0, 0, 1.5, -6, 4, 0.5),  # ... and shift
    (0, 0, 10, -25, 10, 0.5),  # log(variance of y / scale), which converts known noise
]).T  # fmt: skip
RATE = 0.4  # the typical correlation rate, over all inputs together
RATE_SD, RATE_SPREAD = 1.5, 1.2  # of the log rates' mean, and of each about that mean
BEND_SD, DIRECTION_SD = 0.2, 0.3


@dataclass(frozen=True)
class Marginal:
    """Runs to fit to, and which parts of the model to learn."""

    x: Array  # (n, d)
    y: Array  # (n, k), columns that share one correlation
    origin: Array  # (d,) the prior's mean ...
    width: Array  # (d,) ... and standard deviation
    kernel: str = "rational_quadratic"
    ranges: Array | None = None  # (3, k) to learn a transform: its low, high and least
    bend: bool = False
    known: Array | None = None  # (n,) the variances of y's errors, over those of its columns
    remoteness: Array | None = None  # (n,) the nugget grows exponentially with this

    @cached_property
    def z(self) -> Array:
        return (self.x - self.origin) / self.width

    @property
    def log_rate(self) -> float:
        return float(np.log(RATE / np.sqrt(self.x.shape[1])))

    @cached_property
    def _scalars(self) -> Array:
        """Beside known errors only their prior sets the nuggets, which would blur predictions."""
        table = _SCALARS.copy()
        table[:2, [NUGGET, FAR]] -= 4 * (self.known is not None)
        return table

    @cached_property
    def _tables(self) -> dict[int, Array]:
        return {}

    def start(self) -> Array:
        d = self.x.shape[1]
        return np.concatenate([self._scalars[0], np.full(d, self.log_rate), np.zeros(d)])

    def table(self, size: int) -> Array:
        """Prior mean, prior sd, bounds and step for a vector of `size`. Rates have their own."""
        if size in self._tables:
            return self._tables[size]
        d = self.x.shape[1]
        rows = [(0, np.inf, -9, 3, 1), (0, BEND_SD, -1.2, 1.2, 0.2), (0, DIRECTION_SD, -9, 9, 0.04)]
        rest = np.repeat(np.array(rows), [d, d, size - SCALARS - 2 * d], axis=0)
        return self._tables.setdefault(size, np.hstack([self._scalars[1:], rest.T]))

    def split(self, theta: Array) -> tuple[Array, Array, Array]:
        """The log rates, the bends, and the metric: a diagonal beside any learned directions."""
        d = self.x.shape[1]
        rates, bends, directions = (
            theta[SCALARS:][:d],
            theta[SCALARS + d :][:d],
            theta[SCALARS + 2 * d :],
        )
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
            parts[2] = np.exp(theta[KNOWN]) * self.known
        return parts

    def transform(self, power: float, shift: float) -> Transform:
        assert self.ranges is not None
        low, high, least = self.ranges
        return Transform.covering(low, high, power, shift, least)

    def _values(self, power: float, shift: float) -> tuple[Array, float]:
        """Centred, and the log Jacobian for a column."""
        if self.ranges is None:
            return self.y - self.y.mean(axis=0), 0.0
        transform = self.transform(power, shift)
        values, slopes = transform(self.y), transform.slope(self.y)
        return values - values.mean(axis=0), float(np.log(slopes).sum() / self.y.shape[1])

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
        values, jacobian = self._values(theta[POWER], theta[SHIFT])
        weights = pull @ values
        sums = np.maximum(np.einsum("ij,ij->j", values, weights), 1e-300)
        # The scale is at its optimum, unless known noise ties it to the output's units.
        scale = sums / n if self.known is None else self._tied_scale(theta)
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
        if self.ranges is not None:
            for index, (power, shift) in ((POWER, (STEP, 0)), (SHIFT, (0, STEP))):
                moved, changed = self._values(theta[POWER] + power, theta[SHIFT] + shift)
                rise = np.vdot(weights / (k * scale), moved - values) - (changed - jacobian)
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

    def _tied_scale(self, theta: Array) -> Array:
        return self.y.var(axis=0) / np.exp(theta[KNOWN]) + 1e-300

    def gp(self, theta: Array) -> GP:
        """On the scale of `y` as it is."""
        _, bends, metric = self.split(theta)
        level, noises = self.y.mean(axis=0), self.noises(theta)
        gp = GP(
            self.kernel, self.x, self.y, self.origin, self.width, bends, metric,
            float(np.exp(theta[TREND])) / self.x.shape[1], noises.sum(axis=0),
            float(noises[0, 0]), level, self._tied_scale(theta),
            theta[[FAR, FAR_POWER]] if self.remoteness is not None else np.array([-np.inf, 0]),
        )  # fmt: skip
        if self.known is not None:
            return gp
        return gp.scaled(np.einsum("ij,ij->j", self.y - level, gp.weights) / len(self.y))

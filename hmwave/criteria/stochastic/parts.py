"""Emulators of noisy outputs, as `Part`s."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.criteria.band import LIMIT_SHARPNESS, Band, log_between
from hmwave.criteria.stochastic.estimates import log_within
from hmwave.emulators.gp import GP
from hmwave.emulators.noisy import Variance
from hmwave.prediction import Prediction

HOPE = 3.0  # multiplies the emulators' variances in an upper bound on the likelihood
BLOCK = 2000  # points whose covariances are held at a time


@dataclass(frozen=True)
class Noisy:
    """One output's mean and variance, on the scale of the band's warp."""

    band: Band  # the mean, with the target
    noise: Variance  # of one run
    of_mean: bool  # the target is the mean; it is then the mean that is warped, and not each run

    def counted(self, x: Array) -> Array:
        """The part of the noise that an observation has too."""
        return np.zeros(len(x)) if self.of_mean else self.noise(x)

    def moments(self, x: Array) -> tuple[Array, Array]:
        mean, variance = self.band.gp.predict(x)
        return mean[:, 0], variance[:, 0]

    def predict(self, x: Array) -> tuple[Array, Array, Array]:
        (mean, variance), noise, warp = self.moments(x), self.noise(x), self.band.warp
        centre, error = warp.moments(mean, variance)
        if self.of_mean:
            return centre, error, noise / warp.slope(centre) ** 2
        centre, total = warp.moments(mean, variance + noise)
        return centre, error, np.maximum(total - error, 0)

    def score(self, x: Array, floor: Array) -> Array:
        band = self.band
        noise = self.counted(x) * (
            1 + self.noise.doubt * (1 + band.cutoff**2) / 4
        )  # as Student's t would
        mean, variance = band.gp.predict(x, lambda m, r: band.score(m[:, 0], noise[r]) > floor[r])
        return band.score(mean[:, 0], variance[:, 0] + noise)

    def log_chance(self, x: Array, widening: float) -> Array:
        """That the point would pass if its mean and variance were known."""
        band, (mean, variance), noise = self.band, self.moments(x), np.sqrt(self.counted(x))
        edge = band.cutoff * noise**2 / (np.hypot(min(band.below, band.above), noise) + 1e-300)
        gap, sd = (
            band.centre - mean,
            np.sqrt(variance + self.noise.doubt * edge**2 / 4 + LIMIT_SHARPNESS),
        )
        below, above = (
            widening * band.cutoff * np.hypot(s, noise) for s in (band.below, band.above)
        )
        return log_between((gap - below) / sd, (gap + above) / sd)

    def linearised(self, mean: Array, variance: Array) -> tuple[Array, Array, Array]:
        """The gap to the observation, its error's variance and the log Jacobian, on this scale.

        The warp is taken as straight between the observation and the run likeliest to be behind it.
        """
        band, warp = self.band, self.band.warp
        low, observed, high = warp.inverse(np.array([band.low, band.centre, band.high]))
        sd = (high - low) / (2 * band.cutoff)
        error = (sd * warp.slope(observed)) ** 2
        behind = warp.inverse(band.centre + (mean - band.centre) * error / (error + variance))
        slope = warp.slope((behind + observed) / 2)
        return band.centre - mean, (sd * slope) ** 2, np.log(slope)


@dataclass(frozen=True)
class Ensemble:
    """Outputs whose noise is one normal, with the correlation `loadings loadings' + diagonal`."""

    outputs: tuple[Noisy, ...]
    loadings: Array  # (outputs, factors)
    widening: float  # divides the scores, where tails are heavier than a normal's

    @property
    def columns(self) -> Array:
        return np.array([output.band.column for output in self.outputs])

    @cached_property
    def _matched(self) -> list[tuple[int, Noisy]]:
        return [(j, output) for j, output in enumerate(self.outputs) if output.band.matched]

    def predict(self, x: Array) -> Prediction:
        return Prediction(*np.stack([output.predict(x) for output in self.outputs], axis=-1))

    def scores(self, x: Array, floor: Array, ceiling: Array | None = None) -> Array:
        """A point is dropped, with its other scores at zero, once one is above its `ceiling`."""
        scores, rows = np.zeros((len(x), len(self.outputs))), np.arange(len(x))
        for j, output in self._matched:
            scores[rows, j] = output.score(x[rows], floor[rows] * self.widening) / self.widening
            rows = rows if ceiling is None else rows[scores[rows, j] <= ceiling[rows]]
            if not len(rows):
                break
        return scores

    def log_chances(self, x: Array) -> Array:
        logs = np.zeros((len(x), len(self.outputs)))
        for j, output in self._matched:
            logs[:, j] = output.log_chance(x, self.widening)
        # Outputs that move together pass together, so all but the worst count for less.
        worst = np.arange(logs.shape[1]) == logs.argmin(axis=1)[:, None]
        return np.where(worst, logs, self._independence * logs)

    @cached_property
    def _independence(self) -> float:
        """From 0, if the matched outputs are perfectly correlated, to 1 if not at all."""
        loadings = self.loadings[[j for j, _ in self._matched]]
        if (count := len(loadings)) < 2:
            return 1.0
        squares = np.sum((loadings.T @ loadings) ** 2) - np.sum((loadings**2).sum(axis=1) ** 2)
        return float(np.sqrt(max(count**2 / (count + squares) - 1, 0) / (count - 1)))

    def log_likelihood(self, x: Array, hopeful: bool = False) -> Array:
        """With `hopeful`, about as high as it could be, given the emulators' errors."""
        blocks = np.array_split(x, len(x) // BLOCK + 1)
        return np.concatenate([self._log_likelihood(block, hopeful) for block in blocks])

    def _log_likelihood(self, x: Array, hopeful: bool) -> Array:
        total, joint, terms = np.zeros(len(x)), [], []
        for j, output in self._matched:
            band, (mean, variance), noise = output.band, output.moments(x), output.counted(x)
            variance = variance * (HOPE if hopeful else 1)
            if max(band.below, band.above) == np.inf:
                limit = np.array([[band.centre], [band.below], [band.above]])
                total += log_within(mean[:, None], (variance + noise)[:, None], *limit)
                continue
            gap, error, log_slope = output.linearised(mean, variance + noise)
            total += log_slope
            joint.append(j)
            terms.append((gap, noise, error, variance))
        if not joint:
            return total
        gap, noise, error, variance = np.stack(terms, axis=-1)
        distance, log_size = normal_terms(gap, noise, error + variance, self.loadings[joint])
        if hopeful:
            log_size = normal_terms(gap, noise, error, self.loadings[joint])[1]
        return total - (distance + log_size) / 2


def normal_terms(gap: Array, noise: Array, error: Array, loadings: Array) -> tuple[Array, Array]:
    """gap' C^-1 gap and log|2 pi C| for each row, by Woodbury's identity.

    C is diag(error) plus the variances `noise` under the correlation that `loadings` give.
    """
    factors = loadings.shape[1]
    diagonal = error + noise * (1 - (loadings**2).sum(axis=1))
    pairs = (loadings[:, :, None] * loadings[:, None, :]).reshape(len(loadings), factors**2)
    core = ((noise / diagonal) @ pairs).reshape(len(gap), factors, factors) + np.eye(factors)
    pulled = (gap * np.sqrt(noise) / diagonal) @ loadings
    explained = (pulled * np.linalg.solve(core, pulled[:, :, None])[:, :, 0]).sum(axis=1)
    log_size = np.log(2 * np.pi * diagonal).sum(axis=1) + np.linalg.slogdet(core)[1]
    return (gap**2 / diagonal).sum(axis=1) - explained, log_size


@dataclass(frozen=True)
class Mixture:
    """Outputs whose runs fall into two modes. One likely enough mode must match in all of them."""

    modes: tuple[Ensemble, Ensemble]  # that nearer the observations first
    share: GP  # the probit of the first's probability
    rarest: float
    cutoff: float

    @property
    def columns(self) -> Array:
        return self.modes[0].columns

    def margins(self, x: Array) -> Array:
        """The normal score of each mode's probability, emulator error included: (2, points)."""
        mean, variance = (column[:, 0] for column in self.share.predict(x))
        return np.outer([1, -1], mean / np.sqrt(1 + variance))

    def predict(self, x: Array) -> Prediction:
        weight = special.ndtr(self.margins(x)[0])[:, None]
        a, b = (mode.predict(x) for mode in self.modes)
        probit, variance = self.share.predict(x)
        # The probability's own variance, from Owen's T function.
        chancy = 2 * special.owens_t(probit / np.sqrt(1 + variance), 1 / np.sqrt(1 + 2 * variance))
        apart, doubt = (a.mean - b.mean) ** 2, np.maximum(weight * (1 - weight) - chancy, 0)
        return Prediction(
            weight * a.mean + (1 - weight) * b.mean,
            weight * a.variance + (1 - weight) * b.variance + doubt * apart,
            weight * a.noise + (1 - weight) * b.noise + chancy * apart,
        )

    def scores(self, x: Array, floor: Array) -> Array:
        """Those of the better mode, and never below its rarity: `cutoff` at `rarest`."""
        rarity = np.maximum(self.cutoff * self.margins(x) / special.ndtri(self.rarest), 0)
        matched = np.array([output.band.matched for output in self.modes[0].outputs])
        scores = np.maximum(self.modes[0].scores(x, floor), np.outer(rarity[0], matched))
        worst = scores.max(axis=1)
        rows = np.flatnonzero(worst > np.maximum(floor, rarity[1]))
        other = self.modes[1].scores(x[rows], floor[rows], worst[rows])
        other = np.maximum(other, np.outer(rarity[1, rows], matched))
        better = other.max(axis=1) < worst[rows]
        scores[rows[better]] = other[better]
        return scores

    def log_chances(self, x: Array) -> Array:
        mean, variance = self.share.predict(x)
        both = [mode.log_chances(x) for mode in self.modes]
        for logs, sign in zip(both, (1, -1), strict=True):
            common = special.log_ndtr(
                (sign * mean - special.ndtri(self.rarest)) / np.sqrt(variance)
            )
            logs += common / logs.shape[1]
        return np.where((both[0].sum(axis=1) >= both[1].sum(axis=1))[:, None], *both)

    def log_likelihood(self, x: Array, hopeful: bool = False) -> Array:
        logs = np.array([mode.log_likelihood(x, hopeful) for mode in self.modes])
        return np.logaddexp(*(logs + special.log_ndtr(self.margins(x))))

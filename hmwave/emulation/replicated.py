"""A stochastic simulator's own variation, from the scatter among replicates.

The log of a normal sample's variance has a known bias and spread, so it is emulated like any
output. A shift then makes the held-out variances right on average, whatever the tails. Sources of
noise add up on other scales than the log, so one scoring step from that fit also tries those.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.emulation.automatic import fit_automatic
from hmwave.emulation.basis import correlation_axes
from hmwave.emulation.chained import fit_unchained
from hmwave.emulation.joined import with_noise
from hmwave.emulation.prediction import Emulator, Prediction
from hmwave.emulation.replicates import resolution
from hmwave.emulation.training import FEWEST_POINTS, TrainingSet, evenly

MOST_RATIO = 20  # of a sample variance to its prediction, so that one wild run cannot rule
PRIOR_REPLICATES = 6  # the weight of the emulated variance, against a point's own
MOST_RESIDUALS = 4000
POWERS = 0.5, 1.0  # of the variance
FEW_OUTPUTS = 4  # the variances of more share one GP, on the log scale
AS_GOOD = 3.0  # in log likelihood: scales this near the best are averaged
COVERAGE = 0.95  # of the runs, whose worst output a widened noise must cover


@dataclass(frozen=True)
class Scale:
    """An emulator of a power of the noisy outputs' variances, each in its own `unit`."""

    emulator: Emulator | None  # none if too few points have replicates
    power: float  # zero for the log
    unit: Array
    floor: Array

    def restored(self, values: Array, places: Array) -> Array:
        own = values.clip(0) ** (1 / self.power) if self.power else np.exp(values.clip(-99, 99))
        return np.maximum(own * self.unit[places], self.floor[places])

    def variance(self, x: Array, places: Array) -> Array:
        values = self.emulator.predict(x, places).mean if self.emulator else np.zeros((len(x), 1))
        return self.restored(values, places)


@dataclass(frozen=True)
class Noise:
    scales: tuple[Scale, ...]
    place: Array  # (k,) each output's column among the noisy ones; -1 for the others
    axes: Array  # of their correlation
    error: float = 0.0  # see `Prediction`, as for the next
    tails: float = 1.0

    def variance(self, x: Array, places: Array) -> Array:
        return np.mean([scale.variance(x, places) for scale in self.scales], axis=0)

    def added(self, prediction: Prediction, x: Array, columns: Array) -> Prediction:
        own = self.place[columns] >= 0
        if not own.any():
            return prediction
        places = self.place[columns[own]]
        noisy = with_noise(prediction, own, self.variance(x, places), self.axes[places])
        return replace(noisy, noise_error=self.error, noise_tails=self.tails)


@dataclass(frozen=True)
class Replicated:
    means: Emulator
    noise: Noise
    x: Array

    def predict(self, x: Array, columns: Array) -> Prediction:
        return self.noise.added(self.means.predict(x, columns), x, columns)

    def held_out(self, columns: Array) -> Prediction:
        return self.noise.added(self.means.held_out(columns), self.x, columns)


def fit_noise(training: TrainingSet, steps: Array) -> tuple[Noise, Array]:
    """Also the variances of the points' means. `steps` is each value's rounding, at each point."""
    columns = np.flatnonzero(training.noisy)
    own, places = training.columns(columns), np.arange(len(columns))
    half = np.where(own.count > 1, (own.count - 1) / 2, np.nan)
    # Replicates that happen to agree show that the variance is small, and not that it is zero.
    least = np.nanquantile(np.where(own.scatter > 0, own.scatter, np.nan), 0.02, axis=0) / 4
    scatter = np.fmax(own.scatter, np.fmax(steps[:, columns] ** 2 / 12, least))
    scales, error = _scales(own, scatter, half)
    place = np.where(training.noisy, np.cumsum(training.noisy) - 1, -1)
    noise = Noise(scales, place, np.empty(0), error)
    variance = noise.variance(own.x, places)
    trust = np.nan_to_num(half / (half + PRIOR_REPLICATES / 2))
    errors = np.zeros(training.y.shape)
    errors[:, columns] = (trust * scatter + (1 - trust) * variance) / np.maximum(own.count, 1)
    residuals = _residuals(own, variance)
    axes = correlation_axes(residuals, residuals)
    matched = residuals[:, np.isfinite(own.sd)]
    return replace(noise, axes=axes, tails=_tails(matched)), errors


def _scales(own: TrainingSet, scatter: Array, half: Array) -> tuple[tuple[Scale, ...], float]:
    """Those that predict held-out scatter best, and the variance of their log near the targets."""
    places, weights = np.arange(own.size), np.nan_to_num(np.sqrt(half))

    def emulated(values: Array, errors: Array) -> tuple[Emulator, Prediction]:
        training = own.with_values(values, errors, np.ones(own.size)).evenly_weighted()
        shared = own.size > FEW_OUTPUTS and np.isfinite(values).all(axis=1).mean() > 0.5
        fitted = fit_unchained(training, [places]) if shared else fit_automatic(training)
        return fitted, fitted.held_out(places)

    logs, emulator = np.log(scatter) - special.digamma(half) + np.log(half), None
    usual, error = np.nanmean(logs, axis=0), 1 / np.nansum(half, 0).mean()
    logs, held = logs - usual, np.zeros(logs.shape)
    if np.isfinite(logs).sum(axis=0).min() >= FEWEST_POINTS:
        emulator, found = emulated(logs, special.zeta(2, half))
        held, near = found.mean, own.relevance / own.relevance.sum()
        error = float(np.clip(near @ found.variance.mean(axis=1), error, 1))
    ratios = np.minimum(scatter / np.exp(usual + held), MOST_RATIO)
    unit = np.exp(usual) * (weights * ratios).sum(axis=0) / weights.sum(axis=0)
    tried = [(log := Scale(emulator, 0.0, unit, 0 * unit), held)]
    first = log.variance(own.x, places)
    if emulator and own.size <= FEW_OUTPUTS and np.any(first.max(axis=0) > 2 * first.min(axis=0)):
        for power in POWERS:
            base, ratios = (first / unit) ** power, np.minimum(scatter / first, MOST_RATIO)
            values = np.where(np.isfinite(half), base * (1 + power * (ratios - 1)), np.nan)
            emulator, found = emulated(values, (power * base) ** 2 / half)
            tried.append((Scale(emulator, power, unit, first.min(axis=0) / 2), found.mean))
    predicted = np.array([scale.restored(held, places) for scale, held in tried])
    costs = np.nansum(half * (scatter / predicted + np.log(predicted)), axis=(1, 2))
    return tuple(tried[k][0] for k in np.flatnonzero(costs <= costs.min() + AS_GOOD)), error


def _residuals(training: TrainingSet, variance: Array) -> Array:
    """Standardised, of replicates near the targets."""
    index, count = training.points.index, training.count
    repeated = np.flatnonzero(training.points.counts > 1)
    near = repeated[: max(len(repeated) // 3, 10)]
    runs = evenly(np.flatnonzero(np.isin(index, near)), MOST_RESIDUALS)
    sd = np.sqrt(variance * np.maximum(count - 1, 0.5) / np.maximum(count, 1))
    return np.nan_to_num((training.runs[runs] - training.y[index[runs]]) / sd[index[runs]])


def _tails(residuals: Array) -> float:
    """Each run is an observation whose true parameters are known, and should keep those."""
    if len(residuals) < 40 or not residuals.size:
        return 1.0
    normal = -special.ndtri((1 - COVERAGE ** (1 / residuals.shape[1])) / 2)
    return float(max(np.quantile(np.abs(residuals).max(axis=1), COVERAGE) / max(normal, 3), 1) ** 2)


def rounding(training: TrainingSet) -> Array:
    return np.array(
        [resolution(c) if n else 0.0 for c, n in zip(training.runs.T, training.noisy, strict=True)]
    )

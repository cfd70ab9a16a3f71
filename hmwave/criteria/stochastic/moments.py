"""Fitting the mean, the variance and the correlation of replicated outputs."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.criteria.band import Band
from hmwave.criteria.base import Check
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.settings import SURFACES
from hmwave.criteria.stochastic.parts import Ensemble, Noisy
from hmwave.criteria.stochastic.replicates import Points, typical_variance
from hmwave.criteria.stochastic.scales import choose_scale, resolution
from hmwave.emulators.noisy import (
    Regression,
    held_out,
    mean_of,
    planning,
    preferred,
    regress_variance,
)
from hmwave.emulators.warps import Warp
from hmwave.parallel import spread
from hmwave.targets import implausibility

FEWEST_POINTS = 4
MOST_POINTS, MOST_VARIANCES = 700, 300
MOST_SHARED = 400
SEARCH_WORK = 0.8e6  # outputs times the square of the points that hyperparameters are learned from
PRIOR_REPLICATES = 6  # the weight of the emulated variance, against a point's own
MOST_FACTORS = 24
MOST_RESIDUALS = 5000
COVERAGE = 0.95


@dataclass(frozen=True)
class Sample:
    """Replicated runs, and how far each point's are from the observations."""

    evidence: Evidence
    points: Points
    y: Array
    badness: Array
    search: int  # how many points hyperparameters are learned from

    @classmethod
    def of(cls, evidence: Evidence, points: Points, y: Array, columns: Array) -> "Sample":
        targets, (_, mean, variance) = evidence.targets, points.table(y[:, columns])
        limits = targets.centre[columns], targets.below[columns], targets.above[columns]
        misses = implausibility(mean, typical_variance(variance), *limits)
        badness = np.log1p(np.nan_to_num(misses, nan=1e9, posinf=1e9) ** 2).sum(axis=1)
        work = SEARCH_WORK / (4 if evidence.criterion.kind in SURFACES else 1)  # if only to predict
        search = int(np.clip(np.sqrt(work / len(columns)), 100, 400))
        # Points come sorted by their first input, which must not decide between equals.
        badness += 1e-9 * np.random.default_rng(0).random(len(points))
        return cls(evidence, points, y, badness, search)

    def regression(self, effort: float = 1.0) -> Regression:
        evidence = self.evidence
        return Regression(evidence.prior, evidence.emulator.kernel, int(effort * self.search))

    def ranked(self, usable: Array, most: int) -> Array:
        return np.flatnonzero(usable)[preferred(self.badness[usable], most)]


@dataclass(frozen=True)
class Moments:
    """One output at each point, on the scale on which it is emulated."""

    column: int
    warp: Warp
    count: Array
    mean: Array
    variance: Array  # NaN where there are no replicates

    @classmethod
    def of(cls, sample: Sample, column: int) -> "Moments":
        evidence, points, values = sample.evidence, sample.points, sample.y[:, column]
        (count, raw_mean, raw_variance), warp = points.moments(values), Warp()
        if evidence.emulator.transform == "auto":
            warp = choose_scale(points, values, sample.ranked(count > 1, 100), evidence.prior)
        slope = warp.slope(np.nan_to_num(raw_mean))
        _, mean, variance = points.moments(warp(values))
        if evidence.criterion.match == "mean":
            mean, variance = warp(raw_mean), raw_variance * slope**2
        # Replicates that happen to agree show that the variance is small, and not that it is zero.
        least = np.quantile(variance[variance > 0], 0.02) / 4 if variance.any() else 1e-200
        floor = np.maximum((resolution(values) * slope) ** 2 / 12, least)
        return cls(column, warp, count, mean, np.where(count > 1, np.fmax(variance, floor), np.nan))


@dataclass(frozen=True)
class Column:
    moments: Moments
    output: Noisy
    design: Band | None  # what further runs should pin down
    held: Array  # (3, points): the mean given the other points, its error, and its variance
    noise: Array  # (points,)


def fit_column(
    sample: Sample, moments: Moments, of_means: Regression, of_logs: Regression
) -> Column:
    evidence, points, count, mean = sample.evidence, sample.points, moments.count, moments.mean
    rows = sample.ranked(count > 1, MOST_VARIANCES)
    scatter = regress_variance(points.x[rows], moments.variance[rows], count[rows], of_logs)
    noise = scatter(points.x)
    weight = np.maximum(count - 1, 0) / (count - 1 + PRIOR_REPLICATES)
    known = (weight * np.nan_to_num(moments.variance) + (1 - weight) * noise) / np.maximum(count, 1)

    rows = sample.ranked(count > 0, MOST_POINTS)
    gp = of_means(points.x[rows], mean[rows], known[rows])
    means, errors = held_out(gp)
    near = rows[: max(len(rows) // 3, FEWEST_POINTS)]
    # Hyperparameters have seen the held-out points, which flatters few runs most.
    seen = min(sample.search / len(rows), 1) * (points.x.shape[1] + 3) / len(rows)
    factor = max(np.mean(errors**2), np.mean(errors[: len(near)] ** 2), 1) * (1 + 3 * seen)
    own = np.maximum(gp.leave_one_out()[1][:, 0] - known[rows], 0) * factor
    held = np.full((3, len(points)), np.nan)
    held[:, rows] = means, (mean[rows] - means) / np.sqrt(own + known[rows]), own
    band = Band.of(gp.scaled(factor), moments.warp, evidence.targets, moments.column)

    output = Noisy(band, scatter, evidence.criterion.match == "mean")
    return Column(moments, output, _design_band(sample, output, count, noise), held, noise)


def _design_band(sample: Sample, output: Noisy, count: Array, noise: Array) -> Band | None:
    """The signed implausibility, whose edge is the same everywhere though the noise is not.

    Near that edge, the error in a point's variance matters more than the error in its mean.
    """
    band, evidence, rows = output.band, sample.evidence, sample.ranked(count > 0, 250)
    if not band.matched or evidence.criterion.kind in SURFACES:
        return None
    if output.of_mean:
        return replace(band, gp=planning(band.gp))
    x, total = sample.points.x[rows], noise[rows] + min(band.below, band.above) ** 2
    z, share = (mean_of(band.gp, x) - band.centre) / np.sqrt(total), noise[rows] / total
    known = (share + (z * share) ** 2 / 2) / count[rows] / (band.cutoff**2 + z**2)
    z = np.arcsinh(z / band.cutoff)
    gp = sample.regression(0.5)(x, z, known)
    below, above = np.where(np.isinf([band.below, band.above]), np.inf, np.arcsinh(1) / band.cutoff)
    return Band(planning(gp), Warp(), band.column, 0.0, float(below), float(above), band.cutoff)


def can_fit(points: Points, values: Array) -> bool:
    count = points.moments(values)[0]
    return bool((count > 0).sum() >= FEWEST_POINTS and (count > 1).any())


def _fit_columns(sample: Sample, columns: Array) -> list[Column]:
    moments = [Moments.of(sample, int(column)) for column in columns]
    whole = np.isfinite(sum((own.mean for own in moments), np.zeros(len(sample.points))))
    rows = sample.ranked(whole, MOST_SHARED)
    means, variances = np.array(
        [(own.mean[rows], own.variance[rows]) for own in moments]
    ).transpose(1, 2, 0)
    of_means = sample.regression().sharing(sample.points.x[rows], means)
    of_logs = sample.regression(0.5).sharing(sample.points.x[rows], np.log(variances))
    tasks = zip(moments, of_means, of_logs, strict=True)
    return spread(lambda task: fit_column(sample, *task), tasks, len(sample.points) > 100)


def fit_ensemble(
    sample: Sample, columns: Array, label: str = ""
) -> tuple[Ensemble, tuple[Band, ...], Check]:
    """The emulator, what further runs should pin down, and its checks, which are by point."""
    fits = _fit_columns(sample, columns)
    points, y = sample.points, sample.y[:, columns]
    used = np.isfinite(np.sum([fit.held[0] for fit in fits], axis=0))
    near = sample.ranked(used, MOST_POINTS)[: max(used.sum() // 3, 10)]
    rows = np.flatnonzero(np.isin(points.index, near) & np.isfinite(y).all(axis=1))
    rows = rows[:: len(rows) // MOST_RESIDUALS + 1]
    warped = np.column_stack([f.output.band.warp(v) for f, v in zip(fits, y[rows].T, strict=True)])
    ensemble = Ensemble(
        tuple(fit.output for fit in fits),
        _loadings(fits, warped, Points(points.x, points.index[rows])),
        _widening(fits, warped, points.index[rows]),
    )
    bands = tuple(fit.design for fit in fits if fit.design)
    return ensemble, bands, _check(sample, fits, f"leave-one-point-out{label}")


def _check(sample: Sample, fits: list[Column], method: str) -> Check:
    names = np.array([sample.evidence.names[fit.moments.column] for fit in fits])
    values = [fit.moments.warp.inverse(fit.moments.mean) for fit in fits]
    means = [fit.moments.warp.inverse(fit.held[0]) for fit in fits]
    arrays = np.array([values, means, [fit.held[1] for fit in fits]]).transpose(0, 2, 1)
    return Check(method, names, *arrays[:, np.isfinite(arrays[2]).any(axis=1)])


def _loadings(fits: list[Column], warped: Array, points: Points) -> Array:
    """Principal factors of the correlation among replicates, shrunk where there are few."""
    k, spare = len(fits), len(warped) - np.count_nonzero(points.counts)
    if k == 1 or spare < 2:
        return np.zeros((k, 1))
    sds = np.sqrt([fit.noise[points.index] for fit in fits]).T
    residuals = (warped - points.table(warped)[1][points.index]) / sds
    residuals /= np.maximum(np.linalg.norm(residuals, axis=0), 1e-9)
    _, roots, axes = np.linalg.svd(residuals, full_matrices=False)
    factors = min(k - 1, MOST_FACTORS, len(roots))
    rest = (roots[factors:] ** 2).sum() / (k - factors)
    sizes = np.maximum(roots[:factors] ** 2 - rest, 0) * min(spare / (spare + k), 0.999)
    return axes[:factors].T * np.sqrt(sizes)


def _widening(fits: list[Column], warped: Array, index: Array) -> float:
    """Each run is an observation whose true parameters are known: 95% of them must keep those."""
    rng, misses = np.random.default_rng(0), []
    for fit, values in zip(fits, warped.T, strict=True):
        band = fit.output.band
        if band.matched and not fit.output.of_mean:
            sd = min(band.below, band.above)
            gap = values + sd * rng.standard_normal(len(values)) - fit.held[0, index]
            misses.append(np.abs(gap) / np.sqrt(fit.held[2, index] + fit.noise[index] + sd**2))
    if not misses or len(index) < 40:
        return 1.0
    normal = -special.ndtri((1 - COVERAGE ** (1 / len(misses))) / 2)
    return float(max(np.quantile(np.max(misses, axis=0), COVERAGE) / max(normal, band.cutoff), 1))

"""One number for each design point, with its variance: a log-likelihood or a distance."""

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.criteria.evidence import Evidence
from hmwave.emulation.replicates import Points, typical_variance
from hmwave.targets import Targets, implausibility

Estimate = tuple[float, float]
FEWEST_HITS = 5  # effective replicates under an ABC kernel, before its estimate is believed


def synthetic(y: Array, observed: Array, error: Array) -> Estimate:
    """Wood's log density of `observed`, from replicates `y` and the errors' variances.

    The corrections make it unbiased for normal outputs. Its variance comes from each replicate's
    influence on it, and is at least that of normal outputs.
    """
    n, k = y.shape
    unit = np.sqrt(y.var(axis=0, ddof=1) + error)
    centred = (y - y.mean(axis=0)) / unit
    factor = np.linalg.cholesky(centred.T @ centred / (n - 1) + np.diag(error / unit**2 + 1e-12))
    whitened = np.linalg.solve(factor, np.vstack([centred, (observed - y.mean(axis=0)) / unit]).T)
    runs, gap = whitened[:, :-1], whitened[:, -1]
    sizes, along, distance = (runs**2).sum(axis=0), gap @ runs, gap @ gap
    noisy = sizes.sum() / (n - 1)  # how many directions are estimated, and not set by `error`
    bias = np.sum(special.digamma((n - 1 - np.arange(k)) / 2) - np.log((n - 1) / 2)) * noisy / k
    log_size = 2 * np.log(factor.diagonal() * unit).sum() - bias + k * np.log(2 * np.pi)
    reach = (along**2).sum() / (n - 1)  # the part of `distance` that is estimated
    value = -(log_size + distance - reach * (noisy + 1) / (n - 1) - noisy / n) / 2
    shrink = 1 - (noisy + 1) / (n - 1)  # an estimated covariance overstates distances
    influence = np.sqrt(shrink) * along + (shrink * along**2 - sizes) / 2
    variance = max(np.var(influence), (noisy**2 / k + (shrink * reach) ** 2) / 2)
    return float(value), float(variance / (n - k - 4))


def kernel(y: Array, observed: Array, width: Array) -> Estimate:
    """The log of a normal kernel's mean over the replicates; `width` holds its variances."""
    logs = -((y - observed) ** 2 / width + np.log(2 * np.pi * width)).sum(axis=1) / 2
    value, variance = log_mean(logs)
    if 1 / (variance + 1 / len(y)) >= FEWEST_HITS:
        return value, variance
    # Few replicates reach the kernel, so the estimate is far too low more often than not.
    joint = len(y) >= y.shape[1] + 10
    blocks = [slice(None)] if joint else [slice(j, j + 1) for j in range(y.shape[1])]
    normal, spread = np.sum([synthetic(y[:, b], observed[b], width[b]) for b in blocks], axis=0)
    return max(value, normal), variance + spread


def log_mean(logs: Array) -> Estimate:
    """Of likelihoods given by their logs, some of which may be -inf."""
    top = logs.max()
    weights = np.exp(logs - top)
    variance = weights.var() / weights.mean() ** 2 / max(len(logs) - 1, 1)
    return float(top + np.log(weights.mean())), float(variance)


def log_within(mean: Array, variance: Array, centre: Array, below: Array, above: Array) -> Array:
    """The log probability that a normal value keeps to one-sided limits, summed over columns."""
    sd = np.sqrt(variance + np.minimum(below, above) ** 2 + 1e-300)
    return special.log_ndtr(np.sign(above - below) * (mean - centre) / sd).sum(axis=-1)


def from_replicates(evidence: Evidence, points: Points) -> Array:
    """Log-likelihoods and their variances, (2, points); NaN at a point with too few replicates."""
    targets, settings = evidence.targets, evidence.criterion
    both = np.isfinite(targets.below + targets.above)
    one, error = targets.matched & ~both, targets.below[both] ** 2
    limits = targets.centre[one], targets.below[one], targets.above[one]
    whole = np.isfinite(evidence.y[:, targets.matched]).sum(axis=1) == targets.matched.sum()
    is_abc = settings.kind == "abc_likelihood"
    if is_abc and both.any():
        error = error + _widening(evidence, points, both)
    found = np.full((2, len(points)), np.nan)
    for point, rows in enumerate(points.rows):
        y = evidence.y[rows[whole[rows]]]
        if len(y) >= settings.fewest_replicates(int(targets.matched.sum())):
            kept = log_within(y[:, one].mean(axis=0), y[:, one].var(axis=0), *limits)
            found[:, point] = kept + np.log(len(y) / len(rows)), 0
            if both.any():
                estimator = kernel if is_abc else synthetic
                found[:, point] += estimator(y[:, both], targets.centre[both], error)
    return found


def _widening(evidence: Evidence, points: Points, columns: Array) -> Array:
    """The same at every point, as a kernel must be; measured where the runs fit best."""
    count, mean, variance = points.moments(evidence.y[:, columns])
    spread = evidence.targets.below[columns] ** 2 + typical_variance(variance)
    distance = ((mean - evidence.targets.centre[columns]) ** 2 / spread).sum(axis=1)
    best = np.argsort(distance)[: max(len(points) // 5, 3)]
    bandwidth = evidence.criterion.bandwidth
    if bandwidth is None:  # Scott's rule
        bandwidth = float(max(np.median(count[best]), 1) ** (-1 / (columns.sum() + 4)))
    return bandwidth**2 * typical_variance(variance[best])


def printed(values: Array, points: Points) -> Array:
    """Replicates are averaged as likelihoods, among which a missing value (-inf) counts as zero."""
    found = np.full((2, len(points)), np.nan)
    for point, rows in enumerate(points.rows):
        if np.isfinite(values[rows]).any():
            found[:, point] = log_mean(np.nan_to_num(values[rows], nan=-np.inf))
    return found


def averaged(values: Array, points: Points) -> Array:
    count, mean, variance = points.moments(values)
    variance = np.where(count > 1, variance, typical_variance(variance[:, None]))
    return np.array([mean, variance / np.maximum(count, 1)])


def squared_misses(y: Array, targets: Targets, points: Points, of_mean: bool = False) -> Array:
    """Each run's sum of squared misses, in sds that include the simulator's typical variance."""
    own, y = targets.matched, y[:, targets.matched]
    _, mean, variance = points.moments(y)
    y, noise = (mean[points.index], 0.0) if of_mean else (y, typical_variance(variance))
    misses = implausibility(y, noise, targets.centre[own], targets.below[own], targets.above[own])
    return (np.minimum(misses, 1e50) ** 2).sum(axis=1)

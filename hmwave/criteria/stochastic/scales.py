"""Choosing the scale on which an output's replicates are emulated."""

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.stochastic.replicates import Points
from hmwave.emulators.linalg import squared_distances, standardised
from hmwave.emulators.warps import Warp

MOST_POINTS, MOST_REPLICATES = 100, 30
LEAST_GAIN = 5.0  # log evidence that a scale needs over the output's own
RATES = (0.1, 1.0, 10.0)
NUGGETS = np.geomspace(1e-7, 30, 12)


def resolution(values: Array) -> float:
    """The least step between values: 1 for counts, and next to nothing for real numbers."""
    steps = np.diff(np.unique(values[np.isfinite(values)]))
    return float(steps.min()) if len(steps) else 0.0


def choose_scale(points: Points, values: Array, ranked: Array, prior: Array) -> Warp:
    """The warp under which the runs are likeliest, at the `ranked` points.

    It rewards replicates that look normal, and means and variances that change smoothly.
    """
    ranked = ranked[points.moments(values)[2][ranked] > 0][:MOST_POINTS]
    groups = [points.rows[point] for point in ranked]
    groups = [rows[np.isfinite(values[rows])][:MOST_REPLICATES] for rows in groups]
    if len(groups) < 5:
        return Warp()
    step, rows = resolution(values), np.concatenate(groups)
    # Spreading counts over their steps gives them a density, which scales can be compared by.
    y = values[rows] + step * np.random.default_rng(0).uniform(-0.5, 0.5, len(rows))
    own = Points(points.x[ranked], np.repeat(np.arange(len(groups)), list(map(len, groups))))
    spectra = _spectra(own.x, prior)

    def evidence(warp: Warp) -> float:
        count, mean, variance = own.moments(warp(y))
        logs = np.log(np.maximum(variance, 1e-300))
        within = np.log(warp.slope(y)).sum() - (count - 1) @ logs / 2
        return within + _smoothness(spectra, mean) + _smoothness(spectra, logs)

    cover = np.append(y, [np.nanmin(values), np.nanmax(values)])
    shifts = (0.0,) if cover.min() > 0 else (-1.0, -3.0, -5.0)
    warps = [Warp.covering(cover, power, shift) for power in (0.5, 0.0) for shift in shifts]
    warps.append(Warp.covering(cover, 2.0))
    gains = np.array([evidence(warp) for warp in warps]) - evidence(Warp())
    return warps[int(gains.argmax())] if gains.max() > LEAST_GAIN else Warp()


def _spectra(x: Array, prior: Array) -> list[tuple[Array, Array]]:
    z = (x - x.mean(axis=0)) / standardised(prior)[1] / np.sqrt(x.shape[1])
    distances = squared_distances(z, z)
    return [np.linalg.eigh(np.exp(-r * distances) + z @ z.T + 1) for r in RATES]


def _smoothness(spectra: list[tuple[Array, Array]], values: Array) -> float:
    """The best log marginal likelihood among a few isotropic GPs, which cost no search."""
    best = -np.inf
    for sizes, axes in spectra:
        variances = np.maximum(sizes, 0) + NUGGETS[:, None]
        scale = (((values - values.mean()) @ axes) ** 2 / variances).mean(axis=1) + 1e-300
        best = max(best, -np.min(len(values) * np.log(scale) + np.log(variances).sum(axis=1)) / 2)
    return best

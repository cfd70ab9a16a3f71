"""The chance that correlated errors keep every output inside its interval.

Outputs are taken in turn, the closest call first. Each is conditioned on lying in its interval,
and stood in for by a normal with the same moments (Mendell and Elston 1974).
"""

import numpy as np
from scipy import special

from hmwave.arrays import Array

MOST_OUTPUTS = 14  # the closest calls; the others hardly lower the chance
FAR = 30.0  # sds, past which the normal's tail is continued by its asymptote


def _truncated(low: Array, high: Array) -> tuple[Array, Array, Array]:
    """For a standard normal in an interval: log chance + mean^2 / 2, mean, and 1 - variance."""
    sign = np.where(low > -high, -1.0, 1.0)
    top = np.where(sign > 0, high, -low)
    near = np.clip(top, -FAR, FAR)
    bottom = near - np.clip(high - low, 1e-5, 2 * FAR)
    chance = special.ndtr(near) - special.ndtr(bottom)
    above, below = (
        np.exp(end * end / -2) / (chance * np.sqrt(2 * np.pi)) for end in (near, bottom)
    )
    mean = below - above
    lost = np.clip(mean * mean + near * above - bottom * below, 0, 1)
    return np.log(chance) + mean * mean / 2, sign * (mean + np.minimum(top + FAR, 0)), lost


def log_chance(
    low: Array, high: Array, axes: Array, freedom: float, spared: int = 0
) -> tuple[Array, Array]:
    """The intervals' ends are (points, outputs), in sds of errors whose correlation is
    axes axes' + diagonal. The `spared` worst outputs may miss.

    The tails are Student's, with this `freedom`: a feature that the runs have missed spoils every
    output at once. Also gives the vagueness: about minus the log chance if every interval were
    centred on its mean.
    """
    if low.shape[1] <= spared:
        return np.zeros(len(low)), np.zeros(len(low))
    count = min(low.shape[1], MOST_OUTPUTS + spared)
    margin = np.minimum(high, -low)
    if count < low.shape[1]:
        closest = np.argpartition(margin, count - 1, axis=1)[:, :count]
        order = np.take_along_axis(closest, np.take_along_axis(margin, closest, 1).argsort(1), 1)
    else:
        order = margin.argsort(axis=1)
    order = order[:, spared:]
    low, high = (np.take_along_axis(end, order, 1).T.clip(-1e100, 1e100) for end in (low, high))
    own = (
        axes.reshape(margin.shape[1], -1).astype(np.float32)[order]
        if axes.size
        else np.zeros((*order.shape, 1), np.float32)
    )
    covariance = (own @ own.mT.copy()).transpose(1, 2, 0).copy()
    covariance[np.diag_indices(len(low))] = 1
    mean, (logs, squares, binding, vagueness) = np.zeros(low.shape), np.zeros((4, len(margin)))
    for j in range(len(low)):
        sd = np.sqrt(np.maximum(covariance[j, j], 1e-4))
        ends = (low[j] - mean[j]) / sd, (high[j] - mean[j]) / sd
        volume, shift, lost = _truncated(*ends)
        logs, squares, binding = logs + volume, squares + shift * shift, binding + lost
        vagueness += np.log1p((6 / np.maximum(high[j] - low[j], 1e-5) ** 2 * sd**2) ** 2) / 4
        gain = covariance[j + 1 :, j] / sd
        mean[j + 1 :] += gain * shift
        covariance[j + 1 :, j + 1 :] -= (gain * lost.astype(np.float32))[:, None] * gain
    binding += freedom
    return np.minimum(logs - binding / 2 * np.log1p(squares / binding), 0), vagueness

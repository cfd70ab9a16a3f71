"""Diagnostics of Markov chains (Vehtari et al. 2021). Draws are (chains, steps, parameters)."""

import numpy as np
from scipy import special

from hmwave.arrays import Array

GROUPS = 4


def normal_ranks(draws: Array) -> Array:
    """Each parameter's draws as normal quantiles; ties stay tied."""

    def scores(values: Array) -> Array:
        _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
        ranks = counts.cumsum() - (counts - 1) / 2
        return special.ndtri((ranks - 3 / 8) / (len(values) + 1 / 4))[index]

    columns = draws.reshape(-1, draws.shape[2]).T
    return np.column_stack([scores(column) for column in columns]).reshape(draws.shape)


def effective_size(draws: Array) -> Array:
    """From the autocorrelation about the mean of all chains, summed by Geyer's rule.

    Chains that each keep to a place of their own count for one draw each.
    """
    chains, steps, _ = draws.shape
    centred = draws - draws.mean(axis=(0, 1))
    power = (np.abs(np.fft.rfft(centred, 2 * steps, axis=1)) ** 2).sum(axis=0)
    products = np.fft.irfft(power, axis=0)[: steps - steps % 2]
    correlations = products / np.maximum(products[0], 1e-300)
    pairs = np.minimum.accumulate(correlations[::2] + correlations[1::2])
    return chains * steps / np.maximum(2 * np.maximum(pairs, 0).sum(axis=0) - 1, 1)


def rhat(draws: Array) -> Array:
    """Split R-hat between four groups of chains: the larger of location's and spread's."""
    half, size = draws.shape[1] // 2, draws.shape[2]
    parts = np.concatenate([draws[:, :half], draws[:, -half:]]).reshape(2 * GROUPS, -1, size)

    def ratio(values: Array) -> Array:
        within, between = values.var(axis=1).mean(axis=0), values.mean(axis=1).var(axis=0, ddof=1)
        return np.sqrt(1 + between / (within + 1e-12))

    folded = np.abs(parts - np.median(parts, axis=(0, 1)))
    return np.maximum(ratio(normal_ranks(parts)), ratio(normal_ranks(folded)))

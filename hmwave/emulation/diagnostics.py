"""Checks of a GP against its own runs. The errors should be independent standard normals."""

from dataclasses import dataclass

import numpy as np

from hmwave.arrays import Array
from hmwave.emulation.gp import GP
from hmwave.emulation.linalg import whitener


@dataclass(frozen=True)
class Sequential:
    """Runs predicted one after another, each from all before it; arrays are (runs, columns)."""

    rows: Array
    value: Array
    mean: Array
    error: Array

    @property
    def mahalanobis(self) -> Array:
        """Bastos and O'Hagan's distance for each column: chi-squared, a degree for each run."""
        return np.sum(self.error**2, axis=0)


def pivots(covariance: Array) -> Array:
    """The order of a pivoted Cholesky factorisation: always the least predictable point next."""
    from scipy.linalg.lapack import dpstrf

    return dpstrf(covariance, tol=0.0)[1] - 1


def _prior(gp: GP, rows: Array) -> Array:
    return gp.correlation(gp.x[rows], gp.x[rows]) + np.diag(gp.noise[rows])


def one_step_ahead(gp: GP, order: Array, first: int = 1) -> Sequential:
    """Each run, from the `first` on, given those before it in `order`."""
    root, value = whitener(_prior(gp, order)), gp.y[order]
    white = root @ (value - gp.level)
    mean = value - white / root.diagonal()[:, None]
    error = white / np.sqrt(gp.scale + 1e-300)
    return Sequential(order[first:], value[first:], mean[first:], error[first:])


def pivoted_cholesky(gp: GP, held: Array) -> Sequential:
    """The `held` runs given the rest, decorrelated in pivoted order.

    Large errors early in the order point to a wrong variance; late, to wrong correlation lengths.
    """
    rest = np.setdiff1d(np.arange(len(gp.x)), held)
    prior, count = _prior(gp, np.concatenate([rest, held])), len(rest)
    explained = whitener(prior[:count, :count]) @ prior[:count, count:]
    order = held[pivots(prior[count:, count:] - explained.T @ explained)]
    return one_step_ahead(gp, np.concatenate([rest, order]), count)

"""Correlation as a function of squared distance, scaled so that each starts as 1 - r^2."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hmwave.arrays import Array


class Kernel(NamedTuple):
    value: Callable[[Array], Array]  # overwrites its argument
    with_slope: Callable[[Array], tuple[Array, Array]]  # k and -dk/d(r^2)


def _gaussian(r2: Array) -> Array:
    return np.exp(np.negative(r2, out=r2), out=r2)


def _gaussian_with_slope(r2: Array) -> tuple[Array, Array]:
    value = _gaussian(r2)
    return value, value.copy()


def _matern_with_slope(r2: Array) -> tuple[Array, Array]:
    r2 = 6 * np.abs(r2)
    r = np.sqrt(r2)
    slope = np.exp(-r)
    r2 *= slope / 3
    slope *= 1 + r
    return slope + r2, slope


def _rational(r2: Array) -> Array:
    """(1 + r^2/2)^-2: as smooth as the Gaussian, more forgiving, and with no costly exp."""
    r2 += 2
    return np.square(np.divide(2, r2, out=r2), out=r2)


def _rational_with_slope(r2: Array) -> tuple[Array, Array]:
    r2 += 2
    root = np.divide(2, r2, out=r2)
    value = np.square(root)
    root *= value
    return value, root


KERNELS = {
    "rational_quadratic": Kernel(_rational, _rational_with_slope),
    "squared_exponential": Kernel(_gaussian, _gaussian_with_slope),
    "matern": Kernel(lambda r2: _matern_with_slope(r2)[0], _matern_with_slope),
}

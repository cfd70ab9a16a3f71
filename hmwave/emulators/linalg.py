"""Dense algebra through NumPy alone: SciPy's LAPACK wrappers keep the interpreter lock, so
fits that used them could not share the cores."""

import numpy as np

from hmwave.arrays import Array


def whitener(covariance: Array) -> Array:
    """The lower triangular W with W' W = covariance^-1: the inverse of the Cholesky factor."""
    factor = np.linalg.cholesky(covariance)
    _invert_in_place(factor)
    return factor


def _invert_in_place(lower: Array) -> None:
    size = len(lower)
    if size <= 48:
        lower[:] = np.linalg.inv(lower.T).T  # upper triangular, so no pivoting disturbs it
        return
    half = size // 2
    _invert_in_place(lower[:half, :half])
    _invert_in_place(lower[half:, half:])
    lower[half:, :half] = -lower[half:, half:] @ (lower[half:, :half] @ lower[:half, :half])


def lifted(points: Array, left: bool) -> Array:
    """Rows such that lifted(a, True) @ lifted(b, False).T holds the squared distances."""
    size, one = np.einsum("ij,ij->i", points, points)[:, None], np.ones((len(points), 1))
    return np.hstack([points, size, one] if left else [-2 * points, one, size])


def squared_distances(a: Array, b: Array) -> Array:
    """Between each row of `a` and each row of `b`; rounding can leave a tiny negative."""
    return lifted(a, True) @ lifted(b, False).T


def standardised(points: Array) -> tuple[Array, Array]:
    """The origin and the width of each column."""
    width = points.std(axis=0)
    return points.mean(axis=0), np.where(width > 0, width, 1)

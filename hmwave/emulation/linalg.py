"""Dense algebra through NumPy alone: SciPy's LAPACK wrappers keep the interpreter lock, so
fits that used them could not share the cores."""

import numpy as np

from hmwave.arrays import Array

MOST_SPACED = 2000  # past this many points, random ones are as well spread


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


def farthest(candidates: Array, taken: Array, count: int) -> Array:
    """Indices of candidates, each as far as can be from `taken` and from those before it."""
    if count >= len(candidates) or count > MOST_SPACED:
        return np.arange(min(count, len(candidates)))
    gaps = squared_distances(candidates, taken[-MOST_SPACED:]).min(axis=1, initial=np.inf)
    picks = np.zeros(count, dtype=int)
    for index in range(count):
        picks[index] = gaps.argmax()
        gaps = np.minimum(gaps, ((candidates - candidates[picks[index]]) ** 2).sum(axis=1))
        gaps[picks[index]] = -1
    return picks

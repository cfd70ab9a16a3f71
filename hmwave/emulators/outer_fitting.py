"""Learning the output side of an outer product emulator."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from hmwave.arrays import Array
from hmwave.emulators.fitting import Fitted, is_constant
from hmwave.emulators.linalg import whitener
from hmwave.emulators.outer import OuterProduct, Side
from hmwave.fields import CORRELATIONS, Axis

MOST_PLACES = 4000  # along one axis
SEARCH_PLACES = 150
SEARCH_RUNS = 60
NUGGETS = (1e-8, 1e-6, 1e-4, 1e-2, 1.0)
DEGREE = 3  # of the polynomials along an axis, or half the count of waves round a cycle
SHRINKAGE = 1e-3  # of a free covariance towards the identity, which keeps it regular


def known_places(shape: Sequence[int], known: Array) -> list[Array] | None:
    """The places of each axis that have values; None unless those cells form a full grid."""
    grid, axes = known.reshape(shape), range(len(shape))
    places: list[Any] = [
        grid.any(axis=tuple(other for other in axes if other != axis)) for axis in axes
    ]
    return places if np.prod([own.sum() for own in places]) == known.sum() else None


def _regressors(axis: Axis) -> Array:
    if axis.period:
        angles = 2 * np.pi * axis.positions / axis.period * np.arange(DEGREE)
        return np.hstack([np.cos(angles), np.sin(angles[:, 1:])])
    low, span = axis.positions.min(axis=0), np.ptp(axis.positions, axis=0)
    scaled = 2 * (axis.positions - low) / np.where(span > 0, span, 1) - 1
    if axis.ordered:
        return np.polynomial.legendre.legvander(scaled[:, 0], DEGREE)
    return np.hstack([np.ones((len(axis), 1)), scaled])


def _covariance(distances: Array, kernel: str, length: float, nugget: float) -> Array:
    return CORRELATIONS[kernel](distances / length) + nugget * np.eye(len(distances))


def _smooth_side(axis: Axis, known: Array, samples: Array) -> Side:
    """A kernel, its length and its nugget by maximum likelihood; `samples` are (places, draws)."""
    places = np.flatnonzero(known)
    # A few runs of neighbours show both the short and the long range.
    starts = np.linspace(0, max(len(places) - SEARCH_PLACES // 5, 0), 5).astype(int)
    used = np.unique(np.minimum(starts[:, None] + np.arange(SEARCH_PLACES // 5), len(places) - 1))
    scatter, apart = samples[used] @ samples[used].T, axis.distances(places[used], places[used])

    def cost(numbers: tuple[str, float, float]) -> float:
        root = whitener(_covariance(apart, *numbers))
        squares = np.vdot(root @ scatter, root) + 1e-300
        return float(len(used) * np.log(squares) - 2 * np.log(root.diagonal()).sum())

    gaps = apart[apart > 0] if apart.any() else np.ones(1)
    lengths = np.geomspace(gaps.min() / 2, 3 * gaps.max(), 14)
    best = min(product(CORRELATIONS, lengths, NUGGETS), key=cost)
    every = np.arange(len(axis))
    return Side(_covariance(axis.distances(every, every), *best), _regressors(axis), known)


def _free_side(samples: Array) -> Side:
    scatter = samples @ samples.T
    scatter /= scatter.diagonal().mean() or 1
    scatter.flat[:: len(scatter) + 1] += SHRINKAGE
    return Side(scatter, np.ones((len(scatter), 1)), np.ones(len(scatter), dtype=bool))


def fit_outer_product(
    inputs: Fitted, y: Array, axes: Sequence[Axis], places: Sequence[Array], free: bool = False
) -> OuterProduct:
    """`inputs` was fitted to a few of the cells, and `y` holds those at the known `places`.

    An axis of bare names, or with `free` any axis, gets its sample covariance.
    """
    cells = int(np.prod([len(known) for known in places]))
    if y.shape[1] == cells:
        level, unit = y.mean(axis=0), np.where(is_constant(y), 0, y.std(axis=0))
        values = (y - level) / np.where(unit > 0, unit, np.inf)
    else:  # a level and a scale for each cell could not be carried to new ones
        level, unit = np.full(cells, y.mean()), np.full(cells, y.std())
        values = (y - level[0]) / (unit[0] or 1)
    white = inputs.gp.whitener[:SEARCH_RUNS, :SEARCH_RUNS] @ values[:SEARCH_RUNS]
    white = white.reshape(len(white), *(int(known.sum()) for known in places))
    sides = []
    for index, (axis, known) in enumerate(zip(axes, places, strict=True)):
        samples = np.moveaxis(white, index + 1, 0).reshape(known.sum(), -1)
        bare = (free or not axis.positions.size) and known.all()
        sides.append(_free_side(samples) if bare else _smooth_side(axis, known, samples))
    return OuterProduct(inputs.gp, values, tuple(sides), level, unit)

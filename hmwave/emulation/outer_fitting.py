"""Learning the output side of an outer product emulator."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from hmwave.arrays import Array
from hmwave.emulation.basis import filled
from hmwave.emulation.hyperparameters import fit_pilot
from hmwave.emulation.kind import Kind
from hmwave.emulation.linalg import whitener
from hmwave.emulation.outer_product import OuterProduct, Side
from hmwave.emulation.training import TrainingSet
from hmwave.fields import CORRELATIONS, Axis

MOST_PLACES = 4000  # along one axis
MOST_POINTS = 600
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


def fit_outer_product(training: TrainingSet, free: bool = False) -> OuterProduct | None:
    """An axis of bare names, or with `free` any axis, gets its sample covariance."""
    known, size = training.covered, training.size
    axes = (
        training.fields[0].axes
        if training.fields
        else (Axis("output", np.arange(size), np.empty((size, 0))),)
    )
    places = known_places([len(axis) for axis in axes], known)
    if places is None or not known.any() or max(map(len, places)) > MOST_PLACES:
        return None
    if any(not (a.positions.size or own.all()) for a, own in zip(axes, places, strict=True)):
        return None  # nothing says where a bare name lies
    gp, rows = fit_pilot(training.evenly_weighted(), MOST_POINTS)
    y = training.y if len(rows) == len(training) else training.y[rows]
    y = filled(y if known.all() else y[:, known])
    if known.all():
        level, unit = y.mean(axis=0), training.spread
        values = (y - level) / np.where(unit > 0, unit, np.inf)
    else:  # a level and a scale for each cell could not be carried to new ones
        level, unit = np.full(size, y.mean()), np.full(size, y.std())
        values = (y - level[0]) / (unit[0] or 1)
    white = gp.whitener[:SEARCH_RUNS, :SEARCH_RUNS] @ values[:SEARCH_RUNS]
    white = white.reshape(len(white), *(int(own.sum()) for own in places))
    sides = []
    for index, (axis, own) in enumerate(zip(axes, places, strict=True)):
        samples = np.moveaxis(white, index + 1, 0).reshape(own.sum(), -1)
        bare = (free or not axis.positions.size) and own.all()
        sides.append(_free_side(samples) if bare else _smooth_side(axis, own, samples))
    return OuterProduct(gp, values, tuple(sides), level, unit, training.x, rows)


OUTER_PRODUCT = Kind(fit_outer_product, "the outer product emulator", reaches=True)
SEPARABLE = Kind(partial(fit_outer_product, free=True), "a separable multi-output GP", reaches=True)

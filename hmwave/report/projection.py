"""Seeing a region of many parameters two at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from hmwave.arrays import Array
from hmwave.report.rulers import Ruler
from hmwave.space import Space

ROUNDS = 12


def bins_for(parameters: int) -> int:
    return 32 if parameters <= 2 else 20 if parameters <= 4 else 15 if parameters <= 7 else 12


def cells_of(edges: Array, values: Array) -> Array:
    """Each value's bin, or -1 outside them all."""
    inside = (values >= edges[0]) & (values <= edges[-1])
    return np.where(inside, np.searchsorted(edges[1:-1], values, side="right"), -1)


@dataclass(frozen=True)
class Projection:
    """For each cell of each pair of parameters, the least implausible point yet seen in it.

    A pair of one parameter with itself has only its diagonal. Arrays change in place.
    """

    columns: Sequence[int]
    edges: Sequence[Array]
    pairs: Sequence[tuple[int, int]]  # positions in `columns`
    least: Array  # (pairs, bins, bins); infinite where nothing has been seen
    where: Array  # (pairs, bins, bins, parameters)

    @classmethod
    def blank(cls, columns: Sequence[int], rulers: Sequence[Ruler], size: int) -> "Projection":
        edges = [ruler.edges(bins_for(len(columns))) for ruler in rulers]
        pairs = list(combinations_with_replacement(range(len(columns)), 2))
        shape = (len(pairs), *[max(map(len, edges)) - 1] * 2)
        return cls(columns, edges, pairs, np.full(shape, np.inf), np.zeros((*shape, size)))

    def add(self, values: Array, scores: Array) -> None:
        order = np.argsort(scores)
        values, scores = values[order], np.minimum(scores[order], 1e300)
        cells = [cells_of(e, values[:, c]) for e, c in zip(self.edges, self.columns, strict=True)]
        for least, where, (a, b) in zip(self.least, self.where, self.pairs, strict=True):
            rows = np.flatnonzero((cells[a] >= 0) & (cells[b] >= 0))
            rows = rows[
                np.unique(cells[a][rows] * len(least) + cells[b][rows], return_index=True)[1]
            ]
            rows = rows[scores[rows] < least[cells[a][rows], cells[b][rows]]]
            at = cells[a][rows], cells[b][rows]
            least[at], where[at] = scores[rows], values[rows]

    def minimum(self, a: int, b: int) -> Array:
        """(bins of a, bins of b), NaN where nothing was seen."""
        least = self.least[self.pairs.index((min(a, b), max(a, b)))]
        least = (least if a <= b else least.T)[: len(self.edges[a]) - 1, : len(self.edges[b]) - 1]
        return np.where(np.isinf(least), np.nan, least)


def _proposals(seen: Projection, space: Space, count: int, rng: np.random.Generator) -> Array:
    """For random cells, a step along the line from the cell's best point to a neighbour's."""
    bins = np.array([len(edges) - 1 for edges in seen.edges])
    pair = rng.integers(len(seen.pairs), size=count)
    axes = np.array(seen.pairs)[pair]
    cell = rng.integers(bins[axes])
    near = np.clip(cell + rng.integers(-2, 3, (3, count, 2)), 0, bins[axes] - 1)
    cells = np.concatenate([cell[None], near])
    cells[..., 1] = np.where(axes[:, 0] == axes[:, 1], cells[..., 0], cells[..., 1])
    at = pair, cells[..., 0], cells[..., 1]
    ranked = np.argsort(seen.least[at] * rng.uniform(0.85, 1, (4, count)), axis=0)
    rows, points = np.arange(count), seen.where[at]
    first, second = (space.to_unit(points[ranked[rank], rows]) for rank in (0, 1))
    unseen = np.isinf(seen.least[at].min(axis=0))
    first[unseen] = rng.random((unseen.sum(), space.size))
    known = np.isfinite(seen.least[at][ranked[1], rows])[:, None]
    step = np.where(known, first - second, 0) * rng.normal(0, 0.6, (count, 1))
    spread = first.std(axis=0) * rng.choice([0.03, 0.1, 0.3], (count, 1))
    values = space.from_unit(np.clip(first + step + spread * rng.normal(size=first.shape), 0, 1))
    for side in (0, 1):
        for index, (column, edges) in enumerate(zip(seen.columns, seen.edges, strict=True)):
            own = np.flatnonzero(axes[:, side] == index)
            low, high = edges[cells[0, own, side]], edges[cells[0, own, side] + 1]
            inset = (high - low) * (
                1e-3 + 0.3 * rng.random(len(own)) ** 4
            )  # minima are often at an edge
            moved = np.clip(values[own, column], low + inset, high - inset)
            whole = space.priors[space.names[column]].whole
            values[own, column] = np.rint(moved) if whole else moved
    return values[space.supports(values)]


def explore(
    seen: Projection,
    space: Space,
    score: Callable[[Array], Array],
    budget: int,
    rng: np.random.Generator,
) -> None:
    """Lower the minima with `budget` more points. Each one is tried in every pair's map."""
    for _ in range(ROUNDS):
        if len(values := _proposals(seen, space, budget // ROUNDS, rng)):
            seen.add(values, score(values))


def optical_depth(
    space: Space, values: Array, volume: float, columns: Sequence[int], edges: Sequence[Array]
) -> Array:
    """The share of each cell's prior mass that lies in the region, of which `values` is a sample.

    By Bayes' rule it is volume x P(cell | region) / P(cell).
    """
    counts, mass = np.histogramdd(values[:, columns], edges)[0], np.ones(())
    for column, own in zip(columns, edges, strict=True):
        mass = np.multiply.outer(mass, np.diff(space.priors[space.names[column]].to_unit(own)))
    return np.minimum(volume * counts / len(values) / np.maximum(mass, 1e-300), 1)

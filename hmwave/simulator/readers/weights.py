"""Co-location along one axis: the weight that each of the source's places has in each cell.

A cell that the run does not reach gets no weights, and so no value. Nothing is extrapolated.
"""

import re
from typing import NamedTuple

import numpy as np

from hmwave.arrays import Array
from hmwave.simulator.readers.lines import TOLERANCE, Line

TIME = re.compile(r"t|.*(time|date|day|hour|step|year|month).*", re.IGNORECASE)
_MONTHS_DIFFER = 0.12


class Weights(NamedTuple):
    """A sparse matrix, in order of its cells."""

    cells: Array
    rows: Array
    weights: Array

    def apply(self, values: Array, size: int) -> Array:
        """Along the first axis."""
        result = np.full((size, *values.shape[1:]), np.nan)
        if len(self.cells):
            starts = np.flatnonzero(np.diff(self.cells, prepend=-1))
            terms = values[self.rows] * self.weights.reshape(-1, *[1] * (values.ndim - 1))
            result[self.cells[starts]] = np.add.reduceat(terms, starts)
        return result


def weights_of(name: str, line: Line, method: str, rows: Array) -> Weights:
    """For these of the line's rows, which are at different places."""
    places = line.given[rows]
    if not np.all(places[1:] > places[:-1]) or np.isnan(places[:1]).any():
        rows = rows[np.argsort(places)[: np.isfinite(places).sum()]]
        places = line.given[rows]
    if not len(rows):
        parts = [(rows, rows, places)]
    elif line.periods and line.bounds:
        parts = _overlaps(line.periods, line.bounds[0][rows], line.bounds[1][rows], method)
    elif line.periods:
        parts = _over_periods(name, line, *line.periods, places, method)
    else:
        if line.period and method != "exact":
            rows, places = np.r_[rows, rows[0]], np.r_[places, places[0] + line.period]
        reach = line.bounds and (line.bounds[0][rows].min(), line.bounds[1][rows].max())
        parts = _at_points(name, line, places, method, reach)
    cells, at, weights = parts[0]
    if len(parts) > 1 or not weights.all():
        cells, at, weights = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(cells, kind="stable")
        order = order[weights[order] != 0]  # or a gap that has no weight would spoil the cell
        cells, at, weights = cells[order], at[order], weights[order]
    return Weights(cells, rows[at], weights)


_Parts = list[tuple[Array, Array, Array]]


def _at_points(
    name: str, line: Line, places: Array, method: str, reach: tuple[float, float] | None
) -> _Parts:
    at, same = line.nearest(places)
    between = (places[0] < line.wanted) & (line.wanted < places[-1])
    if method == "linear":
        same &= ~between
    if method == "nearest":
        if not reach and len(places) > 1 and not (line.clocked or TIME.fullmatch(name)):
            reach = 1.5 * places[0] - places[1] / 2, 1.5 * places[-1] - places[-2] / 2  # the cells
        same |= between | (
            reach is not None and (reach[0] <= line.wanted) & (line.wanted <= reach[1])
        )
    parts = [(np.flatnonzero(same), at[same], np.ones(same.sum()))]
    if method == "linear":
        cells = np.flatnonzero(between)
        parts += _interpolated(cells, line.wanted[cells], places, np.ones(len(cells)))
    return parts


def _interpolated(cells: Array, at: Array, places: Array, weights: Array) -> _Parts:
    right = np.searchsorted(places, at).clip(1, len(places) - 1)
    share = ((at - places[right - 1]) / (places[right] - places[right - 1])).clip(0, 1)
    return [(cells, right - 1, weights * (1 - share)), (cells, right, weights * share)]


def _ranges(first: Array, stop: Array, covered: Array) -> tuple[Array, Array]:
    """Each covered cell, with each index from its `first` up to its `stop`."""
    counts = np.where(covered, stop - first, 0).clip(min=0)
    cells = np.repeat(np.arange(len(first)), counts)
    return cells, np.arange(len(cells)) + np.repeat(first + counts - np.cumsum(counts), counts)


def _overlaps(periods: tuple[Array, Array], low: Array, high: Array, method: str) -> _Parts:
    """Rows that say what period they are of count by how much of it is in the observation's."""
    start, end = periods
    cells, at = _ranges(
        np.searchsorted(high, start, "right"), np.searchsorted(low, end), start < end
    )
    shared = np.minimum(high[at], end[cells]) - np.maximum(low[at], start[cells])
    length, own = (end - start)[cells], (high - low)[at]
    if np.any(own > (1 + _MONTHS_DIFFER) * length):
        raise ValueError(_COARSER)
    whole = np.bincount(cells, shared, len(start))[cells] >= (1 - TOLERANCE) * length
    weights = shared / length if method == "mean" else shared / np.where(own > 0, own, 1)
    return [(cells[whole], at[whole], weights[whole])]


_COARSER = "the run's steps are longer than an observation's period; use align: linear, or nearest"


def _over_periods(
    name: str, line: Line, start: Array, end: Array, places: Array, method: str
) -> _Parts:
    """In equal steps, each row stands for one. In unequal ones, the mean is that of the curve."""
    steps, length = np.diff(places), np.nanmin(end - start, initial=np.inf)
    step = steps.min() if len(steps) else length * (not line.clocked)
    usual = steps <= (1 + _MONTHS_DIFFER) * step
    skipped = steps[~usual] / step
    even = 2 * usual.sum() >= len(steps) and np.all(abs(skipped - np.rint(skipped)) < 0.1)
    if line.whole and (length == 1 or not TIME.fullmatch(name)):  # such as months 1, 2 and 12
        even, step = True, min(step, length)
    elif even and step > (1 + _MONTHS_DIFFER) * length:
        raise ValueError(_COARSER)
    elif len(steps):
        step = min(steps.max(where=usual, initial=0), length)
    slack = TOLERANCE * min(step, length)
    begins, ends = line.sifted_from or (places[0], places[-1])
    edge = slack if line.ending else -slack
    if even:  # no step of the period may come before the run's first, or after its last
        own = np.where(step > (1 - _MONTHS_DIFFER) * (end - start), end - start, step)
        covered = (begins - own < start + edge) & (ends + own >= end + edge)
        if len(skipped) and not (line.sifted_from or line.whole):  # nor may one be lost from within
            counts = places.searchsorted(end + edge) - places.searchsorted(start + edge)
            covered &= (counts + 1) * own > end - start + slack
    else:
        covered = (begins <= start + slack) & (ends >= end - slack)
    if even or method == "sum":
        cells, at = _ranges(
            places.searchsorted(start + edge), places.searchsorted(end + edge), covered
        )
        return [
            (
                cells,
                at,
                (1 / np.bincount(cells).clip(1))[cells] if method == "mean" else np.ones(len(at)),
            )
        ]
    first = (np.searchsorted(places, start, "right") - 1).clip(min=0)
    cells, at = _ranges(first, np.searchsorted(places, end).clip(max=len(steps)), covered)
    low, high = np.maximum(places[at], start[cells]), np.minimum(places[at + 1], end[cells])
    return _interpolated(
        cells, (low + high) / 2, places, (high - low) / np.bincount(cells, high - low)[cells]
    )

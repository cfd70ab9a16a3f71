"""Bringing a source's rows to the cells of a grid: the one step that scalars and fields share."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hmwave.arrays import Array
from hmwave.errors import InputError
from hmwave.expressions import Expression, is_text, numeric
from hmwave.simulator.readers.axes import Coordinate, shape_of
from hmwave.simulator.readers.functions import REDUCTIONS, formula
from hmwave.simulator.readers.lines import Line, line_of
from hmwave.simulator.readers.rows import Rows
from hmwave.simulator.readers.settings import Read
from hmwave.simulator.readers.sources.variables import Data, Source, mapped, taken, unnamed_axes
from hmwave.simulator.readers.times.stamps import as_text
from hmwave.simulator.readers.times.values import Times
from hmwave.simulator.readers.weights import TIME, weights_of

Key = Expression | str  # a formula, or a variable's name


def names_in(*keys: Key | None) -> frozenset[str]:
    own = (key.names if isinstance(key, Expression) else {key} for key in keys if key)
    return frozenset().union(*own)


class Located(NamedTuple):
    values: Array  # one for each cell
    rows: Rows  # those that went into them


def key_of(source: Source, axis: str, given: str | None, used: Collection[str]) -> Key | None:
    """What gives an axis: the user's column or formula, or its own name in any letter case."""
    if given:
        return given if source.get(given) else formula(given)
    if source.get(axis):
        return axis
    alike = [name for name in source.names() if name.casefold() == axis.casefold()]
    alike = [name for name in alike if name not in used and source.get(name)]
    if len(alike) > 1:
        raise InputError(f"{source.label}: {' and '.join(alike)} could each be the axis '{axis}'")
    return alike[0] if alike else None


def evident_key(source: Source, axis: Coordinate, dimensions: Mapping[str, int]) -> str | None:
    """The only variable of times, or the only one with the axis's labels, whatever its name."""
    labels, found = set(axis.places[0].tolist()), []
    for dimension in dimensions if axis.numbers is None else ():
        for name, own in source.along(dimension):
            if isinstance(own.values, Times):
                found += [name] * bool(axis.times)
            elif is_text(own.values) and labels & set(own.values.tolist()):
                found.append(name)
    return found[0] if len(found) == 1 else None


def dimensions_of(axes: Mapping[str, Coordinate], lengths: Mapping[str, int]) -> dict[str, str]:
    """The source's dimension for each axis: that of its name, or its turn in a plain array."""
    if len(axes) > 1 and tuple(lengths) == unnamed_axes(len(axes)):
        return dict(zip(axes, lengths, strict=True))
    return {axis: axis for axis in axes if axis in lengths}


def in_order(name: str, values: Array, axes: Mapping[str, Coordinate]) -> Array:
    shape = shape_of(axes)
    if values.squeeze().shape not in (tuple(n for n in shape if n > 1), (math.prod(shape),)):
        given, wanted = (" x ".join(map(str, s or (1,))) for s in (values.shape, shape))
        raise ValueError(
            f"'{name}' has {given} values, but its coordinates ({', '.join(axes)}) have {wanted};"
            " if the source has them under other names, give those with 'axes'"
        )
    return values.ravel()


@dataclass(frozen=True)
class Colocation:
    name: str
    read: Read
    axes: Mapping[str, Coordinate]
    keys: Mapping[str, Key]  # what gives each axis
    value: Key
    rows: Rows

    def locate(self) -> Located:
        found = {axis: self.rows.evaluate(key) for axis, key in self.keys.items()}
        box, along = (
            self.rows.box,
            [at for data in found.values() for at in _dimensions(np.shape(data))],
        )
        own = all(len(_dimensions(np.shape(data))) <= 1 for data in found.values())
        if own and self.rows.mask is None and sorted(along) == _dimensions(box):
            flat = {axis: mapped(data, np.ravel) for axis, data in found.items()}
            lines = self._lines(flat)
            if all(map(_has_no_repeats, lines.values())):
                dimensions = {
                    a: at for a, data in found.items() for at in _dimensions(np.shape(data))
                }
                return self._checked(self._on_grid(lines, dimensions), flat)
        flat = {axis: self.rows.flat(data) for axis, data in found.items()}
        return self._checked(self._scattered(self._lines(flat)), flat)

    def _method(self, axis: str) -> str:
        return self.read.methods(self.axes).get(axis, "exact")

    def _lines(self, found: Mapping[str, Data]) -> dict[str, Line]:
        read, lines = self.read, {}
        picking = formula(read.where).names if read.where else frozenset()
        for axis, data in found.items():
            how = self._method(axis), read.span, read.stamp, read.zone
            lines[axis] = line = line_of(axis, self.axes[axis], data, *how)
            if axis not in read.methods(self.axes):
                refuse_doubt(axis, self.axes[axis], line)
            elif line.periods and picking & names_in(self.keys[axis], self.value):
                every = replace(self.rows, index={}, mask=None).evaluate(self.keys[axis])
                run = line_of(axis, self.axes[axis], mapped(every, np.ravel), *how).given
                lines[axis] = replace(line, sifted_from=(np.nanmin(run), np.nanmax(run)))
        return lines

    def _values(self, rows: Rows) -> Array:
        values = np.asarray(numeric(rows.evaluate(self.value)), dtype=float)
        if not values.ndim and math.prod(rows.shape) > 1:
            raise ValueError(f"the value of '{self.name}' must not reduce the rows to one number")
        return np.broadcast_to(values, rows.shape)

    def _on_grid(self, lines: Mapping[str, Line], dimensions: Mapping[str, int]) -> Located:
        """Each axis has a dimension of its own, or one place. Only layers that count are read."""
        plans = {
            axis: weights_of(axis, line, self._method(axis), np.arange(len(line.given)))
            for axis, line in lines.items()
        }
        used = {axis: np.flatnonzero(np.bincount(plan.rows)) for axis, plan in plans.items()}
        if not all(map(len, used.values())):
            return Located(np.full(shape_of(self.axes), np.nan), self.rows)
        names = list(self.rows.lengths)
        index = {names[at]: used[axis] for axis, at in dimensions.items()}
        rows = self.rows.narrowed(index)
        if isinstance(self.value, Expression) and self.value.calls & REDUCTIONS.keys():
            values = taken(self._values(self.rows), map(index.get, names))  # q / max(q) needs all
        else:
            values = self._values(rows)
        values = np.moveaxis(values, list(dimensions.values()), range(len(dimensions)))
        values = values.reshape([len(own) for own in used.values()])
        for at, (axis, plan) in enumerate(plans.items()):
            ranks = np.empty(used[axis][-1] + 1, dtype=int)
            ranks[used[axis]] = np.arange(len(used[axis]))
            plan = plan._replace(rows=ranks[plan.rows])
            cells = plan.apply(np.moveaxis(values, at, 0), len(lines[axis].wanted))
            values = np.moveaxis(cells, 0, at)
        return Located(values, rows)

    def _scattered(self, lines: Mapping[str, Line]) -> Located:
        """Rows in any order. Depths are brought together before times, since they may move."""
        values = self._values(self.rows).ravel()
        loose = sorted(
            (axis for axis in lines if self._method(axis) != "exact"),
            key=lambda axis: bool(self.axes[axis].times or TIME.fullmatch(axis)),
        )
        places = {a: line.given if a in loose else line.cells() for a, line in lines.items()}
        kept = np.logical_and.reduce(
            [np.isfinite(p) if a in loose else p >= 0 for a, p in places.items()]
        )
        rows, values = self._without_repeats(lines, places, np.flatnonzero(kept), values)
        places = {axis: own[rows] for axis, own in places.items()}
        for axis in loose if len(rows) else ():
            size, parts = len(lines[axis].wanted), []
            line = _part_of(lines[axis], rows)
            others = [own for name, own in places.items() if name != axis]
            order, starts = _grouped(others, len(rows))
            for start, end in pairwise([*starts, len(rows)]):
                plan = weights_of(axis, line, self._method(axis), order[start:end])
                cells = np.unique(plan.cells)
                parts.append(
                    (np.full(len(cells), order[start]), cells, plan.apply(values, size)[cells])
                )
            first, cells, values = map(np.concatenate, zip(*parts, strict=True))
            rows, places = rows[first], {name: own[first] for name, own in places.items()}
            places[axis] = cells
            if not len(rows):
                break
        whole = np.full(shape_of(self.axes), np.nan)
        if len(rows):
            whole[tuple(places.values())] = values
        used = self.rows
        if len(used.box) == 1 and kept.any():
            used = used.narrowed({next(iter(used.lengths)): np.flatnonzero(kept)})
        return Located(whole, used)

    def _without_repeats(
        self, lines: Mapping[str, Line], places: Mapping[str, Array], rows: Array, values: Array
    ) -> tuple[Array, Array]:
        """One row for each place. A mean or sum pools the rows of one day or one number."""
        order, starts = _grouped([own[rows] for own in places.values()], len(rows))
        rows, counts = rows[order], np.diff([*starts, len(rows)]).astype(int)
        values = values[rows]
        for axis, line in lines.items():
            if line.periods and not line.clocked and len(rows):
                sums = np.add.reduceat(values, starts)
                return rows[starts], sums / counts if self._method(axis) == "mean" else sums
        first = np.repeat(values[starts], counts)
        for row in rows[(values != first) & ~(np.isnan(values) & np.isnan(first))][:1]:
            exact = [axis for axis in places if self._method(axis) == "exact"]
            cell = "".join(f"[{self.axes[a].places[0][places[a][row]]}]" for a in exact)
            raise ValueError(
                f"{self.name}{cell} has several values at one place; narrow them with 'where'"
                + ", or combine them with align: mean or sum" * (len(exact) == len(places))
            )
        return rows[starts], values[starts]

    def _checked(self, located: Located, found: Mapping[str, Data]) -> Located:
        if np.isnan(located.values).all():
            ends = {
                axis: as_text(mapped(data, lambda a: a[[0, -1]])) for axis, data in found.items()
            }
            spans = ", and ".join(f"{axis} from {a} to {b}" for axis, (a, b) in ends.items())
            raise ValueError(
                f"no value of '{self.name}' is at its coordinates, or covers their periods;"
                f" the rows have {spans}"
            )
        return located._replace(values=located.values.ravel())


def refuse_doubt(name: str, axis: Coordinate, line: Line) -> None:
    """With no `align`, the rows must plainly be at the observations' places."""
    if line.finer:
        raise ValueError(
            f"the run has several rows a {line.finer}, but {name} has only {line.finer}s; say what"
            " was observed, with align: mean or sum, or exact for the row at its start"
        )
    places = np.unique(line.given[np.isfinite(line.given)])
    if line.labels or len(places) < 2:
        return
    at, same = line.nearest(places)
    lacking = np.flatnonzero(~same & (places[0] < line.wanted) & (line.wanted < places[-1]))
    right, matched = (
        np.searchsorted(places, line.wanted[lacking]),
        np.isin(range(len(places)), at[same]),
    )
    for cell in lacking[~(matched[right - 1] & matched[right])][:1]:
        raise ValueError(
            f"the run has no row at {name} = {axis.places[0][cell]}, but has others round it; say"
            " how they meet, with align: linear, nearest, mean or sum, or exact to leave a gap"
        )


def _dimensions(shape: tuple[int, ...]) -> list[int]:
    return [at for at, length in enumerate(shape) if length > 1]


def _has_no_repeats(line: Line) -> bool:
    given = line.given
    return bool(np.all(given[1:] > given[:-1]) or not np.any(np.diff(np.sort(given)) == 0))


def _part_of(line: Line, rows: Array) -> Line:
    bounds = line.bounds and (line.bounds[0][rows], line.bounds[1][rows])
    return replace(line, given=line.given[rows], bounds=bounds)


def _grouped(keys: list[Array], count: int) -> tuple[Array, Array]:
    """An order that brings equal keys together, and where in it each group starts."""
    order = np.lexsort(keys) if keys else np.arange(count)
    changes = np.arange(count) == 0
    for key in keys:
        changes[1:] |= np.diff(key[order]) != 0
    return order, np.flatnonzero(changes)

"""One output's `read`: from the source's variables to a number, or to a value for each cell."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from hmwave.arrays import Array, Value
from hmwave.expressions import numeric
from hmwave.fields import cell_names
from hmwave.simulator.readers.axes import Coordinate, shape_of
from hmwave.simulator.readers.colocation import (
    Colocation,
    Key,
    dimensions_of,
    evident_key,
    in_order,
    key_of,
    names_in,
)
from hmwave.simulator.readers.functions import formula
from hmwave.simulator.readers.rows import Rows, variables_of, without
from hmwave.simulator.readers.settings import Origin, Read
from hmwave.simulator.readers.sources.variables import Data, Source, Variable, mapped
from hmwave.simulator.readers.times.values import Span, Times


class Opener(Protocol):
    def open(self, read: Origin, wanted: Collection[str] = ()) -> Source: ...


@dataclass
class Reader:
    name: str
    read: Read
    sources: Opener
    parameters: Mapping[str, Value]
    missing: Sequence[float] = ()
    outer: Read | None = None  # whose `let` this is
    used: Rows | None = field(default=None, init=False)  # once it has read
    keys: Mapping[str, Key] = field(default_factory=dict, init=False)  # that the source gave
    by_order: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        read, outer = self.read, self.outer
        self._origin = outer if outer and not any(read.origin) else read
        if outer and not self._origin.file:
            self._origin = self._origin.model_copy(update={"file": outer.file})
        own = "match" if self._origin.pattern else self.name
        self.value: Key = formula(read.value) if read.value else own
        self._where = formula(read.where) if read.where else None

    def _source(self, axes: Collection[str] = ()) -> Source:
        wanted = names_in(self.value, self._where) - {"row", *self.read.let, *self.parameters}
        return self.sources.open(self._origin, wanted or axes)

    def _variables(self, names: Collection[str], known: Mapping[str, Variable]) -> Rows:
        if not (wanted := set(names) - known.keys()):
            return Rows(known)
        source = self._source()
        found = variables_of(source, wanted, known, self.parameters)
        for name in wanted:  # a column that only picks rows, such as a depth, may hold a true 0
            codes = [code for code in self.missing if code or name in names_in(self.value)]
            found[name] = without(found[name], codes) if source.get(name) else found[name]
        return Rows(found, source)

    def _all_rows(self) -> Rows:
        known = {}
        for key, inner in self.read.let.items():
            reader = replace(self, name=key, read=inner, outer=self._origin)
            known[key] = Variable.of(mapped(reader.selection(), np.squeeze))
        return self._variables(names_in(self.value, self._where), known)

    def _kept(self, rows: Rows) -> tuple[Rows, Rows | None]:
        """The rows for which `where` holds; and, if it is undecided for some, with those too."""
        held = rows.condition(self._where) if self._where else np.array(True)
        if not (math.prod(rows.box) and np.any(held == 1)):
            raise ValueError(
                f"no row has {self.read.where}" if self._where else "there are no values"
            )
        self.used = rows.keeping(held == 1)
        self.used.refuse_total()
        return self.used, rows.keeping(held != 0) if held.dtype == float else None

    def selection(self) -> Data:
        """One value if the formula reduces, else one for each row that is kept."""
        if self.read.at:
            return self.grid(self.read.point)
        rows = self._all_rows()
        with rows.placing_errors():
            kept, wider = self._kept(rows)
            result = self._result(kept)
            if wider and not _same(result, self._result(wider)):
                _refuse_gaps(wider, names_in(self._where), ", so it is unknown whether they count")
            if not isinstance(result, Times) and np.size(result) == 1 and np.isnan(result).all():
                _refuse_gaps(kept, names_in(self.value))
            return result

    def _result(self, rows: Rows) -> Data:
        result = rows.evaluate(self.value)
        if self.outer and isinstance(result, Times | Span):
            return rows.flat(result) if np.ndim(result) else result
        numbers = np.asarray(numeric(result), dtype=float)
        return rows.flat(numbers) if numbers.ndim else numbers

    def grid(self, axes: Mapping[str, Coordinate], outputs: Collection[str] = ()) -> Array:
        """A value for each cell: by its coordinates if the source has them, or else in order."""
        source, plain = self._source(axes), not (self.read.value or self.read.let)
        if len(outputs) == 1 and source.bare and not self.read.value:
            self.value = "result"
        if plain and not self.read.at and not source.get(str(self.value)):
            names = cell_names(self.name, tuple(own.axis(name) for name, own in axes.items()))
            if any(cells := [source.get(name) for name in names]):  # as in hmwave's own tables
                return np.array([one(numeric(cell.values)) if cell else np.nan for cell in cells])
        rows, keys, found = self._with_keys(self._all_rows(), source, axes, outputs)
        with rows.placing_errors():
            kept, wider = self._kept(rows)
            lacking = [axis for axis in axes if axis not in keys]
            self.keys = {axis: keys[axis] for axis in found}
            if found and not lacking:
                meeting = Colocation(self.name, self.read, axes, keys, self.value, kept)
                values, self.used = meeting.locate()
                if wider and self.read.align:  # a cell that undecided rows could change is missing
                    values[values != replace(meeting, rows=wider).locate().values] = np.nan
                return values
            if self.read.align or self.read.at:
                axis = (lacking or list(axes))[0]
                raise ValueError(
                    f"{source.lacks(axis)}. Name its column with axes: {{{axis}: NAME}}"
                )
            self.by_order = True
            return self._in_order(kept, axes, self.keys)

    def _with_keys(
        self, rows: Rows, source: Source, axes: Mapping[str, Coordinate], outputs: Collection[str]
    ) -> tuple[Rows, dict[str, Key], list[str]]:
        """What gives each axis, where anything does; and the axes that the source itself gives."""
        lengths, variables = rows.lengths, dict(rows.variables)
        dimensions, keys, found = dimensions_of(axes, lengths), dict[str, Key](), []
        for (axis, own), size in zip(axes.items(), shape_of(axes), strict=True):
            given, dimension = self.read.axes.get(axis), dimensions.get(axis)
            key = key_of(source, axis, given, names_in(self.value).union(outputs))  # T is not t
            key = key or (None if dimension else evident_key(source, own, lengths))
            more = self._variables(names_in(key), {}).variables
            if dimension and dimension != axis:  # a plain array, and a list for each of its axes
                more = {
                    n: replace(v, axes=(dimension,)) if v.axes == ("row",) else v
                    for n, v in more.items()
                }
            # One number, or a list of another length, says nothing of where each row is.
            spans = [item for v in more.values() for item in zip(v.axes, v.shape, strict=True)]
            fits = len(axes) == 1 or all(lengths.get(along, n) == n for along, n in spans)
            exact = self.read.methods(axes).get(axis, "exact") == "exact" and not self.read.at
            if key and (given or (fits and (spans or size == 1 or not lengths))):
                keys[axis], variables = key, {**more, **variables}
                found.append(axis)
            elif exact and lengths.get(dimension or "", 1) == size:
                keys[axis] = f"\n{axis}"  # which no column is called
                labels = own.times or (own.places[0] if own.numbers is None else own.numbers)
                data = labels if dimension else mapped(labels, np.squeeze)
                variables[f"\n{axis}"] = Variable.of(data, (dimension,) if dimension else ())
        return Rows(variables, source), keys, found

    def _in_order(
        self, rows: Rows, axes: Mapping[str, Coordinate], keys: Mapping[str, Key]
    ) -> Array:
        values = np.asarray(self._result(rows))
        if rows.mask is None and values.ndim:
            values = values.reshape(rows.box)
            if rows.lengths.keys() == axes.keys():
                values = values.transpose([list(rows.lengths).index(axis) for axis in axes])
        values = in_order(self.name, values, axes)
        expected = dict(zip(axes, np.indices(shape_of(axes)).reshape(len(axes), -1), strict=True))
        for axis, key in keys.items():
            if not np.array_equal(axes[axis].index(rows.flat(rows.evaluate(key))), expected[axis]):
                lacking = next(name for name in axes if name not in keys)
                raise ValueError(
                    f"the rows are not in the order of the coordinates, and have no '{lacking}';"
                    f" name its column with axes: {{{lacking}: NAME}}"
                )
        return values


def one(values: Data) -> float:
    """The only value of a selection."""
    if np.size(values) != 1:
        raise ValueError(
            f"found {np.size(values)} values, not one; narrow them with 'where',"
            " or reduce them in 'value' with first(), last(), mean() or the like"
        )
    return float(np.ravel(values)[0])


def _same(a: Data, b: Data) -> bool:
    return np.array_equal(a.clock, b.clock) if isinstance(a, Times) else np.array_equal(a, b)


def _refuse_gaps(rows: Rows, names: Collection[str], why: str = "") -> None:
    for name in sorted(names):
        column = rows.flat(rows.column(name))
        column = column.clock if isinstance(column, Times) else column
        if column.dtype.kind == "f" and (gaps := np.isnan(column).sum()):
            hint = (
                f" in {gaps} of {column.size} rows{why}; to skip them, use where: isfinite({name})"
            )
            raise ValueError(f"'{name}' is missing{hint if gaps < column.size else ''}")
    if why:
        raise ValueError("'where' is neither true nor false for some rows; test with isfinite()")

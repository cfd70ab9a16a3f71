"""A source's variables lined up by their axes' names, and the rows of them that `where` keeps."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from hmwave.arrays import Array, Value
from hmwave.expressions import Expression, is_text, truth
from hmwave.simulator.readers.functions import SHAPE
from hmwave.simulator.readers.lines import LONGITUDE
from hmwave.simulator.readers.sources.variables import (
    MAX_VALUES,
    Data,
    Source,
    Variable,
    mapped,
    unnamed_axes,
)
from hmwave.simulator.readers.times.stamps import as_text, distinct
from hmwave.simulator.readers.times.values import Span, Times
from hmwave.tables import to_number
from hmwave.tables.cells import loosely

_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'|`[^`]*`""")
_BOUND = r"(-? ?\d[\d.]*) *[<>=]+ *{0}\b|\b{0} *[<>=]+ *(-? ?\d[\d.]*)"


@dataclass(frozen=True)
class Rows:
    variables: Mapping[str, Variable]
    source: Source | None = None
    index: Mapping[str, Array] = field(default_factory=dict)  # the places kept along some axes
    mask: Array | None = None  # of what those leave, unless all is kept

    @cached_property
    def lengths(self) -> dict[str, int]:
        return lengths_of(self.variables)

    @property
    def box(self) -> tuple[int, ...]:
        return tuple(len(self.index.get(axis, range(n))) for axis, n in self.lengths.items())

    @property
    def shape(self) -> tuple[int, ...]:
        return self.box if self.mask is None else (int(self.mask.sum()),)

    def column(self, name: str) -> Data:
        """With a length of 1 along the axes that it lacks."""
        own = self.variables[name]
        if not own.axes:
            return own.values
        order = [own.axes.index(axis) for axis in self.lengths if axis in own.axes]
        shape = [
            n if axis in own.axes else 1 for axis, n in zip(self.lengths, self.box, strict=True)
        ]
        data = mapped(own.part(self.index), lambda array: array.transpose(order).reshape(shape))
        return data if self.mask is None else mapped(data, self._masked)

    def _masked(self, array: Array) -> Array:
        return np.broadcast_to(array, self.box)[self.mask]

    def flat(self, data: Data) -> Data:
        """With a value for each row."""
        return mapped(data, lambda array: np.broadcast_to(array, self.shape).ravel())

    def evaluate(
        self, formula: Expression | str, columns: Mapping[str, Data] | None = None
    ) -> Data:
        """A formula, or the variable of a name."""
        if isinstance(formula, str):
            return self.column(formula)
        spanned = {axis for name in formula.names for axis in self.variables[name].axes}
        sizes = (n for axis, n in zip(self.lengths, self.box, strict=True) if axis in spanned)
        if math.prod(sizes) > MAX_VALUES:
            raise ValueError(f"together the variables span more than {MAX_VALUES:,} values")
        token = SHAPE.set(self.shape)
        try:
            return formula.evaluate(columns or {name: self.column(name) for name in formula.names})
        finally:
            SHAPE.reset(token)

    def condition(self, where: Expression) -> Array:
        """True, false, or NaN where a missing value leaves it undecided."""
        columns = {name: self.column(name) for name in sorted(where.names)}
        _refuse_near_misses(where.text, columns.values())
        columns = {name: _turned(name, column, where.text) for name, column in columns.items()}
        held = np.asarray(self.evaluate(where, columns))
        if held.dtype.kind != "f" or not (unknown := np.isnan(held)).any():
            return truth(held)
        for at, axis in enumerate(self.lengths if held.ndim > 1 else ()):
            timely = re.fullmatch(r"t|time.*", axis, re.IGNORECASE) and held.shape[at] > 1
            if timely:  # what is missing at every time, as land is in an ocean, is simply not there
                unknown = unknown & ~unknown.all(at, keepdims=True)
        return np.where(unknown, np.nan, truth(held))

    def keeping(self, kept: Array) -> Self:
        """Whole layers are dropped first, so that they are never read."""
        index = {}
        for at, (axis, length) in enumerate(zip(self.lengths, kept.shape, strict=False)):
            some = kept.any(tuple(other for other in range(kept.ndim) if other != at))
            if length > 1 and not some.all():
                index[axis] = np.flatnonzero(some)
                kept = kept.take(index[axis], at)
        rows = replace(self, index=index)
        return rows if kept.all() else replace(rows, mask=np.broadcast_to(kept, rows.box))

    def narrowed(self, index: Mapping[str, Array]) -> Self:
        """To these of the places that are kept."""
        own = {
            axis: self.index[axis][at] if axis in self.index else at for axis, at in index.items()
        }
        return replace(self, index={**self.index, **own})

    def refuse_total(self) -> None:
        total = self.source.total if self.source and self.shape[:1] > (1,) else ""
        if self.source and total and self.row(self.shape[0] - 1) == self.source.rows - 1:
            raise ValueError(
                f"{total}: this row sums up the others; use 'where' to take it or them"
            )

    def row(self, kept: int) -> int:
        """Which row of the table this one of those kept is."""
        return int(self.index["row"][kept]) if "row" in self.index else kept

    def place(self, kept: int) -> str:
        assert self.source
        return self.source.place(self.row(kept)) if self.source.place else self.source.label

    @contextmanager
    def placing_errors(self) -> Iterator[None]:
        """A table can say on which line a cell is, and why it is not a number."""
        try:
            yield
        except ValueError as error:
            message = str(error)
            cell = re.match(r"'(.*?)' (is|could) ", message, re.DOTALL)
            for own in (each for each in self.variables.values() if each.fault):
                if message.endswith(" is not a number") and message[:-16] in own.fault:
                    raise ValueError(own.fault) from None
                if cell and self.source and self.source.place:
                    for row in np.flatnonzero(as_text(own.values) == cell[1])[:1]:
                        raise ValueError(f"{self.source.place(int(row))}: {message}") from None
            raise


def variables_of(
    source: Source,
    names: Collection[str],
    known: Mapping[str, Variable],
    parameters: Mapping[str, Value],
) -> dict[str, Variable]:
    """Each name is the source's variable, or else a parameter, or else a position along an axis."""
    found = {**known, **{n: own for n in names if n not in known and (own := source.get(n))}}
    lengths = lengths_of(found) or ({"row": source.rows} if source.rows else {})
    axes = dict(zip(unnamed_axes(len(lengths)), lengths, strict=True)) | {a: a for a in lengths}
    for name in sorted(set(names) - found.keys(), key=lambda name: (name == "row", name)):
        if name in parameters:
            found[name] = Variable.of(np.asarray(parameters[name]))
        elif name in axes:
            found[name] = Variable.of(np.arange(1.0, lengths[axes[name]] + 1), (axes[name],))
        else:
            raise ValueError(source.lacks(name))
    return found


def lengths_of(variables: Mapping[str, Variable]) -> dict[str, int]:
    lengths: dict[str, int] = {}
    # The widest variable comes first, so that the axes keep its order.
    for name, own in sorted(variables.items(), key=lambda item: (-len(item[1].axes), item[0])):
        for axis, length in zip(own.axes, own.shape, strict=True):
            if lengths.setdefault(axis, length) != length:
                raise ValueError(
                    f"'{name}' has {length} values along '{axis}', but others have {lengths[axis]}"
                )
    return lengths


def is_code(values: Array, codes: Sequence[float]) -> Array:
    """Where `values` hold a missing-value code, which may have been stored in single precision."""
    with np.errstate(over="ignore"):
        return np.isin(values, [*codes, *np.array(codes, dtype=np.float32)])


def without(stored: Variable, codes: Sequence[float]) -> Variable:
    def load(index: Any) -> Data:
        if isinstance(data := stored.load(index), Times | Span):
            return data
        if not is_text(data):
            return np.where(is_code(data, codes), np.nan, data)
        cells, inverse = distinct(data)  # numbers among the text may yet be selected
        coded = is_code(np.array([to_number(cell) for cell in cells], dtype=float), codes)
        return np.where(coded[inverse], "nan", data)

    return replace(stored, load=load) if codes else stored


def _turned(name: str, column: Data, where: str) -> Data:
    """Longitudes, counted as the condition counts them: from -180, or from 0."""
    if not LONGITUDE.fullmatch(name) or isinstance(column, Times) or is_text(column):
        return column
    bounds = [float((a or b).replace(" ", "")) for a, b in re.findall(_BOUND.format(name), where)]
    low, high = min(bounds, default=0), max(bounds, default=0)
    if low < 0 and high <= 180:
        return np.where(column > 180, column - 360, column)
    return np.where(column < 0, column + 360, column) if low >= 0 and high > 180 else column


def _refuse_near_misses(where: str, columns: Collection[Data]) -> None:
    """A row labelled 'North' must not drop out of a sum over "north" unnoticed."""
    named = {double or single for double, single in _QUOTED.findall(where)} - {""}
    wanted = {loosely(text): text for text in sorted(named)}
    for column in columns if named else ():
        if isinstance(column, Times | Span) or not is_text(column):
            continue
        for cell in sorted(set(column.ravel().tolist()) - named):
            if text := wanted.get(loosely(cell)):
                raise ValueError(
                    f"'{cell}' is nearly \"{text}\"; name both in 'where', to take it or leave it:"
                    f' x in ["{text}", "{cell}"], or x == "{text}" and x != "{cell}"'
                )

"""Every kind of source is seen the same way: as named variables along named axes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from hmwave.arrays import Array
from hmwave.errors import InputError
from hmwave.simulator.readers.times.stamps import typed
from hmwave.simulator.readers.times.values import Span, Times
from hmwave.tables import instead, to_number
from hmwave.tables.cells import PADDED

MAX_VALUES = 2**27  # that are held of a variable: 1 GB of floats
Data: TypeAlias = Any  # an array of floats or of text, or `Times`


def mapped(data: Data, change: Callable[[Array], Array]) -> Data:
    return data.map(change) if isinstance(data, Times | Span) else change(np.asarray(data))


def taken(data: Data, index: Iterable[Array | None]) -> Data:
    """These places along each axis; all of them for None."""
    for axis, places in enumerate(index):
        if places is not None:
            data = mapped(data, lambda array: array.take(places, axis))  # noqa: B023
    return data


@dataclass(frozen=True)
class Variable:
    axes: tuple[str, ...]
    shape: tuple[int, ...]
    load: Callable[[tuple[Array | None, ...]], Data]  # as `taken`, so that a file is read in part
    fault: str = ""  # why a column is text, should numbers be wanted of it

    @classmethod
    def of(cls, data: Data, axes: tuple[str, ...] | None = None, fault: str = "") -> "Variable":
        shape = np.shape(data.ms if isinstance(data, Span) else data)
        axes = unnamed_axes(len(shape)) if axes is None else axes
        return cls(axes, shape, lambda index: taken(data, index), fault)

    @cached_property
    def values(self) -> Data:
        return self.load((None,) * len(self.axes))

    def part(self, index: Mapping[str, Array]) -> Data:
        own = tuple(map(index.get, self.axes))
        return self.values if all(places is None for places in own) else self.load(own)


@dataclass
class Source:
    label: str
    find: Callable[[str], Variable | None]
    names: Callable[[], Iterable[str]]
    rows: int = 0  # if it is a table
    bare: bool = False  # if it is one nameless thing
    total: str = ""  # the place of a last row that sums up the others
    place: Callable[[int], str] | None = None  # of a table's row
    parse: Callable[[str, int, str], float] | None = None  # `Table.parse`
    hint: Callable[[str], str] = lambda name: ""  # a key that would help to find this name
    _found: dict[str, Variable | None] = field(default_factory=dict)

    def get(self, name: str) -> Variable | None:
        if name not in self._found:
            self._found[name] = self.find(name)
        return self._found[name]

    def lacks(self, name: str) -> str:
        names = list(self.names())
        hint = self.hint(name) or (instead(name, names) if names else "")
        return f"no '{name}' in {self.label}" + f"; {hint}" * bool(hint)

    def readable(self, most: int | None = None) -> Iterator[tuple[str, Variable]]:
        """The first variables. A fault in one matters only once it is asked for by name."""
        for name in list(self.names())[:most]:
            with suppress(InputError, ValueError):
                if found := self.get(name):
                    yield name, found

    def along(self, axis: str, most: int = 50) -> Iterator[tuple[str, Variable]]:
        return ((name, own) for name, own in self.readable(most) if own.axes == (axis,))

    def clock(self, axis: str) -> tuple[str, Variable] | None:
        """What counts along an axis: its coordinate, or one of the first columns."""
        if (own := self.get(axis)) and own.axes == (axis,):
            return axis, own
        first = list(self.along(axis, 3))
        times = [each for each in first if isinstance(each[1].values, Times)]
        return next(iter(times or [each for each in first if each[1].values.dtype == float]), None)


def unnamed_axes(count: int) -> tuple[str, ...]:
    return ("row", *(f"axis{n + 1}" for n in range(1, count)))[:count]


def variable(data: Any) -> Variable:
    """`data` as floats or times if it can be, else as text."""
    if isinstance(data, float):
        return Variable.of(np.array(data))
    if hasattr(data, "filled") and data.dtype.kind in "fiub":  # a masked array
        data = data.astype(float).filled(np.nan)
    try:
        values = np.asarray(data)
    except ValueError:
        raise ValueError("a list holds lists of different lengths") from None
    if values.dtype.kind == "c":
        raise ValueError("complex numbers cannot be matched")
    if values.dtype.kind in "fiub":
        return Variable.of(as_floats(values))
    cells = [cell.decode() if isinstance(cell, bytes) else str(cell) for cell in values.ravel()]
    numbers = [to_number(cell) for cell in cells]
    if None in numbers or any(map(PADDED.fullmatch, cells)):
        return Variable.of(typed(np.array(cells, dtype=object).reshape(values.shape)))
    return Variable.of(np.array(numbers, dtype=float).reshape(values.shape))


def as_floats(values: Array) -> Array:
    """Single precision stays, so that a stored 0.3 still meets the bound 0.3."""
    return values if values.dtype == np.float32 else values.astype(float, copy=False)

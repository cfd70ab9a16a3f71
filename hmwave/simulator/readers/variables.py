"""Every kind of simulator output is seen the same way: as named variables along named axes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hmwave.arrays import Array
from hmwave.tables import instead, to_number

MAX_VALUES = 2**27  # of a variable: 1 GB of floats


class Variable(NamedTuple):
    values: Array  # floats, or text
    axes: tuple[str, ...]
    fault: str = ""  # why a column is text, should numbers be wanted of it


@dataclass
class Source:
    label: str
    find: Callable[[str], Variable | None]
    names: Callable[[], Iterable[str]]  # for messages
    rows: int = 0  # if it is a table
    bare: bool = False  # if it is one nameless thing
    total: str = ""  # the place of a last row that sums up the others
    place: Callable[[int], str] | None = None  # of a table's row
    _found: dict[str, Variable | None] = field(default_factory=dict)

    def get(self, name: str) -> Variable | None:
        if name not in self._found:
            self._found[name] = self.find(name)
        return self._found[name]

    def lacks(self, name: str) -> str:
        names = list(self.names())
        return f"no '{name}' in {self.label}" + (f"; {instead(name, names)}" if names else "")


def variable(data: Any) -> Variable:
    """`data` as floats if it can be, else as text, along the axes row, axis2, axis3 and so on."""
    if isinstance(data, float):
        return Variable(np.array(data), ())
    if hasattr(data, "filled") and data.dtype.kind in "fiub":  # a masked array
        data = data.astype(float).filled(np.nan)
    try:
        values = np.asarray(data)
    except ValueError:
        raise ValueError("a list holds lists of different lengths") from None
    if values.dtype.kind == "c":
        raise ValueError("complex numbers cannot be matched")
    if values.dtype.kind not in "fiub":
        cells = [cell.decode() if isinstance(cell, bytes) else str(cell) for cell in values.ravel()]
        numbers = [to_number(cell) for cell in cells]
        values = np.reshape(cells if None in numbers else np.array(numbers), values.shape)
    axes = ("row", *(f"axis{n + 1}" for n in range(1, values.ndim)))[: values.ndim]
    return Variable(values if values.dtype.kind == "U" else values.astype(float, copy=False), axes)

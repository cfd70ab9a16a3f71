"""A table's cells, and their reading as text or numbers."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from hmwave.arrays import Array
from hmwave.errors import InputError
from hmwave.tables.cells import STAMP, TOTAL, instead, is_number, to_number, unescaped

_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(?:[eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:[,.'\s\u2019]\d{3})+(?:[.,]\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")


class Stretch(Protocol):
    """Some of a table's rows."""

    @property
    def lines(self) -> Array: ...

    def numbers(self, index: int) -> Array | None:
        """A column, if all its cells are plainly numbers."""

    def times(self, index: int) -> Array | None:
        """A column as datetime64, if it has been parsed as ISO 8601 with no offset."""

    def text(self, index: int) -> Array: ...

    def first(self, index: int, count: int) -> Array:
        """The start of `text`."""

    def row(self, index: int) -> list[str]: ...

    def with_commas(self) -> list[str]: ...


@dataclass(frozen=True)
class Cells:
    cells: Array  # (rows, columns) of text
    lines: Array

    def numbers(self, index: int) -> Array | None:
        column = self.cells[:, index]
        try:
            return None if (np.strings.find(column, "_") >= 0).any() else column.astype(float)
        except ValueError:
            return None

    def text(self, index: int) -> Array:
        return np.array(list(map(unescaped, self.cells[:, index].tolist())), dtype=object)

    def times(self, index: int) -> None:
        return None

    def first(self, index: int, count: int) -> Array:
        return Cells(self.cells[:count], self.lines[:count]).text(index)

    def row(self, index: int) -> list[str]:
        return self.cells[index].tolist()

    def with_commas(self) -> list[str]:
        return self.cells[np.strings.find(self.cells, ",") >= 0].tolist()


class Table:
    """Named columns of cells. A fault in a column matters only once that column is asked for."""

    def __init__(
        self,
        source: str,
        columns: list[str],
        cells: Array | list[Stretch],
        lines: Sequence[int] = (),
        delimiter: str = ",",
        aliases: Mapping[str, int] | None = None,
    ) -> None:
        """`cells` is (rows, columns) of text, on these `lines`; or else stretches of rows."""
        self.source = source
        self.columns = columns  # row names with no header cell are the column ""
        self._counts = Counter(columns)
        self._places = {**(aliases or {}), **{name: i for i, name in enumerate(columns)}}
        self._stretches = cells if isinstance(cells, list) else [Cells(cells, np.array(lines))]
        self._lines = np.concatenate([np.zeros(0, int), *(s.lines for s in self._stretches)])
        self._delimiter = delimiter
        self._texts: dict[str, Array] = {}

    def __len__(self) -> int:
        return len(self._lines)

    @property
    def names(self) -> list[str]:
        """The columns' names, with the others that a header of several lines gives them."""
        return list(self._places)

    def place(self, row_index: int) -> str:
        return f"{self.source}:{self._lines[row_index]}"

    @property
    def ends_in_total(self) -> bool:
        """Whether the last row is labelled as a sum or mean of the others."""
        cells = self._stretches[-1].row(-1) if len(self) > 1 else []
        return TOTAL.fullmatch(next(filter(str.strip, cells), "").strip()) is not None

    def text(self, name: str) -> list[str]:
        return self.text_array(name).tolist()

    def text_array(self, name: str) -> Array:
        """As `text`, in an array of objects."""
        if name not in self._texts:
            index = self._index(name)
            parts = (stretch.text(index) for stretch in self._stretches)
            self._texts[name] = np.concatenate([np.zeros(0, object), *parts])
        return self._texts[name]

    def numbers(self, name: str) -> Array:
        """Floats, with NaN for the cells that are empty or marked missing."""
        index, parts, start = self._index(name), [np.zeros(0)], 0
        for stretch in self._stretches:
            part = None if self._decimal_commas else stretch.numbers(index)
            if part is None:
                cells = enumerate(stretch.text(index), start)
                part = np.array([self.parse(cell, row, name) for row, cell in cells], dtype=float)
            parts.append(part)
            start += len(part)
        return np.concatenate(parts)

    def number(self, name: str, row_index: int) -> float:
        """One cell, for a column whose other rows need not be numbers."""
        return self.parse(self.text_array(name)[row_index], row_index, name)

    def first(self, name: str, count: int = 2000) -> list[str]:
        """The start of `text`, which shows what kind of column it is."""
        return self._stretches[0].first(self._index(name), count).tolist() if len(self) else []

    def times(self, name: str) -> Array | None:
        """A long column of plain ISO 8601 as datetime64, without making its text. Else None."""
        index = self._index(name)
        parts = [stretch.times(index) for stretch in self._stretches]
        if all(part is None for part in parts):
            return None
        for at, stretch in enumerate(self._stretches):
            if parts[at] is None:
                if not all(map(STAMP.fullmatch, cells := stretch.text(index))):
                    return None
                try:
                    parts[at] = np.array([cell.removesuffix("Z") for cell in cells], "M8[ms]")
                except ValueError:  # such as 24:00
                    return None
        return np.concatenate([part for part in parts if part is not None])

    def _index(self, name: str) -> int:
        if name not in self._places:
            raise InputError(f"{self.source}: no column '{name}'; {instead(name, self.columns)}")
        if (count := self._counts[name]) > 1:
            raise InputError(
                f"{self.source}: {count} columns are named '{name}'; keep one, or in a reader,"
                " name them all with 'columns'"
            )
        return self._places[name]

    @cached_property
    def _decimal_commas(self) -> bool:
        """Whether some cell, such as 0,25, can only be a number with a decimal comma."""
        if self._delimiter == ",":
            return False
        cells = (cell.strip("<> ") for each in self._stretches for cell in each.with_commas())
        return any(_DECIMAL_COMMA.fullmatch(c) and not _THOUSANDS.fullmatch(c) for c in cells)

    def parse(self, cell: str, row: int, name: str) -> float:
        """The number in a cell of this table, whose decimal mark the other cells decide."""
        cell = cell.strip().replace("\N{MINUS SIGN}", "-")
        commas = self._decimal_commas
        number = to_number(cell.replace(",", ".") if commas else cell)
        if number is not None and not (commas and _THOUSANDS.fullmatch(cell) and "." in cell):
            return number
        if _THOUSANDS.fullmatch(cell):
            cause = f"could be {cell.replace(',', '.')} or {re.sub('[,.]', '', cell)}"
            cause += "; save the table with decimal points and no thousands separators"
        elif _GROUPED.fullmatch(cell):
            cause = "has thousands separators; save the table without them"
        elif _DECIMAL_COMMA.fullmatch(cell):
            cause = "has a decimal comma; save the table with decimal points"
        elif row == 0 and len(self) > 1 and not any(map(is_number, self._stretches[0].row(0))):
            cause = "is not a number; if this is a row of units, remove it or start it with #"
        else:
            cause = "is not a number"
        raise InputError(f"{self.place(row)}: column '{name}': '{cell[:60]}' {cause}")

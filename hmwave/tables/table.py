"""A table's cells, and their reading as text or numbers."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from hmwave.arrays import Array
from hmwave.errors import InputError, listing, suggestion

FORMULA = re.compile(r"'*\s*[-=+@]")  # what a spreadsheet would run, and escaped forms of it
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "null", "none"}
_FORTRAN = re.compile(r"([-+]?(?:\d+\.\d*|\.\d+))(?:[dD]([-+]?\d+)|([-+]\d{3}))")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(?:[eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:[,.'\s\u2019]\d{3})+(?:[.,]\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")

_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


def to_number(cell: str) -> float | None:
    """The number in a cell, NaN if it is marked missing, or None if it holds something else."""
    cell = cell.strip().replace("\N{MINUS SIGN}", "-")
    try:
        return None if "_" in cell else float(cell)
    except ValueError:
        if fortran := _FORTRAN.fullmatch(cell):  # 1.0D+03, and 1.0-100 with no room for the letter
            return float(f"{fortran[1]}e{fortran[2] or fortran[3]}")
        return math.nan if cell.lower() in _MISSING else None


def is_number(cell: str) -> bool:
    number = to_number(cell)
    return number is not None and not math.isnan(number)


def unescaped(cell: str) -> str:
    """A cell's text without padding, or the apostrophe that keeps it from being a formula."""
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def instead(name: str, present: Iterable[str]) -> str:
    """The end of a message about a name that a file lacks. Case is never guessed: R is not r."""

    def letters(text: str) -> str:
        return re.sub(r"[\W_]", "", text.casefold())

    names = list(filter(None, present))
    for other in names:
        if letters(other) == letters(name):
            return f"there is '{other}', but case, spaces and signs must match; rename one"
    hint = suggestion(name, names)
    return hint if hint.endswith("?") else f"there are: {listing(names, 20)}"


class Table:
    """Named columns of cells. A fault in a column matters only once that column is asked for."""

    def __init__(
        self, source: str, columns: list[str], cells: Array, lines: Sequence[int], delimiter: str
    ) -> None:
        self.source = source
        self.columns = columns  # row names with no header cell are the column ""
        self._counts, self._places = Counter(columns), {n: i for i, n in enumerate(columns)}
        self._cells = cells  # (rows, columns) of text
        self._lines = lines
        self._delimiter = delimiter

    def __len__(self) -> int:
        return len(self._lines)

    def place(self, row_index: int) -> str:
        return f"{self.source}:{self._lines[row_index]}"

    @property
    def ends_in_total(self) -> bool:
        """Whether the last row is labelled as a sum or mean of the others."""
        first = next(filter(str.strip, self._cells[-1].tolist()), "") if len(self) > 1 else ""
        return _TOTAL.fullmatch(first.strip()) is not None

    def text(self, name: str) -> list[str]:
        return [unescaped(cell) for cell in self._column(name).tolist()]

    def numbers(self, name: str) -> Array:
        """Floats, with NaN for the cells that are empty or marked missing."""
        column = self._column(name)
        if not self._decimal_commas and not (np.strings.find(column, "_") >= 0).any():
            try:
                return column.astype(float)
            except ValueError:
                pass
        cells = enumerate(column.tolist())
        return np.array([self._number(cell, row, name) for row, cell in cells], dtype=float)

    def number(self, name: str, row_index: int) -> float:
        """One cell, for a column whose other rows need not be numbers."""
        return self._number(self._column(name)[row_index], row_index, name)

    def _column(self, name: str) -> Array:
        count = self._counts[name]
        if count == 0:
            raise InputError(f"{self.source}: no column '{name}'; {instead(name, self.columns)}")
        if count > 1:
            raise InputError(f"{self.source}: {count} columns are named '{name}'; keep one")
        return self._cells[:, self._places[name]]

    @cached_property
    def _decimal_commas(self) -> bool:
        """Whether some cell, such as 0,25, can only be a number with a decimal comma."""
        if self._delimiter == ",":
            return False
        cells = map(str.strip, self._cells[np.strings.find(self._cells, ",") >= 0].tolist())
        return any(_DECIMAL_COMMA.fullmatch(c) and not _THOUSANDS.fullmatch(c) for c in cells)

    def _number(self, cell: str, row: int, name: str) -> float:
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
        elif row == 0 and len(self) > 1 and not any(map(is_number, self._cells[0].tolist())):
            cause = "is not a number; if this is a row of units, remove it or start it with #"
        else:
            cause = "is not a number"
        raise InputError(f"{self.place(row)}: column '{name}': '{cell[:60]}' {cause}")

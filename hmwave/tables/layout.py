"""Finding a table in a file's text: its delimiter, its header and its rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hmwave.arrays import Array
from hmwave.errors import InputError
from hmwave.tables.table import Table, is_number, unescaped

MAX_BYTES = 2**30
_SAMPLE = 60  # rows that decide the layout
_BLOCK = 2000  # rows held as Python strings at a time
_TEXT = np.dtypes.StringDType()
_OTHER_SPACE = re.compile("[\t\xa0]")
# A comment, but not a spreadsheet's #N/A or #DIV/0!; or a blank line, a Markdown fence or a rule.
_NOT_A_ROW = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])|\s*$|```|[\s|+:]*[-=_]{3}[-=_\s|+:]*$")


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def extent(self) -> int:
        """The number of cells, less the empty ones at the end."""
        return max((i + 1 for i, cell in enumerate(self.cells) if cell.strip()), default=0)

    @property
    def has_numbers(self) -> bool:
        return any(is_number(cell.replace(",", ".")) for cell in self.cells)


def read_table(path: Path) -> Table:
    """Read a table with a header row, delimited by commas, semicolons, tabs, bars or spaces."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: tables over {MAX_BYTES >> 30} GB are not read; split it")
        with path.open(encoding="utf-8-sig") as file:
            lines = file.readlines()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'") from None
    return parse_table(lines, str(path))


def parse_table(
    lines: Sequence[str], source: str, start: int = 1, columns: Sequence[str] | None = None
) -> Table:
    """The table in `lines`, which begin at line `start`. `columns` stands in for a header."""
    if any("\0" in line for line in lines[:_SAMPLE]):
        raise InputError(f"{source}: not UTF-8 text; save it as 'CSV UTF-8'")
    delimiter = _delimiter(list(islice((x for x in lines if not _NOT_A_ROW.match(x)), _SAMPLE)))
    sample = list(islice(_rows(lines, source, start, delimiter), _SAMPLE))
    if columns:
        header = _Row(start - 1, list(columns))
    elif sample:
        header = _header(sample, lines, source, start, delimiter)
    else:
        raise InputError(f"{source}: the table is empty")
    names = [unescaped(cell) for cell in header.cells[: header.extent]]
    body = [row for row in sample if row.line > header.line]
    if not columns and _has_row_names(body, len(names), lines, start, delimiter):
        names.insert(0, "")
    rows = (
        row
        for row in _rows(lines, source, start, delimiter)
        if row.line > header.line and row.cells != header.cells  # joined files repeat the header
    )
    cells, numbers = _cells(rows, len(names), source, header.line)
    return Table(source, names, cells, numbers, delimiter)


def _delimiter(sample: list[str]) -> str:
    bare = re.sub(r'"[^"]*"', "q", "\n".join(line.rstrip("\r\n") for line in sample)).split("\n")
    even = len({len(line.split()) for line in bare}) == 1

    def agreeing(mark: str) -> int:
        return max(Counter(line.count(mark) for line in bare if mark in line).values(), default=0)

    # The most regular mark comes first: a column of notes may hold another.
    for mark in sorted("\t;,|", key=agreeing, reverse=True):
        counts = [line.count(mark) for line in bare]
        if 2 * sum(map(bool, counts)) > len(bare) or (len(bare) == 2 and counts[0]):
            lined_up_by_tabs = mark == "\t" and even and len(set(counts)) > 1
            return " " if lined_up_by_tabs else mark
    return " " if 2 * sum(len(line.split()) > 1 for line in bare) > len(bare) else ","


def _rows(lines: Iterable[str], source: str, start: int, delimiter: str) -> Iterator[_Row]:
    began = 0  # the line on which the unfinished row began: a quoted cell can span lines

    def wanted() -> Iterator[str]:
        nonlocal began
        for number, line in enumerate(lines, start):
            if began or not _NOT_A_ROW.match(line):
                began = began or number
                yield _OTHER_SPACE.sub(" ", line).strip() if delimiter == " " else line
        if began:
            raise csv.Error

    try:
        for cells in csv.reader(wanted(), delimiter=delimiter, skipinitialspace=True):
            row, began = _Row(began, cells), 0
            if len(cells) == 1 or any(map(str.strip, cells)):
                yield row
    except csv.Error:
        cause = "a quote is never closed, or a cell is longer than 131,072 characters"
        raise InputError(f"{source}:{began}: {cause}") from None


def _header(
    sample: list[_Row], lines: Sequence[str], source: str, start: int, delimiter: str
) -> _Row:
    """The first row that is not a title, or else the comment above the numbers."""
    usual = Counter(row.extent for row in reversed(sample)).most_common(1)[0][0]
    header = sample[0]
    for index, row in enumerate(sample[1:10], 1):
        if row.extent >= usual and not row.has_numbers:
            titles = [above.extent for above in sample[:index]]
            if delimiter == " " and usual not in titles and row.extent == usual:
                header = row if usual - 1 not in titles else header
            elif max(titles) < max(usual - 1, min(usual, 2)):
                header = row
            break
    if header.has_numbers:
        for index in reversed(range(header.line - start)):
            comment = lines[index].lstrip("# ")
            for row in _rows([comment.replace('"', "")], source, start + index, delimiter):
                if len(row.cells) == len(header.cells) and not row.has_numbers:
                    return row
    if all(is_number(cell) for cell in header.cells[: header.extent]):
        raise InputError(f"{source}:{header.line}: expected a header of names, but found numbers")
    return header


def _has_row_names(
    body: list[_Row], width: int, lines: Sequence[str], start: int, delimiter: str
) -> bool:
    """Whether each row starts with a name that has no header cell, as R's write.table has it."""
    if not any(row.extent > width for row in body):
        return False
    firsts = [row.cells[0] for row in body]
    if len(set(firsts)) < len(body) or any(len(row.cells) != width + 1 for row in body):
        return False
    if all(lines[row.line - start].startswith('"') for row in body):
        return True
    # Between commas, the extra cell could as well be the far side of a decimal comma.
    counted = firsts == [str(n + 1) for n in range(len(body))]
    return delimiter != "," and (counted or all(first[:1].isalpha() for first in firsts))


def _cells(rows: Iterator[_Row], width: int, source: str, header: int) -> tuple[Array, list[int]]:
    blocks: list[Array] = [np.empty((0, width), dtype=_TEXT)]
    lines: list[int] = []
    while block := list(islice(rows, _BLOCK)):
        for line, cells in block:
            if len(cells) < width or any(map(str.strip, cells[width:])):
                cause = (
                    "the row is cut short"
                    if len(cells) < width
                    else "look for a missing name, a decimal comma or a thousands separator"
                )
                counts = f"{len(cells)} cell(s), but the header on line {header} has {width}"
                raise InputError(f"{source}:{line}: {counts}; {cause}")
            del cells[width:]
            lines.append(line)
        blocks.append(np.array([row.cells for row in block], dtype=_TEXT))
    return np.concatenate(blocks), lines

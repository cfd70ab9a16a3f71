"""A table's rows. pandas parses the long, regular stretches; the rest is read line by line."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from hmwave.arrays import Array
from hmwave.errors import InputError
from hmwave.tables.cells import MISSING, STAMP, is_figure, to_number, unescaped
from hmwave.tables.layout import BLANK, COMMENT, SPACED_COMMENT, WARNING, Layout
from hmwave.tables.table import Cells, Stretch
from hmwave.tables.text import Text

SHORT = 2**16  # characters, which are read sooner than pandas is called
_WIDEST = 500  # columns: pandas spends long on each
_GAPS = sorted(
    {form(gap) for gap in (*MISSING, "nan") for form in (str.upper, str.lower)} | {"NaN"}
)
_CLOSING = re.compile(r"\W*(end|eof|done|finished|stop)\b|\W*$|\D+ \D+ \D+$", re.IGNORECASE)


@dataclass
class Body:
    text: Text
    layout: Layout
    skip: Sequence[str] = ()
    stretches: list[Stretch] = field(default_factory=list)
    repeats: list[int] = field(default_factory=list)  # the lines on which the header comes again
    interrupted: bool = False  # other text comes before one of those, so they are not just pages
    _stray: list[tuple[int, str]] = field(default_factory=list)  # the text since the last row

    def read(self) -> "Body":
        held, first = "", 0
        for start, block in self.text.between(max(self.text.first, self.layout.body)).blocks():
            held, first = held + block, first if held else start
            if self.layout.spaced or _closed(held):
                self._add(held, first)
                held = ""
        self._add(held, first)
        return self

    def _add(self, block: str, start: int) -> None:
        if len(block) > SHORT and self._types:
            if not self._stray and (parsed := self._regular(block, start)):
                self.stretches.append(parsed)
                return
            middle = block.find("\n", len(block) // 2) + 1
            if 0 < middle < len(block) and _closed(block[:middle]):
                self._add(block[:middle], start)
                self._add(block[middle:], start + block.count("\n", 0, middle))
                return
        rows = list(self._rows(block, start))
        if rows:
            cells = np.array([cells for _, cells in rows], dtype=np.dtypes.StringDType())
            self.stretches.append(Cells(cells, np.array([line for line, _ in rows])))

    @cached_property
    def _types(self) -> dict[int, Any]:
        """For pandas. There is none if it could not tell a row from other text."""
        layout, width = self.layout, len(self.layout.names)
        rows = [row for row in layout.sample if len(row) >= width]
        if layout.widths or (layout.spaced and not layout.spaced.plain) or width > _WIDEST:
            return {}
        if any("," in cell and is_figure(cell) for row in rows for cell in row):
            return {}
        types: dict[int, Any] = {}
        for index, cells in enumerate(zip(*rows, strict=False)):
            numeric = all(to_number(cell) is not None for cell in cells)
            types[index] = (
                float if numeric else None if all(map(STAMP.fullmatch, cells)) else object
            )
        return types if float in types.values() else {}

    def _regular(self, block: str, start: int) -> "_Parsed | None":
        delimiter, types = self.layout.delimiter, self._types
        marks = "#!@;*\xa0" if delimiter == " " else "#"
        if any(odd in block for odd in (*marks, *self.skip)):
            return None
        data = block.encode()
        gaps = {index: _GAPS for index, kind in types.items() if kind is float}
        try:
            columns = _parse(
                data, delimiter, na_values=gaps, dtype={i: t for i, t in types.items() if t},
                parse_dates=[index for index in types if not types[index]], date_format="ISO8601",
            )  # fmt: skip
        except (ValueError, IndexError):
            return None
        count = len(columns[0])
        if delimiter != " " and np.count_nonzero(
            np.frombuffer(data, np.uint8) == ord(delimiter)
        ) != count * (len(types) - 1):
            return None
        if len(columns) != len(types) or ('"' in block and block.count("\n", 0, -1) != count - 1):
            return None

        def blank(column: Array) -> Array:
            return column == "" if column.dtype == object else np.isnan(column)

        empty = np.logical_and.reduce([blank(columns[index]) for index in gaps])
        if empty.any() and np.logical_and.reduce([blank(c[empty]) for c in columns]).any():
            return None
        short = delimiter == " " and blank(columns[-1]).any()
        if short or not all(blank(extra).all() for extra in columns[len(self.layout.names) :]):
            return None
        return _Parsed(data, delimiter, columns, np.arange(start, start + count))

    def _rows(self, block: str, start: int) -> Iterator[tuple[int, list[str]]]:
        width = len(self.layout.names)
        for number, line, cells in self._split(block, start):
            if not any(map(str.strip, cells)) and len(cells) > 1:
                continue
            fits = len(cells) >= width and not any(map(str.strip, cells[width:]))
            if fits and not line[:1].isdigit() and not is_figure(cells[0]):
                fits = not self._is_prose(line, cells)
            if not fits:
                self._misfit(number, line, cells)
            elif self._stray:
                raise self._interruption()
            else:
                yield number, cells[:width]

    def _is_prose(self, line: str, cells: list[str]) -> bool:
        """Whether a line that starts with a word has the cells of a row only by chance."""
        if self._leads_with_figures and self._stray:
            return True
        if not self.layout.spaced:
            return bool(
                " " in cells[0] and WARNING.match(cells[0]) and not any(map(is_figure, cells))
            )
        sentence = ":" in cells[0] and not all(map(is_figure, cells[1:]))
        return bool((self._leads_with_figures or sentence) and WARNING.match(line))

    def _split(self, block: str, start: int) -> Iterator[tuple[int, str, list[str]]]:
        layout, lines = self.layout, enumerate(block.removesuffix("\n").split("\n"), start)
        if layout.delimiter == " ":
            unended = start + block.count("\n")  # whose last cells may be lost, and not blank
            for number, line in (each for each in lines if self._counts(*each)):
                cells = layout.split(line)
                yield number, line, cells[:-1] if number == unended and not cells[-1] else cells
            return
        began: list[tuple[int, str]] = []  # the first line of a row whose quoted cell goes on

        def wanted() -> Iterator[str]:
            for number, line in lines:
                if began or self._counts(number, line):
                    began[:] = began or [(number, line)]
                    yield line + "\n"
            if began:
                raise csv.Error

        try:
            for cells in csv.reader(wanted(), delimiter=layout.delimiter, skipinitialspace=True):
                yield *began.pop(), cells
        except csv.Error:
            cause = "a quote is never closed, or a cell is longer than 131,072 characters"
            raise InputError(f"{self.text.label}:{began[0][0]}: {cause}") from None

    def _counts(self, number: int, line: str) -> bool:
        """Whether the line may be a row."""
        if line[:1].isdigit() and not self.skip and line.rstrip() not in self.layout.heading:
            return True
        mark = (SPACED_COMMENT if self.layout.delimiter == " " else COMMENT).match(line)
        bare = line[mark.end() :] if mark else line
        if (header := self.layout.heading.get(bare.strip())) is not None:
            if header:
                self.interrupted |= bool(self._stray)
                self.repeats.append(number)
                self._stray.clear()
            return False
        if BLANK.match(line) or any(words in line for words in self.skip):
            return False
        return not mark or self._is_labelled(number, line, bare)

    def _is_labelled(self, number: int, line: str, bare: str) -> bool:
        """Whether a # begins a row's label, as in #1, and not a comment."""
        cells = self.layout.split(line)
        if self._leads_with_figures or not bare[:1].isalnum() or not line.lstrip().startswith("#"):
            return False
        if len(cells) != len(self.layout.names) or not any(map(is_figure, cells)):
            return False
        if not cells[0].strip()[1:].isdigit():
            raise InputError(
                f"{self.text.label}:{number}: '{cells[0]}' could begin a row or a comment;"
                " put it in quotes, or put a space after the #"
            )
        return True

    @cached_property
    def _leads_with_figures(self) -> bool:
        firsts = [row[0] for row in self.layout.sample if row]
        return 2 * sum(map(is_figure, firsts)) > len(firsts)

    def _misfit(self, number: int, line: str, cells: list[str]) -> None:
        """A warning is passed over, and so is text after the last row. A broken row is not."""
        figure = any(map(is_figure, cells[:1])) and bool(line.strip("* "))
        if WARNING.match(line) or SPACED_COMMENT.match(line):
            return
        if self._stray and figure and set(self._stray[-1][1].split()) & set(self.layout.names):
            raise self._interruption()  # another table, with some of the same columns
        if self._stray or (not figure and (self._leads_with_figures or _CLOSING.match(line))):
            self._stray[1:] = [(number, line)]
            return
        layout, width = self.layout, len(self.layout.names)
        header = f"the header on line {layout.header} has" if layout.header else "'columns' names"
        cause = "look for a missing name, a decimal comma or a thousands separator"
        cause = "the row is cut short" if len(cells) < width else cause
        if layout.spaced:
            cause += ". A reader can end the table with 'until', or give its 'columns' or 'widths'"
        place = f"{self.text.label}:{number}"
        raise InputError(f"{place}: {len(cells)} cell(s), but {header} {width}; {cause}")

    def _interruption(self) -> InputError:
        number, line = self._stray[0]
        return InputError(
            f"{self.text.label}:{number}: '{line.strip()[:60]}' interrupts the table; a reader can"
            " keep to one part with 'after' and 'until', or pass over such lines with 'skip'"
        )


def _closed(block: str) -> bool:
    """Whether no quoted cell goes on past its end."""
    return '"' not in block or block.count('"') % 2 == 0


def _parse(data: bytes, delimiter: str, **options: Any) -> list[Array]:
    import pandas as pd

    if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):  # which is exact by default
        options["float_precision"] = "round_trip"
    frame = pd.read_csv(
        io.BytesIO(data), sep=r"\s+" if delimiter == " " else delimiter, header=None,
        keep_default_na=False, skip_blank_lines=False, skipinitialspace=True, low_memory=False,
        **options,
    )  # fmt: skip
    # Times in UTC lose their zone here, which the first row's text still tells.
    in_utc = [str(kind).endswith(", UTC]") for kind in frame.dtypes]
    columns = zip(frame.items(), in_utc, strict=True)
    return [(own.dt.tz_localize(None) if utc else own).to_numpy() for (_, own), utc in columns]


@dataclass(frozen=True)
class _Parsed:
    block: bytes
    delimiter: str
    columns: list[Array]
    lines: Array

    def numbers(self, index: int) -> Array | None:
        return self.columns[index] if self.columns[index].dtype == float else None

    def times(self, index: int) -> Array | None:
        return self.columns[index] if self.columns[index].dtype.kind == "M" else None

    def text(self, index: int) -> Array:
        cells = self.columns[index]
        if cells.dtype != object or not isinstance(cells[0], str):
            (cells,) = _parse(self.block, self.delimiter, dtype=object, usecols=[index])
        if any(unescaped(cell) != cell for cell in set(cells.tolist())):
            return np.array(list(map(unescaped, cells)), dtype=object)
        return cells

    def first(self, index: int, count: int) -> Array:
        head = self.block[: 200 * count].split(b"\n", count)[:-1]
        return _parse(
            b"\n".join(head) or self.block, self.delimiter, dtype=object, usecols=[index]
        )[0]

    def row(self, index: int) -> list[str]:
        return [str(column[index]) for column in self.columns]

    def with_commas(self) -> list[str]:
        return []

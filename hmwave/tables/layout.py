"""Finding a table in a file's text: what divides its cells, its header, and its first row."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice, pairwise, takewhile
from typing import NamedTuple

from hmwave.errors import InputError
from hmwave.tables import alignment
from hmwave.tables.alignment import Spaced
from hmwave.tables.cells import MISSING, UNIT, is_figure, to_number, unescaped
from hmwave.tables.text import Text

SAMPLE = 100  # rows that decide the layout
_MOST_COMMENTS, _MOST_TRIES = 5000, 20
BLANK = re.compile(r"\s*$|```|[\s|+:*]*[-=_]{3}[-=_\s|+:]*$")  # or a Markdown fence, or a rule
# Not a spreadsheet's #N/A or #DIV/0!.
COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")
SPACED_COMMENT = re.compile(rf"{COMMENT.pattern}|\s*(?:[@!]|[%*;]\s|//)")
WARNING = re.compile(r"\W*(warn(ing)?|error|note|notice|info|caution|debug)\b|.*\bwarning\b", re.I)
_FAILURE = re.compile(r"fail|error|crash|#", re.IGNORECASE)
_LEGEND = re.compile(r'@\s*(?:xaxis\s+label|yaxis\s+label|s\d+\s+legend)\s+"(.*)"')


class Shape(NamedTuple):
    """What the user, or a workbook, says of a table."""

    wanted: Collection[str] = ()  # names that its header should have
    columns: Sequence[str] | None = None  # stands in for a header
    widths: Sequence[int] | None = None
    delimiter: str = ""


class _Row(NamedTuple):
    line: int
    text: str  # with spaces for a comment's mark
    cells: list[str]
    comment: bool
    extent: int  # the number of cells, less the empty ones at the end
    figures: int

    @property
    def like_units(self) -> bool:
        cells = [cell.strip() for cell in self.cells if cell.strip()]
        return 2 * sum(UNIT.fullmatch(cell) is not None for cell in cells) > len(cells)


@dataclass(frozen=True)
class Layout:
    names: list[str]
    delimiter: str  # a space, also for fixed widths
    header: int  # its line, or 0 if the user gave the names
    body: int  # the first line after the header and its units
    heading: Mapping[str, bool]  # their text, should it come again; true for the header itself
    sample: list[list[str]]  # the first rows
    spaced: Spaced | None = None
    widths: Sequence[int] | None = None
    aliases: Mapping[str, int] = field(default_factory=dict)

    def split(self, line: str) -> list[str]:
        line = line.replace("\xa0", " ")
        return self.spaced.split(line) if self.spaced else _cells(line, self.delimiter, self.widths)


def find_layout(text: Text, shape: Shape) -> Layout:
    """The first table that has the most of the wanted names, or else the main one."""
    wanted, best, most = set(map(str.casefold, shape.wanted)), None, 0
    names = [] if shape.columns else sorted(shape.wanted)[:_MOST_TRIES]
    stems = {stem for name in names for stem in re.findall(r"\w+", name)[:1]}
    stems = {case(stem) for stem in stems for case in (str, str.lower, str.upper, str.title)}
    patterns = [rf"{stem}(?<!\w{stem})(?!\w)" for stem in stems]
    for line in islice(text.find(*patterns), _MOST_TRIES) if patterns else ():
        if best and line <= best.header:
            continue
        try:
            layout = _layout(text.between(line), shape, nearest=True)
        except InputError:
            continue
        if (count := len(wanted & set(map(str.casefold, [*layout.names, *layout.aliases])))) > most:
            best, most = layout, count
        if most == len(wanted):
            break
    return best or _layout(text, shape, nearest=False)


def _layout(text: Text, shape: Shape, nearest: bool) -> Layout:
    """With `nearest`, only of a table whose header is at the text's start."""
    lines = list(_head(text))
    if any("\0" in line for _, line in lines[:10]):
        raise InputError(f"{text.label}: not UTF-8 text; save it as 'CSV UTF-8'")
    plain = [line for _, line in lines if not SPACED_COMMENT.match(line)]
    delimiter = shape.delimiter or (" " if shape.widths else _delimiter(plain, nearest))
    rows = [row for n, line in lines if (row := _row(n, line, delimiter, shape.widths)).extent]
    if not rows:
        raise InputError(f"{text.label}: the table is empty")
    data = [row for row in rows if row.figures and not row.comment and not WARNING.match(row.text)]
    if nearest and data:  # a second table must not outvote this one
        after = (r for r in rows if r.line > data[0].line and not (r.figures or r.comment))
        end = next((r.line for r in after if not WARNING.match(r.text)), text.stop)
        data = [row for row in data if row.line < end]
    usual = Counter(row.extent for row in reversed(data or rows)).most_common(1)[0][0]
    full = [row for row in data if row.extent == usual] or [r for r in rows if r.extent == usual]
    typical = sorted(row.figures for row in full)[len(full) // 2]
    first = next(row for row in full if 2 * row.figures >= typical)
    if delimiter == " " and all(is_figure(row.cells[0]) for row in (first, full[len(full) // 2])):
        data = [row for row in data if is_figure(row.cells[0])]  # not the prose round it
    above = [row for row in rows if row.line <= first.line]
    spaced = delimiter == " " and not shape.widths
    if names := shape.columns or _legend([line for n, line in lines if n < first.line], usual):
        start = first.line
        for row in reversed(above[:-1]):  # odd rows, as against titles, stay in the table
            if not row.comment and _is_title(row, usual):
                break
            start = start if row.comment else row.line
        own = [row.text for row in data if row.line >= start]
        columns = alignment.given(names, own) if spaced else None
        sample = [columns.split(row) if columns else _cells(row, delimiter, None) for row in own]
        return Layout(list(names), delimiter, 0, start, {}, sample, columns, shape.widths)
    ranked = sorted(
        (row for row in above if row.figures < len(list(filter(str.strip, row.cells)))),
        key=lambda row: _rank(row, usual, shape.wanted, spaced),
        reverse=True,
    )
    ranked = [row for row in ranked if not row.comment or spaced or row.extent == usual]
    for header in ranked[:_MOST_TRIES]:
        if (header.figures and header is not ranked[0]) or (nearest and header.figures):
            break
        own = [row.text for row in data if row.line > header.line]
        if columns := alignment.named(header.text, own) if spaced else None:
            return _below(header, rows, data, delimiter, shape, columns)
        if not spaced or _has_row_names(header, data, delimiter):
            return _below(header, rows, data, delimiter, shape, None)
    if nearest or not (unmarked := [row for row in ranked if not row.comment] or ranked):
        raise InputError(
            f"{text.label}:{first.line}: expected a header of names, but found numbers;"
            " a reader can give them as 'columns'"
        )
    if spaced and unmarked[0].extent == usual:
        raise InputError(
            f"{text.label}:{unmarked[0].line}: these names do not line up with the columns below;"
            " a reader can give them as 'columns', or their 'widths'"
        )
    return _below(unmarked[0], rows, data, delimiter, shape, None)  # a row will say what is wrong


def _head(text: Text) -> Iterator[tuple[int, str]]:
    rows = 0
    for number, line in islice(text.lines(), _MOST_COMMENTS):
        if not BLANK.match(line):
            yield number, line.replace("\xa0", " ")
            rows += 0 if SPACED_COMMENT.match(line) else 1 + len(line) // 2000
            if rows > SAMPLE and number > text.first + 4:
                return


def _delimiter(sample: list[str], nearest: bool) -> str:
    sample = sample[: 12 if nearest else SAMPLE]
    bare = re.sub(r'"[^"]*"', "q", "\n".join(sample)).split("\n")
    even = len({len(line.split()) for line in bare}) == 1

    def agreeing(mark: str) -> int:
        return max(Counter(line.count(mark) for line in bare if mark in line).values(), default=0)

    vectors = 2 * sum(alignment.VECTOR.search(line) is not None for line in bare) >= len(bare)
    # The most regular mark comes first: a column of notes may hold another.
    for mark in sorted("\t;,|", key=agreeing, reverse=True):
        counts = [line.count(mark) for line in bare]
        if 2 * sum(map(bool, counts)) > len(bare) or (len(bare) == 2 and counts[0]):
            if mark == "\t":
                return " " if vectors or (even and len(set(counts)) > 1) else mark
            if counts[0] or not (nearest or vectors):
                return mark
    return " " if 2 * sum(len(line.split()) > 1 for line in bare) > len(bare) else ","


def _cells(line: str, delimiter: str, widths: Sequence[int] | None) -> list[str]:
    if widths:
        return [line[a:b].strip() for a, b in pairwise(accumulate(widths, initial=0))]
    if delimiter == " ":
        return alignment.words(line)
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return [line]


def _row(number: int, line: str, delimiter: str, widths: Sequence[int] | None) -> _Row:
    if mark := (SPACED_COMMENT if delimiter == " " else COMMENT).match(line):
        line = " " * mark.end() + line[mark.end() :]
    vector = delimiter == " " and alignment.VECTOR.search(line)
    cells = _cells(re.sub(r"[()\[\],]", " ", line) if vector else line, delimiter, widths)
    extent = next((len(cells) - n for n, cell in enumerate(reversed(cells)) if cell.strip()), 0)
    figures = sum(map(is_figure, cells)) if line.strip("* ") else 0
    return _Row(number, line, cells, mark is not None, extent, figures)


def _is_title(row: _Row, usual: int) -> bool:
    if not row.figures:
        return any(to_number(cell) is None for cell in row.cells)
    return row.extent != usual and not is_figure(row.cells[0])


def _legend(lines: Sequence[str], width: int) -> list[str]:
    """The names in the comments of a Grace file, as GROMACS writes it."""
    found = [(line, match[1]) for line in lines if (match := _LEGEND.match(line))]
    x, y, series = (
        [name for line, name in found if kind in line.partition('"')[0]]
        for kind in ("xaxis", "yaxis", "legend")
    )
    names = [*x, *(series or y)]
    return names if x and len(names) == width else []


def _rank(row: _Row, usual: int, wanted: Collection[str], spaced: bool) -> tuple[int, ...]:
    """How much like a header the row is, as against a title, a row of groups, or units."""
    names = {cell.strip() for cell in row.cells} - {""}
    known = 0 if row.figures else len({*map(str.casefold, names)} & {*map(str.casefold, wanted)})
    wide = row.extent >= (usual // 2 if spaced else max(usual - 1, min(usual, 2)))
    last = (row.line,) if spaced else (min(len(names), usual), -row.line)
    return wide, known, not row.figures, not row.comment or spaced, not row.like_units, *last


def _has_row_names(header: _Row, data: Sequence[_Row], delimiter: str) -> bool:
    """Whether each row starts with a name that has no header cell, as R's write.table has it."""
    body = [row for row in data if row.line > header.line]
    firsts = [row.cells[0] for row in body]
    if len(set(firsts)) < len(body) or not any(row.extent > header.extent for row in body):
        return False
    if any(len(row.cells) != header.extent + 1 for row in body):
        return False
    if all(row.text.startswith('"') for row in body):
        return True
    if delimiter == " " and "  " in header.text.strip():
        return False  # R pads nothing; here, two names may have run together
    # Between commas, the extra cell could as well be the far side of a decimal comma.
    counted = firsts == [str(n + 1) for n in range(len(body))]
    return delimiter != "," and (counted or all(first[:1].isalpha() for first in firsts))


def _below(
    header: _Row,
    rows: Sequence[_Row],
    data: Sequence[_Row],
    delimiter: str,
    shape: Shape,
    spaced: Spaced | None,
) -> Layout:
    """The layout, once the header is known."""
    names = [
        unescaped(cell) for cell in (spaced.names if spaced else header.cells[: header.extent])
    ]
    if not spaced and _has_row_names(header, data, delimiter):
        names.insert(0, "")
    if delimiter == " " and not shape.widths:
        spaced = spaced or Spaced(names)
    data = [row for row in data if row.line > header.line]
    later = (row for row in rows if row.line > header.line and not row.comment)
    units = list(takewhile(lambda row: bool(data) and _is_units(row, data[0]), later))
    lines = {row.line: row.text for row in rows if not row.figures}
    over = list(takewhile(lines.__contains__, range(header.line - 1, header.line - 4, -1)))
    stack = [*(lines[line] for line in reversed(over)), header.text, *(row.text for row in units)]
    return Layout(
        names,
        delimiter,
        header.line,
        (units or [header])[-1].line + 1,
        {row.text.strip(): row is header for row in (*units, header)},
        [spaced.split(row.text) if spaced else row.cells for row in data],
        spaced,
        shape.widths,
        spaced.stacked(stack) if spaced and len(stack) > 1 else {},
    )


def _is_units(row: _Row, first: _Row) -> bool:
    """Whether a row under the header is no data. One whose values all failed, or are gaps, is."""
    gaps = any(cell.strip() and cell.strip().lower() in MISSING for cell in row.cells)
    if row.line > first.line or gaps or _FAILURE.search(row.text):
        return False
    if row.like_units:
        return not any(is_figure(c) and c.strip() != "1" for c in row.cells)
    if row.figures or len(row.cells) != len(first.cells):
        return not row.figures and row.extent > 1
    pairs = zip(row.cells, first.cells, strict=True)
    return not any(cell.strip() for cell, below in pairs if not is_figure(below))

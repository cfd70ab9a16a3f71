"""Columns that only spaces divide: which name belongs to which, and where a row is cut.

Counting words is not enough. A name may have a space in it, two may touch, and a column may have
none, so wherever the header lines up with the rows, its positions decide.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hmwave.tables.cells import components, is_figure, is_number

VECTOR = re.compile(r"[(\[]\s*[-+]?\.?\d[-+\d.eE]*,?\s+[-+]?\.?\d")
_BRACKETS = str.maketrans("()[],", "     ")
_WORD = re.compile(r'"[^"]*"|\S+')
_TOUCHING = re.compile(r"(\.\d+(?:[eEdD][-+]?\d+)?)(?=-\d*\.\d)")
_STAMP = re.compile(r"(?<!\S)(\d+[-/.]\w+[-/.]?\d* +\d\d?:\d\d\S*(?: [AP]M)?)")
_GROUP = re.compile(r"[(\[][^()\[\]]*[)\]]|\S+")


class _Span(NamedTuple):
    start: int
    end: int

    def shared(self, other: "_Span") -> int:
        return max(0, min(self.end, other.end) - max(self.start, other.start))


@dataclass(frozen=True)
class _Column:
    span: _Span  # of its cells
    numeric: bool
    heading: _Span | None = None


@dataclass(frozen=True)
class Spaced:
    """How to part the rows of such a table."""

    names: Sequence[str]
    columns: Sequence[_Column] = ()  # if they line up
    by_place: bool = False  # some cells have spaces in them, so words cannot be counted
    vectors: bool = False
    stamps: bool = False  # a date and its clock are one cell

    @property
    def plain(self) -> bool:
        return not (self.by_place or self.vectors or self.stamps)

    def split(self, line: str) -> list[str]:
        """The cells; more or fewer than there are names if the line does not fit."""
        line = line.translate(_BRACKETS) if self.vectors else line
        cells = words(_STAMP.sub(r'"\1"', line) if self.stamps else line)
        touching = bool(self.columns) and _TOUCHING.search(line) is not None
        if touching and (sliced := self._sliced(line.expandtabs())):
            return sliced
        if len(cells) == len(self.names) and not (self.by_place or touching):
            return cells
        if len(parted := words(_TOUCHING.sub(r"\1 ", line))) == len(self.names) != len(cells):
            return parted
        return self._sliced(line.expandtabs()) or cells + ["?"] * (len(cells) == len(self.names))

    def _sliced(self, line: str) -> list[str]:
        cuts = [0]
        for left, right in pairwise(self.columns):
            cut = min(right.span.start, (right.heading or right.span).start)
            cuts.append(left.span.end if left.numeric else max(left.span.end, cut))
        cells = []
        for column, (start, end) in zip(self.columns, pairwise([*cuts, len(line)]), strict=False):
            cell = line[start:end].strip()
            at = line.find(cell, start)
            fits = at == column.span.start or at + len(cell) == column.span.end
            parted = at == start > 0 and not line[start - 1].isspace()
            if cell and (not fits if column.numeric else parted):
                return []
            cells.append(cell if column.numeric else cell.removesuffix("..").rstrip(" ."))
        figures = (c.numeric and is_figure(x) for c, x in zip(self.columns, cells, strict=True))
        return cells if any(figures) else []

    def stacked(self, lines: Sequence[str]) -> dict[str, int]:
        """Other names, from a header of several lines: `Depth`, `Maximum Depth` and so on."""
        stacks: list[list[str]] = [[] for _ in self.columns]
        for line in lines if self.columns else ():
            parts: dict[int, list[str]] = {}
            for word in _spans(line):
                shares = [word.shared(column.span) for column in self.columns]
                if any(shares):
                    parts.setdefault(int(np.argmax(shares)), []).append(line[slice(*word)])
            for index, part in parts.items():
                stacks[index].append(" ".join(part))
        names = [
            (" ".join(stack[start:end]), index)
            for index, stack in enumerate(stacks)
            for end in range(len(stack) + 1)
            for start in range(end)
        ]
        counts = Counter(name for name, _ in set(names))
        return {name: index for name, index in names if counts[name] == 1}


def words(line: str) -> list[str]:
    return [word.strip('"') for word in _WORD.findall(line)] if '"' in line else line.split()


def named(header: str, rows: Sequence[str]) -> Spaced | None:
    """The columns under this header, if its names can be told."""
    if rows and VECTOR.search(rows[0]):
        return _vectors(header, rows[0])
    names = words(header)
    if not rows:
        return Spaced(names)
    if _count(rows) > len(names) and (stamped := _by_count(Spaced(names, stamps=True), rows)):
        return stamped
    header, rows = header.expandtabs(), [row.expandtabs() for row in rows]
    padded = "  " in header.rstrip() and any("  " in row.rstrip() for row in rows)
    placed, sure = _placed(header, rows) if padded else (None, False)
    if sure or (placed and list(placed.names) == names):
        return placed
    return None if padded and _out_of_step(header, rows) else _by_count(Spaced(names), rows)


def given(names: Sequence[str], rows: Sequence[str]) -> Spaced:
    """The columns, when the user has named them."""
    spaced = Spaced(names, vectors=any(map(VECTOR.search, rows[:1])))
    found = _by_count(spaced, rows) or _by_count(replace(spaced, stamps=True), rows)
    if found and len({len(words(row)) for row in rows}) == 1:
        return found
    columns = _occupied([row.expandtabs() for row in rows])
    for index in reversed(range(1, len(columns))):
        left, right = columns[index - 1 : index + 1]
        if len(columns) > len(names) and not (left.numeric or right.numeric):
            columns[index - 1 : index + 1] = [_merged(left, right)]
    if len(columns) != len(names):
        return found or spaced
    return replace(spaced, columns=columns, by_place=not found)


def _count(rows: Sequence[str]) -> int:
    return Counter(len(words(row)) for row in rows).most_common(1)[0][0]


def _by_count(spaced: Spaced, rows: Sequence[str]) -> Spaced | None:
    fitting = sum(len(spaced.split(row)) == len(spaced.names) for row in rows)
    return spaced if 2 * fitting >= len(rows) else None


def _vectors(header: str, row: str) -> Spaced | None:
    """A header names each component, as in (u v w), or each vector: U gives U_x, U_y and U_z."""
    names, groups = words(header.translate(_BRACKETS)), _GROUP.findall(row)
    if len(groups) == len(words(header)):
        names = []
        for name, group in zip(words(header), groups, strict=True):
            size = len(words(group.translate(_BRACKETS)))
            names += [name] if size == 1 else components(name, size)
    return _by_count(Spaced(names, vectors=True), [row])


def _spans(line: str) -> list[_Span]:
    return [_Span(*word.span()) for word in _WORD.finditer(line)]


def _occupied(rows: Sequence[str], breaks: Sequence[int] = ()) -> list[_Column]:
    """The stretches in which some row has something."""
    used = np.zeros(max(map(len, rows), default=0) + 2, dtype=int)
    for row in rows:
        used[1 : len(row) + 1] |= np.frombuffer(row.encode("utf-32-le"), "<u4") != ord(" ")
    edges = sorted([*np.flatnonzero(np.diff(used)).tolist(), *breaks, *breaks])
    columns = []
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        cells = [cell for row in rows if (cell := row[start:end].strip())]
        columns.append(_Column(_Span(start, end), 2 * sum(map(is_figure, cells)) > len(cells)))
    return columns


def _merged(left: _Column, right: _Column) -> _Column:
    return _Column(_Span(left.span.start, right.span.end), False, left.heading)


def _out_of_step(header: str, rows: Sequence[str]) -> bool:
    """Whether a name may hold a space, so that to count words would shift the columns."""
    if not re.search(r"\S \S", header):
        return False
    columns = _occupied(rows)
    turns = [
        index == at
        for index, word in enumerate(_spans(header))
        for at, column in enumerate(columns)
        if word.start == column.span.start or word.end == column.span.end
    ]
    astray = turns.count(False) > (0 if len(turns) >= 0.7 * len(columns) else max(1, sum(turns)))
    return astray or any(map(_TOUCHING.search, rows))


def _placed(header: str, rows: Sequence[str]) -> tuple[Spaced | None, bool]:
    """Names by position; and whether they line up with the numbers too well for chance."""
    ends = {column.span.end for column in _occupied(rows)}
    moved = [header, " " + header, header.removeprefix(" ")]  # a format may be out by one
    header = max(moved, key=lambda own: sum(word.end in ends for word in _spans(own)))
    spans = _spans(header)
    edges = [0, *(word.end for word in spans)]
    breaks = [
        cut
        for start, cut, right in zip(edges, edges[1:], spans[1:], strict=False)
        if header == moved[0] and right.start - cut > 1 and _touch_at(start, cut, right.end, rows)
    ]
    split, columns = _with_headings(_occupied(rows, breaks), spans, header), list[_Column]()
    for column in split:
        last = columns[-1] if columns else None
        if last and not column.heading:
            under = last.heading and last.heading.end >= column.span.end
            near = column.span.start - last.span.end == 1
            if last.numeric or (column.numeric and not (under or near)):
                return None, False
            columns[-1] = _merged(last, column)
        else:
            columns.append(column)
    headed = [(c.heading, c.span) for c in columns if c.heading and c.numeric]
    if not headed:
        return None, False
    right = all(heading.end == span.end for heading, span in headed)
    left = all(heading.start == span.start for heading, span in headed)
    if breaks and not right:
        return None, False
    names = [header[slice(*c.heading)].strip('"') if c.heading else "" for c in columns]
    names = [re.sub(r"\.{2,}$", "", name) for name in names]
    return Spaced(names, columns, by_place=len(columns) < len(split)), right or left


def _touch_at(start: int, cut: int, end: int, rows: Sequence[str]) -> bool:
    """Whether two numbers meet at `cut` with no space between, the second reaching `end`."""
    pairs = [
        (row[start:cut].split()[-1], row[cut:end])
        for row in rows
        if len(row) >= end and " " not in row[cut - 1 : end]
    ]
    return bool(pairs) and all(is_number(x) or not x.strip("*") for pair in pairs for x in pair)


def _with_headings(found: Sequence[_Column], spans: Sequence[_Span], header: str) -> list[_Column]:
    """Each word goes to the column beneath it. A name over no cells makes an empty column."""
    columns, loose = list(found), list[_Span]()
    best = [max(spans, key=column.span.shared) for column in found]
    for word, following in pairwise([*spans, _Span(0, 0)]):
        under = [index for index, column in enumerate(found) if word.shared(column.span)]
        if len(under) > 1:
            widest = max(under, key=lambda index: word.shared(found[index].span))
            ending = [i for i in under if found[i].numeric and found[i].span.end < word.end]
            under = [i for i in under if best[i] == word or i in ending] or [widest]
        if not under:
            loose.append(word)
            if following.start - word.end == 1:
                continue
            word, loose = _Span(loose[0].start, word.end), []
            joined = [
                i for i, c in enumerate(columns) if c.heading and c.heading.end + 1 == word[0]
            ]
            if not joined:
                columns.append(_Column(word, False, word))
            under = joined
        start, loose = (loose[0] if loose else word).start, []
        touching = header[word.end - 1] != "." and all(columns[i].numeric for i in under)
        for index in under if touching else under[:1]:
            end = found[index].span.end if touching and index != under[-1] else word.end
            if earlier := columns[index].heading:
                if start - earlier.end > 1:
                    return []
                start = earlier.start
            columns[index], start = replace(columns[index], heading=_Span(start, end)), end
    return sorted(columns, key=lambda column: column.span)

"""The variables in running text. Only the wanted ones are kept, so a log may be of any length."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator
from functools import cache
from itertools import islice, repeat

import numpy as np

from hmwave.arrays import Array
from hmwave.simulator.readers.sources.variables import Source, Variable, mapped, variable
from hmwave.simulator.readers.times.stamps import as_text
from hmwave.simulator.readers.times.values import Times
from hmwave.tables.cells import UNIT, components
from hmwave.tables.text import Text

LEADING = "\n"  # before a name, asks only for its values that begin a line
_SHORT = 2**16  # characters, in which every name is kept
_FEW = 30  # names, which are sooner searched for than every line is split
_OVERLAP = 2**16  # the most that one match of a pattern is sure to span
_VECTOR = re.compile(r"\s*[(\[]([-+\d.eE,\s]+)[)\]]")
_WORD = re.compile(r"\s*(\S+)\s+(.*)")


class _Column:
    """Cells, packed as they come, so that a number takes eight bytes."""

    def __init__(self) -> None:
        self._packed: list[Array] = []
        self._cells: list[str] = []

    def add(self, cell: str) -> None:
        self._cells.append(cell)
        if len(self._cells) >= _SHORT:
            own = variable(self._cells).values
            self._packed.append(own.written() if isinstance(own, Times) else own)
            self._cells = []

    def variable(self) -> Variable:
        if not self._packed:
            return variable(self._cells)
        parts = [*self._packed, *[variable(self._cells).values] * bool(self._cells)]
        if all(isinstance(part, np.ndarray) and part.dtype == float for part in parts):
            return Variable.of(np.concatenate(parts))
        return variable(np.concatenate(list(map(as_text, parts))))


def assignment_source(text: Text, wanted: Callable[[], Collection[str]]) -> Source:
    """`name = value` pairs. A name that is given several times is a column."""
    found: dict[str, _Column] = defaultdict(_Column)
    for _, block in text.blocks():
        names = None if len(block) < _SHORT else wanted()
        for line in block.split("\n") if names is None else _lines_with(names, block):
            for name, cell in _pairs(line) if "=" in line else ():
                if names is None or name.lstrip() in names or name.partition("[")[0] in names:
                    found[name].add(cell)

    def find(name: str) -> Variable | None:
        own = found[name].variable() if name in found else None
        return Variable.of(mapped(own.values, np.squeeze)) if own and own.shape == (1,) else own

    @cache
    def ends() -> list[str]:
        lines = [line for _, line in islice(text.lines(), 300)]
        return lines + [x for _, end in deque(text.blocks(), 1) for x in end[-_SHORT:].split("\n")]

    def known() -> list[str]:
        own = (name for line in ends() for name, _ in _pairs(line) if "=" not in name)
        return list(dict.fromkeys(name.lstrip() for name in (*found, *own)))

    def hint(name: str) -> str:
        if any("=" not in line and name in line for line in ends()):
            return "it is in no `name = value` pair. If it heads a column, add format: table"
        return "" if known() else "it has no `name = value` pairs. For a table, add format: table"

    return Source(text.label, find, known, hint=hint)


def _lines_with(names: Collection[str], block: str) -> Iterator[str]:
    names = {*names, *(re.sub(r"_([xyz]|\d+)$", "", name) for name in names)}  # U has U_x
    if len(names) > _FEW:
        yield from block.split("\n")
        return
    signs = (m.start() for n in names for m in re.finditer(re.escape(n) + r"[ \t]*[=\[]", block))
    for start in sorted({block.rfind("\n", 0, sign) + 1 for sign in signs}):
        yield block[start : end if (end := block.find("\n", start)) >= 0 else None]


def _pairs(line: str) -> Iterator[tuple[str, str]]:
    """Each sign's possible names, with its value. A name may hold one, as in T(z=10) = 4."""
    last, sign = -1, line.find("=", 1)
    while sign > 0:
        rest, before = line[sign + 1 : sign + 200], line[last + 1 : sign].strip()
        names = {line[:sign].strip(), LEADING + line[:sign].strip()} if sign < 200 else set()
        if "," in before or ";" in before or "|" in before:
            names.add(re.split("[,;|]", before)[-1].strip())
        elif last >= 0 and (value := _WORD.match(before)):
            unit = _WORD.match(value[2])
            names |= {value[2], unit[2] if unit and UNIT.fullmatch(unit[1]) else value[2]}
        yield from zip(names, repeat(_without_unit(rest)))
        if vector := _VECTOR.match(rest):
            cells = vector[1].replace(",", " ").split()
            for name in names:
                yield from zip(components(name, len(cells)), cells, strict=True)
        last, sign = sign, line.find("=", sign + 1)


def _without_unit(rest: str) -> str:
    """The first word. If a number follows, as in 1 234, both stay, and so are not a number."""
    words = re.sub(r"[,;|](?! *[-+.]*\d).*", "", rest).split(maxsplit=2)
    if len(words) > 1 and words[1].lstrip("+-.")[:1].isdigit() and "/" not in words[1]:
        return " ".join(words[:2])
    return words[0] if words else ""


def pattern_source(text: Text, pattern: str) -> Source:
    regex = re.compile(pattern, re.MULTILINE)
    groups = {"match": 1, **regex.groupindex}
    columns, rows = {name: _Column() for name in groups}, 0
    for found in _matches(regex, text):
        rows += 1
        for name, group in groups.items():
            columns[name].add((found[group] or "").strip())
    if not rows:
        raise ValueError(f"nothing in {text.label} matches /{pattern}/")

    def find(name: str) -> Variable | None:
        return columns[name].variable() if name in columns else None

    return Source(text.label, find, lambda: groups, rows)


def _matches(regex: re.Pattern[str], text: Text) -> Iterator[re.Match[str]]:
    """A match near the end of a block waits for the next, into which it may reach."""
    held, start = "", 0
    for _, block in text.blocks():
        safe = len(held) - _OVERLAP
        if safe > 0:
            for found in regex.finditer(held, start):
                if found.start() >= safe:
                    break
                yield found
                start = found.end()
            cut = max(start, safe) - 1  # one character more, by which ^ knows a line's start
            held, start = held[cut:], 1
        held += block
    yield from regex.finditer(held, start)

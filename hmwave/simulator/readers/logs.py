"""The variables in running text. Only the wanted ones are kept, so a log may be of any length."""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterator
from functools import cache
from itertools import islice

from hmwave.simulator.readers.variables import Source, Variable, variable
from hmwave.tables import to_number
from hmwave.tables.cells import UNIT
from hmwave.tables.text import Text

LEADING = "\n"  # before a name, asks only for its values that begin a line
_SHORT = 2**16  # characters, in which every name is kept
_FEW = 30  # names, which are sooner searched for than every line is split
_OVERLAP = 2**16  # the most that one match of a pattern is sure to span
_WORD = re.compile(r"\s*(\S+)\s+(.*)")


def assignment_source(text: Text, wanted: Callable[[], Collection[str]]) -> Source:
    """`name = value` pairs. A name that is given several times is a column."""
    found: dict[str, list[str]] = {}
    for _, block in text.blocks():
        names = None if len(block) < _SHORT else wanted()
        for line in block.split("\n") if names is None else _lines_with(names, block):
            for name, rest in _pairs(line) if "=" in line else ():
                if names is None or name.lstrip() in names or name.partition("[")[0] in names:
                    found.setdefault(name, []).append(_without_unit(rest))

    def find(name: str) -> Variable | None:
        cells = found.get(name, ())
        if len(cells) != 1:
            return variable(cells) if cells else None
        number = to_number(cells[0])
        return variable(cells[0] if number is None else number)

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
    if len(names) > _FEW:
        yield from block.split("\n")
        return
    signs = (m.start() for n in names for m in re.finditer(re.escape(n) + r"[ \t]*[=\[]", block))
    for start in sorted({block.rfind("\n", 0, sign) + 1 for sign in signs}):
        yield block[start : end if (end := block.find("\n", start)) >= 0 else None]


def _pairs(line: str) -> Iterator[tuple[str, str]]:
    """Each sign's possible names, with what follows it. A name may hold one, as in T(z=10) = 4."""
    last, sign = -1, line.find("=", 1)
    while sign > 0:
        rest, before = line[sign + 1 : sign + 200], line[last + 1 : sign].strip()
        names = {line[:sign].strip(), LEADING + line[:sign].strip()} if sign < 200 else set()
        if "," in before or ";" in before or "|" in before:
            names.add(re.split("[,;|]", before)[-1].strip())
        elif last >= 0 and (value := _WORD.match(before)):
            unit = _WORD.match(value[2])
            names |= {value[2], unit[2] if unit and UNIT.fullmatch(unit[1]) else value[2]}
        yield from ((name, rest) for name in names)
        last, sign = sign, line.find("=", sign + 1)


def _without_unit(rest: str) -> str:
    """The first word. If a number follows, as in 1 234, both stay, and so are not a number."""
    words = re.sub(r"[,;|](?!\d).*", "", rest).split(maxsplit=2)
    if len(words) > 1 and words[1].lstrip("+-.")[:1].isdigit() and "/" not in words[1]:
        return " ".join(words[:2])
    return words[0] if words else ""


def pattern_source(text: Text, pattern: str) -> Source:
    regex = re.compile(pattern, re.MULTILINE)
    groups = {"match": 1, **regex.groupindex}
    rows: list[tuple[str, ...]] = []
    for found in _matches(regex, text):
        rows.append(tuple((found[group] or "").strip() for group in groups.values()))
    if not rows:
        raise ValueError(f"nothing in {text.label} matches /{pattern}/")
    columns = dict(zip(groups, zip(*rows, strict=True), strict=True))

    def find(name: str) -> Variable | None:
        return variable(columns[name]) if name in columns else None

    return Source(text.label, find, lambda: groups, len(rows))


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

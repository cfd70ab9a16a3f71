"""What went into an output's value, for `check` to show."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from hmwave.errors import counted
from hmwave.simulator.readers.colocation import names_in
from hmwave.simulator.readers.reader import Reader
from hmwave.simulator.readers.settings import Reading
from hmwave.simulator.readers.sources.variables import Data, mapped
from hmwave.simulator.readers.times.stamps import as_text

SHOWN = 3


class Witnessed(dict[str, Reading]):
    """Readings that keep a few words on the rows from which each was last read."""

    evidence: dict[str, str]

    def __init__(self, readings: Mapping[str, Reading]) -> None:
        super().__init__(readings)
        self.evidence = {}


def described(reader: Reader, gridded: bool) -> str:
    if not (rows := reader.used) or not rows.lengths:
        return ""
    count = counted(math.prod(rows.lengths.values()), "row")
    words = [f"{math.prod(rows.shape):,} of {count}" + ", taken in order" * reader.by_order]
    spans = {axis: rows.evaluate(key) for axis, key in reader.keys.items()}
    for axis, length in () if spans else rows.lengths.items():
        clock = rows.source.clock(axis) if rows.source else None
        if clock and clock[1].shape == (length,) and clock[0] not in names_in(reader.value):
            spans[clock[0]] = clock[1].part(rows.index)
    for name, data in spans.items():
        ends = _text(mapped(data, lambda array: array.flat[[0, -1]]))
        words.append(f"{name} {' to '.join(dict.fromkeys(ends))}")
    for name in [] if gridded else sorted(names_in(reader.value))[:SHOWN]:
        if rows.variables[name].axes:
            first = mapped(rows.column(name), lambda array: array.flat[: SHOWN + 1])
            cells = list(_text(first))
            words.append(f"{name} = {', '.join(cells[:SHOWN] + ['...'] * (len(cells) > SHOWN))}")
    return "; ".join(words)


def _text(data: Data) -> Iterator[str]:
    if isinstance(data, np.ndarray) and data.dtype.kind == "f":
        return (f"{number:.8g}" for number in data.tolist())
    return map(str, as_text(data))

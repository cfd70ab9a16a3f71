"""What went into an output's value, for `check` to show."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from hmwave.errors import counted
from hmwave.simulator.readers.reader import Reader, names_in
from hmwave.simulator.readers.settings import Reading
from hmwave.simulator.readers.stamps import as_text
from hmwave.simulator.readers.variables import Data, mapped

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
    for axis, length in rows.lengths.items():
        clock = rows.source.clock(axis) if rows.source else None
        if clock and clock[1].shape == (length,) and clock[0] not in names_in(reader.value):
            ends = _text(mapped(clock[1].part(rows.index), lambda array: array[[0, -1]]))
            words.append(f"{clock[0]} {' to '.join(dict.fromkeys(ends))}")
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

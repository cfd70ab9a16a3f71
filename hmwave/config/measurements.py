"""Observations as they come: detection limits, codes for gaps, and replicates."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from hmwave.arrays import Array
from hmwave.tables import to_number

LIMIT = re.compile(r"([<>])=?\s*(.+)")
_USUAL_CODES = (-99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -99999, -999999)
_GROUP = re.compile(
    r"(?:.*[_ ])?(site|station|ga(u)?ge|location|well|depth|variable|parameter|species|treatment"
    r"|year|month|day|date)(?:[_ ]?(id|no|name|code|cd))?",
    re.IGNORECASE,
)


class Measured(NamedTuple):
    value: float
    side: str = ""  # < or >, if the value is a limit

    @classmethod
    def of(cls, given: Any, number: Callable[[str], float | None] = to_number) -> Self | None:
        limit = LIMIT.fullmatch(given) if isinstance(given, str) else None
        value = number(limit[2] if limit else str(given))
        return None if value is None else cls(value, limit[1] if limit else "")

    @property
    def entry(self) -> float | str | None:
        """As the config holds it."""
        if math.isnan(self.value):
            return None
        return f"{self.side}{self.value!r}" if self.side else self.value


def codes_of(output: Any, own: Any = None) -> set[float | str]:
    """A simulator's 0 may stand for failure, but an observed 0 is true unless its file says not."""

    def listed(given: Any) -> set[float | str]:
        cells = map(str, given if isinstance(given, list) else [] if given is None else [given])
        return {cell if (number := to_number(cell)) is None else number for cell in cells}

    return (listed(output) - {0}) | listed(own)


def undeclared_code(values: Array) -> int | None:
    """Where there is a value such as -9999, far below all the others."""
    usual = np.isin(values, _USUAL_CODES)
    others = values[~usual & np.isfinite(values)]
    far = usual & (values < 10 * others.min(initial=0)) & (len(others) > 0)
    return int(far.argmax()) if far.any() else None


def code_hint(value: float) -> str:
    return f"{value:g} looks like a code for a gap; if it is, say so with missing: {value:g}"


def grouping(names: Iterable[str]) -> list[str]:
    """The columns by which two rows would be of different things, and no replicates."""
    return list(filter(_GROUP.fullmatch, names))


def combined(
    measured: Sequence[Measured], sds: Sequence[float], independent: bool = True
) -> tuple[Measured, float]:
    """Replicates as their weighted mean, whose sd grows if they scatter more than theirs allow.

    Rows that are exactly alike are one reading, saved twice.
    """
    own, spreads = zip(*dict.fromkeys(zip(measured, sds, strict=True)), strict=True)
    values, sd = np.array([each.value for each in own]), np.array(spreads)
    if sides := {each.side for each in own} - {""}:
        if len(sides) > 1:
            raise ValueError("one replicate is below a limit, and another above one")
        (side,) = sides
        return Measured(float(values.max() if side == "<" else values.min()), side), float(sd.max())
    if len(own) == 1:
        return own[0], float(sd[0])
    weights = sd**-2.0 if sd.all() else np.ones(len(sd))
    mean = np.average(values, weights=weights)
    stated = weights.sum() ** -0.5 if sd.all() and independent else sd.mean()
    scatter = math.sqrt(np.average((values - mean) ** 2, weights=weights) / (len(own) - 1))
    return Measured(float(mean)), float(max(stated, scatter))

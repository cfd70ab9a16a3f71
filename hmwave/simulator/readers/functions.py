"""What a reader's formulas add to arithmetic: reductions, times, and a logic that keeps gaps.

A comparison with a missing value is neither true nor false, but NaN, so a count of them is missing.
"""

import operator
import re
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from hmwave.arrays import Array
from hmwave.expressions import FUNCTIONS, OPERATORS, Expression, Functions, is_text, numeric, truth
from hmwave.simulator.readers.times import calendars, stamps
from hmwave.simulator.readers.times.stamps import as_span, as_text, as_times
from hmwave.simulator.readers.times.values import DAY, HOUR, MINUTE, Span, Times, difference, sides

# Of the rows. A variable that lacks some of their axes is repeated only when it is reduced.
SHAPE: ContextVar[tuple[int, ...] | None] = ContextVar("shape", default=None)


def _floats(x: Any) -> Array:
    """As `numeric`, without the copy that would double a large array of single precision."""
    return x if getattr(x, "dtype", None) == np.float32 else np.asarray(numeric(x))


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    def reduced(x: Any) -> Any:
        if isinstance(x, Span):
            return Span(reduced(x.ms))
        x, shape = _floats(x), SHAPE.get()
        return function(np.broadcast_to(x, shape) if shape and x.ndim else x)

    return reduced


def _picking(index: Callable[[Array], Any]) -> Callable[..., Any]:
    def picked(x: Any) -> Any:
        if isinstance(x, Times | Span):
            at = index(np.ravel(x.ms if isinstance(x, Span) else x.clock))
            return x.map(lambda array: np.ravel(array)[at, ...])
        return np.ravel(x)[index(np.ravel(x))]

    return picked


def _extreme(name: str, index: Callable[[Array], Any]) -> Callable[..., Any]:
    """min(x) is over the rows, and min(x, y) row by row."""

    def extreme(x: Any, *more: Any) -> Any:
        if more:
            return FUNCTIONS[name](x, *more)
        return _picking(index)(x) if isinstance(x, Times | Span) else getattr(_floats(x), name)()

    return extreme


def _mean(x: Any, weights: Any = None) -> Any:
    if isinstance(x, Span):
        return Span(_mean(x.ms, weights))
    if weights is None:
        return _floats(x).mean(dtype=float)
    x, weights = _floats(x), np.asarray(numeric(weights))
    even = tuple(axis for axis, size in enumerate(weights.shape) if size == 1)
    x = x.mean(even, float, keepdims=True) if x.ndim == weights.ndim else x
    x, weights = np.broadcast_arrays(x, weights)
    return np.sum(x * weights) / np.sum(weights)


def _quantile(x: Any, q: float) -> Any:
    if not np.all((numeric(q) >= 0) & (numeric(q) <= 1)):
        raise ValueError(f"a quantile is between 0 and 1, not {q}")
    return _reduction(lambda own: np.quantile(own.astype(float), q))(x)


def _marked(result: Any, unknown: Any) -> Any:
    return np.where(unknown, np.nan, result) if np.any(unknown) else result


def _gaps(x: Any) -> Any:
    return np.isnan(x) if np.asarray(x).dtype.kind == "f" else False


def _resembles(x: Any, pattern: re.Pattern[str]) -> bool:
    """Whether `x` is text, of which the first cell starts with the pattern."""
    if isinstance(x, Times | Span) or not is_text(x) or not np.size(x):
        return False
    return pattern.match(str(np.asarray(x).flat[0])) is not None


def _comparison(name: str, compare: Callable[..., Any]) -> Callable[..., Any]:
    equality = name in ("Eq", "NotEq")

    def compared(a: Any, b: Any) -> Any:
        if isinstance(a, Times) or isinstance(b, Times):
            if equality and any(isinstance(x, str) and not re.search(r"\d", x) for x in (a, b)):
                a, b = as_text(a), as_text(b)
            else:
                a, b = sides(compare, as_times(a), as_times(b))
        elif isinstance(a, Span) or isinstance(b, Span):
            a, b = np.asarray(_length(a)), np.asarray(_length(b))
        elif is_text(a) or is_text(b):
            if dates := _dates(a, b, equality):
                return compared(*dates)
            if _resembles(a, stamps.CLOCK) and _resembles(b, stamps.CLOCK):
                return compared(as_span(a), as_span(b))
        elif np.float32 in (np.asarray(a).dtype, np.asarray(b).dtype):
            a, b = np.asarray(a, np.float32), np.asarray(b, np.float32)  # as 0.3 was stored
        return _marked(OPERATORS[name](a, b), _gaps(a) | _gaps(b))

    return compared


def _dates(a: Any, b: Any, equality: bool) -> tuple[Any, Any] | None:
    """Text as times, if either side looks like a date. Labels such as 1.2.3 may still be equal."""
    like = [_resembles(x, stamps.DATE_LIKE) for x in (a, b)]
    try:
        # The column tells whether the day comes first in a constant that is written like it.
        if all(like) and isinstance(b, str) and np.ndim(a) and not stamps.YEAR_FIRST.match(b):
            both = as_times(np.append(np.asarray(a, dtype=object), b))
            return both.map(lambda x: x[:-1].reshape(np.shape(a))), both.map(lambda x: x[-1, ...])
        if any(like):
            return (as_times(a), b) if like[0] else (a, as_times(b))
    except ValueError:
        pair = zip((a, b), like, strict=True)
        if not equality or any(own and _resembles(x, stamps.YEAR_FIRST) for x, own in pair):
            raise
    return None


def _length(x: Any) -> Span:
    if isinstance(x, Span):
        return x
    if is_text(x):
        return as_span(x)
    raise ValueError("a plain number is no length of time; give it a unit, as in 6h or n * 1d")


def _sum(name: str, sign: int) -> Callable[..., Any]:
    def added(a: Any, b: Any) -> Any:
        a, b = (as_times(x) if _resembles(x, stamps.DATE_LIKE) else x for x in (a, b))
        if isinstance(b, Times):
            if isinstance(a, Times) == (sign > 0):
                raise ValueError("a time can be taken from a time, or have a length added to it")
            return difference(a, b) if sign < 0 else added(b, a)
        if isinstance(a, Times):
            return a.shifted(_length(b) * sign)
        if isinstance(a, Span) or isinstance(b, Span):
            a, b = _length(a), _length(b) * sign
            return Span(a.ms + b.ms, a.months + b.months)
        return OPERATORS[name](a, b)

    return added


def _times(a: Any, b: Any) -> Any:
    a, b = (b, a) if isinstance(b, Span) else (a, b)
    return a * numeric(b) if isinstance(a, Span) else OPERATORS["Mult"](a, b)


def _over(a: Any, b: Any) -> Any:
    if not isinstance(b, Span):
        return a * np.divide(1, numeric(b)) if isinstance(a, Span) else OPERATORS["Div"](a, b)
    if not (isinstance(a, Span) or is_text(a)) or b.months or _length(a).months:
        raise ValueError("only a length of time, in days or less, can be divided by one")
    return np.divide(_length(a).ms, b.ms)


def _logic(name: str, settles: bool) -> Callable[..., Any]:
    """One false part settles an `and`, and one true part an `or`, whatever the others."""

    def combined(*parts: Any) -> Any:
        result, unknown = OPERATORS[name](*parts), reduce(np.logical_or, map(_gaps, parts))
        if not np.any(unknown):
            return result
        settled = reduce(
            np.logical_or, ((truth(p) == settles) & ~np.asarray(_gaps(p)) for p in parts)
        )
        return _marked(result, unknown & ~settled)

    return combined


def _where(condition: Any, yes: Any, no: Any) -> Any:
    result = FUNCTIONS["where"](condition, yes, no)
    return result if is_text(result) else _marked(result, _gaps(condition))


def _among(x: Any, *options: Any) -> Any:
    return _FUNCTIONS["Or"](*(_FUNCTIONS["Eq"](x, option) for option in options))


def _date(x: Any, form: Any = "", day: Any = None) -> Times:
    """date(t), date(t, form), or date(year, month, day)."""
    if day is not None:
        days = calendars.days_of(numeric(x), numeric(form), numeric(day), calendars.REAL)
        return Times.at(days * DAY, grain="day")
    times = as_times(x, form)
    if isinstance(x, str) and times.grain == "clock":
        return replace(times, grain="either")
    return replace(times, grain="day") if times.grain == "clock" else times


def _part(part: Callable[[Times], Any]) -> Callable[..., Any]:
    return lambda x, form="": part(as_times(x, form))


def _clock_part(part: Callable[[Array], Any]) -> Callable[..., Any]:
    def of(x: Any, form: str = "") -> Any:
        lone = isinstance(x, Span) or (_resembles(x, stamps.CLOCK) and not form)
        return part((_length(x).ms if lone else as_times(x, form).clock) % DAY)

    return of


def _is_finite(x: Any) -> Any:
    return np.isfinite(x.clock if isinstance(x, Times) else _floats(x))


REDUCTIONS: Functions = {
    "mean": _mean,
    "sum": _reduction(lambda x: np.sum(x, dtype=float)),
    "median": _reduction(lambda x: np.median(x.astype(float))),
    "sd": _reduction(lambda x: np.std(x, dtype=float, ddof=1) if x.size > 1 else np.nan),
    "quantile": _quantile,
    "min": _extreme("min", np.argmin),
    "max": _extreme("max", np.argmax),
    "first": _picking(lambda _: 0),
    "last": _picking(lambda _: -1),
}
_COMPARISONS = {"Eq": "eq", "NotEq": "ne", "Lt": "lt", "LtE": "le", "Gt": "gt", "GtE": "ge"}
_FUNCTIONS: Functions = {
    **FUNCTIONS,
    **REDUCTIONS,
    "isfinite": _is_finite,
    "where": _where,
    "startswith": lambda x, y: np.strings.startswith(
        as_text(x).astype(str), as_text(y).astype(str)
    ),
    "time": as_times,
    "date": _date,
    "year": _part(lambda t: calendars.dates(t.day, t.calendar, 0)),
    "month": _part(lambda t: calendars.dates(t.day, t.calendar, 1)),
    "day": _part(lambda t: calendars.dates(t.day, t.calendar, 2)),
    "day_of_year": _part(lambda t: t.day - calendars.days_of(t.dates[0], 1, 0, t.calendar)),
    "hour": _clock_part(lambda ms: ms // HOUR),
    "minute": _clock_part(lambda ms: ms % HOUR // MINUTE),
    "zoned": lambda x, zone: as_times(x).zoned(zone),
    "local": lambda x, zone: as_times(x).local(zone),
    # The operators, which these names replace.
    **{name: _comparison(name, getattr(operator, op)) for name, op in _COMPARISONS.items()},
    "Span": Span.of,
    "Add": _sum("Add", 1),
    "Sub": _sum("Sub", -1),
    "Mult": _times,
    "Div": _over,
    "USub": lambda x: x * -1 if isinstance(x, Span) else OPERATORS["USub"](x),
    "And": _logic("And", False),
    "Or": _logic("Or", True),
    "Not": lambda x: _marked(OPERATORS["Not"](x), _gaps(x)),
    "IfExp": _where,
    "In": _among,
    "NotIn": lambda x, *options: _FUNCTIONS["Not"](_among(x, *options)),
}


@lru_cache(maxsize=2**16)
def formula(text: str) -> Expression:
    return Expression(text, _FUNCTIONS)

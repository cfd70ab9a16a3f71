"""What a reader's formulas can call beyond arithmetic: reductions, dates and prefixes."""

import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Any

import numpy as np

from hmwave.arrays import Array
from hmwave.expressions import FUNCTIONS, Expression, Functions, is_text, numeric

# The time of day is not looked at: some models count it to 24 and beyond.
_YEAR_FIRST = re.compile(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)(?!\d)|(\d{4})(\d\d)(\d\d)(?:T|$)")
_SINCE = re.compile(r"(days|hours|minutes|seconds) since (.+)")


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x: function(numeric(x))


def _extreme(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """min(x) is over the rows, and min(x, y) row by row."""
    return lambda x, *more: FUNCTIONS[name](x, *more) if more else function(numeric(x))


def _mean(x: Any, weights: Any = 1) -> Any:
    x, weights = np.broadcast_arrays(numeric(x), numeric(weights))
    return np.sum(x * weights) / np.sum(weights)


def _quantile(x: Any, q: float) -> Any:
    if not np.all((numeric(q) >= 0) & (numeric(q) <= 1)):
        raise ValueError(f"a quantile is between 0 and 1, not {q}")
    return np.quantile(np.asarray(numeric(x), dtype=float), q)


def _text(x: Any) -> Array:
    """Cells as text, with whole numbers such as 20150720 as they were written."""
    if is_text(x):
        return np.asarray(x, dtype=str)
    return np.vectorize(lambda number: f"{number:.15g}", otypes=[str])(x)


@lru_cache(maxsize=2**16)  # each output of each run meets the same dates
def _calendar(cell: str, form: str) -> tuple[int, int, int]:
    if since := _SINCE.fullmatch(form):
        start = datetime.fromisoformat(since[2])
        try:
            moment = start + timedelta(**{since[1]: float(cell)})
        except (OverflowError, ValueError):
            raise ValueError(f"'{cell[:60]}' is not a count of {form}") from None
    elif form:
        moment = datetime.strptime(cell, form)
    elif found := _YEAR_FIRST.match(cell):
        year, month, day = map(int, found.group(1, 3, 4) if found[1] else found.group(5, 6, 7))
        return year, month, day  # not made a date: a 360-day calendar has a 30 February
    else:
        raise ValueError(
            f"'{cell[:60]}' is not a date with the year first; give its form,"
            ' as in date(time, "%d/%m/%Y") or date(time, "days since 2000-01-01")'
        )
    return moment.year, moment.month, moment.day


def _dated(part: Callable[[int, int, int], Any]) -> Callable[..., Any]:
    def parts(x: Any, form: str = "") -> Array:
        cells = _text(x)
        found = [part(*_calendar(cell, form)) for cell in cells.ravel().tolist()]
        return np.reshape(found, cells.shape)

    return parts


_FUNCTIONS: Functions = {
    **FUNCTIONS,
    "mean": _mean,
    "sum": _reduction(np.sum),
    "median": _reduction(np.median),
    "sd": _reduction(lambda x: np.std(x, ddof=1) if np.size(x) > 1 else np.nan),
    "quantile": _quantile,
    "min": _extreme("min", np.min),
    "max": _extreme("max", np.max),
    "first": lambda x: np.ravel(x)[0],
    "last": lambda x: np.ravel(x)[-1],
    "startswith": lambda x, prefix: np.strings.startswith(_text(x), _text(prefix)),
    "date": _dated(lambda year, month, day: f"{year:04}-{month:02}-{day:02}"),
    "year": _dated(lambda year, month, day: year),
    "month": _dated(lambda year, month, day: month),
    "day": _dated(lambda year, month, day: day),
    "day_of_year": _dated(lambda *parts: date(*parts).timetuple().tm_yday),
}


@lru_cache(maxsize=2**16)
def formula(text: str) -> Expression:
    return Expression(text, _FUNCTIONS)

"""Days since 1970-01-01, to and from dates, in each CF calendar. NaN stands for no date."""

from contextlib import suppress
from typing import Any, Literal

import numpy as np

from hmwave.arrays import Array

Calendar = Literal["standard", "noleap", "all_leap", "360_day", "julian"]
REAL = "proleptic_gregorian"  # NumPy's own, and so the quick one
_REFORM = -141427  # 1582-10-15, from which on the standard calendar is the same
_NAMES = {"gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}
_UNITS = "days since 1970-01-01"


def known(name: str) -> str:
    name = _NAMES.get(name.lower(), name.lower())
    if name not in (REAL, *Calendar.__args__):  # type: ignore[attr-defined]
        raise ValueError(f"'{name}' is not a CF calendar")
    return name


def simplest(calendar: str, days: Array) -> str:
    return REAL if calendar == "standard" and not np.any(days < _REFORM) else calendar


def dates(days: Any, calendar: str, part: int | slice = slice(None)) -> Array:
    """Years, months and days of the month, along a new first axis; or one `part` of those."""
    days = np.asarray(days, dtype=float)
    gaps = np.isnan(days)
    whole = (np.where(gaps, 0, days) if gaps.any() else days).astype(np.int64)
    if whole.size and np.ptp(whole) < whole.size:  # many rows a day
        distinct, inverse = np.arange(whole.min(), whole.max() + 1), whole - whole.min()
    else:
        distinct, inverse = np.unique(whole, return_inverse=True)
    if calendar == REAL:
        months = distinct.astype("M8[D]").astype("M8[M]")
        count, first = months.astype(np.int64), months.astype("M8[D]").astype(np.int64)
        parts = np.array([count // 12 + 1970, count % 12 + 1, distinct - first + 1], dtype=float)
    else:
        import cftime

        found = [(d.year, d.month, d.day) for d in cftime.num2date(distinct, _UNITS, calendar)]
        parts = np.array(found, dtype=float).reshape(-1, 3).T
    parts = parts[part].take(inverse.reshape(whole.shape), axis=-1)
    return np.where(gaps, np.nan, parts) if gaps.any() else parts


def days_of(year: Any, month: Any, day: Any, calendar: str) -> Array:
    """Months past 12 and days past the month's end count on."""
    months = (np.asarray(year, dtype=float) - 1970) * 12 + month - 1
    whole = np.nan_to_num(months).astype(np.int64)
    if calendar == REAL:
        first = whole.astype("M8[M]").astype("M8[D]").astype(float)
    else:
        distinct, inverse = np.unique(whole, return_inverse=True)
        starts = [_first_day(count, calendar) for count in distinct.tolist()]
        first = np.array(starts)[inverse.reshape(whole.shape)]
    return np.where(np.isnan(months), np.nan, first + day - 1)


def _first_day(months: int, calendar: str) -> float:
    import cftime

    with suppress(ValueError):
        date = cftime.datetime(1970 + months // 12, months % 12 + 1, 1, calendar=calendar)
        return float(cftime.date2num(date, _UNITS, calendar))
    return np.nan


def existing(parts: Array, calendar: str) -> Array:
    """The days of these dates, or NaN for those that the calendar lacks."""
    days = days_of(parts[0], parts[1], parts[2], calendar)
    return np.where((dates(days, calendar) == parts).all(axis=0), days, np.nan)


def add_months(days: Any, months: Any, calendar: str) -> Array:
    """The 31st goes to the last day of a shorter month."""
    year, month, day = dates(days, calendar)
    last = days_of(year, month + months + 1, 0, calendar)
    return np.minimum(days_of(year, month + months, day, calendar), last)

"""Reading times: from text, from a stated form, and from counts such as `days since 2000-01-01`."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from hmwave.arrays import Array
from hmwave.expressions import is_text, numeric
from hmwave.simulator.readers.times import calendars
from hmwave.simulator.readers.times.calendars import REAL
from hmwave.simulator.readers.times.values import DAY, HOUR, MINUTE, SECOND, Span, Times, zone_named
from hmwave.tables.cells import MISSING

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_NAME = f"(?:{'|'.join(_MONTHS)})[a-z]*"
_STAMP = re.compile(
    rf"""(?: (?P<year>\d{{4}}) [-/.] (?P<month>\d\d?|{_NAME}) [-/.] (?P<day>\d\d?)
           | (?P<compact>\d{{8}}) | (?P<monthly>\d{{4}}-\d\d$)
           | (?P<a>\d\d?|{_NAME}) (?P<mark>[-/. ])\ ? (?P<b>\d\d?|{_NAME}) [-/., ]+
             (?P<last>\d{{4}}) )
        (?: (?:[T_]|,?\s+) (?P<hour>\d\d?)
            (?: :?(?P<minute>\d\d?) (?: :?(?P<second>\d\d?(?:\.\d*)?) )? )? \s*(?P<half>[AP]M)? )?
        \s*(?P<zone>(?:UTC|GMT)?[-+]\d\d?(?::?\d\d)? | [A-Z]{{1,5}})?""",
    re.VERBOSE | re.IGNORECASE,
)
ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:\d\d)?)?)?")
YEAR_FIRST = re.compile(r"\d{4}([-/.])\d\d?\1\d\d?(?!\d)|\d{4}-\d\d$")
DATE_LIKE = re.compile(rf"\d+([-/.])\d+\1\d+|\d\d?[- ]{_NAME}[- ]\d+|{_NAME} \d\d?,? \d+", re.I)
CLOCK = re.compile(r"(\d+):(\d\d)(?::(\d\d(?:\.\d*)?))?")
_SINCE = re.compile(r"\s*([a-z]+?)s?\s+since\s+(\d+)(.*)", re.IGNORECASE)
_UNITS = {
    "week": 7 * DAY, "day": DAY, "d": DAY, "hour": HOUR, "hr": HOUR, "h": HOUR, "minute": MINUTE,
    "min": MINUTE, "second": SECOND, "sec": SECOND, "s": SECOND, "millisecond": 1.0,
    "microsecond": 1e-3, "nanosecond": 1e-6, "month": 0.0, "year": 0.0,
}  # fmt: skip
_MIDNIGHT = re.compile(r"(?<![\d:+-])24(?=:00|$)|(?<=\d{5})24(?=(00)*$)")
_DIGITS = {"%Y": 4, "%j": 3}  # and two for the others
_LONG = 2000  # cells, for which pandas is worth its import
_REMEMBERED = 100_000
_HOW = 'give its form, as in time(t, "%d/%m/%Y %H:%M") or time(t, "days since 1899-12-30")'


def distinct(cells: Array) -> tuple[list[Any], Array]:
    """The different cells, as they first come, and which of them each is."""
    places: dict[Any, int] = {}
    inverse = [places.setdefault(cell, len(places)) for cell in np.ravel(cells).tolist()]
    return list(places), np.array(inverse, dtype=int).reshape(np.shape(cells))


def as_text(x: Any) -> Array:
    """Cells as text, with whole numbers such as 20150720 as they were written."""
    if isinstance(x, Times):
        return x.written()
    if is_text(x):
        return np.asarray(x, dtype=object)
    numbers, inverse = np.unique(x, return_inverse=True)
    cells = np.array([f"{number:.15g}" for number in numbers.tolist()], dtype=object)
    return np.asarray(cells[inverse], dtype=object).reshape(np.shape(x))


def as_times(x: Any, form: str = "", calendar: str = "") -> Times:
    if isinstance(x, Times) and not (form and x.text is not None):
        return x.in_calendar(calendars.known(calendar)) if calendar else x
    if isinstance(x, str) and not (form or calendar):
        return _literal(x)
    if is_count(form):
        return counted(np.asarray(numeric(x)), form, calendar or "standard")
    cells = as_text(replace(x, grain="clock") if isinstance(x, Times) else x)
    times = _by_cell(cells, form) if form else _free(cells)
    return as_times(times, "", calendar)


def typed(cells: Array) -> Array | Times:
    """Text as times, if it all is dates with the year first."""
    first = next((cell for cell in cells.flat if not _is_gap(cell)), "")
    with suppress(ValueError):
        return _free(cells) if YEAR_FIRST.match(first) else cells
    return cells


def from_datetimes(parsed: Array, first: str, column: Callable[[], Array]) -> Times:
    """A long column that pandas has parsed. Its text is made only if it is asked for."""
    clock = _milliseconds(parsed)
    grain = "clock" if len(first) > 10 or np.any(clock % DAY > 0) else "day"
    offset = np.zeros(clock.shape) if first.endswith("Z") else None
    return replace(
        Times.at(clock, grain=grain, offset=offset), text=np.arange(len(clock)), column=column
    )


def as_span(x: Any) -> Span:
    """Clocks, such as 14:30, as the time since midnight."""
    cells, inverse = distinct(as_text(x))
    lengths = []
    for cell in cells:
        if not (found := CLOCK.fullmatch(cell)) and not _is_gap(cell):
            raise ValueError(f"'{cell[:60]}' is not a clock such as 14:30")
        parts = [float(part or 0) for part in found.groups()] if found else [np.nan] * 3
        lengths.append(np.rint(np.dot(parts, [HOUR, MINUTE, SECOND])))
    return Span(np.array(lengths)[inverse])


def is_count(units: str) -> bool:
    return (found := _SINCE.fullmatch(units)) is not None and found[1].lower() in _UNITS


def counted(counts: Array, units: str, calendar: str) -> Times:
    """CF's times. A month or a year is one of the calendar, and a part of it is in proportion."""
    found, calendar = _SINCE.fullmatch(units), calendars.known(calendar)
    assert found
    start = found[2].zfill(4) + found[3].strip()
    year, month, day, clock, offset, *_ = _parts(start + "-01" * (2 - min(start.count("-"), 2)))
    origin = calendars.existing(np.array([year, month, day]), calendar)
    if np.isnan(origin):
        raise ValueError(f"the {calendar} calendar has no date for '{units}'")
    unit, amounts = _UNITS[found[1].lower()], counts.astype(float)
    if (abs(amounts) * (unit or 400 * DAY) > 2**53).any():
        raise ValueError(f"{np.nanmax(abs(amounts)):g} is too large a count of {units}")
    if unit:
        ms = amounts * unit
    else:
        months = amounts * (12 if found[1].lower() == "year" else 1)
        low, high = (calendars.add_months(origin, np.floor(months) + n, calendar) for n in (0, 1))
        ms = (low - origin + months % 1 * (high - low)) * DAY
    # 1/24 of a day is an hour, however few digits it was stored with.
    blur = np.spacing(abs(counts)).astype(float) * unit if counts.dtype == np.float32 else 0.0
    exact = np.rint(ms)
    for grid in (SECOND, MINUTE, HOUR):
        near = np.rint(ms / grid) * grid
        exact = np.where(abs(near - ms) <= np.maximum(blur, 1e-6 * unit), near, exact)
    ms = origin * DAY + clock + exact - (offset if np.isfinite(offset) else 0)
    east = None if offset == np.inf else np.full(ms.shape, offset * 0)  # UTC, unless only named
    return Times.at(ms, calendar=calendars.simplest(calendar, ms / DAY), offset=east)


@lru_cache(maxsize=2**16)  # each run meets the same ones
def _literal(text: str) -> Times:
    return _free(np.array(text, dtype=object))


def _is_gap(cell: str) -> bool:
    return cell.lower() in MISSING or cell.lower() in ("nan", "nat")


def _by_cell(cells: Array, form: str) -> Times:
    own, inverse = distinct(cells)
    read = _parsed if len(own) <= _REMEMBERED else _parsed.__wrapped__
    return replace(read(tuple(own), form).map(lambda array: np.asarray(array[inverse])), text=cells)


@lru_cache(maxsize=16)  # each output of each run meets the same column
def _parsed(cells: tuple[str, ...], form: str) -> Times:
    return _formed(cells, form) if form else _inferred(cells)


def _free(cells: Array) -> Times:
    """Any form that leaves no doubt."""
    if cells.size > _LONG and (form := ISO.fullmatch(cells.flat[0])) and form[1]:
        import pandas as pd

        with suppress(ValueError, TypeError):  # such as 24:00, or offsets that differ
            found = pd.to_datetime(cells.ravel(), format="ISO8601", utc=False, cache=False)
            if isinstance(found, pd.DatetimeIndex):
                clock = _milliseconds(found.tz_localize(None)).reshape(cells.shape)
                east = found.tz and np.full(cells.shape, found[0].utcoffset().total_seconds() * 1e3)
                grain = "clock" if form[2] or np.any(clock % DAY > 0) else "day"
                return replace(Times.at(clock, grain=grain, offset=east), text=cells)
    return _by_cell(cells, "")


def _milliseconds(index: Any) -> Array:
    stored = np.asarray(index).astype("M8[ms]", copy=False)
    ms = stored.view(np.int64).astype(float)
    ms[np.isnat(stored)] = np.nan
    return ms


def _parts(cell: str) -> tuple[float, ...]:
    """Year, month, day, clock, offset (inf for none), its grain, and if it may be day first."""
    if _is_gap(cell):
        return np.nan, np.nan, np.nan, 0, np.inf, 0, False
    if not (found := _STAMP.fullmatch(cell.strip())):
        raise ValueError(f"'{cell[:60]}' is not a date with a year of four digits; {_HOW}")
    year, month, day = found.group("year", "month", "day")
    if digits := found["compact"] or (
        found["monthly"] and found["monthly"].replace("-", "") + "01"
    ):
        year, month, day = digits[:4], digits[4:6], digits[6:]
    doubtful = False
    if found["last"]:
        year, month, day = found.group("last", "a", "b")
        if day.isalpha() or (found["mark"] == "." and month.isdigit()):
            month, day = day, month
        else:
            doubtful = month.isdigit()
    hour, minute, second = (float(part or 0) for part in found.group("hour", "minute", "second"))
    if minute >= 60 or second >= 61 or not day.isdigit():
        raise ValueError(f"'{cell[:60]}' is not a time")
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].upper() == "PM")
    offset, zone = np.inf, (found["zone"] or "").upper()
    if zone:
        named = zone.isalpha() and zone not in ("Z", "UTC", "GMT")
        east = None if named else zone_named(zone).utcoffset(None)
        offset = np.nan if east is None else east.total_seconds() * SECOND
    number = int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1
    clock = round(hour * HOUR + minute * MINUTE + second * SECOND)
    grain = 2 if found["hour"] else not found["monthly"]
    return int(year), number, int(day), clock, offset, grain, doubtful


def _inferred(cells: Sequence[str]) -> Times:
    year, month, day, clock, offset, grain, doubtful = np.reshape([*map(_parts, cells)], (-1, 7)).T
    doubtful = doubtful > 0
    if (month[doubtful] > 12).any():
        month, day = np.where(doubtful, day, month), np.where(doubtful, month, day)
    elif (unsure := doubtful & (month != day)).any() and not (day[doubtful] > 12).any():
        raise ValueError(f"'{cells[unsure.argmax()]}' could have its day or month first; {_HOW}")
    parts, given = np.array([year, month, day]), np.isfinite(year)
    wrong = given & np.isnan(calendars.existing(parts, REAL))
    for calendar in (REAL, "all_leap", "360_day"):  # the dates that it has tell which it is
        days = calendars.existing(parts, calendar)
        if np.isfinite(days[given]).all():
            break
    else:
        raise ValueError(f"'{cells[wrong.argmax()]}' is not a date; {_HOW}")
    zoned = offset[given] != np.inf
    if zoned.any() and not zoned.all():
        odd = np.array(cells)[given][zoned != zoned[0]][0]
        raise ValueError(f"'{odd}' is not written like the times before it: only some have a zone")
    kind: Any = ("month", "day", "clock")[int(grain.max(initial=0))]
    east = np.where(given, offset, 0) if zoned.any() else None
    return Times(days * DAY + clock, days, kind, calendar, east, bool((clock >= DAY).any()))


def _formed(cells: Sequence[str], form: str) -> Times:
    import pandas as pd

    if re.fullmatch(r"(%[YymdjHMS])+", form):  # a number loses its leading zeros: 05001 is 5001
        width = sum(_DIGITS.get(part, 2) for part in re.findall("%.", form))
        texts = [cell.zfill(width) if cell.isdigit() else cell for cell in cells]
    else:
        texts = list(cells)
    given = np.array([not _is_gap(cell) for cell in cells])

    def parsed(own: Array, form: str, **options: Any) -> Array:
        found = pd.to_datetime(own, format=form, errors="coerce", **options)
        return _milliseconds(found.tz_localize(None))

    for year in [""] if re.search("%[Yy]", form) else ["1900 ", "1904 "]:  # there may be a 29 Feb
        own, whole = np.array([year + text for text in texts], object), "%Y " * bool(year) + form
        utc = parsed(own, whole, utc=True)
        if (late := given & np.isnan(utc)).any():
            own[late] = [_MIDNIGHT.sub("00", text) for text in own[late]]
            utc = parsed(own, whole, utc=True)
        if np.isfinite(utc[given]).all():
            break
    else:
        raise ValueError(f"'{cells[(given & np.isnan(utc)).argmax()][:60]}' is not like {form}")
    clock = parsed(own, whole.replace("%z", "").strip(), exact=False) if "%z" in form else utc
    grain: Any = "clock" if re.search("%[HIT]", form) else "day"
    grain = "month" if re.search("%[mbB]", form) and not re.search("%[dHj]", form) else grain
    east = clock - utc if "%z" in form else None
    return Times(clock + late * DAY, clock // DAY, grain, REAL, east, bool(late.any()))

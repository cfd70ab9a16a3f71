"""Times and lengths of time, in whole milliseconds, which floats hold exactly."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta, timezone, tzinfo
from typing import Any, ClassVar, Literal, Self
from zoneinfo import ZoneInfo

import numpy as np

from hmwave.arrays import Array
from hmwave.simulator.readers.times import calendars
from hmwave.simulator.readers.times.calendars import REAL

SECOND, MINUTE, HOUR, DAY = 1e3, 6e4, 36e5, 864e5
_LENGTHS = {"ms": 1, "s": SECOND, "m": MINUTE, "min": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
_AMOUNT = r"(\d+\.?\d*|\.\d+) ?(ms|min|mo|s|m|h|d|w|y)"
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([-+])(\d\d?):?(\d\d)?")


@dataclass(frozen=True, eq=False)
class Span:
    """A length of time. As a number, it is in days."""

    ms: Any
    months: int = 0

    @classmethod
    def of(cls, text: str) -> Self:
        if not re.fullmatch(f"(?:{_AMOUNT})+", text):
            raise ValueError(f"'{text}' is not a length of time; write 30s, 15m, 6h, 1d, 1mo or 1y")
        parts = [(float(amount), unit) for amount, unit in re.findall(_AMOUNT, text)]
        months = sum(amount * {"mo": 1, "y": 12}.get(unit, 0) for amount, unit in parts)
        if months % 1:
            raise ValueError(f"'{text}' is not a whole number of months")
        return cls(np.rint(sum(n * _LENGTHS.get(unit, 0) for n, unit in parts)), int(months))

    def map(self, change: Callable[[Array], Array]) -> Self:
        return replace(self, ms=change(np.asarray(self.ms)))

    def __mul__(self, factor: Any) -> "Span":
        if self.months and (np.ndim(factor) or factor * self.months % 1):
            raise ValueError("months and years can only be multiplied by one whole number")
        return Span(np.rint(self.ms * factor), int(self.months * factor) if self.months else 0)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        if self.months:
            raise ValueError("months and years differ in length, so can only be added to a time")
        return np.asarray(self.ms / DAY)


@dataclass(frozen=True, eq=False)
class Times:
    clock: Array  # since 1970-01-01 of the calendar, as the local clock shows it; NaN is a gap
    day: Array  # that it belongs to: for 24:00, or a mean stamped at its end, the one before
    # How much of it counts: date() leaves only the day. "Either" is date() of a written clock.
    grain: Literal["clock", "day", "month", "either"] = "clock"
    calendar: str = REAL
    offset: Array | None = None  # east of UTC; NaN where the zone has only a name, such as CST
    ending: bool = False  # the stamps are at the ends of their periods
    low: Array | None = None  # the periods' bounds
    high: Array | None = None
    text: Array | None = None  # as it was written; or if that is long, rows of `column`
    column: Callable[[], Array] | None = None
    ARRAYS: ClassVar = ("clock", "day", "offset", "low", "high", "text")

    @classmethod
    def at(cls, clock: Any, **keys: Any) -> Self:
        clock = np.asarray(clock, dtype=float)
        return cls(clock, clock, **keys).moved(lambda ms: ms)

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.clock)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        raise ValueError(
            "a time is not a number; take a part of it, as in day_of_year(time),"
            " or a difference, as in (time - 2015-01-01) / 1d"
        )

    def map(self, change: Callable[[Array], Array]) -> Self:
        """The same times, rearranged or selected."""
        own = ((name, getattr(self, name)) for name in self.ARRAYS)
        changed: dict[str, Any] = {name: change(a) for name, a in own if a is not None}
        return replace(self, **changed)

    def moved(self, move: Callable[[Array], Array], **keys: Any) -> Self:
        clock, low, high = (
            ms if ms is None else move(ms) for ms in (self.clock, self.low, self.high)
        )
        assert clock is not None
        inside = clock - 1 if self.ending else clock
        if self.ending and low is not None and high is not None:
            inside = (low + high) / 2
        day = np.floor(inside / DAY)
        return replace(self, clock=clock, day=day, low=low, high=high, text=None, **keys)

    def shifted(self, span: Span) -> Self:
        def move(ms: Array) -> Array:
            if span.months:
                ms = calendars.add_months(ms // DAY, span.months, self.calendar) * DAY + ms % DAY
            return np.asarray(ms + span.ms)

        if self.grain in ("clock", "either"):
            return self.moved(move, grain="clock")
        whole = not np.any(np.nan_to_num(span.ms) % DAY)
        return self.whole_days().moved(move, grain="day" if whole else "clock")

    def whole_days(self) -> Self:
        """Without the clock that date() has only hidden."""
        if self.grain != "day" or np.array_equal(self.clock, self.day * DAY, equal_nan=True):
            return self
        return self.at(self.day * DAY, grain="day", calendar=self.calendar)

    @property
    def dates(self) -> Array:
        return calendars.dates(self.day, self.calendar)

    @property
    def months(self) -> Array:
        year, month, _ = self.dates
        return year * 12 + month

    @property
    def is_local(self) -> bool:
        """Whether it names a zone other than UTC."""
        return self.offset is not None and bool(np.any(self.offset[np.isfinite(self.clock)] != 0))

    @property
    def utc(self) -> Array:
        if self.offset is None:
            return self.clock
        if np.any(np.isnan(self.offset) & np.isfinite(self.clock)):
            raise ValueError(
                f"the zone of '{self.shown(0)}' is only an abbreviation; name it with a reader's"
                ' `zone`, or as in zoned(time, "America/Chicago")'
            )
        return self.clock - self.offset

    def in_calendar(self, calendar: str) -> Self:
        """The same dates. Those that the calendar lacks become gaps."""

        def move(ms: Array) -> Array:
            days = calendars.existing(calendars.dates(ms // DAY, self.calendar), calendar)
            return days * DAY + ms % DAY

        return self if calendar == self.calendar else self.moved(move, calendar=calendar)

    def zoned(self, zone: str) -> Self:
        """The same clocks, taken to be in `zone` unless they name another."""
        if self.offset is not None and np.isfinite(self.offset).all():
            return self
        return replace(self, offset=self._offsets(self.clock, zone, from_utc=False))

    def local(self, zone: str) -> Self:
        """The same instants, on the clocks of `zone`. With no zone of their own, they are UTC."""
        offset = self._offsets(self.utc, zone, from_utc=True)
        return self.moved(lambda ms: ms + self.utc - self.clock + offset, offset=offset)

    def _offsets(self, ms: Array, zone: str, from_utc: bool) -> Array:
        if (fixed := zone_named(zone).utcoffset(None)) is not None:
            return np.full(np.shape(ms), fixed.total_seconds() * SECOND)
        if self.calendar != REAL:
            raise ValueError(f"a {self.calendar} calendar needs a fixed offset, such as -06:00")
        import pandas as pd

        naive = pd.DatetimeIndex(np.nan_to_num(np.ravel(ms)).astype("M8[ms]"))
        if from_utc:
            east = naive.tz_localize("UTC").tz_convert(zone_named(zone)).tz_localize(None) - naive
        else:  # when clocks go back, an hour is written twice: the first time is summer time
            summer = ~naive.duplicated()
            aware = naive.tz_localize(zone_named(zone), summer, nonexistent=timedelta(hours=1))
            east = naive - aware.tz_convert(None)
        return np.reshape(east.total_seconds().to_numpy() * SECOND, np.shape(ms))

    def spelling(self) -> Array | None:
        if self.text is None or self.text.dtype == object or not self.column:
            return self.text
        return np.asarray(self.column()[self.text], dtype=object)

    def written(self, between: str = " ") -> Array:
        """As it was written, or else as 2015-07-20 12:00:00."""
        if (spelt := self.spelling()) is not None and self.whole_days() is self:
            return spelt
        clocked = self.grain in ("clock", "either")
        ms = np.ravel(self.clock if clocked else self.day * DAY)
        parts = np.vstack([calendars.dates(ms // DAY, self.calendar), ms % DAY / SECOND])
        cells = []
        for year, month, day, second in parts.T.tolist():
            cell = f"{year:04.0f}-{month:02.0f}" + f"-{day:02.0f}" * (self.grain != "month")
            clock = f"{second // 3600:02.0f}:{second // 60 % 60:02.0f}:{second % 60:06.3f}"
            cells.append(cell + (between + clock.removesuffix(".000")) * clocked)
        if (
            clocked
            and self.is_local
            and self.offset is not None
            and not np.isnan(self.offset).any()
        ):
            east = np.broadcast_to(self.offset, self.shape).ravel() / MINUTE
            zones = (
                f"{'+-'[m < 0]}{abs(m) // 60:02.0f}:{abs(m) % 60:02.0f}" for m in east.tolist()
            )
            cells = list(map(operator.add, cells, zones))
        return np.where(np.isnan(ms), "", np.array(cells, dtype=object)).reshape(self.shape)

    def shown(self, index: int) -> str:
        return str(self.map(lambda array: np.ravel(array)[index : index + 1]).written()[0])


def zone_named(name: str) -> tzinfo:
    if name.upper() in ("UTC", "GMT", "Z"):
        return timezone(timedelta())
    try:
        if found := _OFFSET.fullmatch(name):
            east = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
            return timezone(-east if found[1] == "-" else east)
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"'{name}' is not a zone such as UTC, -06:00 or Europe/Paris") from None


def clocks(a: Times, b: Times) -> tuple[Array, Array]:
    """On one scale. A lone time with no zone is read on the other's clock."""
    if a.offset is not None and b.offset is not None:
        return a.utc, b.utc
    for zoned, naive in ((a, b), (b, a)):
        if zoned.is_local and naive.ndim and naive.grain == "clock":
            raise ValueError(
                f"'{zoned.shown(0)}' has a zone, but '{naive.shown(0)}' has none;"
                ' say which it is in, as in zoned(time, "UTC")'
            )
    return a.clock, b.clock


def difference(a: Times, b: Times) -> Span:
    calendar = a.calendar if b.calendar == REAL else b.calendar
    a, b = a.whole_days(), b.whole_days()
    return Span(np.subtract(*clocks(a.in_calendar(calendar), b.in_calendar(calendar))))


def sides(compare: Callable[..., Any], a: Times, b: Times) -> tuple[Array, Array]:
    """Two times as numbers that `compare` puts in the right order."""

    def ordinal(days: Array, times: Times) -> Array:
        """Dates keep their order though one calendar lacks them."""
        if a.calendar == b.calendar:
            return days
        return np.tensordot([372, 31, 1], calendars.dates(days, times.calendar), 1)

    grains = {a.grain, b.grain}
    if "month" in grains:
        return a.months, b.months
    days = ordinal(a.day, a), ordinal(b.day, b)
    if grains == {"day"} or ("clock" not in grains and compare in (operator.eq, operator.ne)):
        return days
    one, other = clocks(a, b)
    instants = (
        ordinal(one // DAY, a) * DAY + one % DAY,
        ordinal(other // DAY, b) * DAY + other % DAY,
    )
    dated, timed = (a, b) if a.grain == "day" else (b, a)
    if grains != {"day", "clock"} or not timed.ndim:
        return instants
    if np.array_equal(compare(*days), compare(*instants)) or once_a(timed.day, timed.clock):
        return days
    raise ValueError(
        f"{dated.shown(0)} could mean that whole day, or its midnight; pass the times through"
        f' date(), or write "{dated.shown(0)} 00:00"'
    )


def once_a(periods: Array, clock: Array) -> bool:
    """Whether no day, or month, has two different times."""
    return len(np.unique(periods)) == len(np.unique(clock))

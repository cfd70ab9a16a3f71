"""An output's `coordinates`: the times, numbers or labels along each of its axes."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field, PlainValidator, model_validator

from hmwave.arrays import Array
from hmwave.fields import Axis
from hmwave.settings import Count, Positive, Section
from hmwave.simulator.readers.lines import line_of
from hmwave.simulator.readers.times import calendars, stamps
from hmwave.simulator.readers.times.calendars import Calendar
from hmwave.simulator.readers.times.values import DAY, Span, Times, difference
from hmwave.tables import to_number
from hmwave.tables.cells import PADDED

MOST_CELLS = 250_000
_LONG_ID = re.compile(r"\d{13,}")  # more digits than a cell's name keeps of a number


def _step(given: Any) -> float | str:
    number = to_number(str(given))
    if number is None and ((span := Span.of(str(given))).ms or span.months):
        return str(given)
    if not 0 < (number or 0) < math.inf:
        raise ValueError(f"expected a positive number or a length of time, not '{given}'")
    return number or 0


Label = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, int | float) else v)]
Step = Annotated[float | str, PlainValidator(_step, json_schema_input_type=float | str)]


def as_length(step: float | str) -> Span:
    """A plain number is of days."""
    return Span.of(step) if isinstance(step, str) else Span(np.rint(step * DAY))


def _typed(labels: Sequence[str]) -> Array | Times | None:
    """Labels as numbers or times; None if they are names, or identifiers such as 01013500."""
    if any(PADDED.fullmatch(label) or _LONG_ID.fullmatch(label) for label in labels):
        return None
    if None not in (numbers := [to_number(label) for label in labels]):
        return np.array(numbers, dtype=float)
    if all(map(stamps.ISO.fullmatch, labels)):
        with suppress(ValueError):
            times = stamps.as_times(np.array(labels, dtype=object))
            midnights = len(labels) > 1 and not np.any(times.clock % DAY) and times.offset is None
            daily = midnights and times.grain == "clock" and not times.ending  # dates, saved long
            return replace(times, grain="day") if daily else times
    return None


class Coordinate(Section):
    """The places along one axis: a list, or `from` and `to` with a `step` or a `count`."""

    model_config = ConfigDict(populate_by_name=True)  # so that a dump without aliases loads

    values: list[Label] | None = None
    """Numbers, times such as 2015-07-20 or 2015-07-20 14:30, or names."""
    start: Label | None = Field(default=None, alias="from")
    to: Label | None = None
    step: Step | None = None
    """By default 1, which for times is a day. They also take 30s, 15m, 6h, 1w, 1mo or 1y."""
    count: Count | None = None
    period: Positive | None = None
    """For a cycle, such as 12 for months or 360 for longitudes."""
    location: dict[str, list[float]] = Field(default_factory=dict)
    """Where named sites are, such as {x: [...], y: [...]}."""
    file: str | None = None
    """A table whose column of this axis's name gives the values. `location` then lists columns."""
    calendar: Calendar | None = None
    """Of the times, if it is not the real one."""

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        if isinstance(given, str):
            raise ValueError("expected a list of values, {from: A, to: B} or {file: TABLE}")
        return {"values": given} if isinstance(given, list) else given

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        labels, positions = self.places
        if not len(labels) or not np.isfinite(positions).all():
            raise ValueError("there must be at least one value, and no gaps")
        _, first, counts = np.unique(
            self.times.utc if self.times else labels, return_index=True, return_counts=True
        )
        if counts.max() > 1:
            raise ValueError(f"{labels[first[counts.argmax()]]} is given twice")
        if not all(label.isprintable() for label in labels.tolist()):
            raise ValueError("a value is one line of text")
        if self.period and positions.shape[1] != 1:
            raise ValueError("only numbers and dates can have a period")
        return self

    @cached_property
    def _data(self) -> tuple[Sequence[str], Array | Times | None]:
        if self.values is not None and (self.start or self.to or self.step or self.count):
            raise ValueError("give either `values`, or `from` and `to`, not both")
        data = self._spaced() if self.values is None else self._in_calendar(self.values)
        if isinstance(data, np.ndarray):
            return [f"{number + 0.0:.12g}" for number in data.tolist()], data
        return self.values or (data.written("T").tolist() if data else []), data

    def _in_calendar(self, labels: Sequence[str]) -> Array | Times | None:
        data = _typed(labels)
        if not isinstance(data, Times) or self.calendar in (None, "standard"):
            return data
        return data.in_calendar(str(self.calendar))

    @property
    def times(self) -> Times | None:
        return data if isinstance(data := self._data[1], Times) else None

    @property
    def numbers(self) -> Array | None:
        """If they are amounts. Sites with a `location` are labels, however written."""
        data = self._data[1]
        return data if isinstance(data, np.ndarray) and not self.location else None

    @cached_property
    def places(self) -> tuple[Array, Array]:
        """The labels, and the positions as in `Axis`."""
        labels, data = self._data
        if any(len(column) != len(labels) for column in self.location.values()):
            raise ValueError(f"each list in `location` needs {len(labels)} numbers, one a site")
        line = [] if data is None else [data.utc / DAY if isinstance(data, Times) else data]
        columns: list[Any] = list(self.location.values()) or line
        return np.array(labels, dtype=str), np.reshape(columns, (len(columns), len(labels))).T

    def _spaced(self) -> Array | Times:
        if self.start is None or self.to is None:
            raise ValueError("expected a list of values, or both `from` and `to`")
        if self.step and self.count:
            raise ValueError("give `step` or `count`, not both")
        ends = self._in_calendar([self.start, self.to])
        if isinstance(ends, Times):
            return self._spaced_times(ends.map(lambda a: a[:1]), ends.map(lambda a: a[1:]))
        if isinstance(self.step, str):
            raise ValueError(f"a step of {self.step} is for times, such as from: 2015-07-20")
        low, high = np.array([to_number(self.start), to_number(self.to)], dtype=float)
        return low + self._offsets(high - low, self.step or 1, low)

    def _offsets(self, length: float, step: float, start: float = 0) -> Array:
        if not 0 < length < math.inf:
            raise ValueError("`from` and `to` are two numbers or two dates, the lower first")
        count = self.count or length / step + 1 + 1e-9
        if count >= MOST_CELLS + 1:
            raise ValueError(f"{count:,.0f} values; an output may have {MOST_CELLS:,}")
        step = length / max(count - 1, 1) if self.count else step
        offsets = step * np.arange(int(count))
        return np.where(abs(start + offsets) < 1e-9 * step, -start, offsets)

    def _spaced_times(self, start: Times, end: Times) -> Times:
        step = as_length(self.step or ("1mo" if start.grain == "month" else 1))
        if step.months:
            months = self._offsets((end.months - start.months).item(), step.months)
            days = calendars.add_months(start.day, months, start.calendar)
            clock = days * DAY + start.clock % DAY
            clock = clock[clock <= end.clock]
        else:
            length = difference(replace(end, grain="clock"), replace(start, grain="clock")).ms
            clock = start.clock + np.rint(self._offsets(length.item(), step.ms))
        grain = "clock" if (clock % DAY).any() or start.is_local else "day"
        grain = "month" if start.grain == "month" and step.months else grain
        offset = None if start.offset is None else np.full(clock.shape, start.offset)
        return Times.at(clock, grain=grain, calendar=start.calendar, offset=offset)

    @cached_property
    def is_monthly(self) -> bool:
        """Whether each time could stand for a month: 2015-07, or the first of month after month."""
        if not (times := self.times) or times.grain == "clock":
            return False
        steps = np.diff(np.sort(times.months))
        firsts = (times.dates[2] == 1).all() and len(steps) > 0 and steps.min() == 1
        return times.grain == "month" or bool(firsts)

    def period_length(self, span: float | str | None) -> Span | float:
        """Of an observation: `span`, or else what the places leave no doubt of."""
        times, numbers = self.times, self.numbers
        if not times and isinstance(span, str):
            raise ValueError(f"a span of {span} is for times; this axis has plain numbers")
        if span or self.is_monthly:
            return as_length(span or "1mo") if times else float(span or 0)
        steps = np.diff(np.sort(times.utc if times else np.asarray(numbers)))
        if not times:
            if not np.any(np.asarray(numbers) % 1) and (not len(steps) or steps.min() == 1):
                return 1.0
        elif times.grain == "day":  # dates a week apart could be of days, or of weeks
            if not len(steps) or steps.min() == DAY or np.ptp(steps) > 0.12 * steps.min():
                return Span(DAY)
        elif len(steps) and not np.any(steps % steps.min()):
            return Span(steps.min())
        example = "7d" if times else "10"
        raise ValueError(f"how long is an observation's period? Give it, as in span: {example}")

    def __eq__(self, other: object) -> bool:
        """Pydantic's own would also compare the cached arrays."""
        return isinstance(other, Coordinate) and self.model_dump() == other.model_dump()

    def axis(self, name: str) -> Axis:
        return Axis(name, *self.places, self.period or 0.0)

    def index(self, found: Any) -> Array:
        """Which place each of `found` is, or -1."""
        return line_of("the axis", self, found).cells()


@lru_cache(maxsize=2**16)
def lone_place(label: str) -> Coordinate:
    return Coordinate(values=[label])


def shape_of(coordinates: Mapping[str, Coordinate]) -> tuple[int, ...]:
    return tuple(len(coordinate.places[0]) for coordinate in coordinates.values())


def cells_of(coordinates: Mapping[str, Coordinate], found: Mapping[str, Any]) -> Array:
    """The cell that each row's coordinates name, or -1."""
    indices = np.array([axis.index(found[name]) for name, axis in coordinates.items()])
    cells = np.ravel_multi_index(tuple(indices), shape_of(coordinates), mode="clip")
    return np.where((indices >= 0).all(axis=0), cells, -1)

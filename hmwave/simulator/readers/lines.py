"""One axis of an output and the source's places along it, put on one scale of numbers."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from hmwave.arrays import Array
from hmwave.expressions import is_text, numeric
from hmwave.simulator.readers.times.stamps import as_text, as_times, distinct
from hmwave.simulator.readers.times.values import DAY, Span, Times, once_a
from hmwave.tables import to_number
from hmwave.tables.cells import loosely

TOLERANCE = 1e-3  # of the gap between neighbours, so that rounded coordinates still match
_NUMBERED = re.compile(r"(site|station|gau?ge|well|reach)?_?(id|no)?", re.IGNORECASE)
LONGITUDE = re.compile(r"(nav_|x)?lon(g|gitude)?", re.IGNORECASE)


class Places(Protocol):
    """What is needed here of a `Coordinate`."""

    @property
    def places(self) -> tuple[Array, Array]: ...
    @property
    def times(self) -> Times | None: ...
    @property
    def numbers(self) -> Array | None: ...
    @property
    def period(self) -> float | None: ...
    @property
    def is_monthly(self) -> bool: ...
    def period_length(self, span: float | str | None) -> Span | float: ...


@dataclass(frozen=True)
class Line:
    wanted: Array  # (cells,) NaN for a date that the source's calendar lacks
    given: Array  # (rows,)
    whole: bool = False  # labels, days or whole numbers, which have no tolerance
    labels: bool = False
    finer: str = ""  # "day" or "month", if a place stands for one that has several of the rows
    period: float = 0.0
    scale: float = 0.0  # in place of the gap between neighbours, if there is none
    periods: tuple[Array, Array] | None = None  # of the observations
    bounds: tuple[Array, Array] | None = None  # of the rows
    ending: bool = False  # each row is stamped at the end of the step that it stands for
    clocked: bool = False
    sifted_from: tuple[float, float] | None = None  # the run's ends, if `where` picks some times

    def nearest(self, places: Array) -> tuple[Array, Array]:
        """For each cell, the nearest of these sorted places, and whether it is the same one."""
        at = np.searchsorted((places[1:] + places[:-1]) / 2, self.wanted)
        gap = abs(places[at] - self.wanted)
        if self.whole:
            return at, gap == 0
        steps = np.diff(places)
        local = np.maximum(np.r_[steps, 0], np.r_[0, steps])[at] if len(steps) else np.inf
        own = np.diff(np.unique(self.wanted[np.isfinite(self.wanted)])).min(initial=np.inf)
        reach = np.minimum(local, own)
        return at, gap <= TOLERANCE * np.where(np.isfinite(reach), reach, self.scale)

    def cells(self) -> Array:
        """Which cell each row is at, or -1."""
        known = np.isfinite(self.given)
        places, inverse = np.unique(self.given[known], return_inverse=True)
        lookup, cells = np.full(len(places), -1), np.full(self.given.shape, -1)
        if len(places):
            at, same = self.nearest(places)
            lookup[at[same]] = np.flatnonzero(same)
        cells[known] = lookup[inverse]
        return cells


def is_measured(name: str, axis: Places) -> bool:
    """Whether its places are amounts, as against labels and the numbers of gauges."""
    numbers = axis.numbers
    return numbers is not None and bool(np.any(numbers % 1) or not _NUMBERED.fullmatch(name))


def line_of(
    name: str,
    axis: Places,
    found: Any,
    method: str = "exact",
    span: float | str | None = None,
    stamp: str = "start",
    zone: str | None = None,
) -> Line:
    length: Any = axis.period_length(span) if method in ("mean", "sum") else None
    lead = {"start": 0, "middle": 0.5, "end": 1}[stamp]
    if axis.times:
        return _of_times(axis, as_times(found), method, length, lead, zone)
    if not is_measured(name, axis):
        return _of_labels(name, axis, found)
    if isinstance(found, Times):
        raise ValueError(
            f"{name} has plain numbers, such as {axis.places[0][0]}, but the source has times, such"
            f" as {found.shown(0)}. Turn one into the other: in the reader, with"
            f" axes: {{{name}: day_of_year({name})}}, or in the coordinate, with"
            f' column: time({name}, "days since 1899-12-30")'
        )
    if is_text(found):  # words, such as Total, are at no place
        cells, inverse = distinct(found)
        found = np.array([to_number(cell) for cell in cells], dtype=float)[inverse]
    assert axis.numbers is not None
    wanted, given = axis.numbers, np.asarray(numeric(found), dtype=float)
    period = axis.period or 360.0 * bool(LONGITUDE.fullmatch(name))
    if period and np.isfinite(given).any():
        wanted, given, period = _wrapped(wanted, given, period)
    whole = not (np.any(wanted % 1) or np.any(given % 1 > 0))
    periods = length and (wanted - lead * length, wanted + (1 - lead) * length)
    scale = 0.01 * abs(wanted).max()
    return Line(wanted, given, whole, period=period, scale=scale, periods=periods, ending=lead == 1)


def _wrapped(wanted: Array, given: Array, period: float) -> tuple[Array, Array, float]:
    """Both on one turn of the cycle; and the period, if the source goes all the way round."""
    places = np.unique(given[np.isfinite(given)])
    steps = np.diff(places, append=places[0] + period)
    if steps[-1] <= 0:  # more than one turn, so a place that is there as written is the one meant
        inside = (places[0] <= wanted) & (wanted <= places[-1])
        return np.where(inside, wanted, places[0] + (wanted - places[0]) % period), given, 0.0
    if steps.max() <= 1.5 * np.median(steps) and len(places) > 2:
        seam = places[0] - TOLERANCE * steps[-1]
    else:  # a part of the cycle, which may cross the place where the numbers start again
        seam = places[steps.argmax()] + steps.max() / 2
        wanted, given, period = *(seam + (x - seam) % period for x in (wanted, given)), 0.0
    return (wanted - period * ((wanted - seam) // period) if period else wanted), given, period


def _of_labels(name: str, axis: Places, found: Any) -> Line:
    """By their text; or else by their number, since 01013500 may have been saved as 1013500."""
    labels = axis.places[0].tolist()
    cells, inverse = distinct(as_text(found))
    places = {label: index for index, label in enumerate(labels)}
    absent = sorted(places.keys() - set(cells))
    numbers = {to_number(label): places[label] for label in absent if len(label) < 16}
    near = {loosely(label): label for label in labels}
    given = []
    for cell in cells:
        number = to_number(cell)
        given.append(places.get(cell, np.nan if number is None else numbers.get(number, np.nan)))
        if np.isnan(given[-1]) and loosely(cell) in near:
            raise ValueError(
                f"'{cell}' is nearly the {name} '{near[loosely(cell)]}';"
                " spell both alike, or leave it out with 'where'"
            )
    return Line(np.arange(len(labels), dtype=float), np.array(given)[inverse], True, True)


def _of_times(
    axis: Places, found: Times, method: str, length: Span | None, lead: float, zone: str | None
) -> Line:
    assert axis.times
    own = axis.times.in_calendar(found.calendar)
    dated = own.grain != "clock"
    if zone and dated and found.offset is not None:
        found = found.local(zone)
    if dated and method == "exact" and (line := _by_date(axis, own, found)):
        return line
    scale = _scale(own, found, zone)
    line = Line(scale(own), scale(found), scale=1e6, ending=found.ending or lead == 1)
    if method == "nearest" and found.grain == "day":  # a date's row is the nearest all that day
        line = replace(line, wanted=own.day * DAY, given=found.day * DAY)
    if found.low is not None and found.high is not None:
        east = found.clock - line.given
        line = replace(line, bounds=(found.low - east, found.high - east))
        if not length and method != "exact":  # a mean belongs at the middle of its period
            line = replace(line, given=(found.low + found.high) / 2 - east)
    if length:
        # The day that ends on a date includes that date, as a week ending on Sunday does.
        own = own.shifted(Span(0, 1) if axis.times.grain == "month" else Span(DAY * (dated * lead)))
        start = own.shifted(length * -(1 if axis.times.grain == "month" else lead))
        line = replace(line, periods=(scale(start), scale(start.shifted(length))))
        line = replace(line, ending=found.ending or (lead == 1 and not dated))
    elif dated and found.grain == "clock" and not once_a(found.day, found.clock):
        line = replace(line, finer="day")
    elif axis.is_monthly and not once_a(found.months, found.clock):
        line = replace(line, finer="month")
    return replace(line, clocked=found.grain == "clock" or not once_a(found.day, found.clock))


def _by_date(axis: Places, own: Times, found: Times) -> Line | None:
    """If a day or a month has but one row, that is its row, whatever its clock."""
    if found.low is not None and found.high is not None:
        low, high = np.rint(found.low / DAY), np.rint(found.high / DAY)
        if np.all(found.high - found.low >= DAY):  # the place of a mean is the one in its period
            days = np.sort(own.day)
            first, last = np.searchsorted(days, low), np.searchsorted(days, high)
            if (last - first).max() <= 1:
                given = np.where(last > first, days[first.clip(max=len(days) - 1)], np.nan)
                return Line(own.day, given, whole=True, labels=True)
    if (axis.is_monthly or found.grain == "month") and once_a(found.months, found.clock):
        return Line(own.months, found.months, whole=True) if once_a(own.months, own.day) else None
    if not axis.is_monthly and once_a(found.day, found.clock):
        return Line(own.day, found.day, whole=True)
    return None


def _scale(own: Times, found: Times, zone: str | None) -> Callable[[Times], Array]:
    """Instants, if the zones are known. Dates, and times with no zone, meet by their clocks."""
    if zone and (own.offset is not None or found.offset is not None):
        return lambda times: times.zoned(zone).utc
    if own.offset is not None and found.offset is not None:
        return lambda times: times.utc
    if (own.is_local or found.is_local) and own.grain == found.grain == "clock":
        raise ValueError(
            f"of '{own.shown(0)}' and '{found.shown(0)}', only one has a zone;"
            " give that of the other in the reader, as in zone: UTC"
        )
    return lambda times: times.clock

"""An output's `coordinates`, and finding which cell a row of a table belongs to."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from hmwave.arrays import Array
from hmwave.fields import Axis
from hmwave.settings import Count, Positive, Section
from hmwave.tables import to_number

MOST_CELLS = 250_000
TOLERANCE = 1e-3  # of the gap between neighbours, so that rounded coordinates still match
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?")

Label = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, int | float) else v)]


def _places(labels: Sequence[str]) -> Array | None:
    """Labels as numbers, or dates as days since 1970; None if they are names."""
    numbers = [to_number(label) for label in labels]
    if None not in numbers:
        return np.array(numbers, dtype=float)
    if all(map(_DATE.fullmatch, labels)):
        return np.array(labels, dtype="datetime64[s]").astype(float) / 86400
    return None


def _is_date(label: str) -> bool:
    return bool(_DATE.fullmatch(label))


class Coordinate(Section):
    """The places along one axis: a list, or `from` and `to` with a `step` or a `count`."""

    values: list[Label] | None = None
    """Numbers, dates such as 2015-07-20, or names."""
    start: Label | None = Field(default=None, alias="from")
    to: Label | None = None
    step: Positive | None = None
    """By default 1, which for dates is a day."""
    count: Count | None = None
    period: Positive | None = None
    """For a cycle, such as 12 for months or 360 for longitudes."""
    location: dict[str, list[float]] = Field(default_factory=dict)
    """Where named sites are, such as {x: [...], y: [...]}."""
    file: str | None = None
    """A table whose column of this axis's name gives the values. `location` then lists columns."""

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
        names, counts = np.unique(labels, return_counts=True)
        if counts.max() > 1:
            raise ValueError(f"{names[counts.argmax()]} is given twice")
        if not all(label.isprintable() for label in labels.tolist()):
            raise ValueError("a value is one line of text")
        if self.period and positions.shape[1] != 1:
            raise ValueError("only numbers and dates can have a period")
        return self

    @cached_property
    def places(self) -> tuple[Array, Array]:
        """The labels, and the positions as in `Axis`."""
        labels = self._spaced() if self.values is None else self.values
        if self.values is not None and (self.start or self.to or self.step or self.count):
            raise ValueError("give either `values`, or `from` and `to`, not both")
        numbers = _places(labels)
        if numbers is not None and labels and not _is_date(labels[0]):
            labels = [f"{number + 0.0:.12g}" for number in numbers]
        if any(len(column) != len(labels) for column in self.location.values()):
            raise ValueError(f"each list in `location` needs {len(labels)} numbers, one a site")
        columns: list[Any] = list(self.location.values()) or ([] if numbers is None else [numbers])
        return np.array(labels, dtype=str), np.reshape(columns, (len(columns), len(labels))).T

    def _spaced(self) -> list[str]:
        if self.start is None or self.to is None:
            raise ValueError("expected a list of values, or both `from` and `to`")
        ends = _places([self.start, self.to])
        if ends is None or not -math.inf < ends[0] < ends[1] < math.inf:
            raise ValueError("`from` and `to` are two numbers or two dates, the lower first")
        if self.step and self.count:
            raise ValueError("give `step` or `count`, not both")
        count = self.count or (ends[1] - ends[0]) / (self.step or 1) + 1 + 1e-9
        if count >= MOST_CELLS + 1:
            raise ValueError(f"{count:,.0f} values; an output may have {MOST_CELLS:,}")
        step = (ends[1] - ends[0]) / max(count - 1, 1) if self.count else self.step or 1
        places = ends[0] + step * np.arange(int(count))
        if _is_date(self.start):
            moments = np.rint(places * 86400).astype("datetime64[s]")
            return np.datetime_as_string(moments, "s" if (places % 1).any() else "D").tolist()
        return [repr(place) for place in np.where(abs(places) < 1e-9 * step, 0, places).tolist()]

    def __eq__(self, other: object) -> bool:
        """Pydantic's own would also compare the cached arrays."""
        return isinstance(other, Coordinate) and self.model_dump() == other.model_dump()

    def axis(self, name: str) -> Axis:
        return Axis(name, *self.places, self.period or 0.0)

    @cached_property
    def _numbers(self) -> Array | None:
        return _places(self.places[0].tolist())

    def index(self, found: Array) -> Array:
        """Which place each of `found` is, or -1."""
        distinct, inverse = np.unique(found, return_inverse=True)
        own = self._numbers
        theirs = distinct if distinct.dtype == float else _places(distinct.tolist())
        if own is None or theirs is None:
            known = {label: index for index, label in enumerate(self.places[0].tolist())}
            texts = (v if isinstance(v, str) else f"{v:.12g}" for v in distinct.tolist())
            return np.array([known.get(text, -1) for text in texts], dtype=int)[inverse]
        order = np.argsort(own)
        line = own[order]
        nearest = np.searchsorted((line[1:] + line[:-1]) / 2, theirs)
        reach = TOLERANCE * np.diff(line).min(initial=max(abs(line).max(), 1e-300))
        return np.where(abs(line[nearest] - theirs) <= reach, order[nearest], -1)[inverse]


def shape_of(coordinates: Mapping[str, Coordinate]) -> tuple[int, ...]:
    return tuple(len(coordinate.places[0]) for coordinate in coordinates.values())


def cells_of(coordinates: Mapping[str, Coordinate], found: Mapping[str, Array]) -> Array:
    """The cell that each row's coordinates name, or -1."""
    indices = np.array([axis.index(found[name]) for name, axis in coordinates.items()])
    cells = np.ravel_multi_index(tuple(indices), shape_of(coordinates), mode="clip")
    return np.where((indices >= 0).all(axis=0), cells, -1)

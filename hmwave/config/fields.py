"""An output with `coordinates`: a series or a field."""

import base64
import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from hmwave import fields
from hmwave.arrays import Array
from hmwave.config.measurements import LIMIT, Measured
from hmwave.config.outputs import Output, Spread, check_range
from hmwave.emulation.settings import FieldEmulator
from hmwave.errors import suggestion
from hmwave.settings import Positive, Section
from hmwave.simulator.readers import Reading
from hmwave.simulator.readers.axes import MOST_CELLS, shape_of
from hmwave.simulator.readers.times.values import Span
from hmwave.tables import to_number

MOST_CORRELATED = 5000  # observations of one field whose errors are correlated
MOST_COLUMNS = 1_000_000


def flat(given: Any) -> Any:
    """Nested lists, such as a grid's rows, as one list. A lone value stands for every cell."""
    if isinstance(given, dict):
        raise ValueError("expected a list of values, or {file: TABLE}")
    if not isinstance(given, list):
        return [given]
    if not any(isinstance(item, list) for item in given):
        return given
    return [leaf for item in given for leaf in flat(item)]


def _scatter(observed: Any) -> float:
    """Twice the observations' sd: a smooth process shows only part of its own over one range."""
    values = np.array([to_number(str(value)) for value in flat(observed)], dtype=float)
    values = values[np.isfinite(values)]
    if len(values) < 3 or not np.ptp(values):
        raise ValueError("the discrepancy needs an `sd`, or 3 observations that differ")
    return 2 * float(values.std(ddof=1))


def pack(matrix: Array) -> str:
    """A symmetric matrix as text, so that the run file needs no other file."""
    return base64.b64encode(matrix[np.tril_indices(len(matrix))].astype("<f8").tobytes()).decode()


def _unpack(text: str, size: int) -> Array:
    matrix, lower = np.empty((size, size)), np.tril_indices(size)
    matrix[lower] = matrix.T[lower] = np.frombuffer(base64.b64decode(text), "<f8")
    return matrix


def _days(given: Any) -> Any:
    """Times are counted in days, so 6h is 0.25."""
    timed = isinstance(given, str) and to_number(given) is None
    return float(np.asarray(Span.of(given))) if timed else given


class Errors(Section):
    """The size of a field's errors, and how they are correlated. A bare value is short for `sd`."""

    sd: Annotated[list[Spread], BeforeValidator(flat)]
    """One for all cells or one for each, absolute or as a percentage; or a column of the
    observations' table."""
    length: dict[str, Annotated[Positive, BeforeValidator(_days)]] = Field(default_factory=dict)
    """The correlation length along each axis; errors are independent along the others."""
    kernel: Literal["exponential", "matern", "squared_exponential"] = "exponential"
    covariance: str | None = None
    """Instead of all these: a file with a matrix, a row for each observation or each cell."""
    correlation: str | None = None
    """Instead of `length`: a file with a matrix of correlations."""
    packed: str | None = None
    """The correlations that hmwave read from either file."""
    learn: bool = False
    """For a discrepancy: `calibrate` learns it. `sd` is then the most that it may be, by default
    twice the observations' own sd, and `length` is a guess."""

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        return given if isinstance(given, dict) else {"sd": given}

    @model_validator(mode="after")
    def _one_kind_of_correlation(self) -> Self:
        if self.packed and self.length:
            raise ValueError("give `length` or a matrix, not both")
        if self.packed and self.learn:
            raise ValueError("give `learn` or a matrix, not both")
        if "kernel" in self.model_fields_set and not (self.length or self.learn):
            raise ValueError("a kernel needs a `length`")
        return self

    def sizes(self, observed: Array) -> Array:
        shares = np.array([isinstance(sd, str) for sd in self.sd])
        amounts = np.array([float(sd[:-1]) / 100 if isinstance(sd, str) else sd for sd in self.sd])
        return np.where(np.isnan(observed), 0, amounts * np.where(shares, abs(observed), 1))


class Driver(Section):
    """One forcing input. A bare list is short for `values`."""

    values: list[float]
    """One for each time; each drives the step that ends there."""
    file: str | None = None
    """Instead: a table with a column of the forcing's name, and one of times."""
    sd: Annotated[list[Spread], BeforeValidator(flat)] = Field(default=[0.0])
    """Of independent errors in the values: one for all times, or one for each."""

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        return {"values": given} if isinstance(given, list) else given

    def forcing(self, name: str) -> fields.Forcing:
        values = np.array(self.values)
        return fields.Forcing(name, values, Errors(sd=self.sd).sizes(values))


class FieldOutput(Reading):
    """With neither `observed` nor `range`, a field is emulated but not matched."""

    observed: Annotated[list[float | None], BeforeValidator(flat)] | None = None
    """A value for each cell, null at the gaps; or {file: TABLE}, with a row for each value."""
    limits: dict[int, str] = Field(default_factory=dict)
    """The cells, counted from 0, for which `observed` gave a detection limit such as <0.5."""
    sd: Errors | None = None
    """The observations' errors."""
    discrepancy: Errors | None = None
    """The model's own errors."""
    range: tuple[float | None, float | None] | None = None
    """[low, high] that every cell of a matching run lies in; null leaves a side open."""
    emulator: FieldEmulator | None = None
    """By default, what the `emulator` section says."""
    forcing: dict[str, Driver] | None = None
    """Marks a series as part of a dynamic model's state, and names the inputs that drive it."""

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, given: Any) -> Any:
        """`length: 3` is for every axis, and limits stand among the observations."""
        axes, given = given.get("coordinates"), dict(given)
        for key in ("sd", "discrepancy"):
            errors = given.get(key)
            lone = isinstance(errors, dict) and isinstance(errors.get("length"), str | int | float)
            if lone and isinstance(axes, dict):
                given[key] = errors | {"length": dict.fromkeys(axes, errors["length"])}
        if isinstance(given.get("observed"), list):
            cells = enumerate(observed := list(flat(given["observed"])))
            if limits := {at: c for at, c in cells if isinstance(c, str) and LIMIT.fullmatch(c)}:
                known = [None if at in limits else cell for at, cell in enumerate(observed)]
                given |= {"observed": known, "limits": limits}
        learned = given.get("discrepancy")
        if isinstance(learned, dict) and "learn" in learned and "sd" not in learned:
            given["discrepancy"] = learned | {"sd": _scatter(given.get("observed"))}
        return given

    @model_validator(mode="after")
    def _fits_its_coordinates(self) -> Self:
        if not self.coordinates:
            raise ValueError("`coordinates` needs an axis, such as day: {from: 1, to: 365}")
        if self.size > MOST_CELLS:
            raise ValueError(f"{self.size:,} cells; an output may have {MOST_CELLS:,}")
        lists: dict[str, list[Any]] = {}
        for key, errors in (("sd", self.sd), ("discrepancy", self.discrepancy)):
            lists |= {key: errors.sd} if errors and len(errors.sd) != 1 else {}
            for name in errors.length.keys() - self.coordinates.keys() if errors else ():
                raise ValueError(f"{key}: no axis '{name}'; {suggestion(name, self.coordinates)}")
        for name, driver in (self.forcing or {}).items():
            lists[f"forcing.{name}"] = driver.values
            lists |= {f"forcing.{name}.sd": driver.sd} if len(driver.sd) != 1 else {}
        lists |= {} if self.observed is None else {"observed": self.observed}
        for key, values in lists.items():
            if len(values) != self.size:
                raise ValueError(f"`{key}` has {len(values)} values, for {self.size} cells")
        for cell, limit in self.limits.items():
            if not (0 <= cell < self.size and (own := Measured.of(limit)) and own.side):
                raise ValueError(f"'{limit}' is not a limit such as <0.5, at one of the cells")
        self._check_target()
        self._check_steps()
        return self

    def _check_target(self) -> None:
        if self.sd and self.sd.learn:
            raise ValueError("`learn` belongs under `discrepancy`")
        if self.range is not None:
            if self.observed is not None or self.sd or self.discrepancy:
                raise ValueError("give either `observed` with its errors, or `range`, not both")
            check_range(self.range)
        elif self.observed is None:
            if self.sd or (self.discrepancy and self.discrepancy.learn):
                raise ValueError("`observed` is missing")
        elif not (self.sd or self.discrepancy):
            raise ValueError("`sd` is missing: how uncertain are the observations?")
        elif not len((own := self.field("", 0, "auto")).seen) and not self.limits:
            raise ValueError("every observation is a gap; leave `observed` out")
        elif len(exact := np.flatnonzero((self.target(1)[1:] == 0).all(axis=0))):
            cell = fields.cell_names("", own.axes)[exact[0]]
            raise ValueError(f"the standard deviation at {cell} is zero, which no run could match")
        elif own.correlated and len(own.seen) > MOST_CORRELATED:
            raise ValueError(
                f"{len(own.seen):,} observations; with correlated errors, a field may have "
                f"{MOST_CORRELATED:,}. Thin them, or average neighbours"
            )

    def _check_steps(self) -> None:
        state = self.forcing is not None or self.emulator == "recursive"
        if state and (len(self.axes) > 1 or not self.axes[0].even):
            raise ValueError("a dynamic model's state has one axis, which rises in equal steps")

    @property
    def size(self) -> int:
        return math.prod(shape_of(self.coordinates))

    @property
    def axes(self) -> tuple[fields.Axis, ...]:
        return tuple(coordinate.axis(name) for name, coordinate in self.coordinates.items())

    @property
    def _values(self) -> Array:
        return np.array(self.observed or [None] * self.size, dtype=float)

    def _covariance(self, errors: Errors | None) -> fields.Covariance:
        if errors is None:
            return fields.Covariance(np.zeros(self.size))
        sd = errors.sizes(self._values)
        given = _unpack(errors.packed, int(np.count_nonzero(sd))) if errors.packed else None
        return fields.Covariance(sd, self.axes, errors.kernel, errors.length, given)

    def field(self, name: str, first: int, emulator: str) -> fields.Field:
        return fields.Field(
            name, first + np.arange(self.size), self.axes, self._values,
            self._covariance(self.sd), self._covariance(self.discrepancy),
            self.emulator or emulator,
            None if self.forcing is None else tuple(d.forcing(n) for n, d in self.forcing.items()),
            bool(self.discrepancy and self.discrepancy.learn),
        )  # fmt: skip

    def target(self, cutoff: float) -> Array:
        """As `Output.target`, with a column for each cell."""
        if self.observed is None:
            same = Output(range=self.range).target(cutoff)
            return np.repeat(np.array(same)[:, None], self.size, axis=1)
        values, sides = self._values, np.full(self.size, "")
        for cell, limit in self.limits.items():
            values[cell], sides[cell] = Measured.of(limit) or (np.nan, "")
        sd = np.sqrt(sum(e.sizes(values) ** 2 for e in (self.sd, self.discrepancy) if e))
        sd = np.where(np.isnan(values), np.inf, sd)
        return np.array([np.nan_to_num(values), *(np.where(sides == s, np.inf, sd) for s in "<>")])


def check_together(outputs: dict[str, Output | FieldOutput]) -> None:
    gridded = {name: own for name, own in outputs.items() if isinstance(own, FieldOutput)}
    if (cells := sum(output.size for output in gridded.values())) > MOST_COLUMNS:
        raise ValueError(f"{cells:,} cells in all; a study may have {MOST_COLUMNS:,}")
    for name in outputs:
        own = gridded.get(stem := name.partition("[")[0])
        if own and stem != name and name in fields.cell_names(stem, own.axes):
            raise ValueError(f"'{name}' is also the name of a cell of '{stem}'")
    drivers: dict[tuple[str, ...], Driver] = {}
    for name, output in gridded.items():
        for key, driver in (output.forcing or {}).items():
            if drivers.setdefault((key, *output.axes[0].labels), driver) != driver:
                raise ValueError(f"the forcing '{key}' of '{name}' differs from another state's")

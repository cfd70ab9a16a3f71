"""The `outputs` section: where each value comes from, and what it should be."""

import math
from typing import Annotated, Any, Self

from pydantic import PlainValidator, model_validator

from hmwave.config.measurements import Measured
from hmwave.simulator.readers import Reading


def _spread(given: Any) -> float | str:
    percent = isinstance(given, str) and given.endswith("%")
    try:
        amount = float(given[:-1] if percent else given)
    except (TypeError, ValueError):
        raise ValueError(f"expected a number or a percentage such as 5%, not '{given}'") from None
    if not 0 <= amount < math.inf:
        raise ValueError(f"a standard deviation must be positive and finite, not {given}")
    return f"{amount!r}%" if percent else amount


Spread = Annotated[float | str, PlainValidator(_spread, json_schema_input_type=float | str)]


def absolute(spread: float | str | None, reference: float) -> float:
    return abs(reference) * float(spread[:-1]) / 100 if isinstance(spread, str) else spread or 0.0


def check_range(ends: tuple[float | None, float | None]) -> None:
    low, high = ends
    if low is None and high is None:
        raise ValueError("the range is open on both sides; write {} to leave it unmatched")
    if low is not None and high is not None and low >= high:
        raise ValueError(f"the lower bound {low:g} is not below the upper bound {high:g}")


def _one_sided(given: dict[str, Any], limit: Measured) -> dict[str, Any]:
    """An observation such as <0.5 is a range, whose end is as uncertain as a value there."""
    spreads = (_spread(given[key]) for key in ("sd", "discrepancy") if given.get(key) is not None)
    sd = math.hypot(*(absolute(spread, limit.value) for spread in spreads))
    ends = (None, limit.value) if limit.side == "<" else (limit.value, None)
    return given | {"observed": None, "sd": None, "range": ends, "discrepancy": sd or None}


class Output(Reading):
    """With neither `observed` nor `range`, an output is emulated but not matched."""

    observed: float | None = None
    """The measured value, or a detection limit such as <0.5."""
    sd: Spread | None = None
    """The observation's standard deviation, absolute or as a percentage."""
    discrepancy: Spread | None = None
    """The standard deviation of the model's own error, absolute or as a percentage."""
    range: tuple[float | None, float | None] | None = None
    """[low, high] that a matching run lies in; null leaves a side open."""

    @model_validator(mode="before")
    @classmethod
    def _may_be_blank(cls, given: Any) -> Any:
        if isinstance(given, list | str):
            raise ValueError("expected {observed: VALUE, sd: SD}, {range: [LOW, HIGH]} or {}")
        if isinstance(given, dict) and isinstance(given.get("observed"), list):
            raise ValueError("a list of observations needs `coordinates`, such as {day: [1, 2, 3]}")
        limit = Measured.of(given.get("observed")) if isinstance(given, dict) else None
        if limit and limit.side and not given.get("range"):
            return _one_sided(given, limit)
        return given or {}

    @model_validator(mode="after")
    def _one_sound_target(self) -> Self:
        if self.range is not None:
            if self.observed is not None or self.sd is not None:
                raise ValueError("give either `observed` with `sd`, or `range`, not both")
            check_range(self.range)
        elif self.observed is None:
            if self.sd is not None:  # a discrepancy alone is for forecasts
                raise ValueError("`observed` is missing")
        elif self.sd is None and self.discrepancy is None:
            raise ValueError("`sd` is missing: how uncertain is the observation?")
        elif self.sd == 0 or not self.target(1)[1]:
            raise ValueError("the standard deviation is zero, which no run could match")
        return self

    def target(self, cutoff: float) -> tuple[float, float, float]:
        """The centre, and the sd below and above it. An interval's ends score `cutoff`."""
        if self.observed is not None:
            sd = math.hypot(*(absolute(s, self.observed) for s in (self.sd, self.discrepancy)))
            return self.observed, sd, sd
        low, high = self.range or (None, None)
        if low is not None and high is not None:
            centre = (low + high) / 2
            sd = math.hypot((high - low) / 2 / cutoff, absolute(self.discrepancy, centre))
            return centre, sd, sd
        if low is not None:
            return low, absolute(self.discrepancy, low), math.inf
        if high is not None:
            return high, math.inf, absolute(self.discrepancy, high)
        return 0.0, math.inf, math.inf

"""The `parameters` section: one prior each."""

import math
import re
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from hmwave.arrays import Value
from hmwave.settings import Positive, Section
from hmwave.space import Prior


def _ordered(bounds: tuple[Any, Any]) -> tuple[Any, Any]:
    low, high = bounds
    if low > high:
        raise ValueError(f"the lower bound {low:g} is above the upper bound {high:g}")
    if low == high:
        raise ValueError(f"both bounds are {low:g}; for a constant write {{fixed: {low:g}}}")
    return bounds


def _typed(text: Any) -> Any:
    """Text that is plainly a number or a boolean becomes one; `010` and `NO` stay text."""
    if not isinstance(text, str):
        if not isinstance(text, int | float):
            raise ValueError("expected a number, true, false or a word")
        return text
    if re.fullmatch(r"[-+]?(0|[1-9]\d*)", text):
        return int(text)
    if re.fullmatch(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?", text):
        return float(text)
    return {"true": True, "false": False, "True": True, "False": False}.get(text, text)


def _check_usable(prior: Prior) -> None:
    with np.errstate(all="ignore"):
        below, above = prior.kept
        width = np.ptp(prior.from_unit(np.array([0.0, 1.0])))
    if above - below <= 1e-9:
        raise ValueError("min and max leave none of this prior")
    if not np.isfinite(width):
        raise ValueError("this prior's ends are too far apart for floating point; narrow it")


Ordered = AfterValidator(_ordered)
Constant = Annotated[Value, BeforeValidator(_typed)]
Whole = Annotated[int, Field(ge=-(10**15), le=10**15)]


class Normal(Section):
    mean: float
    sd: Positive


class LogNormal(Section):
    median: Positive
    sd_log: Positive
    """The standard deviation of the natural logarithm."""


class Beta(Section):
    a: Positive
    b: Positive
    range: Annotated[tuple[float, float], Ordered] = (0, 1)


class Gamma(Section):
    shape: Positive
    scale: Positive


class Parameter(Section):
    """Exactly one kind of prior. `[low, high]` alone is short for `uniform`."""

    uniform: Annotated[tuple[float, float], Ordered] | None = None
    log_uniform: Annotated[tuple[Positive, Positive], Ordered] | None = None
    normal: Normal | None = None
    log_normal: LogNormal | None = None
    triangular: tuple[float, float, float] | None = None
    """[low, mode, high]"""
    beta: Beta | None = None
    gamma: Gamma | None = None
    integer: Annotated[tuple[Whole, Whole], Ordered] | None = None
    """[low, high], both included."""
    choice: Annotated[list[Constant], Field(min_length=2, max_length=100)] | None = None
    fixed: Constant | None = None
    min: float | None = None
    """Cuts a continuous prior off below."""
    max: float | None = None
    """Cuts a continuous prior off above."""

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        if given is None or isinstance(given, str):
            constant = f"for a constant, {{fixed: {given or 'VALUE'}}}"
            raise ValueError(f"expected [low, high] or a prior; {constant}")
        return {"uniform": given} if isinstance(given, list) else given

    @model_validator(mode="after")
    def _one_sound_prior(self) -> Self:
        known = [name for name in type(self).model_fields if name not in ("min", "max")]
        kinds = [name for name in known if getattr(self, name) is not None]
        if len(kinds) != 1:
            found = f"{' and '.join(kinds)} are both given; " if kinds else ""
            raise ValueError(f"{found}give [low, high], or one of: {', '.join(known)}")
        if kinds[0] in ("integer", "choice", "fixed") and (self.min, self.max) != (None, None):
            raise ValueError(f"min and max do not apply to {kinds[0]}")
        if self.choice and len(set(self.choice)) < len(self.choice):
            raise ValueError("a choice is listed twice")
        if self.triangular:
            low, mode, high = self.triangular
            if not low <= mode <= high or low == high:
                raise ValueError("triangular is [low, mode, high], in rising order")
        if self.min is not None and self.max is not None:
            _ordered((self.min, self.max))
        if self.fixed is None:
            _check_usable(self.prior())
        return self

    def prior(self) -> Prior:
        if self.choice:
            return Prior.integers(0, len(self.choice) - 1, tuple(self.choice))
        if self.integer:
            return Prior.integers(*self.integer)
        family, arguments, (low, high) = self._continuous()
        low = low if self.min is None else max(low, self.min)
        high = high if self.max is None else min(high, self.max)
        return Prior(family, arguments, low, high, log=bool(self.log_uniform or self.log_normal))

    def _continuous(self) -> tuple[str, tuple[float, ...], tuple[float, ...]]:
        """The family, its arguments and its support."""
        if self.log_uniform:
            return "uniform", tuple(map(math.log, self.log_uniform)), self.log_uniform
        if self.normal:
            return "normal", (self.normal.mean, self.normal.sd), (-math.inf, math.inf)
        if given := self.log_normal:
            return "normal", (math.log(given.median), given.sd_log), (0, math.inf)
        if self.triangular:
            return "triangular", self.triangular, self.triangular[::2]
        if self.beta:
            return "beta", (self.beta.a, self.beta.b, *self.beta.range), self.beta.range
        if self.gamma:
            return "gamma", (self.gamma.shape, self.gamma.scale), (0, math.inf)
        assert self.uniform
        return "uniform", self.uniform, self.uniform

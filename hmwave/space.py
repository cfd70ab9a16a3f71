"""The parameters and their priors, in three coordinate systems.

unit      each prior's quantile, where the prior is uniform: sampling happens here
values    the parameter's own units, a choice as its index: runs are stored so
features  logs of log-scaled values, a choice as indicators: emulators see these
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import special

from hmwave.arrays import Array, Value
from hmwave.errors import InputError
from hmwave.expressions import Expression

MOST_DRAWS = 20_000_000  # tried in search of points that obey the constraints
_TAIL = 1e-15  # keeps the quantiles of unbounded priors finite


def _triangle_cdf(x: Array, low: float, mode: float, high: float) -> Array:
    x, width = np.clip(x, low, high), high - low
    rising = (x - low) ** 2 / (width * (mode - low) or 1)
    return np.where(x < mode, rising, 1 - (high - x) ** 2 / (width * (high - mode) or 1))


def _triangle_quantile(p: Array, low: float, mode: float, high: float) -> Array:
    width = high - low
    rising = low + np.sqrt(p * width * (mode - low))
    falling = high - np.sqrt((1 - p) * width * (high - mode))
    return np.where(p < (mode - low) / width, rising, falling)


# Each family's distribution function and its inverse. SciPy's `stats` takes a second to import.
FAMILIES: dict[str, tuple[Callable[..., Array], Callable[..., Array]]] = {
    "uniform": (
        lambda x, low, high: np.clip((x - low) / (high - low), 0, 1),
        lambda p, low, high: low + p * (high - low),
    ),
    "normal": (
        lambda x, mean, sd: special.ndtr((x - mean) / sd),
        lambda p, mean, sd: mean + sd * special.ndtri(np.clip(p, _TAIL, 1 - _TAIL)),
    ),
    "triangular": (_triangle_cdf, _triangle_quantile),
    "beta": (
        lambda x, a, b, low, high: special.betainc(a, b, np.clip((x - low) / (high - low), 0, 1)),
        lambda p, a, b, low, high: low + (high - low) * special.betaincinv(a, b, p),
    ),
    "gamma": (
        lambda x, shape, scale: special.gammainc(shape, np.maximum(x, 0) / scale),
        lambda p, shape, scale: scale * special.gammaincinv(shape, np.minimum(p, 1 - _TAIL)),
    ),
}


@dataclass(frozen=True)
class Prior:
    """A distribution of the value (or with `log`, of its logarithm), cut off at two bounds."""

    family: str
    arguments: tuple[float, ...]
    low: float = -np.inf
    high: float = np.inf
    log: bool = False
    whole: bool = False  # rounded to an integer
    choices: tuple[Value, ...] = ()  # what the integers stand for

    @classmethod
    def integers(cls, low: int, high: int, choices: tuple[Value, ...] = ()) -> "Prior":
        return cls("uniform", (low - 0.5, high + 0.5), low, high, whole=True, choices=choices)

    def scaled(self, values: Array) -> Array:
        return np.log(np.maximum(values, 1e-300)) if self.log else values

    def _cdf(self, values: Array) -> Array:
        return FAMILIES[self.family][0](self.scaled(values), *self.arguments)

    @cached_property
    def kept(self) -> tuple[float, float]:
        """The quantiles of the uncut distribution at which the bounds lie."""
        below, above = (0, 1) if self.whole else self._cdf(np.array([self.low, self.high]))
        return float(below), float(above)

    def from_unit(self, unit: Array) -> Array:
        below, above = self.kept
        values = FAMILIES[self.family][1](below + unit * (above - below), *self.arguments)
        values = np.exp(values) if self.log else values
        return np.clip(np.rint(values) + 0.0 if self.whole else values, self.low, self.high)

    def to_unit(self, values: Array) -> Array:
        below, above = self.kept
        return np.clip((self._cdf(values) - below) / (above - below), 0, 1)

    def features(self, values: Array) -> Array:
        if len(self.choices) > 2:
            return 1.0 * (values[:, None] == np.arange(len(self.choices)))
        return self.scaled(values)[:, None]

    def typed(self, values: Array) -> Array:
        """The values as a user writes them: floats, integers or the choices themselves."""
        if self.choices:
            mixed = len({type(choice) for choice in self.choices}) > 1
            return np.array(self.choices, dtype=object if mixed else None)[values.astype(int)]
        return values.astype(np.int64) if self.whole else values


@dataclass(frozen=True)
class Space:
    priors: Mapping[str, Prior]  # the free parameters, in column order
    fixed: Mapping[str, Value] = field(default_factory=dict)
    constraints: tuple[Expression, ...] = ()

    @property
    def names(self) -> list[str]:
        return list(self.priors)

    @property
    def size(self) -> int:
        return len(self.priors)

    @property
    def feature_names(self) -> list[str]:
        """The parameter that each feature column comes from."""
        widths = [p.features(np.ones(1)).shape[1] for p in self.priors.values()]
        return list(np.repeat(self.names, widths))

    def _each(self, convert: Callable[[Prior, Array], Array], points: Array) -> Array:
        columns = zip(self.priors.values(), points.T, strict=True)
        return np.column_stack([convert(prior, column) for prior, column in columns])

    def from_unit(self, unit: Array) -> Array:
        return self._each(Prior.from_unit, unit)

    def to_unit(self, values: Array) -> Array:
        return self._each(Prior.to_unit, values)

    def features(self, values: Array) -> Array:
        return self._each(Prior.features, values)

    def columns(self, values: Array) -> dict[str, Array]:
        """A column for each parameter, fixed ones too, as users and simulators see them."""
        free = zip(self.priors.items(), values.T, strict=True)
        fixed = {name: np.full(len(values), value) for name, value in self.fixed.items()}
        return {name: prior.typed(column) for (name, prior), column in free} | fixed

    def obeys(self, values: Array) -> Array:
        """Which points satisfy every constraint."""
        allowed = np.ones(len(values), dtype=bool)
        if self.constraints:
            columns = self.columns(values)
            for constraint in self.constraints:
                allowed &= constraint.evaluate(columns)
        return allowed

    def supports(self, values: Array) -> Array:
        """Which points the prior allows: within the bounds, and obeying the constraints."""
        low, high = np.array([(p.low, p.high) for p in self.priors.values()]).T
        return ((values >= low) & (values <= high)).all(axis=1) & self.obeys(values)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Independent unit points from the constrained prior; repeats if those are very rare."""
        named = {name for constraint in self.constraints for name in constraint.names}
        bound = np.isin(self.names, list(named))
        if bound.any() and not bound.all():  # only these columns need the search
            priors = {name: prior for name, prior in self.priors.items() if name in named}
            unit = rng.random((count, self.size))
            unit[:, bound] = replace(self, priors=priors).draw(count, rng)
            return unit
        found, tried, block = [np.empty((0, self.size))], 0, count
        while sum(map(len, found)) < count and tried < MOST_DRAWS:
            unit = rng.random((block, self.size))
            found.append(unit[self.obeys(self.from_unit(unit))] if self.constraints else unit)
            tried, block = tried + block, min(2 * block, 200_000)
        unit = np.vstack(found)
        if len(unit) < min(count, 100):
            rules = "; ".join(constraint.text for constraint in self.constraints)
            raise InputError(
                f"constraints: only {len(unit)} of {tried:,} draws from the priors satisfy "
                f"'{rules}'. Correct them, narrow the priors, or use a derived value instead."
            )
        return np.resize(unit, (count, self.size))

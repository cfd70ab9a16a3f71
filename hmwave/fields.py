"""Outputs that are series or fields: where their cells lie, and how their errors go together."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from hmwave.arrays import Array

# Correlation as a function of distance over length.
CORRELATIONS: dict[str, Callable[[Array], Array]] = {
    "exponential": lambda r: np.exp(-r),
    "matern": lambda r: (1 + math.sqrt(5) * r + 5 * r**2 / 3) * np.exp(-math.sqrt(5) * r),
    "squared_exponential": lambda r: np.exp(-(r**2) / 2),
}


@dataclass(frozen=True)
class Axis:
    """One direction of a grid: times, latitudes, or sites."""

    name: str
    labels: Array  # (m,) text, as in column names
    positions: Array  # (m, r): numbers, days for dates, or sites' locations; r is 0 for bare names
    period: float = 0.0  # after which a cyclic axis repeats

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def ordered(self) -> bool:
        """Whether it is a line, along which a series can be drawn."""
        return self.positions.shape[1] == 1

    @property
    def even(self) -> bool:
        """Whether it rises in equal steps, as the time of a dynamic model does."""
        steps = np.diff(self.positions, axis=0)
        return bool(self.ordered and len(steps) and np.ptp(steps) < 1e-3 * steps.min())

    @property
    def points(self) -> Array:
        """`positions`, with a cycle bent into a circle so that every kernel stays valid."""
        if not self.period:
            return self.positions
        angle = 2 * np.pi * self.positions / self.period
        return np.hstack([np.cos(angle), np.sin(angle)]) * self.period / (2 * np.pi)

    def distances(self, a: Array, b: Array) -> Array:
        """Between the places with indices `a` and `b`. Different bare names are 1 apart."""
        if not self.positions.shape[1]:
            return (a[:, None] != b).astype(float)
        return np.sqrt(sum((column[a, None] - column[b]) ** 2 for column in self.points.T))


def cell_names(name: str, axes: tuple[Axis, ...]) -> list[str]:
    """Such as flow[3] or T[-45][7]. The last axis varies fastest."""
    parts = ([f"[{label}]" for label in axis.labels.tolist()] for axis in axes)
    return [name + "".join(cell) for cell in product(*parts)]


@dataclass(frozen=True)
class Covariance:
    """Of one kind of error over a field's cells. It is built only for the cells asked about."""

    sd: Array  # (cells,) zero where there is no observation
    axes: tuple[Axis, ...] = ()
    kernel: str = "exponential"
    lengths: Mapping[str, float] = field(default_factory=dict)  # other axes are independent
    given: Array | None = None  # or else the correlations between the cells whose sd is not zero

    @property
    def correlated(self) -> bool:
        return bool(self.lengths) or self.given is not None

    def matrix(self, cells: Array, others: Array | None = None) -> Array:
        """The covariance between these cells, which count from the field's first, and `others`."""
        others = cells if others is None else others
        return self.sd[cells, None] * self._correlation(cells, others) * self.sd[others]

    def _correlation(self, a: Array, b: Array) -> Array:
        if self.given is not None:
            row = np.cumsum(self.sd > 0) - 1
            return self.given[np.ix_(row[a], row[b])]
        if not self.lengths:
            return (a[:, None] == b).astype(float)
        shape, result = tuple(map(len, self.axes)), np.ones((len(a), len(b)))
        for axis, i, j in zip(self.axes, *map(np.unravel_index, (a, b), [shape] * 2), strict=True):
            if length := self.lengths.get(axis.name):
                result *= CORRELATIONS[self.kernel](axis.distances(i, j) / length)
            else:
                result *= i[:, None] == j
        return result


@dataclass(frozen=True)
class Forcing:
    """An input that changes along a series. Entry t drives the step that ends at time t."""

    name: str
    values: Array
    sd: Array  # of independent errors in the values


@dataclass(frozen=True)
class Field:
    """An output with coordinates. Its cells are in C order: the last axis varies fastest."""

    name: str
    columns: Array  # (cells,) where they are in `Runs.outputs`, `Targets` and `Prediction`
    axes: tuple[Axis, ...]
    observed: Array  # (cells,) NaN at the gaps
    error: Covariance  # of the observations
    discrepancy: Covariance  # of the model
    emulator: str = "auto"
    forcing: tuple[Forcing, ...] | None = None  # None unless it is part of a dynamic model's state
    learned: bool = False  # then `discrepancy` only bounds each cell: its correlation is unknown

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    @property
    def dynamic(self) -> bool:
        """Whether it is part of the state of a model whose single step can be emulated."""
        marked = self.emulator == "recursive" or (
            self.emulator == "auto" and self.forcing is not None
        )
        return marked and len(self.axes) == 1 and self.axes[0].even

    @property
    def seen(self) -> Array:
        """The cells that are observed."""
        return np.flatnonzero(np.isfinite(self.observed))

    @property
    def coordinates(self) -> Array:
        """Each cell's position, (cells, r): the axes' `positions` side by side."""
        indices = np.indices(self.shape).reshape(len(self.axes), -1)
        return np.hstack([axis.positions[i] for axis, i in zip(self.axes, indices, strict=True)])

    @property
    def correlated(self) -> bool:
        return self.error.correlated or self.discrepancy.correlated

    def covariance(self, cells: Array, others: Array | None = None) -> Array:
        """Observation error and discrepancy together."""
        return self.error.matrix(cells, others) + self.discrepancy.matrix(cells, others)

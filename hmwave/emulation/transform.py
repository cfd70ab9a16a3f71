"""Monotone changes of scale, under which outputs are easier to emulate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hmwave.arrays import Array

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)


@dataclass(frozen=True)
class Transform:
    """For each column, Box-Cox of u = (y - zero) / unit: (u^power - 1) / power.

    It goes on as a straight line where u is beyond `low` and `high`. That makes it invertible
    everywhere, so a target or a prediction far outside the runs' values still has a meaning.
    """

    power: Array  # (k,), like the rest
    zero: Array
    unit: Array
    low: Array
    high: Array

    @classmethod
    def covering(
        cls,
        low: Array,
        high: Array,
        power: float = 1.0,
        shift: float = 0.0,
        least: Array | float = 0,
    ) -> "Transform":
        """Curved from `low` to `high`, about zero if they are positive. The pole lies exp(shift)
        times as far below `low` as that, and at `least` so far."""
        span = np.where(high > low, high - low, np.where(low != 0, np.abs(low), 1))
        gap = np.where(low > 0, np.minimum(low, 20 * span), span / 2) * np.exp(shift)
        gap = np.maximum(gap, np.maximum(least, 1e-12 * span)) if power != 1 else span
        unit, power = np.sqrt(gap) * np.sqrt(gap + span), power if abs(power) > 1e-6 else 1e-6
        return cls(np.full(len(low), power), low - gap, unit, gap / unit, (gap + span) / unit)

    @classmethod
    def gathered(cls, parts: Sequence["Transform"], columns: Sequence[Array]) -> "Transform":
        """One for all columns, from one for each set of them."""
        return cls(*np.hstack([part._table for part in parts])[:, np.argsort(np.hstack(columns))])

    @cached_property
    def _table(self) -> Array:
        return np.array([self.power, self.zero, self.unit, self.low, self.high])

    @cached_property
    def straight(self) -> bool:
        return bool((self.power == 1).all())

    def __getitem__(self, columns: Array) -> "Transform":
        return Transform(*self._table[:, columns])

    def _curve(self, u: Array) -> Array:
        return np.expm1(self.power * np.log(u)) / self.power

    def __call__(self, y: Array) -> Array:
        u = (y - self.zero) / self.unit
        if self.straight:
            return u - 1
        inner = np.clip(u, self.low, self.high)
        curve = self._curve(inner)
        return curve + (u - inner) * inner ** (self.power - 1)

    def slope(self, y: Array) -> Array:
        if self.straight:
            return np.broadcast_to(1 / self.unit, y.shape)
        inner = np.clip((y - self.zero) / self.unit, self.low, self.high)
        return inner ** (self.power - 1) / self.unit

    def inverse(self, w: Array) -> Array:
        if self.straight:
            return self.zero + self.unit * (w + 1)
        within = np.clip(w, self._curve(self.low), self._curve(self.high))
        inner = np.exp(np.log1p(np.maximum(self.power * within, 1e-16 - 1)) / self.power)
        return self.zero + self.unit * (inner + (w - within) * inner ** (1 - self.power))

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The mean and variance of y, when the transformed value is normal with these."""
        if self.straight:
            return self.inverse(mean), variance * self.unit**2
        middle, sd = self.inverse(mean), np.sqrt(variance)
        first, second = np.zeros((2, *mean.shape))
        for node, weight in zip(_NODES, _WEIGHTS / _WEIGHTS.sum(), strict=True):
            gap = self.inverse(mean + node * sd) - middle
            first, second = first + weight * gap, second + weight * gap**2
        return middle + first, np.maximum(second - first**2, 0)

"""Monotone changes of an output's scale, under which it is easier to emulate."""

from dataclasses import dataclass

import numpy as np

from hmwave.arrays import Array

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)


@dataclass(frozen=True)
class Warp:
    """Box-Cox of (y - zero) / unit, continued as a straight line beyond `low` and `high`.

    The straight ends make it defined and invertible everywhere, so that a target or a prediction
    far outside the runs' values is still meaningful. A negative `unit` mirrors it.
    """

    power: float = 1.0
    zero: float = -1.0
    unit: float = 1.0
    low: float = 1.0  # both on the scale of (y - zero) / unit
    high: float = 1.0

    def _curve(self, u: Array) -> Array:
        logs = np.log(u)
        return logs if abs(self.power) < 1e-9 else np.expm1(self.power * logs) / self.power

    def __call__(self, y: Array) -> Array:
        u = (y - self.zero) / self.unit
        inner = np.clip(u, self.low, self.high)
        return np.sign(self.unit) * (self._curve(inner) + (u - inner) * inner ** (self.power - 1))

    def slope(self, y: Array) -> Array:
        inner = np.clip((y - self.zero) / self.unit, self.low, self.high)
        return inner ** (self.power - 1) / abs(self.unit)

    def inverse(self, w: Array) -> Array:
        w = np.sign(self.unit) * w
        bent = np.clip(w, *self._curve(np.array([self.low, self.high])))
        logs = bent if abs(self.power) < 1e-9 else np.log1p(self.power * bent) / self.power
        inner = np.exp(logs)
        return self.zero + self.unit * (inner + (w - bent) * inner ** (1 - self.power))

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The mean and variance of y, when the warped value is normal with these."""
        values = self.inverse(mean[..., None] + np.sqrt(variance)[..., None] * _NODES)
        weights = _WEIGHTS / _WEIGHTS.sum()
        centre = values @ weights
        return centre, (values - centre[..., None]) ** 2 @ weights

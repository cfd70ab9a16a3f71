"""Monotone changes of scale, under which an output is easier to emulate."""

from dataclasses import dataclass

import numpy as np

from hmwave.arrays import Array

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)


def bent(z: Array, bend: Array) -> Array:
    """(exp(bend z) - 1) / bend: stretches the end of an input over which the output is lively."""
    if not bend.any():
        return z
    bend = np.where(np.abs(bend) < 1e-6, 1e-6, bend)
    return np.expm1(np.clip(z, -20, 20) * bend) / bend


@dataclass(frozen=True)
class Warp:
    """Box-Cox of (y - zero) / unit, continued as a straight line beyond `low` and `high`.

    The straight ends make it defined and invertible everywhere, so that a target or a prediction
    far outside the runs' values is still meaningful.
    """

    power: float = 1.0
    zero: float = -1.0  # the defaults leave values as they are
    unit: float = 1.0
    low: float = 1.0  # both on the scale of (y - zero) / unit
    high: float = 1.0

    @classmethod
    def covering(cls, y: Array, power: float, shift: float = 0.0) -> "Warp":
        """Curved over the values `y`, about zero if they are positive; `shift` moves that."""
        low, high = float(y.min()), float(y.max())
        gap = min(low, 20 * (high - low)) if low > 0 else (high - low) / 2
        zero = low - max(gap * float(np.exp(shift)), 1e-30 * (high - low))
        unit = float(np.exp(np.log(y - zero).mean()))
        return cls(power, zero, unit, (low - zero) / unit, (high - zero) / unit)

    def _curve(self, u: Array) -> Array:
        logs = np.log(u)
        return logs if abs(self.power) < 1e-9 else np.expm1(self.power * logs) / self.power

    def __call__(self, y: Array) -> Array:
        u = (y - self.zero) / self.unit
        inner = np.clip(u, self.low, self.high)
        return self._curve(inner) + (u - inner) * inner ** (self.power - 1)

    def slope(self, y: Array) -> Array:
        inner = np.clip((y - self.zero) / self.unit, self.low, self.high)
        return inner ** (self.power - 1) / self.unit

    def inverse(self, w: Array) -> Array:
        within = np.clip(w, *self._curve(np.array([self.low, self.high])))
        logs = within if abs(self.power) < 1e-9 else np.log1p(self.power * within) / self.power
        inner = np.exp(logs)
        return self.zero + self.unit * (inner + (w - within) * inner ** (1 - self.power))

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The mean and variance of y, when the warped value is normal with these."""
        values = self.inverse(mean[..., None] + np.sqrt(variance)[..., None] * _NODES)
        weights = _WEIGHTS / _WEIGHTS.sum()
        centre = values @ weights
        return centre, (values - centre[..., None]) ** 2 @ weights

"""What every emulator of many outputs offers, and the scale that they work on."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hmwave.arrays import Array
from hmwave.emulators.fitting import Fitted
from hmwave.emulators.gp import GP
from hmwave.prediction import Prediction

STRAIGHT = 1e6  # a knee this many times the values leaves them as they are
WIDEST = 4.0  # variance on the log scale; past it, moments say only "unknown"


class Multivariate(Protocol):
    """Results are (points, cells), where `cells` index the outputs that it was fitted to."""

    @property
    def gps(self) -> tuple[GP, ...]:
        """The scalar GPs that it is made of."""

    def predict(self, x: Array, cells: Array) -> Prediction: ...

    def leave_one_out(self, cells: Array) -> Prediction:
        """Each of its runs, as the others predict it."""


def repeatable(mean: Array, variance: Array) -> Prediction:
    return Prediction(mean, variance, np.broadcast_to(0.0, mean.shape))


def overfitting(fitted: Fitted) -> float:
    """The factor on variances for hyperparameters that were learned from the same runs."""
    return (1 + 3 * fitted.numbers / len(fitted.gp.x)) ** 2


@dataclass(frozen=True)
class Stretch:
    """knee asinh(y / knee) for each cell: linear below the knee, and logarithmic above it."""

    knee: Array

    @classmethod
    def straight(cls, y: Array) -> "Stretch":
        return cls(np.full(y.shape[1], np.inf))

    @classmethod
    def logarithmic(cls, y: Array) -> "Stretch":
        """Cells that change sign stay as they are."""
        sizes = abs(y[:: max(len(y) // 100, 1)] if y.shape[1] > 1 else y)
        largest = np.where(sizes.max(axis=0) > 0, sizes.max(axis=0), 1)
        knee = np.maximum(0.3 * np.quantile(sizes, 0.1, axis=0), 1e-4 * largest)
        signed = (y.min(axis=0) < 0) & (y.max(axis=0) > 0)
        return cls(np.where(signed, STRAIGHT * largest, knee))

    @property
    def curved(self) -> bool:
        return bool(np.isfinite(self.knee[:1]).any())

    def __getitem__(self, cells: Array) -> "Stretch":
        return Stretch(self.knee[cells])

    def __call__(self, y: Array) -> Array:
        return self.knee * np.arcsinh(y / self.knee) if self.curved else y

    def slope(self, y: Array) -> Array:
        return 1 / np.hypot(1, y / self.knee)

    def inverse(self, w: Array) -> Array:
        return self.knee * np.sinh(np.clip(w / self.knee, -100, 100)) if self.curved else w

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Of y, when the stretched value is normal with these."""
        if not self.curved:
            return mean, variance
        centre, spread = self.inverse(mean), np.minimum(variance / self.knee**2, WIDEST)
        # knee^2 cosh(2 mean / knee), through the centre
        wave = self.knee**2 + 2 * centre**2
        return (
            centre * np.exp(spread / 2),
            np.expm1(spread) * (np.exp(spread) * wave + self.knee**2) / 2,
        )

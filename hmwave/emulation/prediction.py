"""What an emulator says, and what every emulator offers."""

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from hmwave.arrays import Array
from hmwave.emulation.transform import Transform


@dataclass(frozen=True)
class Prediction:
    """A normal distribution of the outputs at each point. Arrays are (points, outputs), and NaN
    where nothing is known.

    The emulator's error and the simulator's noise each have a variance at every point, and a
    correlation A A' + diagonal, whose axes A (outputs, r) are the same at all points.
    """

    mean: Array
    variance: Array  # of the emulator's error: more runs would shrink it
    noise: Array  # a stochastic simulator's own variance: more runs would not
    error_axes: Array = field(default_factory=lambda: np.empty((0, 0)))
    noise_axes: Array = field(default_factory=lambda: np.empty((0, 0)))
    transform: Transform | None = None  # the scale that all this is on, unless the outputs' own
    noise_error: float = 0.0  # the variance of the log of `noise`, which is itself estimated
    noise_tails: float = 1.0  # how much further than a normal's the noise reaches, in variance
    log_weight: Array | float = 0.0  # (points,) of this branch, if it is one of a mixture

    @classmethod
    def repeatable(cls, mean: Array, variance: Array) -> "Prediction":
        return cls(mean, variance, np.broadcast_to(0.0, mean.shape))

    @property
    def noisy(self) -> bool:
        return any(self.noise.strides) and bool(np.any(self.noise > 0))

    def columns(self, which: Array) -> "Prediction":
        mean = self.mean[:, which]
        return replace(
            self,
            mean=mean,
            variance=self.variance[:, which],
            noise=self.noise[:, which] if self.noisy else np.broadcast_to(0.0, mean.shape),
            error_axes=self.error_axes[which] if self.error_axes.size else self.error_axes,
            noise_axes=self.noise_axes[which] if self.noise_axes.size else self.noise_axes,
            transform=self.transform and self.transform[which],
        )

    def in_own_units(self) -> "Prediction":
        """With the same means and variances as the outputs themselves have."""
        if self.transform is None:
            return self
        mean, variance = self.transform.moments(self.mean, self.variance)
        if not self.noisy:
            return replace(self, mean=mean, variance=variance, transform=None)
        mean, total = self.transform.moments(self.mean, self.variance + self.noise)
        noise = np.maximum(total - variance, 0)
        return replace(self, mean=mean, variance=variance, noise=noise, transform=None)


def correlated(axes: Array, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Rows of standard normals, whose correlation is axes axes' + diagonal."""
    own = rng.standard_normal(shape)
    if not axes.size:
        return own
    shared = rng.standard_normal((shape[0], axes.shape[1])) @ axes.T
    return shared + own * np.sqrt(1 - np.sum(axes**2, axis=1))


class Emulator(Protocol):
    """Fitted to a `TrainingSet`, whose columns `columns` index. Points are features."""

    def predict(self, x: Array, columns: Array) -> Prediction: ...

    def held_out(self, columns: Array) -> Prediction:
        """Each training point, as predicted without the runs made there."""

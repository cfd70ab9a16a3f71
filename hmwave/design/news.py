"""What runs that are planned, but not yet made, will teach.

A run's result is unknown, but its effect on an emulator's variance is not. The pilot GP stands for
the emulators, and the doubt about a point is taken to fall in step with its sd.
"""

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.criteria.fit import Fit

ROUNDING = 1e-4


class News:
    """About the points `x`, each of which may also be run."""

    def __init__(self, fit: Fit, x: Array, power: float = 1.0) -> None:
        assert fit.pilot
        found, gp, covariance = fit.assess(x), fit.pilot, fit.pilot.covariance(x, x)
        self.works = np.exp(found.log_works)
        chance = np.exp(np.clip(found.score + found.log_works, -30, 0))
        self.doubt = (special.entr(chance) + special.entr(1 - chance)) ** power
        # Scaled to the typical variance, so that single precision will do.
        typical = max(float(covariance.diagonal().mean()), 1e-10)
        self.covariance = (covariance / typical).astype(np.float32)
        # A new point's error is taken to be like that of the points nearest the targets.
        self.noise = float(np.median(gp.noise[: max(len(gp.x) // 10, 1)])) / typical + ROUNDING
        self.start = self._variance

    @property
    def _variance(self) -> Array:
        return np.maximum(self.covariance.diagonal(), 0) + ROUNDING

    @property
    def left(self) -> Array:
        """The doubt that is expected to remain at each point."""
        return self.doubt * np.sqrt(self._variance / self.start)

    def gains(self, effort: Array | float = 1.0) -> Array:
        """The fall in all of that from running each point, to first order. `effort` is the number
        of replicates there, over the usual number."""
        weights = (self.left / self._variance).astype(np.float32)
        return weights @ np.square(self.covariance) / (self._variance + self.noise / effort)

    def add(self, index: int, effort: float = 1.0) -> None:
        sd = np.sqrt(self._variance).astype(np.float32)
        column = self.covariance[index] / np.float32(np.sqrt(sd[index] ** 2 + self.noise / effort))
        column = np.clip(column, -sd, sd)
        self.covariance -= np.outer(column, column)

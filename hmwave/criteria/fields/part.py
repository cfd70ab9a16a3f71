"""Many outputs of one emulator, with their targets."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.criteria.base import Part
from hmwave.criteria.fields.joint import Joint
from hmwave.criteria.fields.model import Model
from hmwave.prediction import Prediction

BLOCK = 1_000_000  # values predicted at a time
CACHED = 30_000  # values scored at a time


def in_blocks(task: Callable[[Array], Array], x: Array, width: int) -> Array:
    step = max(BLOCK // max(width, 1), 50)
    return np.concatenate([task(x[start : start + step]) for start in range(0, len(x) or 1, step)])


@dataclass(frozen=True)
class Unjudged:
    """A `Part` that only predicts. One column of zeros stands for all its scores."""

    columns: Array
    cells: Array
    model: Model | None = None  # without one, nothing is known

    def predict(self, x: Array) -> Prediction:
        if self.model is None:
            return Prediction(*np.full((3, len(x), len(self.cells)), np.nan))
        own, stretch = self.model.predict(x, self.cells), self.model.stretch[self.cells]
        if not stretch.curved:
            return own
        mean, variance = stretch.moments(own.mean, own.variance + own.noise)
        share = own.noise / (own.variance + own.noise + 1e-300)
        return Prediction(mean, variance * (1 - share), variance * share)

    def scores(self, x: Array, floor: Array) -> Array:
        return np.zeros((len(x), 1))

    def log_chances(self, x: Array) -> Array:
        return np.zeros((len(x), 1))

    def log_likelihood(self, x: Array) -> Array:
        return np.zeros(len(x))


@dataclass(frozen=True)
class Cells:
    """A `Part`. As in a `Band`, the ends of each target's interval are on the model's scale."""

    columns: Array
    cells: Array
    model: Model
    centre: Array
    below: Array
    above: Array
    doubt: Array  # variance from a pattern that the runs lack
    observed: Array  # which cells `joint` covers; the others have intervals or limits
    cutoff: float
    rank: int
    joint: Joint | None = None

    def predict(self, x: Array) -> Prediction:
        return Unjudged(self.columns, self.cells, self.model).predict(x)

    def stretched(self, x: Array, cells: Array) -> tuple[Array, Array]:
        """The mean, and the variance from the emulator and from uncertain forcing."""
        own = self.model.predict(x, cells)
        return own.mean, own.variance + own.noise if any(own.noise.strides) else own.variance

    def scored(self, mean: Array, variance: Array) -> Array:
        """Implausibilities, written over `mean`: this is where a large study spends its time."""
        below, above = (side**2 + self.doubt + 1e-300 for side in (self.below, self.above))
        step, even = max(CACHED // len(self.cells), 1), np.array_equal(below, above)
        for start in range(0, len(mean), step):
            gap = mean[start : start + step]
            gap -= self.centre
            total = variance[start : start + step] + (
                below if even else np.where(gap < 0, below, above)
            )
            np.divide(np.abs(gap, out=gap), np.sqrt(total, out=total), out=gap)
        return mean

    def scores(self, x: Array, floor: Array) -> Array:
        return in_blocks(lambda x: self.scored(*self.stretched(x, self.cells)), x, len(self.cells))

    def log_chances(self, x: Array, among: Array | None = None) -> Array:
        """Neighbours' errors go together, so only the closest calls on either side count."""
        own = slice(None) if among is None else among
        low, high = self.centre - self.cutoff * self.below, self.centre + self.cutoff * self.above
        cells, count = self.cells[own], min(self.rank, len(self.cells[own]))

        def chances(x: Array) -> Array:
            found = self.model.predict(x, cells)
            sd = np.sqrt(found.variance + self.doubt[own] + 1e-300)
            spare = self.cutoff * np.sqrt(found.noise) if any(found.noise.strides) else 0
            sides = ((found.mean - low[own] + spare) / sd, (high[own] - found.mean + spare) / sd)
            return np.hstack([np.partition(side, count - 1, axis=1)[:, :count] for side in sides])

        return special.log_ndtr(np.maximum(in_blocks(chances, x, len(cells)), -1e100))

    def log_likelihood(self, x: Array) -> Array:
        logs, joint = np.zeros(len(x)), self.joint
        if joint:
            logs += in_blocks(
                lambda x: joint.log_density(*self.stretched(x, joint.cells)), x, len(joint.cells)
            )
        if not self.observed.all():
            logs += self.log_chances(x, ~self.observed).sum(axis=1)
        return logs


@dataclass(frozen=True)
class Counted:
    """A `Part` whose observations are counted already, in a correlated field's likelihood."""

    part: Part

    @property
    def columns(self) -> Array:
        return self.part.columns

    def predict(self, x: Array) -> Prediction:
        return self.part.predict(x)

    def scores(self, x: Array, floor: Array) -> Array:
        return self.part.scores(x, floor)

    def log_chances(self, x: Array) -> Array:
        return self.part.log_chances(x)

    def log_likelihood(self, x: Array) -> Array:
        return np.zeros(len(x))

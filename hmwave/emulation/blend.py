"""Emulators of different kinds, each trusted where its held-out errors say that it is good."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hmwave.arrays import Array
from hmwave.emulation.calibration import calibrate
from hmwave.emulation.prediction import Emulator, Prediction
from hmwave.emulation.training import TrainingSet

SHARPNESS = 1.5
# In `loss`. A member goes if it gains the blend less than the first, and is worse by the second.
LEAST_GAIN, OUTCLASSED = 0.05, 0.3


@dataclass(frozen=True)
class Blend:
    """Weights are precisions. The members' disagreement adds to the variance."""

    members: tuple[Emulator, ...]

    def predict(self, x: Array, columns: Array) -> Prediction:
        return _blended([member.predict(x, columns) for member in self.members])

    def held_out(self, columns: Array) -> Prediction:
        return _blended([member.held_out(columns) for member in self.members])


def _weights(parts: Sequence[Prediction]) -> Array:
    variances = np.array([part.variance for part in parts])
    precisions = (variances.min(axis=0) / variances) ** SHARPNESS
    return precisions / precisions.sum(axis=0)


def _blended(parts: Sequence[Prediction]) -> Prediction:
    weights, means = _weights(parts), np.array([part.mean for part in parts])
    mean = (weights * means).sum(axis=0)
    spread = (weights * (means - mean) ** 2).sum(axis=0)
    return Prediction.repeatable(
        mean, (weights * [part.variance for part in parts]).sum(axis=0) + spread
    )


def blend(emulators: Sequence[Emulator], training: TrainingSet) -> Emulator:
    """A member stays only if the blend's held-out errors would be larger without it."""
    members, columns = [calibrate(own, training) for own in emulators], np.arange(training.size)
    held = [member.held_out(columns) for member in members]
    alone = [loss(own, training) for own in held]
    if min(alone) < loss(_blended(held), training) + LEAST_GAIN and np.ptp(alone) > OUTCLASSED:
        return emulators[int(np.argmin(alone))]
    return Blend(tuple(members))


def loss(held: Prediction, training: TrainingSet) -> float:
    """The mean log of the worst held-out error at a point, in tolerances."""
    errors = np.nan_to_num(np.abs(held.mean - training.y)) / training.tolerance
    return float(np.average(np.log1p(errors.max(axis=1)), weights=training.relevance))

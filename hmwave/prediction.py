"""What an emulator says about outputs."""

from dataclasses import dataclass
from typing import Protocol

from hmwave.arrays import Array


@dataclass(frozen=True)
class Prediction:
    """Arrays of shape (points, outputs), in the outputs' own units; NaN where nothing is known."""

    mean: Array
    variance: Array  # the emulator's error: more runs would shrink it
    noise: Array  # a stochastic simulator's own variance: more runs would not


class Emulator(Protocol):
    def predict(self, x: Array) -> Prediction:
        """Every output at the rows of `x`, which are features (see `Space.features`)."""

"""A way of emulating a group of outputs, as the config names it."""

from collections.abc import Callable
from dataclasses import dataclass

from hmwave.emulation.prediction import Emulator
from hmwave.emulation.training import TrainingSet


@dataclass(frozen=True)
class Kind:
    fit: Callable[[TrainingSet], Emulator | None]  # None if it does not suit these outputs
    words: str  # complete "emulated by ..."
    reaches: bool = False  # whether it also predicts cells that no run has

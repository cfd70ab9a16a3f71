"""Getting outputs out of a finished run: an output's `read`, `valid` and `missing` keys."""

from hmwave.simulator.readers.functions import formula
from hmwave.simulator.readers.outputs import read_outputs, screen
from hmwave.simulator.readers.settings import Read, Reading

__all__ = ["Read", "Reading", "formula", "read_outputs", "screen"]

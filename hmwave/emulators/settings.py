"""The config's `emulator` section."""

from typing import Literal

from hmwave.settings import Section


class EmulatorSettings(Section):
    kernel: Literal["rational_quadratic", "matern", "squared_exponential"] = "rational_quadratic"
    transform: Literal["auto", "none"] = "auto"
    """Whether outputs are emulated on a scale learned from the runs."""

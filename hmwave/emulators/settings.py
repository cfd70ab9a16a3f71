"""The config's `emulator` section."""

from typing import Literal

from hmwave.settings import Section

FieldEmulator = Literal[
    "auto", "independent", "components", "outer_product", "separable", "recursive"
]


class EmulatorSettings(Section):
    kernel: Literal["rational_quadratic", "matern", "squared_exponential"] = "rational_quadratic"
    transform: Literal["auto", "none"] = "auto"
    """Whether outputs are emulated on a scale learned from the runs."""
    fields: FieldEmulator = "auto"
    """How series, fields and large sets of plain outputs are emulated."""

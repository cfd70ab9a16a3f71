"""The config's `emulator` section, and the emulators by name."""

from typing import TYPE_CHECKING, Literal

from hmwave.settings import Section

# Where each `Kind` is. They are loaded when used, so that reading a config stays quick.
EMULATORS = {
    "auto": "hmwave.emulation.automatic:AUTOMATIC",
    "independent": "hmwave.emulation.chained:INDEPENDENT",
    "network": "hmwave.emulation.network:NETWORK",
    "components": "hmwave.emulation.low_rank:COMPONENTS",
    "outer_product": "hmwave.emulation.outer_fitting:OUTER_PRODUCT",
    "separable": "hmwave.emulation.outer_fitting:SEPARABLE",
    "recursive": "hmwave.emulation.recursive:RECURSIVE",
}
if TYPE_CHECKING:
    FieldEmulator = str
else:
    FieldEmulator = Literal[tuple(EMULATORS)]


class EmulatorSettings(Section):
    kernel: Literal["rational_quadratic", "matern", "squared_exponential"] = "rational_quadratic"
    transform: Literal["auto", "none"] = "auto"
    """Whether outputs are emulated on a scale learned from the runs."""
    fields: FieldEmulator = "auto"
    """How series, fields and large sets of plain outputs are emulated."""

"""The config's `waves` section."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from hmwave.settings import Section

MOST_WAVE_RUNS = 1_000_000

# Where each `Design` is. They are loaded when used, so that reading a config stays quick.
DESIGNS = {
    "auto": "hmwave.design.learning:AUTOMATIC",
    "maximin": "hmwave.design.filling:MAXIMIN",
    "entropy": "hmwave.design.learning:ENTROPY",
    "expected_entropy": "hmwave.design.learning:EXPECTED_ENTROPY",
    "matches": "hmwave.design.seeking:MATCHES",
    "peak_and_edge": "hmwave.design.peak_and_edge:PEAK_AND_EDGE",
    "resampling": "hmwave.design.resampling:RESAMPLING",
    "expected_improvement": "hmwave.design.optimising:EXPECTED_IMPROVEMENT",
    "lower_confidence_bound": "hmwave.design.optimising:LOWER_CONFIDENCE_BOUND",
}
FirstDesign = Literal["latin_hypercube", "sobol"]
if TYPE_CHECKING:
    LaterDesign = str
else:
    LaterDesign = Literal[tuple(DESIGNS)]


class Waves(Section):
    runs: Annotated[int, Field(ge=1, le=MOST_WAVE_RUNS)] | None = None
    """Design points a wave. Default: 5 for each free parameter, and at least 15."""
    revise: bool = True
    """false gives nested waves, in which a cut is never undone."""
    first_design: FirstDesign = "latin_hypercube"
    design: LaterDesign = "auto"
    replication: Literal["equal", "adaptive"] = "equal"
    """`adaptive` shares a wave's runs between new points and more replicates of old ones."""

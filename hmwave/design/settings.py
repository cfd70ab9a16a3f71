"""The config's `waves` section."""

from typing import Annotated, Literal

from pydantic import Field

from hmwave.settings import Section

MOST_WAVE_RUNS = 1_000_000

FirstDesign = Literal["latin_hypercube", "sobol"]
LaterDesign = Literal[
    "auto", "maximin", "entropy", "expected_entropy", "matches",
    "peak_and_edge", "resampling", "expected_improvement", "lower_confidence_bound",
]  # fmt: skip


class Waves(Section):
    runs: Annotated[int, Field(ge=1, le=MOST_WAVE_RUNS)] | None = None
    """Design points a wave. Default: 5 for each free parameter, and at least 15."""
    revise: bool = True
    """false gives nested waves, in which a cut is never undone."""
    first_design: FirstDesign = "latin_hypercube"
    design: LaterDesign = "auto"
    replication: Literal["equal", "adaptive"] = "equal"
    """`adaptive` shares a wave's runs between new points and more replicates of old ones."""

"""The whole config, and what follows from it."""

from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, field_validator
from scipy import special

from hmwave.config.outputs import Output
from hmwave.config.parameters import Parameter
from hmwave.criteria.settings import CriterionSettings
from hmwave.design.settings import Waves
from hmwave.emulators.settings import EmulatorSettings
from hmwave.expressions import Expression
from hmwave.settings import Count, OneOrMore, Positive, Section
from hmwave.simulator.settings import ExecutionSettings, SimulatorSettings
from hmwave.space import Space
from hmwave.targets import Targets

MOST_PARAMETERS = 200
MOST_OUTPUTS = 20_000
COVERAGE = 0.95  # of the true parameters, under the automatic cutoff

Cutoff = Annotated[Positive | None, BeforeValidator(lambda v: None if v == "auto" else v)]
Constraint = Annotated[str, AfterValidator(lambda text: Expression(text).text)]


class Thresholds(Section):
    implausibility: Annotated[list[Cutoff], Field(min_length=1), OneOrMore] = [None]
    """The cutoff, or a list with one for each wave, the last repeating. Default: auto."""
    rank: Count = 1
    """1 judges a point by its worst output, 2 by its second worst."""


class Stop(Section):
    """When `run-wave --until-done` ends."""

    waves: Count = 20
    """The budget in waves."""
    runs: Count | None = None
    """The budget in simulator runs."""
    matches: Count | None = None
    """Enough matching runs. When given, convergence alone does not end the study."""
    precision: Annotated[float, Field(gt=0, le=1)] = 0.85
    """Converged once this share of the region is estimated to match."""


class Config(Section):
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 1
    simulator: SimulatorSettings | None = None
    """Leave out when all runs come from `import`."""
    parameters: Annotated[dict[str, Parameter], Field(min_length=1, max_length=MOST_PARAMETERS)]
    constraints: Annotated[list[Constraint], OneOrMore] = []
    outputs: Annotated[dict[str, Output], Field(min_length=1, max_length=MOST_OUTPUTS)]
    thresholds: Thresholds = Field(default_factory=Thresholds)
    criterion: CriterionSettings = Field(default_factory=CriterionSettings)
    emulator: EmulatorSettings = Field(default_factory=EmulatorSettings)
    waves: Waves = Field(default_factory=Waves)
    stop: Stop = Field(default_factory=Stop)
    execution: ExecutionSettings = Field(default_factory=ExecutionSettings)

    @field_validator(
        "constraints", "thresholds", "criterion", "emulator", "waves", "stop", "execution",
        mode="before",
    )  # fmt: skip
    @classmethod
    def _may_be_blank(cls, given: Any, info: Any) -> Any:
        blank: Any = [] if info.field_name == "constraints" else {}
        return blank if given is None else given

    @cached_property
    def space(self) -> Space:
        return Space(
            {name: p.prior() for name, p in self.parameters.items() if p.fixed is None},
            {name: p.fixed for name, p in self.parameters.items() if p.fixed is not None},
            tuple(map(Expression, self.constraints)),
        )

    @cached_property
    def columns(self) -> list[str]:
        """The name of each column of `Runs.outputs`."""
        return list(self.outputs)

    @property
    def wave_size(self) -> int:
        return self.waves.runs or max(15, 5 * self.space.size)

    @property
    def replicates(self) -> int:
        return self.simulator.replicates if self.simulator else 1

    def targets(self, wave: int) -> Targets:
        schedule, rank = self.thresholds.implausibility, self.thresholds.rank
        observed = sum(output.observed is not None for output in self.outputs.values())
        cutoff = schedule[min(wave, len(schedule)) - 1] or automatic_cutoff(observed, rank)
        centre, below, above = np.array([o.target(cutoff) for o in self.outputs.values()]).T
        return Targets(centre, below, above, cutoff, rank)


def automatic_cutoff(observations: int, rank: int) -> float:
    """3, or as much more as lets the truth pass when the observations' errors are independent."""
    if observations < rank:
        return 3.0
    # The rank-th smallest of n uniform p-values has a beta distribution.
    tail = special.betaincinv(rank, observations - rank + 1, 1 - COVERAGE)
    return max(3.0, float(np.ceil(-100 * special.ndtri(tail / 2)) / 100))

"""The whole config, and what follows from it."""

from functools import cached_property
from itertools import accumulate, pairwise
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, field_validator
from scipy import special

from hmwave.arrays import Array
from hmwave.config.field_files import is_field
from hmwave.config.fields import FieldOutput, check_together
from hmwave.config.outputs import Output
from hmwave.config.parameters import Parameter
from hmwave.criteria.settings import CriterionSettings
from hmwave.design.settings import Waves
from hmwave.emulation.settings import EmulatorSettings
from hmwave.expressions import Expression
from hmwave.fields import Field as Gridded
from hmwave.fields import cell_names
from hmwave.settings import Count, OneOrMore, Positive, Section
from hmwave.simulator.execution_settings import ExecutionSettings
from hmwave.simulator.simulator_settings import SimulatorSettings
from hmwave.space import Space
from hmwave.targets import Targets

MOST_PARAMETERS = 200
MOST_OUTPUTS = 20_000
FIELD = "<field>"  # stands in the location of an error within a field
COVERAGE = 0.95  # of the true parameters, under the automatic cutoff

Cutoff = Annotated[Positive | None, BeforeValidator(lambda v: None if v == "auto" else v)]
Constraint = Annotated[str, AfterValidator(lambda text: Expression(text).text)]


def _form(entry: Any) -> str:
    return FIELD if is_field(entry) or isinstance(entry, FieldOutput) else "<scalar>"


AnyOutput = Annotated[
    Annotated[Output, Tag("<scalar>")] | Annotated[FieldOutput, Tag(FIELD)], Discriminator(_form)
]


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
    outputs: Annotated[dict[str, AnyOutput], Field(min_length=1, max_length=MOST_OUTPUTS)]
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

    @field_validator("outputs")
    @classmethod
    def _fields_agree(cls, outputs: dict[str, Any]) -> dict[str, Any]:
        check_together(outputs)
        return outputs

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
        axes = {field.name: field.axes for field in self.fields}
        return [cell for name in self.outputs for cell in cell_names(name, axes.get(name, ()))]

    @cached_property
    def spans(self) -> dict[str, slice]:
        """The columns of each output: one for a scalar, and one for each cell of a field."""
        sizes = [o.size if isinstance(o, FieldOutput) else 1 for o in self.outputs.values()]
        edges = pairwise(accumulate(sizes, initial=0))
        return {name: slice(*ends) for name, ends in zip(self.outputs, edges, strict=True)}

    @cached_property
    def owners(self) -> list[str]:
        """The output that each column belongs to."""
        return [name for name, span in self.spans.items() for _ in range(span.start, span.stop)]

    @cached_property
    def fields(self) -> tuple[Gridded, ...]:
        """The outputs that have coordinates; see `hmwave.fields.Field`."""
        return tuple(
            output.field(name, self.spans[name].start, self.emulator.fields)
            for name, output in self.outputs.items()
            if isinstance(output, FieldOutput)
        )

    @property
    def wave_size(self) -> int:
        return self.waves.runs or max(15, 5 * self.space.size)

    @property
    def replicates(self) -> int:
        return self.simulator.replicates if self.simulator else 1

    @property
    def _observed(self) -> Array:
        observed = np.zeros(len(self.columns), dtype=bool)
        for name, output in self.outputs.items():
            if output.observed is not None:
                observed[self.spans[name]] = np.isfinite(np.array(output.observed, dtype=float))
        return observed

    def targets(self, wave: int) -> Targets:
        schedule, rank = self.thresholds.implausibility, self.thresholds.rank
        observed = self._observed
        count = int(observed.sum())
        if self.criterion.kind == "multivariate":
            for field in self.fields:  # with no known correlation, cells are judged one by one
                observed[field.columns] &= not field.learned
            count -= int(observed.sum())  # the chi-squared cutoff allows for the others itself
        together = any(field.correlated or field.learned for field in self.fields)
        automatic = automatic_cutoff(count, rank, together)
        cutoff = schedule[min(wave, len(schedule)) - 1] or automatic
        centre, below, above = np.column_stack([o.target(cutoff) for o in self.outputs.values()])
        return Targets(centre, below, above, cutoff, rank, observed)


def automatic_cutoff(observations: int, rank: int, correlated: bool = False) -> float:
    """3, or as much more as lets the truth pass."""
    if observations < rank:
        return 3.0
    # The rank-th smallest of n uniform p-values has a beta distribution.
    tail = special.betaincinv(rank, observations - rank + 1, 1 - COVERAGE)
    if correlated and rank > 1:  # misses then come together, and only Markov's bound holds
        tail = (1 - COVERAGE) * rank / observations
    return max(3.0, float(np.ceil(-100 * special.ndtri(tail / 2)) / 100))

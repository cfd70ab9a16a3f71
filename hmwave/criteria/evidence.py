"""What a criterion is fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.settings import CriterionSettings
from hmwave.emulation.mixture import Mixture
from hmwave.emulation.replicates import Points
from hmwave.emulation.settings import EmulatorSettings
from hmwave.fields import Field
from hmwave.targets import Targets


@dataclass(frozen=True)
class Evidence:
    """Every finished run up to a wave, a row each, with what they are judged against."""

    x: Array
    y: Array  # (runs, outputs); NaN where missing
    failed: Array  # which runs crashed, or lacked an output that a match needs
    fresh: Array  # which runs `previous` had not seen
    names: Sequence[str]
    targets: Targets
    prior: Array  # points drawn from the prior
    focus: Array  # points drawn from the previous region; in wave 1, from the prior
    previous: Mixture | None  # the last wave's model of the outputs
    emulator: EmulatorSettings
    criterion: CriterionSettings
    seed: int
    fields: tuple[Field, ...] = ()  # the outputs that have coordinates

    @cached_property
    def points(self) -> Points:
        return Points.of(self.x)


def within_reach(
    targets: Targets, fields: tuple[Field, ...], y: Array
) -> tuple[Targets, tuple[Field, ...]]:
    """Without the observations that lie past the end of every run: only a dynamic model's step
    says anything of those."""
    beyond = np.zeros(len(targets.centre), dtype=bool)
    for field in fields:
        known = np.isfinite(y[:, field.columns]).any(axis=0)
        if known.any() and not known.all() and not field.dynamic:
            places = np.unravel_index(np.arange(known.size), field.shape)
            for axis, place in zip(field.axes, places, strict=True):
                if axis.ordered and not axis.period:
                    at = axis.positions[place, 0]
                    beyond[field.columns] |= (at < at[known].min()) | (at > at[known].max())
    if not (beyond & targets.matched).any():
        return targets, fields
    below, above = (np.where(beyond, np.inf, side) for side in (targets.below, targets.above))
    observed = None if targets.observed is None else targets.observed & ~beyond
    return replace(targets, below=below, above=above, observed=observed), tuple(
        replace(f, observed=np.where(beyond[f.columns], np.nan, f.observed)) for f in fields
    )

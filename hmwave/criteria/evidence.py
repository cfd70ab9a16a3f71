"""What a criterion is fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.base import Fit
from hmwave.criteria.settings import CriterionSettings
from hmwave.emulators.settings import EmulatorSettings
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
    previous: Fit | None
    emulator: EmulatorSettings
    criterion: CriterionSettings
    rng: np.random.Generator
    fields: tuple[Field, ...] = ()  # the outputs that have coordinates

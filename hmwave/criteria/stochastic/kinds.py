"""What this package adds to `criteria.kinds`."""

from collections.abc import Callable

from hmwave.criteria.base import Fit
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.stochastic.emulated import Emulated, fit_emulated
from hmwave.criteria.stochastic.likelihood import (
    Undecided,
    fit_distance,
    fit_estimated,
    fit_printed,
)
from hmwave.criteria.stochastic.parts import Ensemble, Mixture, Noisy
from hmwave.criteria.stochastic.surface import Level
from hmwave.emulators.noisy import Variance

CRITERIA: dict[str, Callable[[Evidence], Fit]] = {
    "synthetic_likelihood": fit_estimated,
    "abc_likelihood": fit_estimated,
    "emulated_likelihood": fit_emulated,
    "likelihood": fit_printed,
    "distance": fit_distance,
}
KINDS: dict[str, type] = {
    "emulated": Emulated,
    "ensemble": Ensemble,
    "level": Level,
    "mixture": Mixture,
    "noisy": Noisy,
    "undecided": Undecided,
    "variance": Variance,
}

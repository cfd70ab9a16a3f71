"""What this package adds to `criteria.kinds`."""

from collections.abc import Callable

from hmwave.criteria.base import Fit
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.stochastic.likelihood import (
    Undecided,
    fit_distance,
    fit_estimated,
    fit_printed,
)
from hmwave.criteria.stochastic.surface import Level

CRITERIA: dict[str, Callable[[Evidence], Fit]] = {
    "synthetic_likelihood": fit_estimated,
    "abc_likelihood": fit_estimated,
    "likelihood": fit_printed,
    "distance": fit_distance,
}
KINDS: dict[str, type] = {"level": Level, "undecided": Undecided}

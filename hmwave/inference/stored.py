"""The results of inference, and their place in the run file: `inference/NAME`.

A reader gives None until its command has been run on the newest wave. The classes' fields are
part of the file format: one that is added needs a default, and none is renamed.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hmwave import store
from hmwave.arrays import Array
from hmwave.study import Study

MOST_STORED = 20_000  # draws
SOURCES = ("nroy", "posterior", "prior")  # what a forecast's parameters may be drawn from


@dataclass(frozen=True)
class Discrepancy:
    """The learned error of one series or field: reality less the simulator."""

    output: str
    columns: Array  # its places in `Config.columns`
    axes: Array  # the names of its coordinates
    coordinates: Array  # (columns, axes)
    mean: Array  # (columns,) a posteriori, like the next
    sd: Array
    amplitude: Array  # (draws,) the process's sd, for each of the posterior's draws
    lengths: Array  # (draws, axes) its correlation lengths
    roughness: Array  # (draws,) the share of its variance that is uncorrelated

    def __getitem__(self, draws: Array) -> "Discrepancy":
        own = {name: getattr(self, name)[draws] for name in ("amplitude", "lengths", "roughness")}
        return replace(self, **own)


@dataclass(frozen=True)
class Posterior:
    method: str  # emulator, importance, delayed-acceptance or abc
    wave: int
    values: Array  # (draws, free parameters), as `Space` values
    ess: Array  # each parameter's effective sample size
    rhat: Array  # NaN for a method without chains
    converged: bool
    evaluations: int  # of the emulators
    runs: int = 0  # of the simulator, spent on correcting the emulators
    notes: tuple[str, ...] = ()  # sentences for the user
    discrepancies: tuple[Discrepancy, ...] = ()

    def thinned(self, most: int) -> "Posterior":
        """With evenly spaced draws."""
        count = min(most, len(self.values))
        rows = np.arange(count) * len(self.values) // count
        learned = tuple(each[rows] for each in self.discrepancies)
        return replace(self, values=self.values[rows], discrepancies=learned)


@dataclass(frozen=True)
class Forecast:
    """Arrays have an entry for each of `names`; NaN where an output has no emulator."""

    under: str  # one of SOURCES
    level: float  # the probability between `low` and `high`
    names: Array
    mean: Array
    low: Array
    median: Array
    high: Array
    parameter: Array  # this and the next three are variances, which add up to the whole
    emulator: Array
    stochastic: Array
    discrepancy: Array

    @property
    def sd(self) -> Array:
        return (self.parameter + self.emulator + self.stochastic + self.discrepancy) ** 0.5


@dataclass(frozen=True)
class Sensitivity:
    """Over the prior. Arrays are (outputs, parameters), unless marked."""

    outputs: Array
    parameters: Array
    first: Array  # Sobol indices, each with a 95% interval
    first_low: Array
    first_high: Array
    total: Array
    total_low: Array
    total_high: Array
    active: Array
    constraint: Array  # 0 to 1: how far this output's target alone moves the parameter's prior
    grid: Array  # (parameters, steps) `Space` values; NaN pads a parameter that has fewer
    effects: Array  # (outputs, parameters, steps) the output's mean, given that value
    unexplained: Array  # (outputs,) the emulator's error variance over the output's variance


KINDS: dict[str, type] = {
    "discrepancy": Discrepancy,
    "forecast": Forecast,
    "posterior": Posterior,
    "sensitivity": Sensitivity,
}


def _load(study: Study, name: str) -> Any:
    tree = study.result(name)
    return None if tree is None else store.from_tree(tree, KINDS)


def posterior(study: Study) -> Posterior | None:
    return _load(study, "posterior")


def abc(study: Study) -> Posterior | None:
    """The baseline is kept apart, so that it never replaces the posterior."""
    return _load(study, "abc")


def discrepancies(study: Study) -> tuple[Discrepancy, ...]:
    found = posterior(study)
    return found.discrepancies if found else ()


def forecasts(study: Study) -> dict[str, Forecast]:
    """By what they are under."""
    return {under: found for under in SOURCES if (found := _load(study, f"forecast_{under}"))}


def sensitivity(study: Study) -> Sensitivity | None:
    return _load(study, "sensitivity")


def save(study: Study, *results: Posterior | Forecast | Sensitivity) -> None:
    """Only the holder of `store.locked` may. A new posterior outdates the forecast under it."""
    for result in results:
        name, outdates = "sensitivity", ""
        if isinstance(result, Forecast):
            name = f"forecast_{result.under}"
        elif isinstance(result, Posterior):
            result = result.thinned(MOST_STORED)
            name, outdates = "posterior", "forecast_posterior"
            if result.method == "abc":
                name, outdates = "abc", ""
        study.put_result(name, store.to_tree(result, KINDS), outdates)
    study.save()

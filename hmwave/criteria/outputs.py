"""The default criterion: emulate the outputs, and hold each against its target."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.base import Emulation, Fit, Part
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.fields.family import emulate_fields
from hmwave.criteria.scalars import FAITH, emulate_scalars
from hmwave.criteria.stochastic.family import emulate_stochastic, matching_runs
from hmwave.criteria.worst import Worst

# Each is offered the columns that those before it left, and emulates the ones that suit it.
FAMILIES: tuple[Callable[[Evidence, Array], Emulation], ...] = (
    emulate_stochastic,
    emulate_fields,
    emulate_scalars,
)
TRIAL_POINTS = 100
LOOSER = 2.0


def emulate_outputs(evidence: Evidence) -> Emulation:
    emulation, left = Emulation(), np.arange(len(evidence.names))
    for family in FAMILIES:
        if len(left):
            own = family(evidence, left)
            emulation += own
            left = np.setdiff1d(left, np.hstack([[], *(part.columns for part in own.parts)]))
    return emulation


def fit_implausibility(evidence: Evidence, looser: float = 1.0) -> Fit:
    emulation, targets, outputs = emulate_outputs(evidence), evidence.targets, len(evidence.names)
    trial = np.vstack([evidence.prior[:TRIAL_POINTS], evidence.focus[:TRIAL_POINTS]])
    cutoff = looser * targets.cutoff

    def worst_of(parts: tuple[Part, ...]) -> Worst:
        own = [part for part in parts if targets.matched[part.columns].any()]
        own.sort(key=lambda p: np.sum(p.scores(trial, np.zeros(len(trial))).max(1) <= cutoff))
        return Worst(tuple(own), outputs, cutoff, targets.rank)

    judge, screen = worst_of(emulation.parts), worst_of(emulation.screens)
    matching = matching_runs(evidence, judge, emulation)
    fit = Fit(judge, emulation, matching, outputs, faith=emulation.faith)
    return replace(fit, screen=screen) if screen.parts else fit


def fit_probability(evidence: Evidence) -> Fit:
    """The trim does the cutting, and a loose implausibility only leads the sampler to it."""
    fit = fit_implausibility(evidence, LOOSER)
    # Were the errors of k outputs all one error, the k-th root of the product would be right.
    faith = max(fit.faith, FAITH / max(int(evidence.targets.matched.sum()), 1))
    note = "Points are judged by their probability of matching; the cutoff is only an outer bound."
    return replace(fit, emulation=fit.emulation + Emulation(notes=(note,)), faith=faith)

"""From groups of outputs to their parts."""

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.base import Emulation
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.fields.checks import checked
from hmwave.criteria.fields.choice import Fitting, choose
from hmwave.criteria.fields.groups import (
    FEWEST_RUNS,
    MOST_SCALARS,
    Sample,
    groups_of,
    left_to_scalars,
)
from hmwave.criteria.fields.judging import judged
from hmwave.criteria.fields.model import Model
from hmwave.criteria.fields.part import Unjudged
from hmwave.errors import listing


def emulate_fields(evidence: Evidence, columns: Array) -> Emulation:
    emulation, room = Emulation(), MOST_SCALARS
    for group in groups_of(evidence, columns):
        spared = left_to_scalars(evidence, group, room)
        room -= int(spared.sum())
        if spared.any():
            which = "cell" if spared.all() else f"of {spared.sum()} cells"
            emulation += Emulation(notes=(f"{group.name}: a GP for each {which}.",))
        if not spared.all():
            emulation += _emulate(Sample.of(evidence, group), ~spared)
    return emulation


def _emulate(sample: Sample, wanted: Array) -> Emulation:
    group = sample.group
    if len(sample.rows) < FEWEST_RUNS or not sample.known.any():
        return _unknown(sample, wanted)
    fitting = Fitting(sample)
    best, reaching, reason = choose(fitting)
    scale, why = ", on a log scale" * best.model.stretch.curved, f" ({reason})" * bool(reason)
    emulation = Emulation(notes=(f"{group.name}: emulated by {best.name}{scale}{why}.",))
    own, beyond = wanted & (best.model.index >= 0), wanted & (best.model.index < 0)
    if (matched := own & sample.matched).any():
        emulation += judged(fitting, best, np.flatnonzero(matched))
        own &= ~np.isin(group.columns, np.hstack([part.columns for part in emulation.parts]))
    if own.any():
        emulation += _unjudged(sample, own, best.model)
    if beyond.any() and reaching and (reaching.model.index[beyond] >= 0).all():
        note = f"{group.name}: {beyond.sum():,} cells that no run has, by {reaching.name}."
        emulation += _unjudged(sample, beyond, reaching.model, note)
    elif beyond.any():
        emulation += _unknown(sample, beyond)
    return emulation + checked(best)


def _unjudged(sample: Sample, cells: Array, model: Model | None, *notes: str) -> Emulation:
    part = Unjudged(sample.group.columns[cells], np.flatnonzero(cells), model)
    return Emulation((part,), notes=notes, faith=1.0)  # it casts no doubt on any other's cuts


def _unknown(sample: Sample, cells: Array) -> Emulation:
    names = listing(sample.evidence.names[column] for column in sample.group.columns[cells])
    return _unjudged(
        sample, cells, None, f"Too few values to emulate, so ruling nothing out: {names}."
    )

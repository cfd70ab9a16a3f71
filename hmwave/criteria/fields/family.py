"""From groups of outputs to the parts that judge them."""

from dataclasses import replace

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.band import Band
from hmwave.criteria.base import Emulation, Part
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.fields.checks import checked
from hmwave.criteria.fields.choice import Fitting, choose
from hmwave.criteria.fields.errors import Errors, observed_mask
from hmwave.criteria.fields.extension import lacking_pattern
from hmwave.criteria.fields.groups import (
    FEWEST_RUNS,
    MOST_SCALARS,
    Sample,
    groups_of,
    left_to_scalars,
    thinned,
)
from hmwave.criteria.fields.joint import Joint
from hmwave.criteria.fields.model import Candidate
from hmwave.criteria.fields.part import Cells, Unjudged
from hmwave.emulators.multivariate import Stretch
from hmwave.emulators.recursive import Recursive
from hmwave.emulators.warps import Warp
from hmwave.errors import listing

MOST_JUDGED = 2000  # cells of a group that are judged one by one
NEAREST = 30  # runs whose misses show which cells those should be


def emulate_fields(evidence: Evidence, columns: Array) -> Emulation:
    emulation, room = Emulation(), MOST_SCALARS
    for group in groups_of(evidence, columns):
        spared = left_to_scalars(evidence, group, room)
        room -= int(spared.sum())
        if spared.any():
            which = "each" if spared.all() else f"each of {spared.sum()} matched or patchy"
            emulation += Emulation(
                notes=(f"{group.name}: a GP for {which} cell{'s' * (not spared.all())}.",)
            )
        if not spared.all():
            emulation += _emulate(Sample.of(evidence, group), ~spared)
    return emulation


def _emulate(sample: Sample, wanted: Array) -> Emulation:
    group = sample.group
    if len(sample.rows) < FEWEST_RUNS or not sample.known.any():
        return _unknown(sample, wanted)
    fitting = Fitting(sample)
    best, reaching, reason = choose(fitting)
    own = wanted & (best.model.index >= 0)
    scale = ", on a log scale" * best.model.stretch.curved
    notes = [f"{group.name}: emulated by {best.name}{scale}{f' ({reason})' * bool(reason)}."]
    emulation = Emulation()
    if (matched := own & sample.matched).any():
        emulation = _judged(fitting, best, np.flatnonzero(matched))
        own &= ~np.isin(group.columns, emulation.parts[0].columns)
    parts: list[Part] = [_unjudged(best, own)] if own.any() else []
    if (beyond := wanted & (best.model.index < 0)).any():
        if reaching and (reaching.model.index[beyond] >= 0).all():
            parts.append(_unjudged(reaching, beyond))
            notes.append(
                f"{group.name}: {beyond.sum():,} cells that no run has, by {reaching.name}."
            )
        else:
            emulation += _unknown(sample, beyond)
    emulation = Emulation(tuple(parts), notes=tuple(notes)) + emulation + checked(best)
    return replace(emulation, faith=float(not matched.any()))  # forecasts cast no doubt on cuts


def _unjudged(candidate: Candidate, cells: Array) -> Unjudged:
    return Unjudged(candidate.sample.group.columns[cells], np.flatnonzero(cells), candidate.model)


def _unknown(sample: Sample, cells: Array) -> Emulation:
    columns = sample.group.columns[cells]
    names = listing(sample.evidence.names[column] for column in columns)
    note = f"Too few values to emulate, so ruling nothing out: {names}."
    return Emulation((Unjudged(columns, np.flatnonzero(cells)),), notes=(note,))


def _judged(fitting: Fitting, best: Candidate, matched: Array) -> Emulation:
    sample, model, notes = best.sample, best.model, []
    group, targets = sample.group, sample.evidence.targets
    observed = observed_mask(targets)[group.columns]
    doubt, joint = np.zeros(len(observed)), None
    if len(seen := matched[observed[matched]]):
        errors, lacking = Errors.of(group.columns[seen], targets, group.fields), np.zeros(len(seen))
        if sample.known[seen].all() and not isinstance(model.emulator, Recursive):
            lacking = lacking_pattern(sample, fitting.basis, model.stretch, seen, errors)
        if lacking.any():
            sd = errors.sd * model.stretch[seen].slope(errors.observed)
            # The known patterns absorbed some of the new one, at cells that cannot be told.
            doubt[seen] = lacking**2 + (sd * np.max(abs(lacking) / sd) / 2) ** 2
            name = sample.evidence.names[group.columns[seen[np.argmax(abs(lacking) / sd)]]]
            notes.append(
                f"{group.name}: no mixture of the runs gives the observations, least of all "
                f"{name}, so the basis was extended. If that lasts, check the discrepancy."
            )
        joint = _joint(best, seen, errors, lacking)
    cells = _most_telling(sample, matched)
    if len(cells) < len(matched):
        notes.append(f"{group.name}: its {len(cells):,} most telling cells are judged one by one.")
    ends, rest = (
        _stretched_targets(sample, model.stretch, cells),
        (doubt[cells], observed[cells], targets.cutoff, targets.rank),
    )
    part = Cells(group.columns[cells], cells, model, *ends, *rest, joint)
    return Emulation((part,), bands=_bands(fitting), notes=tuple(notes))


def _stretched_targets(
    sample: Sample, stretch: Stretch, cells: Array
) -> tuple[Array, Array, Array]:
    targets, columns, stretch = sample.evidence.targets, sample.group.columns[cells], stretch[cells]
    low, centre, high = (
        stretch(own[columns]) for own in (targets.low, targets.centre, targets.high)
    )
    if not stretch.curved:
        return centre, targets.below[columns], targets.above[columns]
    return centre, (centre - low) / targets.cutoff, (high - centre) / targets.cutoff


def _joint(best: Candidate, seen: Array, errors: Errors, lacking: Array) -> Joint:
    sample, model, known = best.sample, best.model, best.sample.known[seen]
    own = model.predict(sample.x, seen) if not known.all() else None
    misses, variance = np.zeros((2, len(sample.rows), len(seen)))
    if known.any():
        values, held = best.held_out(seen[known])
        misses[:, known], variance[:, known] = np.nan_to_num(values - held.mean), held.variance
    if own:  # nothing there can be validated, so each run stands for a shift of all such cells
        signs = sample.evidence.rng.standard_normal((2, *misses.shape))
        variance[:, ~known] = own.variance[:, ~known]
        misses[:, ~known] = (np.sqrt(variance / 2) * (signs[0] + signs[1, :, :1]))[:, ~known]
    if isinstance(model.emulator, Recursive) and model.emulator.forcing_sd.any():
        misses += model.emulator.forcing_effects(sample.x, seen, sample.evidence.rng)
        variance += model.predict(sample.x, seen).noise
    return Joint.of(seen, errors, model.stretch[seen], misses, variance, sample.weights, lacking)


def _most_telling(sample: Sample, matched: Array) -> Array:
    """The cells that the nearest runs miss most, and an even spread of others."""
    if len(matched) <= MOST_JUDGED:
        return matched
    misses = sample.evidence.targets.misses(sample.evidence.y[sample.rows[:NEAREST]])
    misses = np.nan_to_num(misses[:, sample.group.columns[matched]], posinf=1e6)
    urgency = (misses / (misses.max(axis=1, keepdims=True) + 1e-300)).max(axis=0)
    tight = matched[np.argsort(-urgency, kind="stable")[: MOST_JUDGED // 2]]
    return np.union1d(tight, thinned(matched, MOST_JUDGED // 2))


def _bands(fitting: Fitting) -> tuple[Band, ...]:
    """The pilot's cells stand for the rest in choosing the next runs."""
    pilot, sample = fitting.pilot, fitting.sample
    gp, ends = pilot.fitted.gp, _stretched_targets(sample, pilot.stretch, pilot.cells)
    return tuple(
        Band(
            replace(gp, y=gp.y[:, [i]], level=gp.level[[i]], scale=gp.scale[[i]]), Warp(),
            int(sample.group.columns[cell]), *(float(end[i]) for end in ends),
            sample.evidence.targets.cutoff,
        )
        for i, cell in enumerate(pilot.cells[:4])
        if sample.matched[cell] and gp.scale[i] > 0
    )  # fmt: skip

"""From a group's emulator to the part that holds its cells against their targets."""

from dataclasses import replace

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.band import Band
from hmwave.criteria.base import Emulation
from hmwave.criteria.fields.choice import Fitting
from hmwave.criteria.fields.errors import Errors, distance_cutoff, observed_mask
from hmwave.criteria.fields.extension import lacking_pattern
from hmwave.criteria.fields.groups import Sample, thinned
from hmwave.criteria.fields.joint import Joint
from hmwave.criteria.fields.model import Candidate
from hmwave.criteria.fields.part import Cells, Counted
from hmwave.criteria.scalars import emulate_scalars
from hmwave.criteria.worst import Worst
from hmwave.emulators.multivariate import Stretch
from hmwave.emulators.recursive import Recursive
from hmwave.emulators.warps import Warp
from hmwave.errors import listing
from hmwave.targets import implausibility

MOST_JUDGED = 2000  # cells of a group that are judged one by one
NEAREST = 30  # runs whose misses show which cells those should be
KEYS = 6  # cells that get a GP of their own besides
MOST_BANDS = 4
DRAWS = 400  # of uncertain forcing, to learn how its effects are correlated


def judged(fitting: Fitting, best: Candidate, matched: Array) -> Emulation:
    """`matched` lists the cells with targets. The result may leave some of them out."""
    sample, group, targets = best.sample, best.sample.group, best.sample.evidence.targets
    observed, cells = observed_mask(targets)[group.columns], _most_telling(sample, matched)
    seen, emulation = matched[observed[matched]], Emulation()
    if len(cells) < len(matched):
        note = f"{group.name}: its {len(cells):,} most telling cells are judged one by one."
        emulation += Emulation(notes=(note,))
    lacking, doubt = np.zeros((2, len(observed)))
    if len(seen) and sample.known[seen].all() and not isinstance(best.model.emulator, Recursive):
        errors = Errors.of(group.columns[seen], targets, group.fields)
        lacking[seen] = lacking_pattern(sample, fitting.basis, best.model.stretch, seen, errors)
    if lacking.any():
        doubt[seen], note = _doubt(best, seen, lacking[seen])
        emulation += Emulation(notes=(note,))
    keys = _keys(fitting, best, cells) if not lacking.any() else cells[:0]
    if len(keys) and sample.evidence.criterion.kind == "multivariate":
        emulation += _box(sample, keys)
    elif len(keys):
        emulation += _own_gps(sample, keys)
        cells, seen = (
            np.setdiff1d(cells, keys),
            seen if group.correlated else np.setdiff1d(seen, keys),
        )
    joint = _joint(best, seen, lacking[seen]) if len(seen) else None
    part = Cells(
        group.columns[cells], cells, best.model, *_intervals(sample, best.model.stretch, cells),
        doubt[cells], observed[cells], targets.cutoff, targets.rank, joint,
    )  # fmt: skip
    part = _keeping_matches(part, sample)
    if len(keys):  # its chances err on the high side, so it leaves the scalars' faith as it is
        return emulation + Emulation((part,), faith=1.0)
    return emulation + Emulation((part,), bands=_bands(fitting))


def _keeping_matches(part: Cells, sample: Sample) -> Cells:
    """With just enough more variance that no run which meets these targets is ruled out."""
    misses = _misses(sample, sample.y[:, part.cells], part.cells)
    met = misses <= part.cutoff
    rows = np.flatnonzero((~met).sum(axis=1) < part.rank)
    mean, variance = part.stretched(sample.x[rows], part.cells)
    gap = mean - part.centre
    needed = (gap / part.cutoff) ** 2 - variance - np.where(gap < 0, part.below, part.above) ** 2
    counted = met[rows] & np.isfinite(sample.y[np.ix_(rows, part.cells)])
    needed = np.max(needed, axis=0, initial=0, where=counted)
    return replace(part, doubt=np.maximum(part.doubt, 1.01 * needed))


def _doubt(best: Candidate, seen: Array, lacking: Array) -> tuple[Array, str]:
    """The variance that a lacking pattern adds to each cell, and a note of it."""
    sample = best.sample
    sd = sample.sd[seen] * best.model.stretch[seen].slope(sample.centre[seen])
    name = sample.evidence.names[sample.group.columns[seen[np.argmax(abs(lacking) / sd)]]]
    note = (
        f"{sample.group.name}: no mixture of the runs gives the observations, least of all "
        f"{name}, so the basis was extended. If that lasts, check the discrepancy."
    )
    # The known patterns absorbed some of the new one, at cells that cannot be told.
    return lacking**2 + (sd * np.max(abs(lacking) / sd) / 2) ** 2, note


def _intervals(sample: Sample, stretch: Stretch, cells: Array) -> tuple[Array, Array, Array]:
    """The targets' centres, and their sds on either side, on the stretched scale."""
    targets, columns, stretch = sample.evidence.targets, sample.group.columns[cells], stretch[cells]
    low, centre, high = (stretch(e[columns]) for e in (targets.low, targets.centre, targets.high))
    if not stretch.curved:
        return centre, targets.below[columns], targets.above[columns]
    return centre, (centre - low) / targets.cutoff, (high - centre) / targets.cutoff


def _joint(best: Candidate, seen: Array, lacking: Array) -> Joint:
    sample, model, known = best.sample, best.model, best.sample.known[seen]
    evidence, emulator, weights = sample.evidence, model.emulator, sample.weights
    misses, variance = np.zeros((2, len(sample.rows), len(seen)))
    if known.any():
        values, held = best.held_out(seen[known])
        misses[:, known], variance[:, known] = np.nan_to_num(values - held.mean), held.variance
    if not known.all():  # nothing there can be validated, so errors are drawn, half of each shared
        own = model.predict(sample.x, seen[~known]).variance
        draws = evidence.rng.standard_normal((2, *own.shape))
        variance[:, ~known], misses[:, ~known] = (
            own,
            np.sqrt(own / 2) * (draws[0] + draws[1, :, :1]),
        )
    if isinstance(emulator, Recursive) and (noise := model.predict(sample.x, seen).noise).any():
        rows = np.arange(max(DRAWS, len(weights))) % len(weights)
        misses = misses[rows] + emulator.forcing_effects(sample.x[rows], seen, evidence.rng)
        variance, weights = (variance + noise)[rows], weights[rows]
    errors = Errors.of(sample.group.columns[seen], evidence.targets, sample.group.fields)
    return Joint.of(seen, errors, model.stretch[seen], misses, variance, weights, lacking)


def _misses(sample: Sample, values: Array, cells: Array) -> Array:
    targets, columns = sample.evidence.targets, sample.group.columns[cells]
    ends = (own[columns] for own in (targets.centre, targets.below, targets.above))
    return np.nan_to_num(implausibility(values, 0.0, *ends), posinf=1e6)


def _most_telling(sample: Sample, matched: Array) -> Array:
    """The cells that the nearest runs miss most, those that even their best mixture does, which
    will bound the final region, and an even spread of others."""
    if len(matched) <= MOST_JUDGED:
        return matched
    misses = _misses(sample, sample.y[:NEAREST, matched], matched)
    urgency = (misses / (misses.max(axis=1, keepdims=True) + 1e-300)).max(axis=0)
    runs, sd = np.nan_to_num(sample.y[:NEAREST, matched]), sample.sd[matched]
    weights = np.divide(1, sd, out=np.zeros(len(sd)), where=sd > 0)
    mixture = np.linalg.lstsq((runs * weights).T, sample.centre[matched] * weights)[0] @ runs
    ranked = (
        np.argsort(-own, kind="stable") for own in (urgency, _misses(sample, mixture, matched))
    )
    third = MOST_JUDGED // 3
    return np.unique(
        [*matched[np.hstack([own[:third] for own in ranked])], *thinned(matched, third)]
    )


def _keys(fitting: Fitting, best: Candidate, cells: Array) -> Array:
    """A few cells that between them rule out most of what the whole group would.

    A GP with its own scale, directions and regimes follows one cell better than any shared one,
    and few cells suffice to hem in few parameters.
    """
    sample, model, evidence = best.sample, best.model, best.sample.evidence
    cells = cells[sample.known[cells]]
    if (
        sample.group.kind != "auto"
        or len(cells) <= KEYS
        or model.predict(sample.x[:1], cells).noise.any()
    ):
        return cells[:0]
    means = model.stretch[cells].inverse(model.predict(evidence.focus[:400], cells).mean)
    misses = _misses(sample, np.vstack([sample.y[:, cells], means]), cells)
    out = misses > evidence.targets.cutoff
    keys: list[int] = []
    while len(keys) < KEYS // 2 and out.any():
        keys.append(cells[best_cutter := out.sum(axis=0).argmax()])
        out = out[~out[:, best_cutter]]
    varied = [cell for cell in fitting.pilot.cells if cell in cells and cell not in keys]
    return np.sort(np.array([*keys, *varied][:KEYS], dtype=int))


def _own_gps(sample: Sample, keys: Array) -> Emulation:
    group, columns = sample.group, sample.group.columns[keys]
    own = emulate_scalars(sample.evidence, columns)
    names = listing(sample.evidence.names[column] for column in columns)
    parts = tuple(map(Counted, own.parts)) if group.correlated else own.parts
    return replace(own, parts=parts, notes=(f"{group.name}: a GP each for {names}.", *own.notes))


def _box(sample: Sample, keys: Array) -> Emulation:
    """A cut beside the distance: no cell of a match is more sds off than the distance's cutoff."""
    targets = sample.evidence.targets
    wider = np.where(observed_mask(targets), distance_cutoff(targets) / targets.cutoff, 1)
    targets = replace(targets, below=targets.below * wider, above=targets.above * wider)
    own = emulate_scalars(replace(sample.evidence, targets=targets), sample.group.columns[keys])
    cut = Worst(own.parts, len(wider), targets.cutoff, targets.rank)
    return Emulation(cuts=(cut,), bands=own.bands)


def _bands(fitting: Fitting) -> tuple[Band, ...]:
    """The pilot's cells stand for the rest in choosing the next runs."""
    pilot, sample = fitting.pilot, fitting.sample
    gp, ends = pilot.fitted.gp, _intervals(sample, pilot.stretch, pilot.cells)
    return tuple(
        Band(
            replace(gp, y=gp.y[:, [i]], level=gp.level[[i]], scale=gp.scale[[i]]), Warp(),
            int(sample.group.columns[cell]), ends[0][i], ends[1][i], ends[2][i],
            sample.evidence.targets.cutoff,
        )
        for i, cell in enumerate(pilot.cells[:MOST_BANDS])
        if sample.matched[cell] and gp.scale[i] > 0
    )  # fmt: skip

"""Emulating the outputs of a repeatable simulator, with GPs of their own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.base import Check, Emulation
from hmwave.criteria.calibration import surprise
from hmwave.criteria.cascade import Cascade, Link
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.keeping import keeping_matches
from hmwave.criteria.layers import Layer, Trainer
from hmwave.criteria.linking import link
from hmwave.criteria.regimes import Regimes
from hmwave.criteria.splitting import find_regimes, with_labels
from hmwave.criteria.wild import wild
from hmwave.errors import listing
from hmwave.parallel import spread

FEWEST_RUNS = 4
CASCADE_RUNS = 8  # for each input
MOST_DOUBT = 0.95
THREADED_RUNS = 120  # smaller fits only queue for the interpreter lock
FAITH = 0.8  # the most; see `survey`
MOST_THOROUGH, HOLDING_BACK = 4, 0.1  # outputs refitted on many runs; their least error, in sds

TOO_FEW = "Too few values to emulate, so ruling nothing out"
UNTRUSTED = "Failed validation, so ruling nothing out this wave"
WILD = "Values far from all others count only as misses (declare failure codes as `missing`)"
JUMP = "Outputs jump across a surface, and each side is emulated as its own regime."


def emulate_scalars(evidence: Evidence, columns: Array) -> Emulation:
    enough = np.isfinite(evidence.y[:, columns]).sum(axis=0) >= FEWEST_RUNS
    notes = tuple(_note(evidence, TOO_FEW, columns[~enough]))
    if not len(columns := columns[enough]):
        return Emulation(notes=notes)
    trainer, checks = _trainer(evidence, columns)
    wides, spoilt = _easiest_first(trainer, columns), np.flatnonzero(trainer.wild.any(axis=0))
    # One wave that came nowhere near the targets leaves nothing to be close to.
    aimed = evidence.previous is not None or trainer.doubt < MOST_DOUBT
    deep = (aimed and len(trainer.nearest) >= CASCADE_RUNS * trainer.inputs) or len(spoilt) > 0
    if regimes := find_regimes(trainer, wides[::-1]) if deep else None:
        trainer = with_labels(trainer, regimes[0])
        wides, notes = _easiest_first(trainer, columns), (*notes, JUMP)
    cascade, layers = _cascade(trainer, wides, deep)
    bands = tuple(own.band for own in cascade.links)
    untrusted = np.array([band.column for band in bands if band.matched and not band.trusted])
    common = Emulation(
        checks=(_leave_one_out(evidence, layers), *checks),
        notes=(*notes, *_note(evidence, UNTRUSTED, untrusted), *_note(evidence, WILD, spoilt)),
        faith=FAITH * (1 - trainer.doubt) * (deep and cascade.joint and not len(untrusted)),
    )
    if regimes:
        part = Regimes(regimes[1], cascade)
        return replace(common, parts=(part,), bands=(part,))
    if any(own.close for own in cascade.links):
        screens = tuple(own.wide for own in cascade.links)
        return replace(common, parts=(cascade,), bands=(cascade,), screens=screens)
    return replace(common, parts=bands, bands=tuple(band for band in bands if band.matched))


def _note(evidence: Evidence, text: str, columns: Array) -> Iterator[str]:
    if len(columns):
        yield f"{text}: {listing(evidence.names[column] for column in np.sort(columns))}."


def _trainer(evidence: Evidence, columns: Array) -> tuple[Trainer, tuple[Check, ...]]:
    """Also the check of the last wave's emulators on this wave's runs."""
    y, targets = evidence.y, evidence.targets
    unbelieved = np.zeros(y.shape, dtype=bool)
    for column in columns:
        centre = targets.centre[column] if targets.matched[column] else np.nan
        unbelieved[:, column] = wild(y[:, column], centre)
    trainer = Trainer(evidence, evidence.x.shape[1], unbelieved, np.ones(y.shape[1]))
    if not (evidence.previous and evidence.fresh.any()):
        return trainer, ()
    rows = np.flatnonzero(evidence.fresh)[:2000]
    forecast = evidence.previous.predict(evidence.x[rows])
    errors = (y[rows] - forecast.mean) / np.sqrt(forecast.variance + 1e-300)
    errors[unbelieved[rows]] = np.nan
    names = np.array(evidence.names)[columns]
    check = Check("next wave", names, *(a[:, columns] for a in (y[rows], forecast.mean, errors)))
    return replace(trainer, surprise=surprise(errors, trainer.misfit[rows])), (check,)


def _easiest_first(trainer: Trainer, columns: Array) -> list[Layer]:
    wides = spread(trainer.wide, columns.tolist(), len(trainer.nearest) > THREADED_RUNS)
    return sorted(wides, key=trainer.difficulty)


def _cascade(trainer: Trainer, wides: Sequence[Layer], deep: bool) -> tuple[Cascade, list[Layer]]:
    """Also the layer that predicts each output best."""
    values = [trainer.values(layer) for layer in wides]

    def linked(index: int, thorough: bool = False) -> tuple[Link, Layer]:
        return link(trainer, wides[index], values[:index], thorough)

    fits = [(Link(layer.band), layer) for layer in wides]
    if deep:
        fits = spread(linked, range(len(wides)), len(trainer.nearest) > THREADED_RUNS)
    if deep and len(trainer.nearest) > trainer.most:
        errors = np.array([layer.relative_error for _, layer in fits])
        worst = [i for i in np.argsort(-errors)[:MOST_THOROUGH] if errors[i] > HOLDING_BACK]
        for index, fit in zip(worst, spread(lambda i: linked(i, True), worst), strict=True):
            # It is tested on more and farther runs, so only a far larger error counts against it.
            if fit[0].close and fit[1].error < 3 * fits[index][1].error:
                fits[index] = fit
    links, layers = zip(*fits, strict=True)
    gate = trainer.gate() if any(own.close for own in links) else ()
    cascade = Cascade(links, trainer.evidence.targets.rank == 1, *gate)
    return keeping_matches(cascade, trainer.evidence), list(layers)


def _leave_one_out(evidence: Evidence, layers: Sequence[Layer]) -> Check:
    layers = sorted(layers, key=lambda layer: layer.band.column)
    columns = [layer.band.column for layer in layers]
    mean, error = np.full((2, len(evidence.x), len(layers)), np.nan)
    for index, layer in enumerate(layers):
        mean[layer.rows, index] = layer.band.warp.inverse(layer.band.gp.y[:, 0] - layer.residual)
        error[layer.rows, index] = layer.residual / np.sqrt(layer.variance + 1e-300)
    rows, names = np.isfinite(mean).any(axis=1), np.array(evidence.names)[columns]
    return Check("leave-one-out", names, evidence.y[rows][:, columns], mean[rows], error[rows])

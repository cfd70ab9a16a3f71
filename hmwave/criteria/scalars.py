"""A GP of its own for each output of a repeatable simulator."""

from dataclasses import replace

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.band import Band
from hmwave.criteria.base import Check, Emulation
from hmwave.criteria.evidence import Evidence
from hmwave.emulators.fitting import emulate
from hmwave.errors import listing
from hmwave.parallel import spread

FEWEST_RUNS = 4
MOST_RUNS = 600


def _band(evidence: Evidence, column: int) -> tuple[Band, Array, Array] | None:
    misfit = np.nan_to_num(evidence.targets.misses(evidence.y)).max(axis=1)
    rows = np.flatnonzero(np.isfinite(evidence.y[:, column]))
    rows = rows[np.argsort(misfit[rows], kind="stable")][:MOST_RUNS]
    if len(rows) < FEWEST_RUNS:
        return None
    x, y = evidence.x[rows], evidence.y[rows, column]
    reference = max(evidence.targets.cutoff, np.quantile(misfit[rows], 0.1))
    remoteness = np.log(np.clip(misfit[rows] / reference, 0.3, 30))
    fitted = emulate(
        x, y, evidence.prior, evidence.emulator.kernel,
        warp=evidence.emulator.transform == "auto", remoteness=remoteness,
    )  # fmt: skip
    mean, variance = (a[:, 0] for a in fitted.gp.leave_one_out())
    errors = (fitted.gp.y[:, 0] - mean) / np.sqrt(variance + 1e-300)
    factor = max(np.mean(errors**2), 1) * (1 + 3 * fitted.numbers / len(x)) ** 2
    band = Band.of(fitted.gp.scaled(factor), fitted.warp, evidence.targets, column)
    checked = np.full((2, len(evidence.x)), np.nan)
    checked[:, rows] = fitted.warp.inverse(mean), errors / np.sqrt(factor)
    return replace(band, trusted=True), checked[0], checked[1]


def emulate_scalars(evidence: Evidence, columns: Array) -> Emulation:
    fits = spread(lambda column: _band(evidence, int(column)), columns, len(evidence.x) > 120)
    done = [fit for fit in fits if fit]
    lacking = [evidence.names[c] for c, fit in zip(columns, fits, strict=True) if not fit]
    notes = (f"Too few values to emulate, so ruling nothing out: {listing(lacking)}.",)
    if not done:
        return Emulation(notes=notes)
    bands, means, errors = zip(*done, strict=True)
    own = [band.column for band in bands]
    names = np.array(evidence.names)[own]
    check = Check("leave-one-out", names, evidence.y[:, own], np.array(means).T, np.array(errors).T)
    judging = tuple(band for band in bands if band.matched)
    return Emulation(bands, (), judging, (check,), notes if lacking else ())

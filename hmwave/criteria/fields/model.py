"""An emulator of many outputs, with variances that its validation supports."""

from dataclasses import dataclass

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.calibration import nearness
from hmwave.criteria.fields.groups import Sample, thinned
from hmwave.emulators.multivariate import Multivariate, Stretch
from hmwave.prediction import Prediction

CHUNK = 10_000  # cells validated at a time
FLOOR = 8.0
COVERED = 0.95  # of the runs, whose worst error must be within the cutoff
COMPARED = 400  # cells on which emulators are compared


@dataclass(frozen=True)
class Model:
    """Works on the stretched scale. Cells are those of its group."""

    emulator: Multivariate
    stretch: Stretch
    index: Array  # each cell's place in the emulator; -1 if it has none
    factor: Array  # on each cell's variance
    floor: Array  # added to it, for features that so few runs may have missed

    def _inflated(self, own: Prediction, cells: Array) -> Prediction:
        variance = own.variance * self.factor[cells]
        variance += self.floor[cells]
        return Prediction(own.mean, variance, own.noise)

    def predict(self, x: Array, cells: Array) -> Prediction:
        return self._inflated(self.emulator.predict(x, self.index[cells]), cells)

    def leave_one_out(self, cells: Array) -> Prediction:
        return self._inflated(self.emulator.leave_one_out(self.index[cells]), cells)


@dataclass(frozen=True)
class Candidate:
    name: str  # for the user
    model: Model
    sample: Sample
    width: float  # the mean log of the sd that implausibility divides by; smaller is better

    def held_out(self, cells: Array) -> tuple[Array, Prediction]:
        """The stretched values of the runs, and their predictions by the others."""
        return self.model.stretch[cells](self.sample.y[:, cells]), self.model.leave_one_out(cells)


def validated(
    name: str,
    emulator: Multivariate,
    stretch: Stretch,
    covered: Array,
    sample: Sample,
    margin: float = 1.0,
) -> Candidate:
    """Each cell's variance is raised to cover its errors, and then all together by at least
    `margin`, until the worst cell of nearly every run passes: errors have heavy tails."""
    index, ones = np.where(covered, np.cumsum(covered) - 1, -1), np.ones(len(covered))
    raw = Candidate(name, Model(emulator, stretch, index, ones, 0 * ones), sample, 0.0)
    factor, floor, needed = ones.copy(), 0 * ones, np.zeros(len(sample.rows))
    count, inputs = emulator.gps[0].x.shape
    scarcity = FLOOR * min((inputs + 3) / count, 0.4) ** 2
    near = nearness(np.arange(len(sample.rows)), 2.5 * sample.x.shape[1])
    known, cutoff = np.flatnonzero(sample.known), sample.evidence.targets.cutoff
    judged = sample.matched & sample.known
    allowance = np.where(judged, sample.sd * stretch.slope(sample.centre), np.inf) ** 2
    for cells in np.array_split(known, 1 + len(known) // CHUNK):
        values, held = raw.held_out(cells)
        squares, variance = (values - held.mean) ** 2, held.variance + 1e-300
        squares[squares <= (1e-12 * values) ** 2] = 0
        factor[cells] = np.clip(np.nanmean(squares / variance, axis=0), 1, 1e12)
        floor[cells] = scarcity * (near @ np.nan_to_num(squares))
        # A quarter of the target's variance is taken to be spare.
        excess = np.fmax(squares / max(cutoff, 3) ** 2 - allowance[cells] / 4 - floor[cells], 0)
        needed = np.maximum(needed, (excess / (variance * factor[cells])).max(axis=1))
    factor[~sample.known] = np.quantile(factor[known], 0.9)
    factor *= np.clip(np.quantile(needed, COVERED), margin, 1e12)
    cells = thinned(np.flatnonzero(judged if judged.any() else sample.known), COMPARED)
    model = Model(emulator, stretch, index, factor, floor)
    width = _width(sample, stretch, cells, model.leave_one_out(cells).variance)
    return Candidate(name, model, sample, width)


def _width(sample: Sample, stretch: Stretch, cells: Array, variance: Array) -> float:
    y, sd = sample.y[:, cells], sample.sd[cells]
    enough = np.where(np.isfinite(sd), sd / 3, 1e-3 * np.nanstd(y, axis=0))
    logs = np.log(variance / stretch[cells].slope(y) ** 2 + enough**2 + 1e-300) / 2
    weights = sample.weights[:, None] ** 2 * np.isfinite(logs)
    return float(np.nansum(logs * weights) / weights.sum())

"""The runs in order of nearness to the targets, and the wide emulators fitted to them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.band import Band
from hmwave.criteria.calibration import calibrated
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.wild import tamed
from hmwave.emulators.fitting import Fitted, emulate
from hmwave.emulators.linalg import farthest, standardised
from hmwave.emulators.warps import Warp
from hmwave.targets import worst

RUNS, RUNS_PER_INPUT = 250, 8  # the most that an emulator holds: the larger, up to twice the first
THOROUGH_RUNS = 1200  # for the few outputs that hold everything back
ACCURATE = 0.03  # an error, in the target's sds, that needs no second emulator
GATE, GATE_SHARE = 4.0, 0.15  # near is within so many cutoffs, or else this share of the runs
OPEN_GATE = 0.3
LOPSIDED = 3.0  # the growth of a later wave's variance, while no run is near the targets


@dataclass(frozen=True)
class Layer:
    band: Band
    rows: Array  # the runs that it holds
    residual: Array  # leave-one-out, at those
    variance: Array
    error: float  # the root mean square residual near the targets
    cost: float

    @property
    def relative_error(self) -> float:
        """In the target's sds; zero for an output that has none."""
        return self.error / (min(self.band.below, self.band.above) + 1e-300)

    @property
    def accurate(self) -> bool:
        return self.error <= ACCURATE * min(self.band.below, self.band.above, self.band.gp.y.std())


@dataclass(frozen=True)
class Trainer:
    evidence: Evidence
    inputs: int  # the simulator's own, without any label
    wild: Array  # which values are not to be believed
    surprise: Array  # for each output, the variance factor that the last wave's errors call for

    @cached_property
    def misfit(self) -> Array:
        """By the values that a run has. A hard limit is softened, so that misses differ."""
        y, targets = self.evidence.y, self.evidence.targets
        soft = np.nan_to_num(np.fmax.reduce(y) - np.fmin.reduce(y)) / 100
        below, above = (np.where(sd > 0, sd, soft) for sd in (targets.below, targets.above))
        misses = np.nan_to_num(replace(targets, below=below, above=above).misses(y))
        return np.minimum(worst(misses, targets.rank), 1e100)

    @cached_property
    def nearest(self) -> Array:
        rows = np.argsort(self.misfit, kind="stable")
        return rows[np.isfinite(self.evidence.y[rows]).any(axis=1)]

    @cached_property
    def spaced(self) -> Array:
        """Runs in an order in which the first few already cover the prior."""
        x, most = self.evidence.x[self.nearest, : self.inputs], self.most
        if len(x) <= most:
            return self.nearest
        x = x / standardised(self.evidence.prior)[1][: self.inputs]
        first = self.nearest[farthest(x, x[:0], most)]
        return np.concatenate([first, np.setdiff1d(self.nearest, first)])

    @cached_property
    def doubt(self) -> float:
        """From 1, while no run is near the targets, towards 0; a half at one for each input."""
        targets = self.evidence.targets
        misfit = np.minimum(targets.misfit(self.evidence.y), 1e9) / (2 * targets.cutoff)
        return float(1 / (1 + np.exp(-(misfit**2)).sum() / self.inputs))

    @property
    def most(self) -> int:
        return min(max(RUNS, RUNS_PER_INPUT * self.inputs), 2 * RUNS)

    def layer(self, column: int, rows: Array, fitted: Fitted, warp: Warp, factor: float) -> Layer:
        rank = np.argsort(np.argsort(self.misfit[rows], kind="stable"))
        fit = calibrated(fitted, rank, self.inputs, factor)
        band = replace(Band.of(fit.gp, warp, self.evidence.targets, column), trusted=fit.skilful)
        return Layer(band, rows, fit.residual, fit.variance, fit.error, fitted.cost)

    def wide(self, column: int) -> Layer:
        evidence, y = self.evidence, tamed(self.evidence.y[:, column], self.wild[:, column])
        rows = self.spaced[np.isfinite(y[self.spaced])][: self.most]
        fitted = emulate(
            evidence.x[rows], y[rows], evidence.prior, evidence.emulator.kernel,
            warp=evidence.emulator.transform == "auto",
        )  # fmt: skip
        # Later runs crowd into one part of the prior, where their errors flatter the rest of it.
        lopsided = 1 + LOPSIDED * self.doubt**6 * (evidence.previous is not None)
        return self.layer(column, rows, fitted, fitted.warp, self.surprise[column] * lopsided)

    def gate(self) -> tuple[Band, float]:
        """An emulator of whether a point is near enough to the targets for the close ones, and
        the log chance that it gives to runs that are."""
        evidence, cutoff = self.evidence, self.evidence.targets.cutoff
        rows = self.spaced[: self.most]
        logs = np.log(self.misfit + cutoff)
        fitted = emulate(evidence.x[rows], logs[rows], evidence.prior, evidence.emulator.kernel)
        rank = np.argsort(np.argsort(logs[rows], kind="stable"))
        limit = max(np.log(GATE * cutoff), np.quantile(logs[self.nearest], GATE_SHARE))
        gp = calibrated(fitted, rank, self.inputs, 1.0).gp
        gate = Band(gp, Warp(), 0, float(limit), np.inf, 0.0, 1.0)
        near = self.nearest[logs[self.nearest] <= limit][:THOROUGH_RUNS]
        typical = np.quantile(gate.log_chances(evidence.x[near]), 0.2)
        return gate, float(min(np.log(OPEN_GATE), typical))

    def values(self, wide: Layer) -> Array:
        """Each run's value on the wide emulator's scale; NaN if it has none to be believed."""
        column = wide.band.column
        return wide.band.warp(np.where(self.wild[:, column], np.nan, self.evidence.y[:, column]))

    def difficulty(self, wide: Layer) -> float:
        """The share of an output's curvature near the targets that its emulator misses. Outputs
        that share a nonlinearity should learn it from the one that shows it best."""
        y = self.values(wide)
        rows = self.nearest[np.isfinite(y[self.nearest])]
        rows = rows[: min(max(len(rows) // 2, 3 * self.inputs), THOROUGH_RUNS)]
        curved = curvature(self.evidence.x[rows], y[rows, None], np.ones(len(rows)))
        return 0.0 if wide.accurate else wide.error / (float(curved.std()) + 1e-300)


def curvature(x: Array, y: Array, weights: Array) -> Array:
    """What a weighted linear fit to the inputs leaves of each column."""
    origin, width = standardised(x)
    basis = weights[:, None] * np.column_stack([np.ones(len(x)), (x - origin) / width])
    return weights[:, None] * y - basis @ np.linalg.lstsq(basis, weights[:, None] * y)[0]

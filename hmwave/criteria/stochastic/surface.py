"""Emulating one cost (a distance, or minus a log-likelihood), and cutting it near its least."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.criteria.band import Band
from hmwave.criteria.base import Chancy
from hmwave.criteria.evidence import Evidence
from hmwave.emulators.gp import GP
from hmwave.emulators.noisy import Regression, held_out, mean_of, preferred
from hmwave.emulators.warps import Warp

SURE = float(-special.ndtri(0.001))  # a point goes when its chance of passing is below this tail
CAUTION = 1.645  # sds added to a run's emulated cost before it may count as the best
FEWEST_POINTS, MOST_POINTS = 5, 600
TRIAL_POINTS, SEARCH_POINTS = 100, 300
WILD = 1e4
BLUR = 0.05  # the sd added to a hopeless point, as a share of its excess


@dataclass(frozen=True)
class Level:
    """A `Judge`: a point passes unless its cost is surely above the band's upper limit."""

    band: Band  # says which points match
    wary: Band  # says which are ruled out: the same, or one with a higher limit
    outputs: int
    is_likelihood: bool
    possible: Chancy | None = None  # where the cost is finite, if not everywhere

    @property
    def cutoff(self) -> float:
        return SURE

    def ratio(self, x: Array, floor: Array) -> Array:
        return np.maximum(self.wary.scores(x, floor * SURE)[:, 0] / SURE, floor)

    def passes(self, x: Array, level: float) -> Array:
        return self.ratio(x, np.full(len(x), level)) <= level

    def scores(self, x: Array) -> Array:
        return np.zeros((len(x), self.outputs))

    def cost(self, x: Array) -> Array:
        """The emulator's median."""
        return self.band.warp.inverse(mean_of(self.band.gp, x))

    def _log_possible(self, x: Array) -> Array | float:
        return self.possible.log_probability(x) if self.possible else 0.0

    def log_probability(self, x: Array) -> Array:
        return self.band.log_chances(x)[:, 0] + self._log_possible(x)

    def log_likelihood(self, x: Array) -> Array:
        """The median, since the mean of exp(l) is largest where the emulator knows least.

        A distance has no likelihood; it gets ABC's, the chance of being within the tolerance.
        """
        if not self.is_likelihood:
            return self.log_probability(x)
        return self._log_possible(x) - self.cost(x)


@dataclass(frozen=True)
class Surface:
    band: Band
    best: float  # the least cost, erring on the high side
    rows: Array  # of the points that it is fitted to ...
    means: Array  # ... their costs, predicted from the others ...
    errors: Array  # ... and the standardised errors of those

    def wary(self, earlier: float) -> Band:
        """No deeper a cut than the `earlier` waves' best cost, if it is on a log scale.

        Runs that have just leapt past that have only begun to find the peak. On a log scale it is
        a funnel, which a GP does not foresee, and it would be sure that there is none.
        """
        band = self.band
        if band.warp.power or not np.isfinite(earlier):
            return band
        return replace(band, centre=max(band.centre, float(band.warp(np.array(earlier)))))


def fit_surface(
    x: Array, cost: Array, variance: Array, depth: float, evidence: Evidence
) -> Surface:
    """Tries the plain scale and three logarithmic ones. The best predicts held-out low costs
    well, and leaves little in doubt."""
    rows = preferred(cost, MOST_POINTS)
    x, cost, variance = x[rows], cost[rows], variance[rows]
    least = float(cost[0])
    edge = max(least + 2 * depth, float(np.quantile(cost, 0.25)))  # above it, no detail matters
    capped = np.minimum(cost, least + WILD * (edge - least))  # wilder values need only look bad
    variance = np.minimum(variance, (capped - least + depth) ** 2)

    def fitted(bend: float, search: int) -> Surface:
        warp = Warp(0.0, least - bend, bend, 0.5, 1e30) if bend else Warp(1.0, least - 1)
        values, known = warp(capped), variance * warp.slope(capped) ** 2
        if bend:
            known += (BLUR * np.maximum(values - warp(np.array(edge)), 0)) ** 2
        gp = Regression(evidence.prior, evidence.emulator.kernel, search)(x, values, known)
        return _cut(gp, warp, rows, edge, depth)

    typical = max(float(np.quantile(capped, 0.75)) - least, 4 * depth)
    bends = (0.0, *np.geomspace(depth / 2, typical, 3))
    trials = [fitted(bend, TRIAL_POINTS) for bend in bends]
    places = np.vstack([evidence.prior[:500], evidence.focus[:500]])
    choice = int(np.argmax([_merit(trial.band, capped, edge, places) for trial in trials]))
    return fitted(bends[choice], SEARCH_POINTS) if len(x) > TRIAL_POINTS else trials[choice]


def _cut(gp: GP, warp: Warp, rows: Array, edge: float, depth: float) -> Surface:
    (means, errors), (count, size) = held_out(gp), gp.x.shape
    near = np.minimum(gp.y[:, 0], means) <= warp(np.array(edge))
    # Hyperparameters have seen the held-out points, which flatters few runs most.
    factor = max(np.mean(errors[near] ** 2), 1) * (1 + 3 * (size + 3) / count) ** 2
    gp = gp.scaled(factor)
    # The least estimate is lucky as well as good, so the best is taken from the emulator.
    mean, spread = gp.predict(gp.x[near])
    best = float(warp.inverse(np.min(mean + CAUTION * np.sqrt(spread / factor))))
    band = Band(gp, warp, 0, float(warp(np.array(best + depth))), np.inf, 0.0, SURE)
    return Surface(band, best, rows, warp.inverse(means), errors / np.sqrt(factor))


def _merit(band: Band, cost: Array, edge: float, places: Array) -> float:
    """The held-out log density of a cost up to `edge`, less the log of the share that passes."""
    warp, (mean, variance) = band.warp, (column[:, 0] for column in band.gp.leave_one_out())
    sd = np.sqrt(variance + 1e-300)
    density = np.log(warp.slope(cost) / sd) - ((warp(cost) - mean) / sd) ** 2 / 2
    above = special.log_ndtr((mean - warp(np.array(edge))) / sd)
    score = np.where(cost <= edge, density, above).sum() / np.sum(cost <= edge)
    passing = np.sum(band.score(*band.gp.predict(places)) <= SURE)
    return float(score - np.log(passing + 5))

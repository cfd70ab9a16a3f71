"""A synthetic likelihood built from the emulated means and variances."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.criteria.base import Emulation, Fit, Part
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.outputs import emulate_outputs
from hmwave.criteria.stochastic.family import closest_runs
from hmwave.criteria.stochastic.likelihood import depth_for
from hmwave.criteria.stochastic.parts import Ensemble, Mixture
from hmwave.criteria.stochastic.replicates import Points
from hmwave.criteria.stochastic.surface import SURE
from hmwave.criteria.worst import Worst


@dataclass(frozen=True)
class Emulated:
    """A `Judge`: a point passes unless even a hopeful likelihood is `depth` below the best."""

    outputs: Worst
    errors: Array  # each observation's variance
    best: float
    depth: float

    @property
    def cutoff(self) -> float:
        return self.depth

    def _hopeful(self, part: Part, x: Array) -> Array:
        if isinstance(part, Ensemble | Mixture):
            return part.log_likelihood(x, hopeful=True)
        # The emulator's error spreads the density thin, which says nothing against the point.
        thinning = np.log1p(part.predict(x).variance / self.errors[part.columns]).sum(axis=1)
        return part.log_likelihood(x) + thinning / 2

    def hopeful(self, x: Array) -> Array:
        return sum((self._hopeful(part, x) for part in self.outputs.parts), np.zeros(len(x)))

    def ratio(self, x: Array, floor: Array) -> Array:
        return np.maximum((self.best - self.hopeful(x)) / self.depth, floor)

    def passes(self, x: Array, level: float) -> Array:
        return (self.best - self.hopeful(x)) / self.depth <= level

    def scores(self, x: Array) -> Array:
        """Half the square of an implausibility is what it takes from the log-likelihood."""
        return self.outputs.scores(x) ** 2 / 2

    def log_likelihood(self, x: Array) -> Array:
        return self.outputs.log_likelihood(x)

    def log_probability(self, x: Array) -> Array:
        likely = self.log_likelihood(x)
        sd = np.maximum(self.hopeful(x) - likely, 1e-9) / SURE
        return special.log_ndtr((likely - self.best + self.depth) / sd)


def fit_emulated(evidence: Evidence) -> Fit:
    emulation, targets, size = emulate_outputs(evidence), evidence.targets, len(evidence.names)
    parts = tuple(part for part in emulation.parts if targets.matched[part.columns].any())
    outputs, points = Worst(parts, size, targets.cutoff, 1), Points.of(evidence.x)
    logs = outputs.log_likelihood(np.vstack([points.x, evidence.focus]))
    best, depth = float(logs.max()), depth_for(evidence)
    judge = Emulated(outputs, ((targets.below + targets.above) / 2) ** 2, best, depth)
    passing = np.flatnonzero(logs[: len(points)] >= best - depth)
    note = (
        f"The best emulated log-likelihood is {best:.5g}; a point matches if it is within "
        f"{depth:.3g} of that, as {len(passing)} of {len(points)} design points are."
    )
    own = Emulation(
        emulation.parts, (), emulation.bands, emulation.checks, (note, *emulation.notes)
    )
    return Fit(judge, own, closest_runs(evidence, points, passing), size)

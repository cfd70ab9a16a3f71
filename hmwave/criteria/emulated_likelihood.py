"""The `emulated_likelihood` criterion: a likelihood from the emulated means and variances."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.criteria.allowances import Allowances
from hmwave.criteria.base import Basis, Criterion, Verdict, observations_of
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.surfaces import SURE, depth_for
from hmwave.emulation.model import Emulation
from hmwave.emulation.prediction import Prediction

HOPE = 3.0  # multiplies the emulators' variances in an upper bound on the likelihood


@dataclass(frozen=True)
class EmulatedLikelihood(Criterion):
    """A point passes unless even a hopeful likelihood is `depth` below the best."""

    best: float
    depth: float

    sentence = (
        "A synthetic log-likelihood was built from the outputs' emulated means and variances. A "
        "point was ruled out if, allowing for emulator error, it was over {cutoff} below the best."
    )
    design, trims, by_run = "peak_and_edge", False, False

    @classmethod
    def fitted(cls, evidence: Evidence, outputs: Emulation | None) -> Basis:
        observations, depth = observations_of(evidence, outputs), depth_for(evidence)
        x = np.vstack([evidence.points.x, evidence.focus])
        parts = outputs.model.parts(x, observations.columns) if outputs else ()
        logs = (np.max(own.log_weight + observations.log_likelihood(own)) for *_, own in parts)
        best = float(max(logs, default=0))
        note = f"The best log-likelihood is {best:.5g}; a point passes within {depth:.3g} of that."
        return Basis(cls(observations, observations, best, depth), outputs, (note,))

    @property
    def limit(self) -> float:
        return self.depth

    def judge(self, own: Prediction, allowances: Allowances, share: float = 1.0) -> Verdict:
        observations = self.observations
        fall = self.best - own.log_weight - observations.log_within_limits(own)
        # The emulator's error spreads the density thin, which says nothing against the point.
        squares, log_size = observations.normal_terms(own, 0)
        likely = fall + (squares[:, 0] + log_size) / 2
        hopeful = fall + (observations.normal_terms(own, HOPE**0.5)[0][:, 0] + log_size) / 2
        middle = fall + np.add(*(a.ravel() for a in observations.normal_terms(own))) / 2
        chance = special.log_ndtr((self.depth - middle) * SURE / np.maximum(middle - hopeful, 1e-9))
        return Verdict(np.maximum(hopeful, 0), np.maximum(likely, 0), chance)

    def each(self, own: Prediction, allowances: Allowances) -> Array:
        """Half the square of an implausibility is what it takes from the log-likelihood."""
        return self.judged.implausibilities(own, HOPE**0.5) ** 2 / 2

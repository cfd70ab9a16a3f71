"""The `multivariate` criterion: the Mahalanobis distance of all observations together."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.criteria import box
from hmwave.criteria.allowances import Allowances
from hmwave.criteria.base import Basis, Criterion, Verdict, observations_of
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.observations import Observations
from hmwave.emulation.model import Emulation
from hmwave.emulation.prediction import Prediction, correlated
from hmwave.targets import Targets

TILT = 0.15  # of Chernoff's bound; about the best when a few directions make up the misfit
DRAWS = 3  # pairs of the emulator's errors, which give the spread of the distance


def distance_cutoff(targets: Targets) -> float:
    """The distance that is as rarely exceeded as one output's implausibility cutoff is."""
    tail = max(2 * special.ndtr(-targets.cutoff), 1e-300)
    return float(np.sqrt(special.chdtri(max(targets.observations.sum(), 1), tail)))


@dataclass(frozen=True)
class Multivariate(Criterion):
    """`judged` holds a box about the matches: no observation of one is more sds off than the
    distance's cutoff. While the emulator is poor, that says more than the distance does. Ranges and
    limits are in it as they are."""

    sentence = (
        "A point was ruled out by its multivariate implausibility: the Mahalanobis distance of "
        "the emulated outputs from the observations, under the covariance of {variances}, "
        "against a cutoff of {cutoff} from the chi-squared distribution."
    )

    @classmethod
    def fitted(cls, evidence: Evidence, outputs: Emulation | None) -> Basis:
        count = evidence.targets.observations.sum()
        note = f"Judged by the Mahalanobis distance of {count:,} observations."
        return Basis(cls.of(observations_of(evidence, outputs)), outputs, (note,))

    @classmethod
    def of(cls, observations: Observations) -> Criterion:
        targets = observations.targets
        wider = np.where(targets.observations, distance_cutoff(targets) / targets.cutoff, 1)
        around = replace(targets, below=targets.below * wider, above=targets.above * wider)
        return cls(observations, replace(observations, targets=around, blocks=()))

    @property
    def limit(self) -> float:
        return distance_cutoff(self.observations.targets)

    def _terms(
        self, own: Prediction, caution: float, draws: Array | None = None
    ) -> tuple[Array, Array]:
        return self.observations.normal_terms(
            own, caution, draws, self.observations.targets.observations
        )

    def judge(self, own: Prediction, allowances: Allowances, share: float = 1.0) -> Verdict:
        boxed, cutoff = super().judge(own, allowances, share), self.judged.targets.cutoff
        # The distance at the truth has an sd of 0.7, where one output's error has 1.
        limit, freedom = self.limit - 0.7 * (1 - share) * cutoff, allowances.freedom
        draws = correlated(own.error_axes, (DRAWS, own.mean.shape[1]), np.random.default_rng(0))
        squares, least_size = self._terms(own, 0, np.vstack([0 * draws[:1], draws, -draws]))
        real = np.sqrt(squares)
        # Near the edge a run's distance is about normal; far from it, Chernoff's bound is tighter.
        room = (limit - real[:, 1:].mean(axis=1, keepdims=True)) / (
            real[:, 1:].std(axis=1, keepdims=True) + 1e-9
        )
        chances = [boxed.log_chance, box.log_chance(room - np.inf, room, np.empty(0), freedom)[0]]
        tails = freedom + min(len(self.judged.columns), box.MOST_OUTPUTS)
        for caution in (TILT**0.5, allowances.caution):
            squares, log_size = self._terms(own, caution)
            excess = np.maximum(caution**2 * (squares[:, 0] - limit**2) + log_size - least_size, 0)
            chances.append(-tails / 2 * np.log1p(excess / tails))
        return Verdict(
            np.maximum(np.sqrt(squares[:, 0]), boxed.implausibility * self.limit / cutoff),
            np.maximum(real[:, 0], boxed.misfit * self.limit / cutoff),
            np.min(chances, axis=0),
            boxed.vagueness,
        )

    def each(self, own: Prediction, allowances: Allowances) -> Array:
        return super().each(own, allowances) * self.limit / self.judged.targets.cutoff

    def misfit(self, runs: Array) -> Array:
        values = runs[:, self.observations.columns]
        distance = np.sqrt(
            self._terms(Prediction.repeatable(values, np.zeros_like(values)), 0)[0][:, 0]
        )
        boxed = self.judged.targets.misfit(values) * self.limit / self.judged.targets.cutoff
        return np.maximum(distance, boxed)

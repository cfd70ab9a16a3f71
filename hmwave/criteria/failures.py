"""Learning where runs fail."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.criteria.band import Doubt
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.unlikely import just_over
from hmwave.emulators.classifier import Classifier, classify

FEWEST_FAILURES = 3
LEAST_GAIN = 2.0  # log evidence that failures depend on the parameters, and are not bad luck
SURE = 2.2  # the normal score past which a point is taken to fail


@dataclass(frozen=True)
class Failures:
    """A cut. It never removes a point at which a run has worked."""

    classifier: Classifier
    sure: float

    def ratio(self, x: Array, floor: Array) -> Array:
        return np.maximum(just_over(self.classifier.margin(x) - self.sure), floor)

    def passes(self, x: Array, level: float) -> Array:
        return just_over(self.classifier.margin(x) - self.sure) <= level

    def log_probability(self, x: Array) -> Array:
        """That a run works."""
        return special.log_ndtr(-self.classifier.margin(x))

    def doubts(self, x: Array) -> list[Doubt]:
        return [Doubt(self.log_probability(x), self.classifier.gp, x)]


def fit_failures(evidence: Evidence) -> Failures | None:
    # A point with replicates works if any of them does.
    x, first, point = np.unique(evidence.x, axis=0, return_index=True, return_inverse=True)
    failed = np.bincount(point, ~evidence.failed) == 0
    if failed.sum() < FEWEST_FAILURES or failed.all():
        return None
    newest = np.argsort(-first)
    classifier = classify(x[newest], failed[newest], evidence.prior)
    if classifier.gain < LEAST_GAIN:
        return None
    return Failures(classifier, max(SURE, 1.01 * float(classifier.margin(x[~failed]).max())))

"""The `probability` criterion: the trim does the cutting, within a loose implausibility."""

from dataclasses import dataclass

from hmwave.criteria.base import Criterion


@dataclass(frozen=True)
class Probability(Criterion):
    sentence = (
        "Points were judged by their emulated probability of meeting the targets, within an outer "
        "bound of {cutoff} on the implausibility."
    )

    @property
    def cutoff(self) -> float:
        return 2 * self.limit

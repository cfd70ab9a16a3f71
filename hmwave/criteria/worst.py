"""Judging a point by its worst output, or its k-th worst."""

from dataclasses import dataclass

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.base import Part
from hmwave.targets import worst


@dataclass(frozen=True)
class Worst:
    """A `Judge`. Parts are asked in order, so those that rule out most should come first."""

    parts: tuple[Part, ...]
    outputs: int
    cutoff: float
    rank: int

    def ratio(self, x: Array, floor: Array) -> Array:
        top = np.repeat(floor[:, None] * self.cutoff, self.rank, axis=1)
        for part in self.parts:
            scores = np.hstack([top, part.scores(x, top.min(axis=1))])
            top = np.partition(scores, -self.rank, axis=1)[:, -self.rank :]
        return np.maximum(worst(top, self.rank) / self.cutoff, floor)

    def passes(self, x: Array, level: float) -> Array:
        limit = np.full(len(x), level * self.cutoff)
        misses, alive = np.zeros(len(x), dtype=int), np.arange(len(x))
        for part in self.parts:
            if len(alive):
                scores = part.scores(x[alive], limit[alive])
                misses[alive] += (scores / self.cutoff > level).sum(axis=1)
                alive = alive[misses[alive] < self.rank]
        return misses < self.rank

    def scores(self, x: Array) -> Array:
        scores = np.zeros((len(x), self.outputs))
        for part in self.parts:
            scores[:, part.columns] = part.scores(x, np.zeros(len(x)))
        return scores

    def log_probability(self, x: Array) -> Array:
        """As if the emulators' errors were independent; misses that `rank` allows are free."""
        chances = np.hstack([np.zeros((len(x), 1)), *(p.log_chances(x) for p in self.parts)])
        return np.sort(chances, axis=1)[:, self.rank - 1 :].sum(axis=1)

    def log_likelihood(self, x: Array) -> Array:
        return sum((part.log_likelihood(x) for part in self.parts), np.zeros(len(x)))

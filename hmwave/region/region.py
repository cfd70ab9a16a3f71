"""The part of the prior that no cut rules out."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.base import Cut
from hmwave.parallel import spread
from hmwave.space import Space

CHUNK = 1000  # fixed, so that results do not depend on the number of cores


@dataclass(frozen=True)
class Region:
    """Methods take `Space` values. A cut's ratio is its score over its cutoff: 1 is the edge."""

    space: Space
    cuts: tuple[Cut, ...]

    def _chunked(self, judge: Callable[[Array], Array], values: Array) -> Array:
        x = self.space.features(values)
        pieces = max(2 * round(len(x) / (2 * CHUNK)), 1 + (len(x) > CHUNK // 2))
        return np.concatenate(spread(judge, np.array_split(x, pieces)))

    def ratio(self, values: Array) -> Array:
        """The largest ratio that any cut gives."""

        def judge(x: Array) -> Array:
            ratio = np.zeros(len(x))
            for cut in self.cuts:
                ratio = cut.ratio(x, ratio)
            return ratio

        return self._chunked(judge, values)

    def within(self, values: Array, level: float = 1.0) -> Array:
        """Whether `ratio` is at most `level`; much faster, as it stops at the first refusal."""

        def judge(x: Array) -> Array:
            alive = np.arange(len(x))
            for cut in self.cuts:
                alive = alive[cut.passes(x[alive], level)]
            inside = np.zeros(len(x), dtype=bool)
            inside[alive] = True
            return inside

        return self._chunked(judge, values)

    def contains(self, values: Array, level: float = 1.0) -> Array:
        """The one membership test: allowed by the prior, and ruled out by no cut."""
        inside = self.space.supports(values)
        inside[inside] = self.within(values[inside], level)
        return inside

"""What a design is, and what it is given."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.fit import Fit
from hmwave.emulation.linalg import farthest
from hmwave.runs import Runs
from hmwave.sampling.region import Cloud, Region
from hmwave.space import Space
from hmwave.targets import Targets


@dataclass(frozen=True)
class Situation:
    count: int  # points wanted
    runs: Runs  # all so far; a pending one has no outputs
    targets: Targets
    fit: Fit
    region: Region
    cloud: Cloud
    rng: np.random.Generator

    @property
    def space(self) -> Space:
        return self.region.space

    def features(self, unit: Array) -> Array:
        return self.space.features(self.space.from_unit(unit))

    def candidates(self, most: int) -> Array:
        """Distinct points of the region, in random order, that have not been run."""
        unit = unrun(self.space, self.rng.permutation(self.cloud.unit), self.runs.parameters)
        return unit[:most]

    def likely(self, count: int, power: float, outside: bool = False) -> Array:
        """Distinct points whose density is this power of their chance of matching: high powers
        seek matches, and low ones cover all that may be one. From the region, or `outside`."""
        ladder = self.fit.ladder
        logs = np.log(ladder["mass"]) + power * np.maximum(ladder["score"], -1e12)
        order = np.argsort(-logs - self.rng.gumbel(size=len(logs)))
        order = order[ladder["inside"][order] != outside] if self.cloud.volume else order
        return unrun(self.space, ladder["unit"][order], self.runs.parameters)[:count]

    def apart(self, unit: Array, count: int) -> Array:
        """Those of these points that lie farthest from the runs, and from each other."""
        scale = self.cloud.unit.std(axis=0) + 1e-12
        return unit[farthest(unit / scale, self.space.to_unit(self.runs.parameters) / scale, count)]


@dataclass(frozen=True)
class Design:
    pick: Callable[[Situation], Array]  # unit points
    words: str  # complete "Later points were chosen ..."


def unrun(space: Space, unit: Array, existing: Array) -> Array:
    """The points whose values are neither in `existing` nor repeats of an earlier point's."""
    values = np.vstack([existing, space.from_unit(unit)])
    first = np.sort(np.unique(values, axis=0, return_index=True)[1]) - len(existing)
    return unit[first[first >= 0]]

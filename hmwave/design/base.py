"""What a design is given. A design is a function from a `Situation` to unit points."""

from dataclasses import dataclass

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.base import Fit
from hmwave.region.region import Region
from hmwave.region.sampling import Cloud
from hmwave.runs import Runs
from hmwave.space import Space
from hmwave.targets import Targets


@dataclass(frozen=True)
class Situation:
    count: int  # points wanted
    runs: Runs  # all so far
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


def unrun(space: Space, unit: Array, existing: Array) -> Array:
    """The points whose values are neither in `existing` nor repeats of an earlier point's."""
    values = np.vstack([existing, space.from_unit(unit)])
    first = np.sort(np.unique(values, axis=0, return_index=True)[1]) - len(existing)
    return unit[first[first >= 0]]

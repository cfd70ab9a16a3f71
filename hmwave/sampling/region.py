"""The part of the prior that is not ruled out."""

from dataclasses import dataclass

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.fit import Fit
from hmwave.sampling.metropolis import Walk, Walkers
from hmwave.sampling.subset import Climb
from hmwave.space import Space

MOST_ROUNDS = 50  # of moves that may add no new point before `draws` gives up
REASONS = np.array(["prior", "implausibility", "trim", "failures", ""])


@dataclass(frozen=True)
class Cloud:
    """Uniform unit points of a region; if none was found, the least implausible ones.

    The points left behind on the way are a stratified sample of the rest of the prior.
    """

    unit: Array
    volume: float
    volume_sd: float
    outside: Array
    outside_mass: Array  # the share of the prior that each of those stands for

    def some(self, count: int, rng: np.random.Generator) -> Array:
        return self.unit[np.sort(rng.permutation(len(self.unit))[:count])]


@dataclass(frozen=True)
class Region:
    """The points that every one of these fits keeps. Methods take `Space` values."""

    space: Space
    fits: tuple[Fit, ...]

    def margins(self, values: Array) -> Array:
        """As `Fit.margins`: all three are at least zero inside."""
        x = self.space.features(values)
        return np.min([np.ones((3, len(x))), *(fit.margins(fit.assess(x)) for fit in self.fits)], 0)

    def within(self, values: Array) -> Array:
        """Whether the fits keep each point, whatever the prior says of it."""
        return self.margins(values).min(axis=0) >= 0

    def contains(self, values: Array) -> Array:
        """The one membership test."""
        return self.space.supports(values) & self.within(values)

    def reasons(self, values: Array, margins: Array) -> Array:
        """The first test that each point fails; nothing for one inside."""
        out = [~self.space.supports(values), *(margins < 0), np.ones(len(values), dtype=bool)]
        return REASONS[np.argmax(out, axis=0)]

    def depth(self, unit: Array) -> Array:
        """A `Density` of unit points, whose level set at zero is the region."""
        values = self.space.from_unit(unit)
        return np.where(self.space.obeys(values), self.margins(values).min(axis=0), -np.inf)


def draws(region: Region, cloud: Cloud, count: int, rng: np.random.Generator) -> Array:
    """`count` distinct values from the region; fewer if it is a smaller set of whole numbers."""
    space, climb = region.space, Climb(Walk(region.depth, rng))
    walkers, found, idle = (
        Walkers(cloud.unit, np.zeros(len(cloud.unit))),
        np.empty((0, space.size)),
        0,
    )
    while len(found) < count and idle < MOST_ROUNDS:
        batch = []
        for _ in range(-(-(count - len(found)) // len(walkers))):
            if cloud.volume > 0.05:  # rejection is exact, and here no slower
                fresh = space.draw(int(len(walkers) / cloud.volume), rng)
                batch.append(fresh[region.depth(fresh) >= 0])
            else:
                walkers = climb.stirred(climb.stirred(walkers, 0.0, 1), 0.0, 1)
                batch.append(walkers.unit)
        before = len(found)
        found = np.unique(np.vstack([found, space.from_unit(np.vstack(batch))]), axis=0)
        idle += 1 if len(found) > before else MOST_ROUNDS // 5
    return rng.permutation(found)[:count]

"""Uniform samples and the volume of a region, by subset simulation.

A cloud from the prior is filtered to its better part, resampled and moved, under a falling level,
until the level is the region's edge. The volume is the product of the surviving shares.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from hmwave.arrays import Array
from hmwave.region.moves import Mover
from hmwave.region.region import Region

PARTICLES = 2000
FAMILIES = 20  # groups of ancestors, whose scatter gives the volume's error
SURVIVAL = 0.2
MOST_STIRS, STIRRED = 3, 0.15  # the mean squared move that is enough, over the cloud's variance
MOST_LEVELS = 100
MOST_ROUNDS = 50  # of moves that may add no new point before `draws` gives up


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


def resampled(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Systematic resampling: indices, in order, so that relatives stay neighbours."""
    totals = weights.cumsum()
    return np.searchsorted(totals / totals[-1], (np.arange(count) + rng.random()) / count, "right")


def mixed(region: Region, unit: Array, rng: np.random.Generator, moves: int) -> Array:
    return Mover(rng).mix(unit, partial(_inside, region, 1.0), moves)


def _inside(region: Region, level: float, unit: Array) -> Array:
    return region.contains(region.space.from_unit(unit), level)


def _moves(region: Region) -> int:
    return min(5 + region.space.size // 2, 15)


def _stirred(region: Region, start: Array, mover: Mover, level: float) -> Array:
    """Thin curved sets allow only short steps, and so get more of them."""
    unit = start
    for _ in range(MOST_STIRS):
        unit = mover.mix(unit, partial(_inside, region, level), _moves(region))
        if np.mean((unit - start) ** 2) >= STIRRED * unit.var(axis=0).mean():
            break
    return unit


def sample_region(
    region: Region, rng: np.random.Generator, size: int = PARTICLES, start: Cloud | None = None
) -> Cloud:
    """`start` is a sample of a larger region that holds this one; by default, the prior."""
    space, mover = region.space, Mover(rng)
    if start is None:  # direct draws are cheap, and find small separate pieces
        start = Cloud(space.draw(4 * size, rng), 1.0, 0.0, np.empty((0, space.size)), np.empty(0))
    unit, volume, error = start.unit, start.volume, (start.volume_sd / start.volume) ** 2
    outside, masses, level = [start.outside], [start.outside_mass], np.inf
    for _ in range(MOST_LEVELS):
        ratio = region.ratio(space.from_unit(unit))
        quantile = np.quantile(ratio, SURVIVAL * size / len(unit), method="lower")
        if quantile >= level:  # a plateau: step off it, if any point has
            quantile = ratio[ratio < level].max(initial=-np.inf)
        hopeless = quantile > 1 and quantile - 1 > 300 * (ratio.max() - ratio.min())
        if not np.isfinite(quantile) or hopeless:
            break
        level = max(float(quantile), 1.0)
        alive = ratio <= level
        shell = rng.permutation(unit[~alive])[: size // 4]
        outside.append(shell)
        masses.append(np.full(len(shell), volume * (1 - alive.mean()) / max(len(shell), 1)))
        volume *= alive.mean()
        # Neighbours in the cloud are relatives, so whole blocks are nearly independent.
        shares = [block.mean() for block in np.array_split(alive, FAMILIES)]
        error += np.var(shares, ddof=1) / FAMILIES / alive.mean() ** 2
        unit = unit[resampled(alive, size, rng)]
        if alive.sum() < size:
            unit = _stirred(region, unit, mover, level)
        if level == 1:
            sd = float(volume * np.sqrt(error))
            return Cloud(unit, float(volume), sd, np.vstack(outside), np.concatenate(masses))
    best = unit[np.argsort(region.ratio(space.from_unit(unit)))[:size]]
    return Cloud(best, 0.0, 0.0, np.vstack(outside), np.concatenate(masses))


def draws(region: Region, cloud: Cloud, count: int, rng: np.random.Generator) -> Array:
    """`count` distinct values from the region; fewer if it is a smaller set of whole numbers."""
    space, mover, unit = region.space, Mover(rng), cloud.unit
    found, idle = np.empty((0, space.size)), 0
    while len(found) < count and idle < MOST_ROUNDS:
        batch = []
        for _ in range(-(-(count - len(found)) // len(unit))):
            if cloud.volume > 0.05:  # rejection is exact, and here no slower
                fresh = space.draw(int(len(unit) / cloud.volume), rng)
                batch.append(fresh[_inside(region, 1.0, fresh)])
            else:
                unit = mover.mix(unit, partial(_inside, region, 1.0), _moves(region))
                batch.append(unit)
        before = len(found)
        found = np.unique(np.vstack([found, space.from_unit(np.vstack(batch))]), axis=0)
        idle += 1 if len(found) > before else MOST_ROUNDS // 5
    return rng.permutation(found)[:count]

"""A second, independent estimate of a region's volume, by importance sampling.

Subset simulation finds a region but can misjudge its size, and the weights of its pieces, where a
narrow funnel leads to it. Draws from a mixture fitted to what was found have no such memory.
"""

from dataclasses import replace

import numpy as np

from hmwave.arrays import Array
from hmwave.region.mixture import fit_proposal
from hmwave.region.region import Region
from hmwave.region.sampling import Cloud, mixed, resampled

DRAWS = 4000
ROUNDS = 3
ENOUGH = 500  # effective draws
LEAST = 50
PRECISE = 0.03  # a relative error that needs no second estimate
RUNS_WEIGHT = 0.1


def measured(
    region: Region, cloud: Cloud, matches: Array, size: int, rng: np.random.Generator
) -> Cloud:
    """With `size` points. Matching runs show the way to pieces that the cloud may have missed."""
    space = region.space
    known = space.to_unit(matches[region.contains(matches)]) if len(matches) else cloud.unit[:0]
    if not (cloud.volume or len(known)):
        return cloud
    unit = cloud.unit if cloud.volume else _grown(region, known, size, rng)
    volume, error, weights = cloud.volume, cloud.volume_sd / (cloud.volume or np.nan), np.ones(len(unit))
    allowed = space.obeys(space.from_unit(rng.random((10 * DRAWS, space.size)))).mean() if space.constraints else 1
    for _ in range(ROUNDS if not error <= PRECISE and allowed > 0.005 else 0):
        guides, shares = _with_runs(unit, weights, known, rng)
        proposal = fit_proposal(guides, shares, rng)
        trial = proposal.propose(np.full((DRAWS, space.size), 0.5), np.ones(DRAWS), rng)
        trial = trial[((trial > 0) & (trial < 1)).all(axis=1)]
        trial = trial[region.contains(space.from_unit(trial))]
        each = np.exp(-proposal.log_density(trial)) / (DRAWS * allowed)
        effective = each.sum() ** 2 / (each @ each) if len(each) else 0
        if effective < (LEAST if volume else 1):
            break
        unit, weights = trial, each
        volume, error = float(each.sum()), float(np.sqrt(max(1 / effective - 1 / DRAWS, 0)))
        if effective >= ENOUGH:
            break
    if not volume:
        return cloud
    unit = mixed(region, resampled(unit, weights, size, rng), rng, 3)
    return replace(cloud, unit=unit, volume=min(volume, 1.0), volume_sd=volume * error)


def _with_runs(
    unit: Array, weights: Array, known: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    places = np.sort(rng.integers(len(unit) + 1, size=len(known)))
    each = RUNS_WEIGHT * weights.sum() / max(len(known), 10)
    return np.insert(unit, places, known, axis=0), np.insert(weights, places, each)


def _grown(region: Region, known: Array, size: int, rng: np.random.Generator) -> Array:
    """A cloud about points of the region, whatever its scale there."""
    start = np.resize(known, (size, known.shape[1]))
    trial = start + rng.normal(size=start.shape) * 10 ** rng.uniform(-9, -1, (size, 1))
    inside = ((trial > 0) & (trial < 1)).all(axis=1)
    inside[inside] = region.contains(region.space.from_unit(trial[inside]))
    return mixed(region, np.where(inside[:, None], trial, start), rng, 40)

"""A second estimate of a region's volume, by bridge sampling.

Subset simulation finds a region but can misjudge its size, and the weights of its pieces, where a
narrow funnel leads to it. Draws from a mixture fitted to what was found have no such memory. Where
the mixture is thin, the cloud itself fills in.
"""

from dataclasses import replace

import numpy as np

from hmwave.arrays import Array
from hmwave.region.mixture import Proposal, local_proposal
from hmwave.region.region import Region
from hmwave.region.sampling import PARTICLES, Cloud, mixed, resampled

DRAWS = 4000
GUIDES = 1000
DISAGREEMENT = 3.5  # standard errors
FEWEST_DRAWS = 10
ROUNDS = 3
RELATIVES = 10  # points of a cloud that are worth one independent draw
PRECISE = 0.04  # a relative error that needs no further round
LEAST_ALLOWED = 0.002  # the share of the cube that constraints must leave


def proposed(
    region: Region, guides: Array, rng: np.random.Generator
) -> tuple[Proposal, Array, float]:
    """A mixture about `guides`, its draws that are in the region, and a factor that turns its
    density into the draws expected in each unit of prior mass."""
    space, allowed = region.space, 1.0
    if space.constraints:
        allowed = float(space.obeys(space.from_unit(rng.random((25 * DRAWS, space.size)))).mean())
    proposal = local_proposal(np.unique(guides, axis=0), rng)
    unit = proposal.propose(np.full((DRAWS, space.size), 0.5), np.ones(DRAWS), rng)
    unit = unit[((unit > 0) & (unit < 1)).all(axis=1) & (allowed > LEAST_ALLOWED)]
    return proposal, unit[region.contains(space.from_unit(unit))], DRAWS * allowed


def measured(region: Region, cloud: Cloud, runs: Array, rng: np.random.Generator) -> Cloud:
    """Runs in the region show the way to pieces that the cloud has missed."""
    known = region.space.to_unit(runs[region.contains(runs)])
    if not (cloud.volume or len(known)):
        return cloud
    unit = cloud.unit if cloud.volume else grown(region, known, rng, 40)
    volume, error = cloud.volume, cloud.volume_sd / cloud.volume if cloud.volume else np.inf
    weights = np.ones(len(unit))
    if error > PRECISE and (second := _second(region, unit, known, rng)) and second[2] < 2 * error:
        estimate, own = float(second[1].sum()), second[2]
        gap = np.log(estimate / volume) / np.hypot(own, error) if volume else np.inf
        # Far more means that the cloud missed something. Far less means that it is in clumps,
        # and that the mixture has measured only those.
        if gap > -DISAGREEMENT:
            unit, weights, _ = second
            trust = 1 / (1 + (own / error) ** 2) if gap < 2 else 1
            volume, error = min(estimate**trust * volume ** (1 - trust), 1), own * trust**0.5
    if not volume:
        return cloud
    if len(unit) != PARTICLES or np.ptp(weights):
        unit = mixed(region, unit[resampled(weights, PARTICLES, rng)], rng, 5)
    return replace(cloud, unit=unit, volume=volume, volume_sd=volume * error)


def _second(
    region: Region, unit: Array, known: Array, rng: np.random.Generator
) -> tuple[Array, Array, float] | None:
    """Points, their prior masses, and the relative error of the sum of those."""
    # Half of the cloud shapes the mixture. The other must not, for it measures the overlap.
    first, judges = np.array_split(unit, 2)
    guides, best = np.vstack([first, known]), None
    for _ in range(ROUNDS):
        proposal, draws, rate = proposed(region, guides, rng)
        if len(draws) < FEWEST_DRAWS:
            break
        points = np.vstack([draws, judges])
        expected = rate * np.exp(np.minimum(proposal.log_density(points), 600))
        weights, error = _bridge(expected, len(draws))
        order = rng.permutation(len(points))
        best = points[order], weights[order], error
        if error <= PRECISE:
            break
        guides = np.vstack([first, known, draws[resampled(weights[: len(draws)], GUIDES, rng)]])
    return best


def _bridge(expected: Array, draws: int) -> tuple[Array, float]:
    """The prior mass that each point stands for, and the relative error of their sum.

    The first points are draws, and the rest are uniform on the region.
    """
    worth = np.where(np.arange(len(expected)) < draws, 1, 1 / RELATIVES)
    count, volume = worth[draws:].sum(), np.sum(1 / expected[:draws])
    for _ in range(50):
        share = 1 / (1 + count / volume / (expected + 1e-300))
        parts = share[:draws] / expected[:draws]
        volume = parts.sum() / (share[draws:].mean() + 1e-9)
    variance = parts @ parts / parts.sum() ** 2 - 1 / DRAWS
    variance += (share[draws:].var() + 1e-3) / (count * share[draws:].mean() ** 2 + 1e-18)
    return worth / (expected + count / volume), float(np.sqrt(max(variance, 1e-6)))


def grown(region: Region, known: Array, rng: np.random.Generator, moves: int) -> Array:
    """A cloud about points of the region, whatever its scale there."""
    start = rng.permutation(np.resize(known, (GUIDES, known.shape[1])))
    trial = start + rng.normal(size=start.shape) * 10 ** rng.uniform(-9, -1, (GUIDES, 1))
    inside = ((trial > 0) & (trial < 1)).all(axis=1)
    inside[inside] = region.contains(region.space.from_unit(trial[inside]))
    return mixed(region, np.where(inside[:, None], trial, start), rng, moves)

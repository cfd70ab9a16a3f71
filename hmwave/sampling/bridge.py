"""A second estimate of a level set's volume, by bridge sampling (Meng and Wong 1996).

Subset simulation finds a set but can misjudge its size, and the weights of its pieces, where a
narrow funnel leads to it. Draws from a mixture fitted to what was found have no such memory. Where
the mixture is thin, the cloud itself fills in.
"""

from dataclasses import replace

import numpy as np

from hmwave.arrays import Array
from hmwave.sampling.metropolis import Walkers, resampled
from hmwave.sampling.proposals import local_proposal
from hmwave.sampling.subset import PARTICLES, Climb, Stage

DRAWS = 3000
DISAGREEMENT = 3.5  # standard errors
FEWEST_DRAWS = 10
ROUNDS = 3
RELATIVES = 10  # points of a cloud that are worth one independent draw
PRECISE = 0.06  # a relative error that needs no further round


def measured(climb: Climb, stage: Stage, seeds: Array, allowed: float) -> Stage:
    """`seeds` show the way to pieces that the cloud has missed. `allowed` is the share of the
    cube that the prior's constraints leave."""
    rng, error = climb.walk.rng, stage.error**0.5
    found = Walkers.at(seeds, climb.walk.density)
    found = found[found.logs >= stage.level]
    if not stage.volume and not len(found):
        return stage
    if not stage.volume:
        stage, error = replace(stage, walkers=grown(climb, found, stage.level)), np.inf
    if error <= PRECISE or not (second := _second(climb, stage, found.unit, allowed)):
        return stage
    walkers, masses, own = second
    gap = np.log(masses.sum() / stage.volume) / np.hypot(own, error) if stage.volume else np.inf
    # Far more means that the cloud missed something. Far less means that it is in clumps, and that
    # the mixture has measured only those.
    if gap < -DISAGREEMENT or (own > 2 * error and gap < DISAGREEMENT):
        return stage
    trust = 1 / (1 + (own / error) ** 2) if gap < 2 else 1
    volume = min(masses.sum() ** trust * stage.volume ** (1 - trust), 1)
    walkers = climb.stirred(walkers[resampled(masses, PARTICLES, rng)], stage.level, 1)
    return Stage(walkers, stage.level, float(volume), own**2 * trust)


def _second(
    climb: Climb, stage: Stage, seeds: Array, allowed: float
) -> tuple[Walkers, Array, float] | None:
    """Points, their prior masses, and the relative error of the sum of those."""
    rng, half, best = climb.walk.rng, len(stage.walkers) // 2, None
    # Half of the cloud shapes the mixture. The other must not, for it measures the overlap.
    guides = first = np.vstack([stage.walkers.unit[:half], seeds])
    judges = stage.walkers[half:]
    for _ in range(ROUNDS):
        proposal = local_proposal(np.unique(guides, axis=0), rng)
        unit = proposal.draw(DRAWS, rng)
        drawn = Walkers.at(unit[((unit > 0) & (unit < 1)).all(axis=1)], climb.walk.density)
        if len(drawn := drawn[drawn.logs >= stage.level]) < FEWEST_DRAWS:
            break
        points = drawn + judges
        expected = DRAWS * allowed * np.exp(np.minimum(proposal.log_density(points.unit), 600))
        masses, error = _bridge(expected, len(drawn))
        order = rng.permutation(len(points))
        best = points[order], masses[order], error
        if error <= 2 * PRECISE:
            break
        guides = np.vstack([first, drawn.unit[resampled(masses[: len(drawn)], PARTICLES, rng)]])
    return best


def _bridge(expected: Array, draws: int) -> tuple[Array, float]:
    """The prior mass that each point stands for, and the relative error of their sum.

    The first points are draws, and the rest are uniform on the set.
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


def grown(climb: Climb, seeds: Walkers, level: float) -> Walkers:
    """A cloud about points of a level set, whatever its scale there."""
    rng = climb.walk.rng
    start = seeds[rng.permutation(np.arange(PARTICLES) % len(seeds))]
    steps = rng.normal(size=start.unit.shape) * 10 ** rng.uniform(-9, -1, (PARTICLES, 1))
    trial = Walkers.at(np.clip(start.unit + steps, 1e-12, 1 - 1e-12), climb.walk.density)
    walkers = start.replaced(trial.logs >= level, trial)
    for _ in range(4):
        walkers = climb.stirred(walkers, level)
    return walkers

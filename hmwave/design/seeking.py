"""Designs that follow the probability of a match, without weighing what each run would teach."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.design.base import Situation, unrun
from hmwave.design.filling import completed
from hmwave.emulators.linalg import farthest
from hmwave.region.moves import Mover
from hmwave.region.sampling import resampled

PARTICLES = 400
MOST_STEPS = 8  # of tempering, from one power to the next
AUDITED, MORE_AUDITED = 0.07, 0.35  # shares of a wave: always, and at full precision
SCEPTICISM = 0.15  # the power of the probability by which audits stray from the region
AUDIT_MOVES = 15


def _log_chance(situation: Situation, power: float, unit: Array) -> Array:
    values = situation.space.from_unit(unit)
    logs = np.maximum(situation.fit.log_probability(situation.space.features(values)), -1e12)
    return np.where(situation.space.obeys(values), power * logs, -np.inf)


def likely_points(situation: Situation, count: int, powers: Sequence[float]) -> Array:
    """Points of the region: for each power, `count` whose density is that power of the chance of
    a match. High powers seek matches, and low ones cover everything that may be one."""
    rng, space, region = situation.rng, situation.space, situation.region
    unit, mover, reached = situation.cloud.some(PARTICLES, rng), Mover(rng), 0.0
    logs, found = _log_chance(situation, 1, unit), []
    for power in powers:
        for _ in range(MOST_STEPS):
            steps = (power - reached) * 0.7 ** np.arange(80)
            weights = special.softmax(steps[:, None] * logs, axis=1)
            index = int(np.argmax(1 / (weights**2).sum(axis=1) >= 0.4 * len(unit)))
            reached += steps[index]
            rows = resampled(weights[index], len(unit), rng)
            density = partial(_log_chance, situation, reached)
            unit, logs = mover.mix_by(unit[rows], reached * logs[rows], density, 5)
            logs /= reached
            if index == 0:
                break
        found.append(rng.permutation(unit)[:count])
    unit = np.vstack(found)
    return unit[region.within(space.from_unit(unit))] if situation.cloud.volume else unit


def matches(situation: Situation) -> Array:
    """Spread over the points that are likeliest to match."""
    space, done = situation.space, situation.runs.parameters
    unit = unrun(space, likely_points(situation, PARTICLES, [3]), done)
    unit = unit[
        np.argsort(-_log_chance(situation, 1, unit))[: max(len(unit) // 2, situation.count)]
    ]
    return completed(situation, unit[farthest(unit, space.to_unit(done), situation.count)])


def audit(situation: Situation) -> Array:
    """Ruled-out points beside the region that would match if the emulators were overconfident.

    A wrong cut is never found by runs inside the region. The better that is known, the more runs
    can be spared to look outside it.
    """
    rng, space, cloud = situation.rng, situation.space, situation.cloud
    unit = cloud.some(PARTICLES, rng)
    logs = _log_chance(situation, 1, unit)
    count = int(situation.count * (AUDITED + MORE_AUDITED * np.exp(logs).mean() ** 2))
    if not (count and cloud.volume):
        return unit[:0]
    density = partial(_log_chance, situation, SCEPTICISM)
    unit = Mover(rng).mix_by(unit, SCEPTICISM * logs, density, AUDIT_MOVES)[0]
    unit, scale = unit[~situation.region.within(space.from_unit(unit))], cloud.unit.std(0) + 1e-12
    return unit[farthest(unit / scale, space.to_unit(situation.runs.parameters) / scale, count)]

"""Johnson's design: rank emulator predictions, weight, resample and perturb them, and repeat."""

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.design.base import Design, Situation, unrun
from hmwave.emulation.linalg import farthest, squared_distances
from hmwave.targets import implausibility

PARTICLES, SUB_WAVES = 2000, 4
KEPT = 0.3  # the weights' least effective share of the particles
EXPLORING = 0.3  # the share of runs that goes to the least explored parts of the region


def distances(situation: Situation, unit: Array) -> Array:
    """Squared Mahalanobis distances, under observation, emulator and simulator variance."""
    x, fit, targets = situation.features(unit), situation.fit, situation.targets
    if fit.model is not fit.outputs:  # it emulates the fit itself
        return -2 * np.maximum(fit.log_likelihood(x), -1e100)
    prediction = fit.predict(x)
    misses = implausibility(
        prediction.mean, prediction.variance + prediction.noise,
        targets.centre, targets.below, targets.above,
    )  # fmt: skip
    return np.nansum(np.minimum(misses, 1e50) ** 2, axis=1)


def _weights(distance: Array) -> Array:
    """Relative to the best fit, and flattened until they no longer rest on a few particles."""
    powers = 0.5 * 0.7 ** np.arange(120)[:, None]
    weights = np.exp(-powers * (distance - distance.min()))
    enough = weights.sum(axis=1) ** 2 / (weights**2).sum(axis=1) >= KEPT * len(distance)
    return weights[enough.argmax() if enough.any() else -1]


def _sub_wave(situation: Situation, unit: Array, distance: Array) -> tuple[Array, Array]:
    rng, weights = situation.rng, _weights(distance)
    # Sharing a weight among neighbours stops the first peak found from taking every particle.
    gaps = np.sqrt(np.abs(squared_distances(unit, unit[rng.permutation(len(unit))[:200]])))
    reach = np.quantile(gaps, 0.1) + 1e-12
    shares = np.log(weights + 1e-300) - np.log1p((gaps < reach).sum(axis=1))
    parents = rng.choice(len(unit), PARTICLES, p=special.softmax(shares))
    steps = 0.2 * reach / np.sqrt(unit.shape[1]) / np.maximum(weights[parents, None], 0.2)
    trial = unit[parents] + steps * rng.standard_normal((PARTICLES, unit.shape[1]))
    trial = np.clip(1 - np.abs(1 - np.abs(trial)), 1e-9, 1 - 1e-9)  # reflected at the bounds
    moved = situation.region.contains(situation.space.from_unit(trial))
    unit, distance = unit[parents], distance[parents]
    if moved.any():
        unit[moved], distance[moved] = trial[moved], distances(situation, trial[moved])
    return unit, distance


def resampling(situation: Situation) -> Array:
    """It picks runs only: its particles are not uniform, so no volume or plot uses them."""
    space, existing = situation.space, situation.runs.parameters
    unit = situation.cloud.unit
    distance = distances(situation, unit)
    for _ in range(SUB_WAVES):
        unit, distance = _sub_wave(situation, unit, distance)
    best = unit[np.argsort(distance, kind="stable")[: max(PARTICLES // 2, situation.count)]]
    best, taken = unrun(space, best, existing), space.to_unit(existing)
    picked = best[farthest(best, taken, situation.count - int(EXPLORING * situation.count))]
    others = unrun(space, np.vstack([picked, situation.candidates(PARTICLES)]), existing)
    others = others[len(picked) :]
    spread = farthest(others, np.vstack([taken, picked]), situation.count - len(picked))
    return np.vstack([picked, others[spread]])


RESAMPLING = Design(resampling, "by resampling the emulators' closest fits")

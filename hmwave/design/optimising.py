"""Designs that seek the one best fit, on an emulator of the distance or the likelihood."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.criteria.estimates import averaged, squared_misses
from hmwave.design.base import Design, Situation, unrun
from hmwave.design.filling import completed, maximin
from hmwave.emulation.gp import GP
from hmwave.emulation.hyperparameters import HELD, fit_gp
from hmwave.emulation.replicates import Points
from hmwave.emulation.settings import EmulatorSettings
from hmwave.emulation.training import FEWEST_POINTS, TrainingSet

POOL, ELITE, ROUNDS = 400, 20, 8
MOST_PICKS = 200  # a larger batch is completed by spreading points
STRAIGHT = 4.0  # times the costs' upper quartile, up to which their scale hardly bends
ALIKE = 0.99  # a point whose error has this correlation with a pick's would only repeat it
BOLDNESS = 2.0  # sds below the mean of the lower confidence bound


def _costs(situation: Situation) -> tuple[Array, Array, Array] | None:
    """Points, with the criterion's own costs or else their summed squared misses; and variances."""
    fit, runs = situation.fit, situation.runs[situation.runs.finished]
    if fit.model and fit.pilot and fit.model is not fit.outputs:
        gp, transform = fit.pilot, fit.model.branches[0].transform
        cost = transform.inverse(gp.y[:, :1])
        return gp.x, cost[:, 0], np.zeros(len(cost))  # any noise is left to the nugget
    if not situation.targets.matched.any():
        return None
    points = Points.of(situation.space.features(runs.parameters))
    cost, variance = averaged(squared_misses(runs.outputs, situation.targets, points), points)
    return points.x, cost, variance


def _cost_emulator(situation: Situation) -> GP | None:
    """On a scale that is straight where costs are low, since a log would put a cusp at the least;
    and plain, since a richer GP would fit the cluster of points there and nothing else."""
    if not (found := _costs(situation)):
        return None
    x, cost, variance = found
    rows = np.argsort(cost)[:HELD]
    rows = rows[np.isfinite(cost[rows])]
    if len(rows) < FEWEST_POINTS:
        return None
    cost = cost[rows] - cost[rows[0]]
    shifted = cost + STRAIGHT * (np.quantile(cost, 0.75) or cost.max() or 1)
    prior = situation.features(situation.space.draw(500, situation.rng))
    training = TrainingSet.plain(
        x[rows], np.log(shifted), prior, EmulatorSettings(), variance[rows] / shifted**2
    )
    return fit_gp(training, len(rows), rich=False)[0]


def _pool(situation: Situation, cost: Callable[[Array], Array]) -> Array:
    """Points of the region, and more of them ever closer to the least predicted costs."""
    space, rng = situation.space, situation.rng
    elite, found = situation.cloud.unit, [situation.candidates(POOL)]
    for _ in range(ROUNDS):
        elite = elite[np.argsort(cost(situation.features(elite)))[:ELITE]]
        found.append(elite)
        a, b, c = elite[rng.integers(len(elite), size=(3, 10 * ELITE))]
        trial = np.clip(a + 0.7 * (b - c), 1e-9, 1 - 1e-9)
        elite = np.vstack([elite, trial[situation.region.contains(space.from_unit(trial))]])
    return unrun(space, np.vstack(found), situation.runs.parameters)


def _batch(situation: Situation, gain: Callable[[Array, Array], Array]) -> Array:
    """One pick at a time, each as if those before it had given just what was predicted."""
    gp, fit = _cost_emulator(situation), situation.fit
    if gp is None:
        return maximin(situation)
    # Outputs are smoother than their distance from the targets, so they place its least better.
    cost = (lambda x: fit.assess(x).misfit) if fit.model and fit.model is fit.outputs else gp.mean
    if len(unit := _pool(situation, cost)) <= situation.count:
        return maximin(situation)
    x, picks = situation.features(unit), list[int]()
    mean, covariance, best = gp.mean(x), gp.covariance(x, x), gp.mean(gp.x).min()
    noise, sd = gp.noise[gp.y[:, 0].argmin()], np.sqrt(np.maximum(covariance.diagonal(), 1e-14))
    alike = covariance > ALIKE * np.outer(sd, sd)
    for _ in range(min(situation.count, MOST_PICKS)):
        variance = np.maximum(covariance.diagonal(), 1e-14)
        gains = gain(best - mean, np.sqrt(variance * gp.scale[0]))
        gains = gains if picks else -cost(x)  # the first pick trusts the emulator
        gains[alike[picks].any(axis=0)] = gains[picks] = -np.inf
        if gains.max() == -np.inf:
            break
        picks.append(pick := int(gains.argmax()))
        covariance -= np.outer(covariance[pick], covariance[pick] / (variance[pick] + noise))
        best = min(best, mean[pick])
    return completed(situation, unit[picks])


def log_improvement(margin: Array, sd: Array) -> Array:
    """log E max(margin + sd Z, 0), in a form that still ranks points far out in the tail."""
    z = margin / sd
    low = np.clip(z, -1e4, 0)
    tail = np.log1p(low * np.sqrt(np.pi / 2) * special.erfcx(-low / np.sqrt(2))) - z**2 / 2
    body = np.sqrt(2 * np.pi) * np.maximum(z, 0) * special.ndtr(z) + np.exp(-(z**2) / 2)
    return np.log(sd / np.sqrt(2 * np.pi)) + np.where(z < 0, tail, np.log(body + 1e-300))


EXPECTED_IMPROVEMENT = Design(
    partial(_batch, gain=log_improvement), "by their expected improvement on the best fit"
)
LOWER_CONFIDENCE_BOUND = Design(
    partial(_batch, gain=lambda margin, sd: margin + BOLDNESS * sd),
    "by a lower confidence bound on the misfit",
)

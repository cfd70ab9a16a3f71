"""The one search for a GP's hyperparameters. It also learns the outputs' transforms."""

from dataclasses import replace
from typing import Any

import numpy as np

from hmwave.arrays import Array
from hmwave.emulation.gp import GP
from hmwave.emulation.linalg import standardised
from hmwave.emulation.marginal import POWER, SCALARS, SHIFT, Marginal
from hmwave.emulation.replicates import resolution
from hmwave.emulation.settings import EmulatorSettings
from hmwave.emulation.training import FEWEST_POINTS, TrainingSet
from hmwave.emulation.transform import Transform

STEPS = 60
POINTS_PER_NUMBER = 4  # points needed for each hyperparameter of the richer forms
MOST_DIRECTIONS = 2
SEARCHED, HELD = 200, 320  # points that set the hyperparameters, and that a GP then holds
PILOTS = 8  # outputs that stand for many
HELD_NOISY = 700  # since every further point averages more noise away


def search(marginal: Marginal, theta: Array, steps: int = STEPS) -> Array:
    from scipy.optimize import minimize  # reading commands are spared its import

    _, _, low, high, step = marginal.table(len(theta))

    def cost(scaled: Array) -> tuple[float, Array]:
        try:
            value, gradient = marginal.cost(scaled * step)
        except np.linalg.LinAlgError:
            return 1e10, np.zeros(len(scaled))  # the line search then steps back
        return value, gradient * step

    bounds = np.column_stack([low, high]) / step[:, None]
    options = {"maxiter": steps, "maxfun": 2 * steps, "ftol": 0, "gtol": 0.1, "maxcor": 20}
    found = minimize(
        cost, theta / step, method="L-BFGS-B", jac=True, bounds=bounds, options=options
    )
    return found.x * step


def _marginal(training: TrainingSet, rows: Array) -> Marginal:
    x, y, known = training.x[rows], training.y[rows], training.known[rows]
    remoteness, (origin, width) = training.remoteness[rows], standardised(training.prior)
    # The runs say nothing of other values of a constant input, so those are put far from them.
    origin, width = np.where(np.ptp(x, axis=0) > 0, (origin, width), (x[0], width / 10))
    return Marginal(
        x, y, origin, width, training.settings.kernel,
        remoteness=remoteness if np.ptp(remoteness) else None,
        known=(known / (y.var(axis=0) + known.mean(axis=0))).mean(axis=1) if known.any() else None,
    )  # fmt: skip


def _with_directions(marginal: Marginal, theta: Array, count: int) -> Array:
    """Adds the directions along which the present fit is steepest, as a start for learning them."""
    gp, d = marginal.gp(theta), marginal.x.shape[1]
    slopes = gp.gradients() / np.sqrt(gp.scale[:, None, None] + 1e-300)
    slopes = (slopes / np.sqrt(1 + 3 * gp.noise / gp.noise.mean())[:, None]).reshape(-1, d)
    strength, axes = (part[..., ::-1][..., :count] for part in np.linalg.eigh(slopes.T @ slopes))
    rates = theta[SCALARS : SCALARS + d]
    lengths = 0.7 * np.exp(rates.max()) * (np.abs(strength) / (strength[0] + 1e-300)) ** 0.25
    return np.concatenate([theta[:SCALARS], rates - 0.4, theta[-d:], (axes * lengths).ravel()])


def fit_gp(training: TrainingSet, most: int = 0, rich: bool = True) -> tuple[GP, Array]:
    """One GP for all columns, in the richest form that the points support; and those it holds."""
    whole: Any = np.isfinite(training.y).all(axis=1) & np.isfinite(training.x).all(axis=1)
    d, noisy = training.x.shape[1], bool(training.known.any())
    rows = training.thinned(most or (HELD_NOISY if noisy else HELD), whole)
    held = _marginal(training, rows)
    if not training.spread.any():
        gp = held.gp(held.start())
        return gp.scaled(training.known[rows].mean(axis=0)), rows
    searched = training.thinned(
        min(max(SEARCHED * (1 + noisy), (16 if rich else 6) * d), len(rows)), whole
    )
    sample = _marginal(training, searched) if np.ptp(training.y[searched], axis=0).any() else held
    sets = (
        rich * len(sample.x) // (POINTS_PER_NUMBER * d)
    )  # of d numbers: rates, bends, then directions
    sample = replace(sample, bend=sets >= 2)
    directions = min(max(sets - 2, 0), MOST_DIRECTIONS, d - 1)
    theta = search(sample, sample.start(), STEPS // 2 if directions else STEPS)
    if directions:
        theta = search(sample, _with_directions(sample, theta, directions))
    return replace(held, bend=sample.bend, origin=sample.origin, width=sample.width).gp(theta), rows


def fit_transform(training: TrainingSet, straight: bool = False) -> Transform:
    """One power and shift for all columns: those under which a GP finds a few of them likeliest.

    Replicates enter as runs of their own, which favours a scale on which noise is even.
    """
    low, high = (f.reduce(training.runs, initial=np.nan) for f in (np.fmin, np.fmax))
    # The pole keeps clear of the targets' errors; of many cells', whose biases would add up, more.
    least = training.sd * (1 if training.size > 1 else 1 / 30)
    if training.fields:  # one scale for all cells, so that it carries over to those no run has
        given = np.isfinite(least)
        ends = (
            np.fmin.reduce(low),
            np.fmax.reduce(high),
            np.median(least[given]) if given.any() else np.inf,
        )
        low, high, least = np.outer(ends, np.ones(training.size))
    low, high = np.nan_to_num(low), np.nan_to_num(high)
    least = np.where(
        np.isfinite(least), least, (high - low) * (1e-3 if training.size > 1 else 1e-6)
    )
    pilots = training.pilots(PILOTS)
    own = training.columns(pilots := pilots[training.spread[pilots] > 0])
    whole: Any = np.isfinite(own.y).all(axis=1)
    straight = straight or training.settings.transform == "none"
    if straight or not len(pilots) or whole.sum() < FEWEST_POINTS:
        return Transform.covering(low, high)
    each = 3 if own.noisy.any() else 1
    points = own.thinned(max(SEARCHED // (2 * each - 1), 5 * own.x.shape[1]), whole)
    complete: Any = np.isfinite(own.runs).all(axis=1)
    runs = np.hstack([rows[complete[rows]][:each] for rows in (own.points.rows[p] for p in points)])
    if len(runs) < FEWEST_POINTS or not np.ptp(own.runs[runs], axis=0).all():
        return Transform.covering(low, high)
    marginal, y = _marginal(replace(own, errors=None), own.points.index[runs]), own.runs[runs]
    # Ties, as among counts, would each be a spike of density that the search would chase.
    steps = np.array([resolution(column) for column in own.runs.T]) * own.noisy
    y = y + steps * np.random.default_rng(0).uniform(0, 1, y.shape)
    least = np.maximum(least, steps.min() / 2)
    marginal = replace(marginal, y=y, ranges=np.array([low, high, least])[:, pilots])
    theta = search(marginal, marginal.start(), STEPS // 2)
    return Transform.covering(low, high, theta[POWER], theta[SHIFT], least)


def fit_pilot(training: TrainingSet, most: int = 0) -> tuple[GP, Array]:
    """One GP for a few outputs that stand for all, as a guide to how far a run's news reaches."""
    own = training.columns(training.pilots(PILOTS))
    if np.isfinite(own.y).all(axis=1).sum() < FEWEST_POINTS:
        own = own.columns(np.array([0]))
    return fit_gp(own, most, rich=own.size == 1 or bool(most))


def emulate(
    x: Array, y: Array, prior: Array, settings: EmulatorSettings, errors: Array | None = None
) -> GP:
    """A GP of one value at each point; see `TrainingSet.plain`."""
    return fit_gp(TrainingSet.plain(x, y, prior, settings, errors), min(len(x), 2 * HELD_NOISY))[0]

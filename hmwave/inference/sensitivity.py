"""Sobol indices and main effects of the emulators' means, over the prior.

Each parameter in turn is drawn afresh at every point. Half the mean squared change is its total
effect (Jansen); a broken line fitted through the changes is its main effect.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hmwave.arrays import Array
from hmwave.design.filling import sobol
from hmwave.emulation.prediction import Prediction
from hmwave.inference.stored import Sensitivity
from hmwave.parallel import spread
from hmwave.space import Prior, Space
from hmwave.study import Study
from hmwave.targets import Targets, implausibility

POINTS, QUICK_POINTS, FEWEST_POINTS = 8192, 1024, 256
WORK, QUICK_WORK = 400_000_000, 30_000_000  # predictions times `Fit.work`
MOST_VALUES = 10_000_000  # points x outputs
MOST_OUTPUTS = 2000  # more are thinned, unless they are asked for
KNOTS = np.array([0.001, 0.01, 0.03, *np.linspace(1, 15, 15) / 16, 0.97, 0.99, 0.999])
ACTIVE = 0.01  # the total index from which an input counts as active
REDRAWS = 200  # of a value that breaks a constraint
NEAREST = 0.05  # of the prior stands for the matches of a target that fewer points meet
Z95 = 1.96


class _Indices(NamedTuple):
    first: tuple[Array, Array, Array]  # the estimate, and its interval
    total: tuple[Array, Array, Array]
    grid: Array
    effects: Array


def analyse(
    study: Study, *, quick: bool = False, wave: int | None = None, columns: Array | None = None
) -> Sensitivity:
    """`quick` takes fewer points, and so gives wider intervals."""
    config, space, number = study.config, study.config.space, study.finished(wave)
    fit, rng, outputs = study.wave(number).fit, study.rng(number, "inference"), len(config.columns)
    if columns is None:
        columns = np.linspace(0, outputs - 1, min(outputs, MOST_OUTPUTS)).round().astype(int)

    def predict(unit: Array) -> Prediction:
        return fit.predict(space.features(space.from_unit(unit)), columns)

    cost = (space.size + 1) * fit.work
    most, budget = (QUICK_POINTS, QUICK_WORK) if quick else (POINTS, WORK)
    count = 2 ** int(np.log2(max(min(most, budget // cost, MOST_VALUES // outputs), FEWEST_POINTS)))
    unit, other = _pairs(space, count, quick, rng)
    base = predict(unit)
    variance = base.mean.var(axis=0)
    variance[np.sqrt(variance) <= 1e-12 * np.abs(base.mean).max(axis=0)] = np.inf  # a constant
    unexplained = base.variance.mean(axis=0) / variance
    each = spread(
        lambda i: _indices(space, i, unit, other[:, i], predict, base.mean, variance, unexplained),
        range(space.size),
    )
    first, total = (np.transpose([own[k] for own in each], (1, 2, 0)) for k in (0, 1))
    return Sensitivity(
        np.array(config.columns)[columns], np.array(space.names),
        first[0], first[1], first[2], total[0], total[1], total[2], total[0] >= ACTIVE,
        _constraints(space.from_unit(unit), base, config.targets(number), columns),
        np.array([own.grid for own in each]), np.stack([own.effects.T for own in each], axis=1),
        unexplained,
    )  # fmt: skip


def _pairs(space: Space, count: int, quick: bool, rng: np.random.Generator) -> tuple[Array, Array]:
    """Points of the prior, and for each coordinate a second value given the point's others."""
    if not (quick or space.constraints):  # SciPy's Sobol sequence takes most of a second to import
        unit, other = np.hsplit(sobol(count, 2 * space.size, rng), 2)
        return unit, other
    unit = space.draw(count, rng)
    other = unit.copy()
    for index in range(space.size):
        rows = np.arange(count)
        for _ in range(REDRAWS):
            trial = unit[rows]
            trial[:, index] = rng.random(len(rows))
            allowed = space.obeys(space.from_unit(trial))
            other[rows[allowed], index] = trial[allowed, index]
            if not len(rows := rows[~allowed]):
                break
    return unit, other


def _basis(prior: Prior, unit: Array) -> tuple[Array, Callable[[Array], Array]]:
    """Knots, and the hat functions on them. Each of a few whole values is a knot."""
    few = prior.choices or (prior.whole and prior.high - prior.low < len(KNOTS))
    values = prior.from_unit(unit)
    knots = np.unique(values if few else np.quantile(values, KNOTS, method="nearest"))
    places = prior.scaled(knots)

    def hats(at: Array) -> Array:
        scaled = prior.scaled(prior.from_unit(at))
        return np.column_stack([np.interp(scaled, places, hat) for hat in np.eye(len(knots))])

    return knots, hats


def _indices(
    space: Space, index: int, unit: Array, other: Array, predict: Callable[[Array], Prediction],
    before: Array, variance: Array, unexplained: Array,
) -> _Indices:  # fmt: skip
    moved = unit.copy()
    moved[:, index] = other
    after = predict(moved).mean
    level = (before + after).mean(axis=0) / 2
    values = np.vstack([before, after]) - level
    knots, hats = _basis(space.priors[space.names[index]], np.append(unit[:, index], other))
    basis = hats(np.append(unit[:, index], other))

    def change(stacked: Array) -> Array:
        return (stacked[: len(unit)] - stacked[len(unit) :]) / np.sqrt(2)

    def paired(stacked: Array) -> Array:
        return (stacked[: len(unit)] + stacked[len(unit) :]) / 2

    # Changes cancel the other inputs' effects, but only if those are independent of this one.
    design, response = (basis, values) if space.constraints else (change(basis), change(values))
    heights = np.linalg.pinv(design.T @ design, rcond=1e-9) @ (design.T @ response)
    explained = response**2 - (response - design @ heights) ** 2
    squares = paired(values**2) + np.where(np.isinf(variance), 1.0, 0.0)
    scale = np.isfinite(variance)
    steps = max(len(KNOTS), *(len(prior.choices) for prior in space.priors.values()))
    grid, effects = np.full(steps, np.nan), np.full((steps, len(level)), np.nan)
    grid[: len(knots)] = knots
    effects[: len(knots)] = level + heights - basis.mean(axis=0) @ heights
    return _Indices(
        _share(
            scale * (paired(explained) if space.constraints else explained), squares, unexplained
        ),
        _share(scale * change(values) ** 2, squares, unexplained),
        grid,
        effects,
    )


def _share(terms: Array, squares: Array, unexplained: Array) -> tuple[Array, Array, Array]:
    """A ratio of means, with an interval for both sampling and the emulator's error.

    What the emulator misses may all be this input's, or none of it; and it may run with the
    input's effect or against it.
    """
    variance = squares.mean(axis=0)
    share = np.clip(terms.mean(axis=0) / variance, 0, 1)
    error = (terms - share * squares).std(axis=0) / variance / np.sqrt(len(terms))
    reach = np.sqrt((Z95 * error) ** 2 + share * (1 - share) * unexplained)
    low, high = share / (1 + unexplained), (share + unexplained) / (1 + unexplained)
    return share, np.clip(low - reach, 0, 1), np.clip(high + reach, 0, 1)


def _constraints(values: Array, base: Prediction, targets: Targets, columns: Array) -> Array:
    """The Kolmogorov distance from each prior to its part that meets one target.

    A distance that chance would give one time in a thousand counts as zero.
    """
    own = (a[columns] for a in (targets.centre, targets.below, targets.above))
    scores = np.nan_to_num(implausibility(base.mean, base.variance + base.noise, *own))
    passing = scores <= np.maximum(targets.cutoff, np.quantile(scores, NEAREST, axis=0))
    count, distances = passing.sum(axis=0), []
    for column in values.T:
        order = np.argsort(column)
        ends = np.flatnonzero(np.diff(column[order], append=np.inf))  # of each run of ties
        kept = passing[order].cumsum(axis=0)[ends] / count
        distances.append(np.abs(kept - (ends[:, None] + 1) / len(values)).max(axis=0))
    chance = 1.95 * np.sqrt(1 / count - 1 / len(values))
    return np.where(distances > chance + 1e-9, distances, 0.0).T

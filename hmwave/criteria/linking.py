"""Fitting an output's close emulator, on the inputs and on easier outputs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.cascade import Link
from hmwave.criteria.layers import THOROUGH_RUNS, Layer, Trainer, curvature
from hmwave.emulators.fitting import emulate

MOST_PARENTS = 5
SEARCHED = 700  # runs from which hyperparameters are learned
GOLDEN = (5**0.5 - 1) / 2
HARMLESS = 0.3  # an error, in the target's sds, that hardly moves the region
TESTED = 0.8  # a quantile of the near runs' leave-one-out variances
# While few runs are near the targets: the growth of the close variance, and the share of the wide
# one's squared error that is added to it.
DOUBTED, CAUTION = 6.0, 0.5
# A wide emulator beside a close one need only catch gross misses, so its variance is widened.
BACKSTOP, BACKSTOP_FLOOR = 2.0, 1.5


def link(
    trainer: Trainer, wide: Layer, earlier: Sequence[Array], thorough: bool
) -> tuple[Link, Layer]:
    """Also its better layer. `earlier` has the `values` of the outputs that may be parents."""
    if wide.accurate:
        return Link(wide.band), wide
    y = trainer.values(wide)
    close, parents = _close(trainer, wide, y, earlier, thorough)
    order = np.argsort(trainer.misfit[close.rows], kind="stable")
    nearest = order[: max(len(order) // 3, 3 * trainer.inputs)]
    # Runs are weighted by how near they came, so the target itself is no bad forecast of them.
    guessing = close.error > y[close.rows[nearest]].std() / 2
    if close.error > wide.error or (guessing and not wide.band.trusted):
        return Link(wide.band), wide
    harmless = (HARMLESS * min(wide.band.below, wide.band.above)) ** 2
    return Link(
        wide.band.widened(BACKSTOP, BACKSTOP_FLOOR * wide.error**2),
        replace(close.band, trusted=True),
        parents,
        caution=CAUTION * (trainer.doubt**2 * wide.error) ** 2,
        tested=max(float(np.quantile(close.variance[nearest], TESTED)), harmless, 1e-300),
    ), close


def _close(
    trainer: Trainer, wide: Layer, y: Array, earlier: Sequence[Array], thorough: bool
) -> tuple[Layer, Array]:
    evidence, column = trainer.evidence, wide.band.column
    rows = trainer.nearest[np.isfinite(y[trainer.nearest])][:THOROUGH_RUNS]
    reference = max(evidence.targets.cutoff, np.quantile(trainer.misfit[rows], 0.1))
    if not thorough:
        rows = rows[_thinned(len(rows), trainer.most)]
    elif len(rows) > SEARCHED:
        rows = rows[np.argsort(np.arange(len(rows)) * GOLDEN % 1)]  # any first few are typical
    remoteness = np.log(np.clip(trainer.misfit[rows] / reference, 0.3, 30))
    others = np.reshape([values[rows] for values in earlier], (-1, len(rows))).T
    parents = _parents(evidence.x[rows], others, y[rows], np.exp(-np.maximum(remoteness, 0)))
    known = np.isfinite(others[:, parents]).all(axis=1)
    rows, extra = rows[known], others[known][:, parents]
    x = np.hstack([evidence.x[rows], extra])
    prior = np.hstack([evidence.prior, np.resize(extra, (len(evidence.prior), len(parents)))])
    factor = trainer.surprise[column] * (1 + DOUBTED * trainer.doubt**6)

    def fit(sharp: int) -> Layer:
        kernel = evidence.emulator.kernel
        fitted = emulate(
            x, y[rows], prior, kernel, SEARCHED, remoteness=remoteness[known], sharp=sharp
        )
        return trainer.layer(column, rows, fitted, wide.band.warp, factor)

    close = fit(0)
    # From a smooth start, the search can mistake a fold in a parent for noise.
    if len(parents) and not thorough and close.relative_error > HARMLESS:
        close = min(close, fit(len(parents)), key=lambda layer: layer.cost)
    return close, parents


def _thinned(count: int, most: int) -> Array:
    """Indices that grow sparser, so that nearer runs keep more of their number."""
    steps = np.arange(min(count, most))
    return steps + (max(count - most, 0) * (steps / most) ** 2).astype(int)


def _parents(x: Array, others: Array, y: Array, weights: Array) -> Array:
    """Greedy regression of one output's curvature on the others'."""
    usable = np.flatnonzero(np.isfinite(others).mean(axis=0) >= 1 - 0.2 / MOST_PARENTS)
    table = np.column_stack([others[:, usable], y])
    rows = np.isfinite(table).all(axis=1)
    left = curvature(x[rows], table[rows], weights[rows])
    rounding = 1e-20 * ((weights[:, None] * table)[rows, :-1] ** 2).sum(axis=0) + 1e-300
    chosen: list[int] = []
    for _ in range(min(MOST_PARENTS, len(usable))):
        sizes = (left[:, :-1] ** 2).sum(axis=0)
        gains = (sizes > rounding) * (left[:, -1] @ left[:, :-1]) ** 2 / (sizes + rounding)
        if not gains.max():
            break
        chosen.append(int(gains.argmax()))
        unit = left[:, chosen[-1]] / np.sqrt(sizes[chosen[-1]])
        left -= np.outer(unit, unit @ left)
    return usable[chosen]

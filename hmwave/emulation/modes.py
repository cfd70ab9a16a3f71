"""Finding outputs whose replicates fall into two groups, and which runs are in which."""

from functools import cache

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.emulation.hyperparameters import emulate
from hmwave.emulation.replicates import Points, resolution
from hmwave.emulation.settings import EmulatorSettings
from hmwave.emulation.training import FEWEST_POINTS, evenly

APART = 3.0  # two groups' means, in units of the sum of their sds
MOST_REPLICATES = 100  # at a point, in the search for groups
FEWEST_SPLITS, FALSE_ALARM = 3, 1e-3
MOST_OUTPUTS = 32  # that are searched

Gaps = tuple[Array, Array, Array]  # which points have both modes, and the ends of their gaps


def _splits(ordered: Array, step: float) -> Gaps:
    """For rows of sorted values, padded with NaN: whether each is in two groups, and their gap."""
    count = np.isfinite(ordered).sum(axis=1, keepdims=True)
    values = np.nan_to_num(ordered - ordered[:, :1])
    left = np.arange(1, ordered.shape[1] + 1)
    right = np.maximum(count - left, 1)
    sums, squares = values.cumsum(axis=1), (values**2).cumsum(axis=1)
    low, high = sums / left, (sums[:, -1:] - sums) / right
    low_ss = np.maximum(squares - left * low**2, 0)
    high_ss = np.maximum(squares[:, -1:] - squares - right * high**2, 0)
    cut = np.where(left < count, low_ss + high_ss, np.inf).argmin(axis=1)
    sds = np.sqrt(low_ss / np.maximum(left - 1, 1)) + np.sqrt(high_ss / np.maximum(right - 1, 1))
    two = (high - low > APART * (sds + step)) & (left >= 2) & (right >= 2)
    rows = np.arange(len(ordered))
    return two[rows, cut], ordered[rows, cut], ordered[rows, np.minimum(cut + 1, left[-1] - 1)]


@cache
def _chance_split(count: int) -> float:
    """How often one skewed group of this many looks like two."""
    draws = np.sort(np.random.default_rng(count).exponential(size=(500, max(count, 2))), axis=1)
    return float(_splits(draws, 0)[0].mean() + 0.005) if count >= 4 else 0.0


def _at_each_point(values: Array, slots: Array, alarm: float) -> Gaps | None:
    ordered = np.sort(np.append(values, np.nan)[slots], axis=1)
    two, low, high = _splits(ordered, resolution(values))
    expected = sum(map(_chance_split, np.isfinite(ordered).sum(axis=1).tolist()))
    real = two.sum() >= FEWEST_SPLITS and special.pdtrc(two.sum() - 1, expected) < alarm
    return (two, low[two], high[two]) if real else None


def _over_all_points(values: Array, points: Points) -> Gaps | None:
    """Few replicates can still show modes, by straddling a gap that no run falls in."""
    ordered = np.sort(values[np.isfinite(values)])
    _, (low,), (high,) = _splits(ordered[None], 0)
    if not ordered[0] <= low < high or len(ordered) < 20:
        return None
    spread = ordered[ordered <= low].std() + ordered[ordered >= high].std() + resolution(values)
    two = (points.total(values <= low) > 0) & (points.total(values >= high) > 0)
    if high - low < spread * 1.5 or two.sum() < FEWEST_SPLITS:
        return None
    return two, np.full(two.sum(), low), np.full(two.sum(), high)


def find_modes(
    points: Points, y: Array, prior: Array, settings: EmulatorSettings
) -> tuple[int, Array] | None:
    """The output that tells two modes apart, and each run's: 1 if high, NaN if it has no value."""
    slots = np.full((len(points), min(points.counts.max(), MOST_REPLICATES)), -1)
    for slot, rows in zip(slots, points.rows, strict=True):
        slot[: len(rows)] = rows[:MOST_REPLICATES]
    found, columns = [], evenly(np.flatnonzero(np.isfinite(y).any(axis=0)), MOST_OUTPUTS)
    for column in columns.tolist():
        gaps = _at_each_point(y[:, column], slots, FALSE_ALARM / len(columns))
        if gaps := gaps or _over_all_points(y[:, column], points):
            found.append((-gaps[0].sum(), column, *gaps))
    if not found:
        return None
    _, column, two, low, high = min(found, key=lambda each: each[:2])
    boundary = _boundary(points.x, two, low, high, prior, settings)
    label = np.where(np.isfinite(y[:, column]), y[:, column] > boundary[points.index], np.nan)
    enough = all(np.count_nonzero(points.total(label == side)) >= FEWEST_POINTS for side in (0, 1))
    return (column, label) if enough else None


def _boundary(
    x: Array, two: Array, low: Array, high: Array, prior: Array, settings: EmulatorSettings
) -> Array:
    """The value between the modes at each point: one for all, if that falls in most gaps."""
    ends = np.unique(np.append(low, high))
    trials = (ends[1:] + ends[:-1]) / 2
    hits = np.searchsorted(np.sort(low), trials) - np.searchsorted(np.sort(high), trials)
    if hits.max() >= 0.9 * len(low):
        return np.full(len(x), trials[hits.argmax()])
    rows = np.argsort(low - high)[:300]
    middle, errors = (low + high)[rows] / 2, ((high - low)[rows] / 8) ** 2
    boundary = emulate(x[two][rows], middle, prior, settings, errors).mean(x)
    boundary[two] = (low + high) / 2
    return boundary

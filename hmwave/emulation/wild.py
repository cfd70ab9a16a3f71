"""Values such as -999 that stand for a failure, and would wreck a fit."""

import numpy as np

from hmwave.arrays import Array
from hmwave.targets import Targets

GAP, HUGE = 3.0, 1e3  # in ranges of the other values
MOST_WILD = 0.3
FEWEST_RUNS = 10
MOST_SEARCHED = 2000  # outputs


def _beyond_gap(ordered: Array, anchor: float) -> float:
    """The least value that lies above a wide gap, given that `anchor` is an ordinary one."""
    low, tops = min(ordered[int(MOST_WILD * len(ordered))], anchor), np.maximum(ordered, anchor)
    start = int(np.ceil((1 - MOST_WILD) * len(ordered))) - 1
    # The range counts from the lowest ordinary value, which a wild one below must not stretch.
    spans = tops[start:-1] - ordered[ordered >= low - GAP * (tops[start] - low)][0]
    gaps, beyond = np.diff(tops[start:]), np.arange(start + 1, len(tops))
    # Later waves crowd about the target, and leave the first one's runs scattered beyond a gap.
    scatter = tops[(beyond + len(tops) - 1) // 2] - tops[beyond]
    apart = (gaps > GAP * spans) & (spans > 0) & (gaps > np.minimum(scatter, HUGE * spans))
    return float(ordered[start + 1 + apart.argmax()]) if apart.any() else np.inf


def wild(y: Array, target: float) -> Array:
    """Which values are cut off from the target and from most others by a wide gap. A positive
    output's gap must be wide on a log scale too, since it may simply span many decades."""
    values = np.sort(y[np.isfinite(y)])
    if len(values) < FEWEST_RUNS:
        return np.zeros(len(y), dtype=bool)
    target = target if np.isfinite(target) else float(np.median(values))
    above = y >= _beyond_gap(values, target)
    positive = values[values > 0]
    if above.any() and target > 0 and len(positive) > len(values) / 2:
        above &= y >= np.exp(_beyond_gap(np.log(positive), np.log(target))) * (1 - 1e-12)
    return above | (-y >= _beyond_gap(-values[::-1], -target))


def wild_values(y: Array, targets: Targets) -> Array:
    """`wild` for every column. Of very many, only those are searched that hold a likely code: an
    extreme value that several share."""
    columns, found = np.arange(y.shape[1]), np.zeros(y.shape, dtype=bool)
    centres = np.where(targets.matched, targets.centre, np.nan)
    if len(columns) > MOST_SEARCHED:
        extremes = np.array([f.reduce(y, initial=np.nan) for f in (np.fmin, np.fmax)])
        values, counts = np.unique(extremes, return_counts=True)
        columns = columns[np.isin(extremes, values[counts >= 3]).any(axis=0)]
    for column in columns:
        found[:, column] = wild(y[:, column], centres[column])
    return found

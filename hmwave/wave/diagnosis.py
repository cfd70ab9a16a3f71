"""Why no parameters match: targets out of reach, or in conflict with each other."""

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.fit import Fit
from hmwave.errors import listing

MOST_NAMED = 8
FEWEST_RUNS = 10  # before their range says anything about the simulator's


def diagnose(
    evidence: Evidence, fit: Fit, matching: Array, best: Array, volume: float, plausible: float
) -> list[str]:
    """`best` holds points of the region or, if it is empty, the least implausible ones."""
    if volume and matching.any():
        return []
    if plausible and not volume:
        return ["Runs fail everywhere that is not ruled out; see why with `hmwave export`."]
    targets, y = evidence.targets, evidence.y
    tried = np.vstack([best[:200], evidence.prior[:200], evidence.x[-200:]])
    means = fit.predict(tried).mean
    # An output is out of reach if the runs and the emulator all fall short on one side.
    seen = np.vstack([y, means])
    short = np.fmax.reduce(seen, axis=0) < targets.low
    over = np.fmin.reduce(seen, axis=0) > targets.high
    enough = np.isfinite(y).sum(axis=0) >= (FEWEST_RUNS if volume else 1)
    if len(columns := np.flatnonzero((short | over) & enough)):
        verb = "may be" if volume else "is"
        lines = []
        for column in columns[:MOST_NAMED]:
            low, high = np.nanmin(y[:, column]), np.nanmax(y[:, column])
            lines.append(
                f"{evidence.names[column]} {verb} out of reach: the runs give {low:.4g} to "
                f"{high:.4g}, and the target is {_target(evidence, column)}. "
                + _enough(evidence, column, high if short[column] else low)
            )
        more = len(columns) - MOST_NAMED
        return lines + ([f"So are {more} more outputs."] if more > 0 else [])
    if volume:
        return []
    scores = fit.each(best[:200])
    closest = int(np.argmin(scores.max(axis=1)))
    # An output that some of the best points meet is only missed in passing.
    least = scores.min(axis=0)
    least = least if np.any(least > fit.criterion.cutoff) else scores[closest]
    columns = np.argsort(-least)[: np.sum(least > fit.criterion.cutoff)]
    if not len(columns):
        return ["No single output is at fault: the targets are implausible only in combination."]
    names = listing(evidence.names[column] for column in columns.tolist())
    return [
        f"These targets conflict, with each other or with the priors: {names}. "
        f"The least implausible point scores {scores[closest].max():.3g}."
    ] + [
        f"There, {evidence.names[c]} is {means[closest, c]:.4g}, against {_target(evidence, c)}. "
        + _enough(evidence, c, means[closest, c])
        for c in columns[:MOST_NAMED]
    ]


def _target(evidence: Evidence, column: int) -> str:
    return f"{evidence.targets.low[column]:.4g} to {evidence.targets.high[column]:.4g}"


def _enough(evidence: Evidence, column: int, value: float) -> str:
    targets = evidence.targets
    gap = value - targets.centre[column]
    sd = (targets.below if gap < 0 else targets.above)[column]
    needed = np.sqrt(max((gap / targets.cutoff) ** 2 - sd**2, 0))
    return f"A further discrepancy (sd) of {1.05 * needed:.3g} would be enough."

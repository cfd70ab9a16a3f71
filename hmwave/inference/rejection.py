"""Rejection ABC on the stored runs: a baseline that uses no emulator's predictions."""

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.estimates import squared_misses
from hmwave.emulation.linalg import squared_distances
from hmwave.emulation.replicates import Points
from hmwave.errors import HmwaveError, InputError
from hmwave.inference.stored import Posterior
from hmwave.runs import Runs
from hmwave.sampling.metropolis import resampled, weighted_size
from hmwave.study import Study

KEPT, FEWEST_KEPT = 0.1, 10  # of the runs, when no tolerance is given
BLOCK = 2_000_000  # distances at a time


def reject(study: Study, count: int, tolerance: float | None) -> Posterior:
    """`count` draws, with repeats, from the runs whose root mean squared miss is tolerable."""
    number, size = study.finished(), study.config.space.size
    runs = study.runs[study.runs.finished & (study.runs.wave <= number)]
    targets, points = study.config.targets(number), Points.of(runs.parameters)
    if not targets.matched.any():
        raise InputError("rejection ABC needs outputs with `observed` or `range`")
    squares = squared_misses(runs.outputs, targets, points) / targets.matched.sum()
    distance = np.sqrt(np.nan_to_num(squares, nan=np.inf))
    usable = np.sort(distance[np.isfinite(squares)])
    if not len(usable):
        raise HmwaveError("no stored run has a value for every target")
    if tolerance is None:
        tolerance = float(usable[: max(int(KEPT * len(runs)), FEWEST_KEPT)][-1])
    kept = np.flatnonzero(distance <= tolerance)
    if not len(kept):
        raise HmwaveError(f"no run is within {tolerance:g} sd; the nearest is at {usable[0]:.3g}")
    weights = (_masses(study, runs, points) / points.counts)[points.index[kept]]
    rows = kept[resampled(weights, count, study.rng(number, "inference"))]
    ess = weighted_size(np.bincount(points.index[kept], weights))
    note = (
        f"Accepted {len(kept)} of {len(runs)} runs, whose root mean squared miss is at most "
        f"{tolerance:.3g} sd. The draws repeat them."
    )
    sizes, none = np.full(size, ess), np.full(size, np.nan)
    return Posterior("abc", number, runs.parameters[rows], sizes, none, True, 0, notes=(note,))


def _masses(study: Study, runs: Runs, points: Points) -> Array:
    """Later waves crowd into the region, so a point counts for the prior mass nearest it."""
    if np.ptp(runs.wave) == 0:
        return np.ones(len(points))
    cloud, unit = study.wave().cloud, study.config.space.to_unit(points.x)
    sample = np.vstack([cloud.unit, cloud.outside])
    mass = np.append(np.full(len(cloud.unit), cloud.volume / len(cloud.unit)), cloud.outside_mass)
    pieces = np.array_split(sample, min(-(-len(sample) * len(unit) // BLOCK), len(sample)))
    nearest = np.hstack([squared_distances(piece, unit).argmin(axis=1) for piece in pieces])
    return np.bincount(nearest, mass, len(unit)) + mass[mass > 0].min() / 2

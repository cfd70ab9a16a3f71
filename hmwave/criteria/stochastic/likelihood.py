"""Criteria that judge a point by one emulated number: a log-likelihood, or a distance."""

from dataclasses import replace

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.criteria.base import Check, Emulation, Fit
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.failures import fit_failures
from hmwave.criteria.outputs import emulate_outputs
from hmwave.criteria.stochastic import estimates
from hmwave.criteria.stochastic.family import closest_runs
from hmwave.criteria.stochastic.replicates import Points
from hmwave.criteria.stochastic.surface import FEWEST_POINTS, SURE, Level, fit_surface
from hmwave.criteria.worst import Worst
from hmwave.emulators.linalg import squared_distances, standardised
from hmwave.emulators.noisy import planning
from hmwave.errors import listing
from hmwave.targets import implausibility

TOLERANCE = 0.01  # of a printed distance, as a share of its range from the best to the typical


def depth_for(evidence: Evidence) -> float:
    """T. By default the fall in log density that holds 99.9% of a normal posterior."""
    return evidence.criterion.depth or float(special.chdtri(evidence.x.shape[1], 0.001) / 2)


def fit_estimated(evidence: Evidence) -> Fit:
    points = Points.of(evidence.x)
    value, variance = estimates.from_replicates(evidence, points)
    return _fit(evidence, points, -value, variance, depth_for(evidence), "log-likelihood", -1)


def fit_printed(evidence: Evidence) -> Fit:
    points = Points.of(evidence.x)
    value, variance = estimates.printed(_named_output(evidence), points)
    return _fit(evidence, points, -value, variance, depth_for(evidence), "log-likelihood", -1)


def fit_distance(evidence: Evidence) -> Fit:
    points, settings = Points.of(evidence.x), evidence.criterion
    if settings.output is None:
        of_mean = settings.match == "mean"
        misses = estimates.squared_misses(evidence.y, evidence.targets, points, of_mean)
        cost, variance = estimates.averaged(misses, points)
        return _fit(evidence, points, cost, variance, settings.tolerance or 1.0, "distance", 1)
    sign = -1 if settings.goal == "maximise" else 1
    cost, variance = estimates.averaged(sign * _named_output(evidence), points)
    tolerance = settings.tolerance or _tolerance(points.x, cost, evidence.prior)
    return _fit(evidence, points, cost, variance, tolerance, settings.output, sign)


def _named_output(evidence: Evidence) -> Array:
    return evidence.y[:, list(evidence.names).index(evidence.criterion.output or "")]


def _tolerance(x: Array, cost: Array, prior: Array) -> float:
    """The typical cost is the prior's median, judged by nearest runs so that it does not drift."""
    x, cost, (origin, width) = x[np.isfinite(cost)], cost[np.isfinite(cost)], standardised(prior)
    if not len(cost):
        return 1.0
    nearest = squared_distances((prior[:200] - origin) / width, (x - origin) / width).argmin(axis=1)
    return TOLERANCE * float(np.median(cost[nearest]) - cost.min() or np.ptp(cost) or 1.0)


def _fit(
    evidence: Evidence,
    points: Points,
    cost: Array,
    variance: Array,
    depth: float,
    name: str,
    sign: int,  # the cost times this is what the user knows as `name`
) -> Fit:
    settings, outputs = evidence.criterion, len(evidence.names)
    emulation = emulate_outputs(evidence) if settings.emulate_outputs else Emulation()
    emulation = Emulation(
        emulation.parts, checks=emulation.checks
    )  # they predict, and judge nothing
    usable = np.flatnonzero(np.isfinite(cost))
    notes = list(_left_out(evidence, points, cost, name))
    if len(usable) < FEWEST_POINTS:
        notes.append(f"Too few points have a {name} to emulate, so nothing is ruled out.")
        emulation += Emulation(notes=tuple(notes))
        none = np.zeros(len(evidence.x), dtype=bool)
        return Fit(Undecided((), outputs, SURE, 1), emulation, none, outputs)
    surface = fit_surface(points.x[usable], cost[usable], variance[usable], depth, evidence)
    possible = None
    if settings.output is not None:  # -inf is stored as a missing value
        infinite = np.isnan(cost)[points.index]
        if (infinite & ~evidence.failed).any():
            possible = fit_failures(replace(evidence, failed=infinite))
    earlier = np.fmin.reduce(cost[points.total(~evidence.fresh) > 0], initial=np.inf)
    judge = Level(
        surface.band, surface.wary(earlier), outputs, settings.kind != "distance", possible
    )
    passing = usable[judge.cost(points.x[usable]) <= surface.best + depth]
    shown = sign * cost[usable[surface.rows], None], sign * surface.means[:, None]
    check = Check("leave-one-out", np.array([name]), *shown, sign * surface.errors[:, None])
    notes.insert(
        0,
        f"The best {name} is about {sign * surface.best:.5g}; a point matches if it is within "
        f"{depth:.3g} of that, as {len(passing)} of {len(points)} design points are. "
        f"It is emulated on a {'plain' if surface.band.warp.power else 'log'} scale.",
    )
    if settings.output is None:
        notes += _misfit(evidence, points.rows[int(np.nanargmin(cost))])
    design = replace(surface.band, gp=planning(surface.band.gp))
    own = Emulation((), (possible,) if possible else (), (design,), (check,), tuple(notes))
    return Fit(judge, own + emulation, closest_runs(evidence, points, passing), outputs)


class Undecided(Worst):
    """A `Judge` that rules nothing out, and does not pass that off as a match."""

    def log_probability(self, x: Array) -> Array:
        return np.full(len(x), np.log(1e-3))


def _misfit(evidence: Evidence, rows: Array) -> list[str]:
    """A cut relative to the best never leaves nothing, even if the best is no good."""
    targets, y = evidence.targets, evidence.y[rows]
    _, mean, variance = Points.of(evidence.x[rows]).table(y)[:, 0]
    misses = implausibility(mean, variance, targets.centre, targets.below, targets.above)
    names = [evidence.names[c] for c in np.flatnonzero(misses > targets.cutoff).tolist()]
    note = f"Even the best design point misses by over {targets.cutoff:.3g} sds: {listing(names)}."
    return [note] if names else []


def _left_out(evidence: Evidence, points: Points, cost: Array, name: str) -> tuple[str, ...]:
    if not (count := np.isnan(cost).sum()):
        return ()
    fewest = evidence.criterion.fewest_replicates(int(evidence.targets.matched.sum()))
    why = f"fewer than {fewest} complete replicates" if fewest > 1 else f"no finite {name}"
    return (f"{count} of {len(points)} design points have {why}.",)

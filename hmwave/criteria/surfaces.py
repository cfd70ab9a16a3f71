"""Criteria that emulate one cost, a distance or minus a log-likelihood, and cut near its least."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.criteria import estimates
from hmwave.criteria.base import Basis, Criterion
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.observations import Observations
from hmwave.emulation.linalg import squared_distances, standardised
from hmwave.emulation.model import Emulation, Modeller
from hmwave.emulation.prediction import Prediction
from hmwave.emulation.replicates import Points
from hmwave.emulation.training import TrainingSet
from hmwave.errors import listing
from hmwave.targets import Targets, implausibility

SURE = float(-special.ndtri(0.001))  # a point goes when its chance of passing is below this tail
LUCK = 1.645  # sds added to a point's emulated cost before it may count as the best
WILD = 1e4  # times the spread of the better costs; a wilder one stands for -inf
TOLERANCE = 0.01  # of a printed distance, as a share of its range from the best to the typical
_RULE = (
    "was emulated, and a point was ruled out if it had a probability below 0.001 of lying close "
    "to the best."
)


def depth_for(evidence: Evidence) -> float:
    """T. By default the fall in log density that holds 99.9% of a normal posterior."""
    return evidence.criterion.depth or float(special.chdtri(evidence.x.shape[1], 0.001) / 2)


def _at_most(limit: float, sd: float) -> Targets:
    return Targets(np.array([limit]), np.array([np.inf]), np.array([sd]), SURE)


@dataclass(frozen=True)
class Surface(Criterion):
    """What is emulated is the cost less `origin`, which is positive, and so may take a log."""

    origin: float

    design, trims, by_run = "peak_and_edge", False, False
    name: ClassVar[str] = "log-likelihood"

    @classmethod
    def costs(cls, evidence: Evidence) -> tuple[Array, Array]:
        """At each design point, with their variances; NaN where there is none."""
        value, variance = cls.estimates(evidence, evidence.points)
        return -value, variance

    @classmethod
    def estimates(cls, evidence: Evidence, points: Points) -> Array:
        """Of the log-likelihood, (2, points)."""
        return estimates.from_replicates(evidence, points)

    @classmethod
    def depth(cls, evidence: Evidence, cost: Array) -> float:
        return depth_for(evidence)

    @classmethod
    def shown(cls, evidence: Evidence) -> tuple[str, int]:
        """The name that the user knows, and the sign that turns a cost into it."""
        return cls.name, -1

    @classmethod
    def fitted(cls, evidence: Evidence, outputs: Emulation | None) -> Basis:
        cost, variance = cls.costs(evidence)
        points, (name, sign), depth = (
            evidence.points,
            cls.shown(evidence),
            cls.depth(evidence, cost),
        )
        notes, origin = (
            list(_left_out(evidence, cost, name)),
            float(np.nan_to_num(np.fmin.reduce(cost))),
        )
        cost, origin = cost - origin + depth, origin - depth
        better = np.nanquantile(cost, 0.25) if np.isfinite(cost).any() else 0
        cost = np.where(cost > WILD * max(2 * depth, better), np.nan, cost)
        usable, y, errors = np.isfinite(cost), cost[:, None], np.minimum(variance, cost**2)[:, None]

        def training(_: Array) -> tuple[TrainingSet, Array]:
            own = evidence.prior, evidence.emulator, evidence.seed, (), errors
            return TrainingSet.of(points.x, y, _at_most(depth, depth / SURE), *own)

        emulation, best = Modeller(points.x, y, [name], np.zeros(1, bool), training).fit(), depth
        if emulation:
            best = _least(emulation, points.x[np.argsort(cost)[: max(usable.sum() // 4, 1)]])
            about = f"The best {name} is about {sign * (best + origin):.5g}"
            notes.insert(0, f"{about}; a point passes within {depth:.3g} of that.")
            notes += _misses(evidence, points.rows[int(np.nanargmin(cost))])
        else:
            notes.append(f"Too few points have a {name} to emulate, so nothing is ruled out.")
        limit = Observations(_at_most(best + depth, 0.0), np.zeros(1, dtype=int))
        # A printed -inf is stored as a missing value.
        impossible = ~usable[points.index] & (evidence.criterion.output is not None)
        return Basis(cls(limit, limit, origin), emulation, tuple(notes), impossible)

    def log_likelihood(self, own: Prediction) -> Array:
        """The median, since the mean of exp(l) is largest where the emulator knows least."""
        assert own.transform
        return -own.transform.inverse(own.mean)[:, 0] - self.origin


@dataclass(frozen=True)
class SyntheticLikelihood(Surface):
    sentence = f"Wood's synthetic log-likelihood, estimated from each point's replicates, {_RULE}"


@dataclass(frozen=True)
class AbcLikelihood(Surface):
    sentence = f"An ABC log-likelihood, estimated from each point's replicates, {_RULE}"


@dataclass(frozen=True)
class PrintedLikelihood(Surface):
    sentence = f"The log-likelihood that the simulator reports {_RULE}"

    @classmethod
    def estimates(cls, evidence: Evidence, points: Points) -> Array:
        return estimates.printed(_named_output(evidence), points)


@dataclass(frozen=True)
class Distance(Surface):
    sentence, design = f"A measure of fit {_RULE}", "expected_improvement"

    @classmethod
    def shown(cls, evidence: Evidence) -> tuple[str, int]:
        settings = evidence.criterion
        return settings.output or "distance", -1 if settings.goal == "maximise" else 1

    @classmethod
    def costs(cls, evidence: Evidence) -> tuple[Array, Array]:
        points, settings = evidence.points, evidence.criterion
        if settings.output:
            values = cls.shown(evidence)[1] * _named_output(evidence)
        else:
            values = estimates.squared_misses(
                evidence.y, evidence.targets, points, settings.match == "mean"
            )
        cost, variance = estimates.averaged(values, points)
        return cost, variance

    @classmethod
    def depth(cls, evidence: Evidence, cost: Array) -> float:
        """The typical cost is the prior's median, by nearest runs so that it does not drift."""
        settings, usable = evidence.criterion, np.isfinite(cost)
        if settings.tolerance or not settings.output or not usable.any():
            return settings.tolerance or 1.0
        (origin, width), cost = standardised(evidence.prior), cost[usable]
        some, x = (
            (own - origin) / width for own in (evidence.prior[:200], evidence.points.x[usable])
        )
        typical = np.median(cost[squared_distances(some, x).argmin(axis=1)])
        return TOLERANCE * float(typical - cost.min() or np.ptp(cost) or 1.0)

    def log_likelihood(self, own: Prediction) -> Array:
        """A distance has none; it gets ABC's, the chance of being within the tolerance."""
        return self.observations.log_likelihood(own)


def _least(emulation: Emulation, x: Array) -> float:
    """The least estimate is lucky as well as good, so the best is the emulator's upper bound."""
    bounds = []
    for _, present, own in emulation.model.parts(x, np.zeros(1, dtype=int)):
        assert own.transform
        bound = own.transform.inverse(own.mean + LUCK * np.sqrt(own.variance))
        bounds.append(bound[present >= np.log(0.25)].min(initial=np.inf))
    return max(float(min(bounds)), 0)


def _named_output(evidence: Evidence) -> Array:
    return evidence.y[:, list(evidence.names).index(evidence.criterion.output or "")]


def _misses(evidence: Evidence, rows: Array) -> list[str]:
    """A cut relative to the best never leaves nothing, even if the best is no good."""
    targets, y = evidence.targets, evidence.y[rows]
    _, mean, variance = (own[0] for own in Points.of(evidence.x[rows]).moments(y))
    misses = implausibility(mean, variance, targets.centre, targets.below, targets.above)
    names = [evidence.names[c] for c in np.flatnonzero(misses > targets.cutoff).tolist()]
    note = f"Even the best design point misses by over {targets.cutoff:.3g} sds: {listing(names)}."
    return [note] if names and evidence.criterion.output is None else []


def _left_out(evidence: Evidence, cost: Array, name: str) -> Iterator[str]:
    if count := np.isnan(cost).sum():
        fewest = evidence.criterion.fewest_replicates(int(evidence.targets.matched.sum()))
        why = f"fewer than {fewest} complete replicates" if fewest > 1 else f"no finite {name}"
        yield f"{count} of {len(cost)} design points have {why}."

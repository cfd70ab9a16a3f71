"""The `multivariate` criterion: the Mahalanobis distance of all observations together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.criteria.base import Emulation, Fit, Part
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.fields.errors import Errors, distance_cutoff, observed_mask, squares
from hmwave.criteria.fields.part import Cells, Unjudged, in_blocks
from hmwave.criteria.outputs import emulate_outputs
from hmwave.criteria.worst import Worst
from hmwave.fields import Field
from hmwave.targets import Targets, worst

SURE = 4.5  # emulator sds by which one cell alone must put a point beyond the cutoff


def within_distance(y: Array, targets: Targets, fields: Sequence[Field]) -> Array:
    """Which runs are within the cutoff, and meet the intervals and limits."""
    seen = observed_mask(targets)
    errors = Errors.of(np.flatnonzero(seen), targets, fields)
    near = squares(errors.whiten(y[:, seen] - errors.observed)) <= distance_cutoff(targets) ** 2
    misses = np.nan_to_num(targets.misses(y)[:, ~seen], nan=np.inf)
    return near & (worst(misses, targets.rank) <= targets.cutoff)


@dataclass(frozen=True)
class Mahalanobis:
    """A `Judge`. Fields bring their own covariance; other parts' observations are independent."""

    fields: tuple[Cells, ...]
    others: tuple[Part, ...]
    each: Worst  # of all those parts
    centre: Array
    sd: Array  # infinite for a column that is not in the distance ...
    limit: Array  # ... and here for one that is; the others are judged one by one
    cutoff: float

    def _of_field(self, part: Cells, x: Array) -> Array:
        """The squared distance, and the ratio that the worst cell alone would give."""
        joint = part.joint
        assert joint
        mean, variance = part.stretched(x, joint.cells)
        errors, reach = joint.errors, self.cutoff * joint.errors.sd
        low, centre, high = (joint.stretch(errors.observed + side * reach) for side in (-1, 0, 1))
        gap = mean - centre
        # No cell of a match is further off than the cutoff. While the emulator is poor, that
        # says more than a distance with so many degrees of freedom does.
        room = SURE * np.sqrt(variance + part.doubt.max()) + np.where(
            gap < 0, centre - low, high - centre
        )
        return np.column_stack([joint.distance(mean, variance), (abs(gap) / room).max(axis=1)])

    def _gaps(self, part: Part, x: Array) -> tuple[Array, Array, Array]:
        """Squared gaps and the emulator's variances, in units of the other variances."""
        own, columns = part.predict(x), part.columns
        variance = self.sd[columns] ** 2 + own.noise
        gaps = (own.mean - self.centre[columns]) ** 2 / variance
        return np.nan_to_num(gaps), np.nan_to_num(own.variance / variance), own.noise > 0

    def ratio(self, x: Array, floor: Array) -> Array:
        total, shared, apart = np.zeros(len(x)), np.zeros(len(x)), [np.zeros((len(x), 1))]
        for field in self.fields:
            found = in_blocks(partial(self._of_field, field), x, len(field.cells))
            total, floor = total + found[:, 0], np.maximum(floor, found[:, 1])
            if not field.observed.all():
                apart.append(field.scores(x, floor) / self.limit[field.columns])
        for part in self.others:
            scores, inside = part.scores(x, np.zeros(len(x))), np.isfinite(self.sd[part.columns])
            apart.append(scores / self.limit[part.columns])
            if inside.any():
                gaps, doubt, noisy = self._gaps(part, x)
                own = np.where(noisy | (scores == 0), scores**2, gaps / (1 + doubt)) * inside
                total += np.sum(own / (1 + doubt), axis=1)
                # Separate emulators often err together, so only the largest error counts.
                shared = np.maximum(shared, np.max(scores**2 * doubt / (1 + doubt), axis=1))
        floor = np.maximum(floor, worst(np.hstack(apart), self.each.rank))
        return np.maximum(floor, np.sqrt(np.maximum(total + shared, 0)) / self.cutoff)

    def passes(self, x: Array, level: float) -> Array:
        return self.ratio(x, np.zeros(len(x))) <= level

    def scores(self, x: Array) -> Array:
        return self.each.scores(x) * np.where(np.isfinite(self.limit), self.cutoff / self.limit, 1)

    def log_probability(self, x: Array) -> Array:
        """A run's distance is taken to be normal, with moments from those of its square."""
        (logs, each), moments = np.zeros((2, len(x))), np.zeros((len(x), 2))
        for field in self.fields:
            moments += in_blocks(partial(_moments, field), x, len(field.cells))
            if not field.observed.all():
                logs += field.log_chances(x, ~field.observed).sum(axis=1)
        for part in self.others:
            if np.isfinite(self.sd[part.columns]).any():
                gaps, doubt, _ = self._gaps(part, x)
                # Where the emulator's error prevails, its own scale measures the gap best.
                gaps = gaps / (1 + doubt) + part.scores(x, np.zeros(len(x))) ** 2 * doubt
                reach = (self.cutoff - np.sqrt(gaps)) / np.sqrt(doubt + 1e-100)
                each += special.log_ndtr(reach).sum(axis=1)
                moments += np.sum([gaps + doubt, 4 * gaps * doubt + 2 * doubt**2], axis=2).T
            else:
                logs += part.log_chances(x).sum(axis=1)
        mean = moments[:, 0] + 1e-100
        spread = moments[:, 1] / (4 * mean) + 1e-100
        centre = np.sqrt(np.maximum(mean - spread, 0))
        # One vague output would hide another's plain miss, but each must be within the cutoff too.
        return logs + np.minimum(special.log_ndtr((self.cutoff - centre) / np.sqrt(spread)), each)

    def log_likelihood(self, x: Array) -> Array:
        return self.each.log_likelihood(x)


def _moments(part: Cells, x: Array) -> Array:
    assert part.joint
    return np.column_stack(part.joint.moments(*part.stretched(x, part.joint.cells)))


def fit_multivariate(evidence: Evidence) -> Fit:
    emulation, targets, outputs = emulate_outputs(evidence), evidence.targets, len(evidence.names)
    parts = [part for part in emulation.parts if targets.matched[part.columns].any()]
    fields = tuple(part for part in parts if isinstance(part, Cells) and part.joint)
    others = tuple(p for p in parts if not (isinstance(p, Unjudged) or any(p is f for f in fields)))
    seen, cutoff = observed_mask(targets).copy(), distance_cutoff(targets)
    limit = np.where(seen, np.inf, targets.cutoff)
    notes = [f"Judged by the Mahalanobis distance of {seen.sum():,} observations."]
    # A stochastic field's emulators know nothing of its correlated errors.
    tied = np.hstack([[], *(f.columns[f.seen] for f in evidence.fields if f.correlated)])
    loose = np.intersect1d(tied, np.hstack([[], *(part.columns for part in others)])).astype(int)
    if len(loose):
        seen[loose], limit[loose] = False, max(targets.cutoff, -special.ndtri(0.025 / len(loose)))
        notes.append(f"{len(loose):,} of them are noisy and correlated, so are judged one by one.")
    each = Worst((*fields, *others), outputs, targets.cutoff, targets.rank)
    sd = np.where(seen, targets.below, np.inf)
    judge = Mahalanobis(fields, others, each, targets.centre, sd, limit, cutoff)
    emulation += Emulation(notes=tuple(notes))
    return Fit(judge, emulation, within_distance(evidence.y, targets, evidence.fields), outputs)

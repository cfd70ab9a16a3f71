"""The targets and their errors: the only test of a match, and the only likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.criteria.correlated import Block, Declared
from hmwave.emulation.prediction import Prediction
from hmwave.fields import Field
from hmwave.targets import Targets, implausibility

BLOCK = 1_000_000  # values held at a time
UNKNOWN = 1e20  # the variance of an output with no emulator, in its target's


class Gaps(NamedTuple):
    """A prediction beside the targets, on its own scale. NaN marks an output that is unknown."""

    gap: Array  # from each target's centre
    variance: Array
    below: Array  # the sds on either side of it, a stochastic simulator's noise included
    above: Array
    reach: float  # of the intervals, in those sds

    def ends(self) -> tuple[Array, Array]:
        """Of the intervals, in the emulator's sds from its mean."""
        sd, reach = np.sqrt(self.variance + 1e-300), self.reach
        low, high = (-reach * self.below - self.gap) / sd, (reach * self.above - self.gap) / sd
        return np.fmax(low, -np.inf), np.fmin(high, np.inf)


@dataclass(frozen=True)
class Observations:
    """Methods take a prediction of `columns`, the outputs that have a target."""

    targets: Targets  # of those alone
    columns: Array
    blocks: tuple[Block, ...] = ()  # sets of observations whose errors are correlated
    realisation: bool = True  # whether an observation has a stochastic simulator's noise too
    ignored: Array | None = None  # which have an emulator that failed validation

    @classmethod
    def of(
        cls, targets: Targets, fields: Sequence[Field], realisation: bool, ignored: Array
    ) -> "Observations":
        columns = np.flatnonzero(targets.matched)
        blocks = tuple(
            Declared.of(field, np.searchsorted(columns, field.columns[field.seen]))
            for field in fields
            if field.correlated and len(field.seen)
        )
        return cls(
            targets[columns],
            columns,
            blocks,
            realisation,
            ignored[columns] if ignored[columns].any() else None,
        )

    def only(self, places: Array) -> "Observations":
        """Some of the targets, to be judged one by one."""
        ignored = None if self.ignored is None else self.ignored[places]
        return Observations(
            self.targets[places], self.columns[places], (), self.realisation, ignored
        )

    def _known(self, gap: Array) -> Array:
        return gap if self.ignored is None else np.where(self.ignored, np.nan, gap)

    def gaps(self, own: Prediction, share: float = 1.0) -> Gaps:
        """For intervals within a share of the cutoff. Their ends are transformed, so that an exact
        emulator gives the matching set."""
        targets, reach = self.targets, share * self.targets.cutoff
        centre, below, above = targets.centre, targets.below, targets.above
        if own.transform:
            ends = np.array([centre - reach * below, centre, centre + reach * above])
            with np.errstate(invalid="ignore"):
                low, centre, high = own.transform(ends)
            below, above = (centre - low) / reach, (high - centre) / reach
        gap, variance = self._known(own.mean - centre), own.variance
        if self.realisation and own.noisy:
            noise = own.noise * own.noise_tails
            part = noise / (noise + np.minimum(below, above) ** 2 + 1e-300)
            below, above = np.sqrt(below**2 + noise), np.sqrt(above**2 + noise)
            # The noise is itself an estimate, so the interval's ends are unsure too.
            lever = np.minimum(np.abs(gap), targets.cutoff * np.minimum(below, above))
            variance = variance + own.noise_error * (lever * part / 2) ** 2
        return Gaps(gap, variance, below, above, reach)

    def implausibilities(self, own: Prediction, caution: float) -> Array:
        """Each output's, in its own units, with the emulator's sd taken `caution` times."""
        targets, middle, variance = self.targets, own.mean, caution**2 * own.variance
        if self.realisation and own.noisy:
            variance = caution**2 * self.gaps(own).variance + own.noise * own.noise_tails
        if own.transform:  # errors are skewed, and only their tail towards the target matters
            middle = own.transform.inverse(own.mean)
            step = np.copysign(targets.cutoff * np.sqrt(variance), targets.centre - middle)
            variance = ((own.transform.inverse(own.mean + step) - middle) / targets.cutoff) ** 2
        gap = self._known(middle - targets.centre)
        found = implausibility(gap, variance, 0.0, targets.below, targets.above)
        return np.nan_to_num(found, copy=False, posinf=1e100)

    @cached_property
    def two_sided(self) -> Array:
        return np.isfinite(self.targets.below + self.targets.above)

    def log_likelihood(self, own: Prediction) -> Array:
        """Normal in the outputs' own units; a one-sided limit counts by its probability."""
        squares, log_size = self.normal_terms(own)
        return self.log_within_limits(own) - (squares[:, 0] + log_size) / 2

    def log_within_limits(self, own: Prediction) -> Array:
        if self.two_sided.all():
            return np.zeros(len(own.mean))
        limits = np.flatnonzero(~self.two_sided)
        gap, variance, below, above, _ = self.only(limits).gaps(
            replace(own.columns(limits), noise_error=0.0, noise_tails=1.0)
        )
        sd = np.sqrt(variance + np.minimum(below, above) ** 2 + 1e-300)
        return np.nan_to_num(
            special.log_ndtr(np.where(above > below, gap, -gap) / sd), neginf=-1e300
        ).sum(axis=1)

    def linearised(self, own: Prediction) -> tuple[Array, Array, Array]:
        """In the outputs' own units: observed less predicted, the emulator's variance, the noise.

        The transform is taken as straight between the observation and the simulator's value that
        is likeliest to be behind it. That is exact when either kind of error is negligible.
        """
        targets, noise = self.targets, own.noise * self.realisation
        gap, variance, sd = targets.centre - own.mean, own.variance, self.sd
        if transform := own.transform:
            centre = transform(targets.centre)
            error, gap = (sd * transform.slope(targets.centre)) ** 2, centre - own.mean
            step = gap * error / (error + variance + noise + 1e-300)
            reached, slope = (
                targets.centre - transform.inverse(centre - step),
                transform.slope(targets.centre),
            )
            clear = np.abs(reached) > 1e-6 * transform.unit + 1e-9 * np.abs(targets.centre)
            slope = np.where(clear, step / np.where(clear, reached, 1), slope)
            gap, variance, noise = gap / slope, variance / slope**2, noise / slope**2
        if (unknown := np.isnan(self._known(gap))).any():
            gap, noise = np.where(unknown, 0, gap), np.where(unknown, 0, noise)
            variance = np.where(unknown, UNKNOWN * sd**2, variance)
        return gap, variance, noise

    @cached_property
    def sd(self) -> Array:
        return np.where(self.two_sided, (self.targets.below + self.targets.above) / 2, 1.0)

    def normal_terms(
        self,
        own: Prediction,
        caution: float = 1.0,
        draws: Array | None = None,
        among: Array | None = None,
    ) -> tuple[Array, Array]:
        """gap' C^-1 gap, (points, 1), and log |2 pi C|, by Woodbury's identity.

        C covers the observations' errors, the noise, and `caution` times the emulator's error.
        With `draws` (s, outputs) of that error, in its sds, there is a gap for each.
        """
        gap, variance, noise = self.linearised(own)
        used = self.two_sided if among is None else among
        sources = [(variance * caution**2, own.error_axes)] * bool(caution)
        sources += [(noise, own.noise_axes)] * (own.noisy and self.realisation)
        sources = [
            (size, axes.reshape(len(used), -1) if axes.size else np.zeros((len(used), 0)))
            for size, axes in sources
        ]
        diagonal = sum((size * (1 - np.sum(axes**2, axis=1)) for size, axes in sources), 0 * gap)
        draws = np.zeros((1, len(used))) if draws is None else draws
        count, rank = len(draws), sum(axes.shape[1] for _, axes in sources)
        squares, log_size = np.empty((len(gap), count)), np.empty(len(gap))
        step = max(BLOCK // max(len(used) * (count + rank), 1), 1)
        for start in range(0, len(gap), step):
            rows = slice(start, start + step)
            vectors = [gap[rows, None] + np.sqrt(variance[rows, None]) * draws]
            vectors += [np.sqrt(size[rows, None]) * axes.T for size, axes in sources]
            white, log_size[rows] = self._whitened(np.hstack(vectors), diagonal[rows], used, rows)
            gaps, factors = white[:, :count], white[:, count:]
            core = factors @ factors.mT + np.eye(rank)
            pulled = np.linalg.solve(core, factors @ gaps.mT).mT
            left = gaps - pulled @ factors
            squares[rows] = np.sum(left**2, axis=2) + np.sum(pulled**2, axis=2)
            log_size[rows] += np.linalg.slogdet(core)[1]
        return squares, log_size + used.sum() * np.log(2 * np.pi)

    def _whitened(
        self, vectors: Array, extra: Array, used: Array, rows: slice
    ) -> tuple[Array, Array]:
        """Under the observations' errors plus `extra` variances; also their log determinant."""
        alone, parts, log_size = used.copy(), [], np.zeros(len(vectors))
        for block in self.blocks:
            if used[block.places].all():
                white, size = block.whiten(vectors[..., block.places], extra[:, block.places], rows)
                alone[block.places], log_size = False, log_size + size
                parts.append(white)
        total = self.sd[alone] ** 2 + extra[:, alone]
        parts.append((vectors if alone.all() else vectors[..., alone]) / np.sqrt(total)[:, None])
        return np.concatenate(parts, axis=2), log_size + np.log(total).sum(axis=1)

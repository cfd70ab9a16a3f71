"""What emulators are fitted to."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hmwave.arrays import Array
from hmwave.emulation.replicates import Points, typical_variance
from hmwave.emulation.settings import EmulatorSettings
from hmwave.emulation.transform import Transform
from hmwave.emulation.wild import wild_values
from hmwave.fields import Field
from hmwave.targets import Targets, implausibility, worst

FEWEST_POINTS = 4  # with a value, before an output is emulated
FEWEST_REPEATS = 5  # with fewer, a nugget describes the noise as well
REMOTENESS = 0.3, 30  # the least and the most, before the log is taken
NEGLIGIBLE = 0.1  # an error, in the target's sds, that hardly moves the region


@dataclass(frozen=True)
class TrainingSet:
    """Design points, those nearest the targets first, and the runs made at them.

    Emulators read `x`, `y`, `known` and `remoteness`. They see the targets only as `centre` and
    `sd`, which say where accuracy is wanted, and how much.
    """

    points: Points
    runs: Array  # (runs, k); NaN where a value is missing or wild
    remoteness: Array  # (n,) the log of a point's misfit, over that of the better points
    centre: Array  # (k,)
    sd: Array  # (k,) infinite for an output with no target
    prior: Array  # points drawn from it, which set the inputs' scales
    settings: EmulatorSettings
    seed: int
    fields: tuple[Field, ...] = ()  # those whose cells are this set's columns, in order
    errors: Array | None = None  # (n, k) the variances of `y`'s errors, where they are known

    @classmethod
    def of(
        cls, x: Array, y: Array, targets: Targets, prior: Array, settings: EmulatorSettings,
        seed: int = 0, fields: tuple[Field, ...] = (), errors: Array | None = None,
    ) -> tuple["TrainingSet", Array]:  # fmt: skip
        """From a row a run; or, with their `errors`, a row a point. Also gives which of the runs'
        values were left out as wild."""
        wild = wild_values(y, targets) if errors is None else np.zeros(y.shape, dtype=bool)
        y, sd = np.where(wild, np.nan, y) if wild.any() else y, _softened(targets, y)
        used, y = np.isfinite(y).any(axis=1), _without_rounding(y)
        points = Points.of(x[used])
        own = cls(
            points, y if used.all() else y[used], np.zeros(len(points)), targets.centre,
            np.minimum(*sd), prior, settings, seed, fields,
            None if errors is None else errors[used],
        )  # fmt: skip
        matched = targets.matched
        noise = typical_variance(own.scatter[:, matched]) if own.replicated else 0.0
        misses = implausibility(own.y[:, matched], noise, targets.centre[matched], *sd[:, matched])
        misfit = worst(np.nan_to_num(misses, posinf=1e100), targets.rank)
        reference = max(targets.cutoff, np.quantile(misfit, 0.1) if len(misfit) else 0)
        own = replace(own, remoteness=np.log(np.clip(misfit / reference, *REMOTENESS)))
        return own.at(np.argsort(misfit, kind="stable")), wild

    @classmethod
    def plain(
        cls,
        x: Array,
        y: Array,
        prior: Array,
        settings: EmulatorSettings,
        errors: Array | None = None,
    ) -> "TrainingSet":
        """Of one value at each point, with no target. Put the points that matter most first."""
        return cls(
            Points(x, np.arange(len(x))), y[:, None], np.zeros(len(x)), np.zeros(1),
            np.full(1, np.inf), prior, settings, 0, (), None if errors is None else errors[:, None],
        )  # fmt: skip

    def __len__(self) -> int:
        return len(self.points)

    @property
    def x(self) -> Array:
        return self.points.x

    @property
    def size(self) -> int:
        """The number of outputs."""
        return self.runs.shape[1]

    @property
    def replicated(self) -> bool:
        return len(self.runs) > len(self)

    @cached_property
    def _moments(self) -> tuple[Array, Array, Array]:
        if self.replicated:
            return self.points.moments(self.runs)
        return np.isfinite(self.runs), self.runs, np.broadcast_to(0.0, self.runs.shape)

    @property
    def count(self) -> Array:
        """(n, k): how many runs each mean rests on."""
        return self._moments[0]

    @property
    def y(self) -> Array:
        """(n, k): each point's mean."""
        return self._moments[1]

    @property
    def scatter(self) -> Array:
        """(n, k): the variance among each point's runs; zero where there is one."""
        return self._moments[2]

    @property
    def known(self) -> Array:
        return np.broadcast_to(0.0, self.y.shape) if self.errors is None else self.errors

    @cached_property
    def noisy(self) -> Array:
        """The outputs that differ between replicates, by more than rounding."""
        if not self.replicated:
            return np.zeros(self.size, dtype=bool)
        return self.covered & (((self.count - 1) * (self.scatter > 0)).sum(0) >= FEWEST_REPEATS)

    @cached_property
    def covered(self) -> Array:
        """The outputs that have enough values to be emulated."""
        return np.isfinite(self.y).sum(axis=0) >= FEWEST_POINTS

    @cached_property
    def spread(self) -> Array:
        """Each output's sd over the points; zero for one that is constant, up to rounding."""
        finite, y = np.isfinite(self.y), self.y
        high, low = (f.reduce(y, initial=np.nan) for f in (np.fmax, np.fmin))
        count = np.maximum(finite.sum(axis=0), 1)
        gaps = np.where(finite, y - y.sum(axis=0, where=finite) / count, 0)
        varied = high - low > 1e-13 * np.maximum(np.abs(high), np.abs(low))
        return np.sqrt(np.einsum("ij,ij->j", gaps, gaps) / count) * varied

    @property
    def tolerance(self) -> Array:
        """For each output, an error that is too small to matter."""
        return NEGLIGIBLE * np.minimum(self.sd, np.where(self.spread > 0, self.spread / 10, 1e-12))

    @property
    def exact(self) -> Array:
        """The outputs whose means have no error that matters."""
        return np.nan_to_num(self.known).mean(axis=0) <= self.tolerance**2

    @property
    def relevance(self) -> Array:
        """How much each point counts in averages."""
        return 1 / np.sqrt(1 + np.exp(2 * self.remoteness))

    def pilots(self, most: int) -> Array:
        """Outputs that stand for the rest: with a target and some variation, if any have."""
        merit = self.covered * (1 + (self.spread > 0) * (1 + np.isfinite(self.sd)))
        return evenly(np.flatnonzero(merit == merit.max()), most)

    def thinned(self, most: int, among: Array | None = None) -> Array:
        """Up to `most` points: all of the nearest, and ever fewer of the farther ones."""
        rows = np.arange(len(self)) if among is None else np.flatnonzero(among)
        steps = np.arange(min(len(rows), most))
        return rows[steps + (max(len(rows) - most, 0) * (steps / most) ** 2).astype(int)]

    def at(self, rows: Array) -> "TrainingSet":
        """These points alone, in this order."""
        place = np.full(len(self), -1)
        place[rows] = np.arange(len(rows))
        index = place[self.points.index]
        runs = np.argsort(index, kind="stable")[np.sum(index < 0) :]
        return replace(
            self, points=Points(self.x[rows], index[runs]), runs=self.runs[runs],
            remoteness=self.remoteness[rows],
            errors=None if self.errors is None else self.errors[rows],
        )  # fmt: skip

    def columns(self, which: Array, fields: tuple[Field, ...] = ()) -> "TrainingSet":
        runs = self.runs if np.array_equal(which, np.arange(self.size)) else self.runs[:, which]
        return replace(
            self, runs=runs, centre=self.centre[which], sd=self.sd[which], fields=fields,
            errors=None if self.errors is None else self.errors[:, which],
        )  # fmt: skip

    def transformed(self, transform: Transform) -> "TrainingSet":
        errors = None if self.errors is None else self.errors * transform.slope(self.y) ** 2
        sd = self.sd * transform.slope(self.centre)
        return replace(
            self, runs=transform(self.runs), centre=transform(self.centre), sd=sd, errors=errors
        )

    def with_values(self, y: Array, errors: Array | None, sd: Array) -> "TrainingSet":
        """The same points with other values, such as principal components or log variances."""
        return replace(
            self, points=Points(self.x, np.arange(len(self))), runs=y, errors=errors,
            centre=np.nan_to_num(y[0]), sd=sd, fields=(),
        )  # fmt: skip

    def with_scatter(self) -> "TrainingSet":
        """With rough errors for the means, from the scatter at each point and at a typical one."""
        if self.errors is not None or not self.noisy.any():
            return self
        pooled = (self.count * self.scatter + 4 * typical_variance(self.scatter)) / (self.count + 4)
        return replace(self, errors=pooled / np.maximum(self.count, 1))

    def evenly_weighted(self) -> "TrainingSet":
        return replace(self, remoteness=np.zeros(len(self)))

    def with_input(self, values: Array, prior: Array) -> "TrainingSet":
        """With more input columns."""
        points = Points(np.column_stack([self.x, values]), self.points.index)
        return replace(self, points=points, prior=np.column_stack([self.prior, prior]))


def _without_rounding(y: Array) -> Array:
    """An output that varies only by rounding is made constant."""
    high, low = (f.reduce(y, initial=np.nan) for f in (np.fmax, np.fmin))
    rounded = (high > low) & (high - low <= 1e-13 * np.maximum(np.abs(high), np.abs(low)))
    return np.where(rounded & np.isfinite(y), high, y) if rounded.any() else y


def _softened(targets: Targets, y: Array) -> Array:
    """The sds below and above. A hard limit is given one, so that misses of it differ."""
    sds = np.array([targets.below, targets.above])
    if (hard := (sds == 0).any(axis=0)).any():
        span = np.fmax.reduce(y[:, hard], initial=np.nan) - np.fmin.reduce(
            y[:, hard], initial=np.nan
        )
        sds[:, hard] = np.where(sds[:, hard] > 0, sds[:, hard], np.where(span > 0, span / 100, 1))
    return sds


def evenly(items: Array, most: int) -> Array:
    """At most `most` of them, spread evenly but not in step with any grid."""
    if len(items) <= most:
        return items
    places = np.arange(most) + np.arange(most) * 0.6180339887 % 1
    return items[np.unique((places * len(items) / most).astype(int))]

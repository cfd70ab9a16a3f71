"""Kennedy and O'Hagan's model of a field: observation = simulator + discrepancy + noise.

A row of hyperparameters is: the amplitude, as a share of the config's `sd`, which is what the
waves allowed; the share of the variance that is uncorrelated; and a length for each direction.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.config.fields import FieldOutput
from hmwave.criteria.correlated import Spectral
from hmwave.fields import CORRELATIONS, Axis, Field

FEW = 64  # observations, up to which every hyperparameter is sampled
MOST_SEARCHED = 800  # observations from which the shape is estimated, when there are more
LENGTH, LENGTH_SD = 0.5, 0.8  # the prior's median as a share of the extent, and the sd of its log
ROUGHNESS_POWER = 5  # of a uniform variable: most of the prior is on a smooth discrepancy
BLOCK = 400_000  # correlations at a time


@dataclass(frozen=True)
class Direction:
    """One coordinate of a field, with a correlation length of its own."""

    axis: Axis
    places: Array  # each cell's index along the axis
    guess: float


def directions(output: FieldOutput, axes: tuple[Axis, ...], indices: Array) -> Iterator[Direction]:
    """Each column of a site's location is a direction. `indices` is (axes, cells)."""
    guesses = output.discrepancy.length if output.discrepancy else {}
    for axis, places in zip(axes, indices, strict=True):
        names = enumerate(output.coordinates[axis.name].location)
        parts = [replace(axis, name=name, positions=axis.positions[:, [i]]) for i, name in names]
        for part in parts or [axis]:
            extent = np.ptp(part.points, axis=0).max(initial=0) or 1.0
            yield Direction(part, places, guesses.get(axis.name, LENGTH * float(extent)))


@dataclass(frozen=True)
class Learned:
    field: Field
    most: Array  # (cells,) the sd at an amplitude of 1
    kernel: str
    directions: tuple[Direction, ...]
    shape: Array | None = None  # the hyperparameters after the first, if they are not sampled

    @property
    def size(self) -> int:
        """How many hyperparameters are sampled."""
        return 2 + len(self.directions) if self.shape is None else 1

    @property
    def allowance(self) -> float:
        """The typical sd at an amplitude of 1."""
        return float(np.sqrt(np.mean(self.most**2)))

    def from_unit(self, unit: Array) -> Array:
        if self.shape is not None:
            return np.hstack([unit, np.tile(self.shape, (len(unit), 1))])
        scores = special.ndtri(np.clip(unit[:, 2:], 1e-9, 1 - 1e-9))
        lengths = np.exp(LENGTH_SD * scores) * [each.guess for each in self.directions]
        return np.column_stack([unit[:, 0], unit[:, 1] ** ROUGHNESS_POWER, lengths])

    def covariance(self, hyper: Array, a: Array, b: Array) -> Array:
        """A matrix between the cells `a` and `b` for each row of `hyper`."""
        gaps = np.array([d.axis.distances(d.places[a], d.places[b]) ** 2 for d in self.directions])
        smooth = CORRELATIONS[self.kernel](np.sqrt(np.tensordot(hyper[:, 2:] ** -2.0, gaps, 1)))
        power, rough = hyper[:, 0, None, None] ** 2, hyper[:, 1, None, None]
        smooth *= power * (1 - rough)
        smooth[:, a[:, None] == b] = power[:, 0]
        return smooth * np.outer(self.most[a], self.most[b])

    @cached_property
    def _noise(self) -> Array:
        seen = self.field.seen
        return self.field.error.matrix(seen) + np.diag((1e-5 * self.most[seen]) ** 2)

    def _total(self, hyper: Array, extra: Array) -> Array:
        seen = self.field.seen
        total = self.covariance(hyper, seen, seen) + self._noise
        total[:, np.eye(len(seen), dtype=bool)] += extra
        return total

    def _unit_covariance(self, a: Array, b: Array) -> Array:
        assert self.shape is not None
        return self.covariance(np.append(1.0, self.shape)[None], a, b)[0]

    @cached_property
    def spectral(self) -> Spectral:
        return Spectral.of(self._unit_covariance(self.field.seen, self.field.seen), self._noise)

    def whiten(self, hyper: Array, vectors: Array, extra: Array) -> tuple[Array, Array]:
        """As `Block.whiten`, with a row of `hyper` for each point."""
        if self.shape is not None:
            return self.spectral.whiten(hyper[:, 0], vectors, extra)
        blocks = _blocks(len(hyper), sum(vectors.shape[1:]) ** 2)
        white, sizes = zip(
            *(dense_whitening(self._total(hyper[k], extra[k]), vectors[k]) for k in blocks),
            strict=True,
        )
        return np.vstack(white), np.hstack(sizes)

    def given(
        self, hyper: Array, residual: Array, extra: Array, cells: Array | None = None
    ) -> tuple[Array, Array]:
        """The discrepancy's mean and variance for each row; by default, at every cell."""
        seen, cells = self.field.seen, np.arange(len(self.most)) if cells is None else cells
        mean, explained = np.empty((2, len(hyper), len(cells)))
        for part in _blocks(len(cells), len(seen)):
            if self.shape is not None:
                cross = self._unit_covariance(seen, cells[part])
                found = self.spectral.given(cross, hyper[:, 0], residual, extra)
                mean[:, part], explained[:, part] = found
                continue
            for k in _blocks(len(hyper), len(seen) * len(cells[part])):
                whiteners = np.linalg.inv(np.linalg.cholesky(self._total(hyper[k], extra[k])))
                gain = whiteners @ self.covariance(hyper[k], seen, cells[part])
                mean[k, part] = ((whiteners @ residual[k, :, None]) * gain).sum(axis=1)
                explained[k, part] = (gain**2).sum(axis=1)
        return mean, np.maximum((hyper[:, :1] * self.most[cells]) ** 2 - explained, 0)

    def with_likeliest_shape(self, residual: Array, extra: Array) -> "Learned":
        """Many observations settle the shape, and make it too costly to sample.

        Rows are plausible parameters, whose scatter is treated as one more normal error.
        """
        from scipy.optimize import minimize

        rows = np.unique(np.linspace(0, residual.shape[1] - 1, MOST_SEARCHED).astype(int))
        seen, residual = self.field.seen[rows], residual[:, rows]
        others = self._noise[np.ix_(rows, rows)] + np.cov(residual.T)
        others += np.diag(np.median(extra[:, rows], axis=0))

        def cost(scores: Array) -> float:
            total = self.covariance(self.from_unit(special.ndtr(scores)[None]), seen, seen) + others
            white, log_size = dense_whitening(total, residual.mean(axis=0)[None, None])
            return float(scores @ scores + np.sum(white**2) + log_size[0]) / 2

        options = {"maxfun": 200, "ftol": 1e-5, "eps": 1e-4}
        best = minimize(cost, np.zeros(self.size), bounds=[(-5, 5)] * self.size, options=options).x
        return replace(self, shape=self.from_unit(special.ndtr(best)[None])[0, 1:])


@dataclass(frozen=True)
class Declared:
    """Correlated errors as the config states them, for forecasts."""

    field: Field
    most: Array
    size = 0

    def from_unit(self, unit: Array) -> Array:
        return np.ones((len(unit), 1))

    @cached_property
    def spectral(self) -> Spectral:
        field = self.field
        return Spectral.of(field.discrepancy.matrix(field.seen), field.error.matrix(field.seen))

    def given(self, hyper: Array, residual: Array, extra: Array) -> tuple[Array, Array]:
        own, cells = self.field.discrepancy, np.arange(len(self.most))
        if own.given is None:  # a matrix from a file says nothing of the gaps
            own = replace(own, sd=self.most)
        mean, explained = np.empty((2, len(hyper), len(cells)))
        for part in _blocks(len(cells), residual.shape[1]):
            cross = own.matrix(self.field.seen, cells[part])
            found = self.spectral.given(cross, hyper[:, 0], residual, extra)
            mean[:, part], explained[:, part] = found
        return mean, np.maximum(self.most**2 - explained, 0)


@dataclass(frozen=True)
class Drawn:
    """A `Block` of a learned discrepancy, with a row of hyperparameters for each point."""

    process: Learned
    places: Array
    hyper: Array

    def whiten(self, vectors: Array, extra: Array, rows: slice) -> tuple[Array, Array]:
        return self.process.whiten(self.hyper[rows], vectors, extra)


def dense_whitening(covariance: Array, vectors: Array) -> tuple[Array, Array]:
    """For a stack of matrices. Bordered by its vectors, each whitens them by its own factoring."""
    count, extra, size = vectors.shape
    bordered = np.zeros((count, size + extra, size + extra))
    bordered[:, :size, :size], bordered[:, size:, size:] = covariance, 1e300 * np.eye(extra)
    bordered[:, size:, :size] = vectors
    factor = np.linalg.cholesky(bordered)
    return factor[:, size:, :size], 2 * np.log(factor.diagonal(0, 1, 2)[:, :size]).sum(axis=1)


def _blocks(count: int, each: int) -> list[slice]:
    step = max(BLOCK // each, 1)
    return [slice(start, start + step) for start in range(0, count, step)]

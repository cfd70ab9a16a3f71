"""The joint distribution of the observations' errors and the model's discrepancy."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.emulators.linalg import whitener
from hmwave.fields import Axis, Covariance, Field
from hmwave.targets import Targets

JITTER = 1e-8  # of each variance: a smooth kernel alone is singular


@dataclass(frozen=True)
class Source:
    """A `Covariance` in the form that the run file holds; its matrix could be far larger."""

    sd: Array
    axes: tuple[Axis, ...]
    kernel: str
    lengths: Array  # zero along an independent axis
    given: Array | None = None

    @classmethod
    def of(cls, own: Covariance) -> "Source":
        lengths = np.array([own.lengths.get(axis.name, 0.0) for axis in own.axes])
        return cls(own.sd, own.axes, own.kernel, lengths, own.given)

    def matrix(self, cells: Array) -> Array:
        lengths = {a.name: size for a, size in zip(self.axes, self.lengths, strict=True) if size}
        return Covariance(self.sd, self.axes, self.kernel, lengths, self.given).matrix(cells)


@dataclass(frozen=True)
class Block:
    """Observations of one field, whose errors are correlated."""

    places: Array  # among the observations
    cells: Array  # of the field
    sources: tuple[Source, ...]

    @cached_property
    def covariance(self) -> Array:
        matrix = np.sum([source.matrix(self.cells) for source in self.sources], axis=0)
        matrix.flat[:: len(matrix) + 1] *= 1 + JITTER
        return matrix

    @cached_property
    def whitener(self) -> Array:
        return whitener(self.covariance)

    @cached_property
    def factor(self) -> Array:
        return np.linalg.cholesky(self.covariance)


@dataclass(frozen=True)
class Errors:
    """Of some observations: independent, apart from the blocks. Methods take rows of residuals."""

    observed: Array
    sd: Array
    blocks: tuple[Block, ...]

    @classmethod
    def of(cls, columns: Array, targets: Targets, fields: Sequence[Field]) -> "Errors":
        blocks = []
        for field in fields:
            places = np.flatnonzero(np.isin(columns, field.columns))
            if field.correlated and len(places):
                sources = Source.of(field.error), Source.of(field.discrepancy)
                blocks.append(Block(places, columns[places] - field.columns[0], sources))
        return cls(targets.centre[columns], targets.below[columns], tuple(blocks))

    def whiten(self, rows: Array) -> Array:
        """As independent errors of unit variance."""
        white = rows / self.sd
        for block in self.blocks:
            white[:, block.places] = rows[:, block.places] @ block.whitener.T
        return white

    def colour(self, white: Array) -> Array:
        """The inverse of `whiten`."""
        rows = white * self.sd
        for block in self.blocks:
            rows[:, block.places] = white[:, block.places] @ block.factor.T
        return rows

    @cached_property
    def precision(self) -> Array:
        """The diagonal of the inverse covariance."""
        precision = self.sd**-2.0
        for block in self.blocks:
            precision[block.places] = np.sum(block.whitener**2, axis=0)
        return precision

    @cached_property
    def log_determinant(self) -> float:
        sizes = self.sd.astype(float)
        for block in self.blocks:
            sizes[block.places] = 1 / block.whitener.diagonal()
        return float(2 * np.log(sizes).sum())


def observed_mask(targets: Targets) -> Array:
    if targets.observed is not None:
        return targets.observed
    return targets.matched & (targets.below == targets.above)


def distance_cutoff(targets: Targets) -> float:
    """The distance that is as rarely exceeded as one output's implausibility cutoff is."""
    tail = max(2 * special.ndtr(-targets.cutoff), 1e-300)
    return float(np.sqrt(special.chdtri(max(observed_mask(targets).sum(), 1), tail)))


def squares(rows: Array) -> Array:
    return np.einsum("ij,ij->i", rows, rows)

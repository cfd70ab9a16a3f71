"""Correlated errors of observations, beside variances that change from point to point."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from hmwave.arrays import Array
from hmwave.fields import Covariance, Field

JITTER = 1e-8  # of each variance: a smooth kernel alone is singular


class Block(Protocol):
    @property
    def places(self) -> Array:
        """Its observations, among all."""

    def whiten(self, vectors: Array, extra: Array, rows: slice) -> tuple[Array, Array]:
        """(points, s, q) as if their covariance, with `extra` (points, q) on its diagonal, were
        the identity; and its log determinant. `rows` says which of the points asked these are."""


@dataclass(frozen=True)
class Spectral:
    """amplitude^2 signal + noise + diag(extra), in a basis where the first two are diagonal.

    That makes each point cost q^2, not q^3. Only the diagonal of `extra` in that basis is kept,
    which is exact if it is zero or in proportion to independent `noise`.
    """

    basis: Array  # (q, q)
    signal: Array  # (q,) its variances in the basis
    noise: Array
    log_scale: float  # the basis's log determinant

    @classmethod
    def of(cls, signal: Array, noise: Array) -> "Spectral":
        total = signal + noise
        factor = np.linalg.cholesky(total + np.diag(JITTER * total.diagonal()))
        whitener = np.linalg.inv(factor)
        shares, axes = np.linalg.eigh(whitener @ signal @ whitener.T)
        shares = np.clip(shares, 0, 1 - 1e-12)
        return cls(whitener.T @ axes, shares, 1 - shares, -float(np.log(factor.diagonal()).sum()))

    @cached_property
    def _squares(self) -> Array:
        return self.basis**2

    def variances(self, amplitude: Array, extra: Array) -> Array:
        return amplitude[:, None] ** 2 * self.signal + self.noise + extra @ self._squares

    def whiten(self, amplitude: Array, vectors: Array, extra: Array) -> tuple[Array, Array]:
        variances = self.variances(amplitude, extra)
        turned = (vectors.reshape(-1, len(self.basis)) @ self.basis).reshape(vectors.shape)
        return turned / np.sqrt(variances)[:, None], np.log(variances).sum(1) - 2 * self.log_scale

    def given(
        self, cross: Array, amplitude: Array, residual: Array, extra: Array
    ) -> tuple[Array, Array]:
        """The signal's mean elsewhere, and the variance explained there; `cross` is (q, places)."""
        gain, power = self.basis.T @ cross, amplitude[:, None] ** 2
        precision = power / self.variances(amplitude, extra)
        return (residual @ self.basis * precision) @ gain, power * (precision @ gain**2)


@dataclass(frozen=True)
class Declared:
    """A `Block` of one field's errors, as the config states them."""

    places: Array
    cells: Array
    error: Covariance
    discrepancy: Covariance

    @classmethod
    def of(cls, field: Field, places: Array) -> "Declared":
        return cls(places, field.seen, field.error, field.discrepancy)

    @cached_property
    def spectral(self) -> Spectral:
        """Against its own diagonal, so that `extra` is exact when it follows the errors' sizes."""
        total = self.error.matrix(self.cells) + self.discrepancy.matrix(self.cells)
        sd = np.sqrt(total.diagonal())
        sizes, axes = np.linalg.eigh(total / np.outer(sd, sd))
        noise = np.maximum(sizes, 0) + JITTER
        return Spectral(axes / sd[:, None], 0 * noise, noise, -float(np.log(sd).sum()))

    def whiten(self, vectors: Array, extra: Array, rows: slice) -> tuple[Array, Array]:
        return self.spectral.whiten(np.ones(1), vectors, extra)

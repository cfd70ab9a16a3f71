"""Correlated normal errors whose variances change from one point to the next."""

from dataclasses import dataclass

import numpy as np

from hmwave.arrays import Array


def log_normal(residual: Array, variance: Array) -> Array:
    return -(residual**2 / variance + np.log(2 * np.pi * variance)).sum(axis=-1) / 2


def log_dense(covariance: Array, residual: Array) -> Array:
    """For a stack of matrices. Bordered by its residual, each is solved by its own factoring."""
    count, size = residual.shape
    bordered = np.empty((count, size + 1, size + 1))
    bordered[:, :size, :size], bordered[:, size, size] = covariance, 1e300
    bordered[:, size, :size] = bordered[:, :size, size] = residual
    factor = np.linalg.cholesky(bordered)
    spread = factor.diagonal(0, 1, 2)[:, :size]
    return log_normal(factor[:, size, :size] * spread, spread**2)


@dataclass(frozen=True)
class Spectral:
    """amplitude^2 signal + noise + diag(extra), in a basis where the first two are diagonal.

    That makes each point cost n^2, not n^3. Only the diagonal of `extra` in that basis is kept,
    which is exact if it is zero or in proportion to independent noise.
    """

    basis: Array  # (n, n)
    signal: Array  # (n,) its variances in the basis
    noise: Array
    log_scale: float  # the basis's log determinant

    @classmethod
    def of(cls, signal: Array, noise: Array) -> "Spectral":
        total = signal + noise
        factor = np.linalg.cholesky(total + np.diag(1e-9 * total.diagonal()))
        whitener = np.linalg.inv(factor)
        shares, axes = np.linalg.eigh(whitener @ signal @ whitener.T)
        shares = np.clip(shares, 0, 1 - 1e-12)
        return cls(whitener.T @ axes, shares, 1 - shares, -float(np.log(factor.diagonal()).sum()))

    def variances(self, amplitude: Array, extra: Array) -> Array:
        return amplitude[:, None] ** 2 * self.signal + self.noise + extra @ self.basis**2

    def log_density(self, amplitude: Array, residual: Array, extra: Array) -> Array:
        return log_normal(residual @ self.basis, self.variances(amplitude, extra)) + self.log_scale

    def given(
        self, cross: Array, amplitude: Array, residual: Array, extra: Array
    ) -> tuple[Array, Array]:
        """The signal's mean elsewhere, and the variance explained there; `cross` is (n, places)."""
        gain, power = self.basis.T @ cross, amplitude[:, None] ** 2
        precision = power / self.variances(amplitude, extra)
        return (residual @ self.basis * precision) @ gain, power * (precision @ gain**2)

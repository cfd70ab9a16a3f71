"""Rougier's outer product emulator.

    f(x, s) = (h(x) (x) g(s))' beta + e(x, s),   cov e = tau k(x, x') S(s, s')
    beta | tau ~ N(0, tau I),   tau ~ inverse gamma(shape, rate)

S and g are themselves Kronecker products over the output's axes, so only one small matrix is
factorised for the runs and one for each axis. Another prior variance of beta, of the form
Vx (x) Vs, is had by multiplying the regressors by its square root.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from hmwave.arrays import Array
from hmwave.emulation.gp import GP
from hmwave.emulation.linalg import whitener
from hmwave.emulation.prediction import Prediction


def along_axes(rows: Array, matrices: Sequence[Array]) -> Array:
    """rows @ kron(*matrices), without forming the product."""
    count, done = len(rows), len(rows)
    for matrix in matrices[:-1]:
        rows = matrix.T @ rows.reshape(done, len(matrix), -1)
        done *= matrix.shape[1]
    return (rows.reshape(-1, len(matrices[-1])) @ matrices[-1]).reshape(count, -1)


@dataclass(frozen=True)
class Whitened:
    """One factor of the problem, turned so that its regressors are orthogonal under its metric."""

    precision: Array  # (m, m)
    turn: Array  # (p, p), orthogonal
    duals: Array  # (m, p): precision @ regressors @ turn
    strengths: Array  # (p,): the turned regressors' squared norms

    @classmethod
    def of(cls, covariance: Array, regressors: Array) -> "Whitened":
        root = whitener(covariance)
        white = root @ regressors
        _, sizes, turn = np.linalg.svd(white, full_matrices=len(white) < white.shape[1])
        strengths = np.pad(sizes**2, (0, len(turn) - len(sizes)))
        return cls(root.T @ root, turn.T, root.T @ (white @ turn.T), strengths)


@dataclass(frozen=True)
class Side:
    """An axis of the output. The runs have values at the `known` places; others are predicted."""

    covariance: Array  # (m, m)
    regressors: Array  # (m, p)
    known: Array  # (m,) of booleans

    @cached_property
    def own(self) -> Whitened:
        known = self.known
        return Whitened.of(self.covariance[np.ix_(known, known)], self.regressors[known])

    @cached_property
    def reach(self) -> Array:
        """The weight of each known place in predicting each place."""
        weights = np.eye(len(self.known))[self.known]
        weights[:, ~self.known] = self.own.precision @ self.covariance[self.known][:, ~self.known]
        return weights

    @cached_property
    def tables(self) -> tuple[Array, Array, Array, Array]:
        """For each place: its regressors and variance, and what the known places imply of each."""
        turned = self.regressors @ self.own.turn
        explained = np.einsum("ij,ij->j", self.reach, self.covariance[self.known])
        variance = self.covariance.diagonal()
        return turned, self.reach.T @ turned[self.known], variance[:, None], explained[:, None]


@dataclass(frozen=True)
class OuterProduct:
    """An `Emulator`, whose columns are every place of the sides, the last varying fastest."""

    inputs: GP  # gives the runs, k and its nugget; h is 1 and the standardised inputs
    y: Array  # (n, known cells), as (value - level) / unit
    sides: tuple[Side, ...]
    level: Array  # (cells,)
    unit: Array  # (cells,)
    x: Array  # all training points, of which the GP holds ...
    rows: Array  # ... these
    shape: float = 1.0
    rate: float = 1e-12

    def regressors(self, x: Array) -> Array:
        z = (x - self.inputs.origin) / self.inputs.width
        return np.hstack([np.ones((len(x), 1)), z / np.sqrt(z.shape[1])])

    @cached_property
    def _runs(self) -> Whitened:
        x = self.inputs.x
        covariance = self.inputs.correlation(x, x) + np.diag(self.inputs.noise)
        return Whitened.of(covariance, self.regressors(x))

    @cached_property
    def _doubt(self) -> Array:
        """The posterior variance, over tau, of each turned coefficient; they are independent."""
        strengths = reduce(np.kron, [side.own.strengths for side in self.sides])
        return 1 / (1 + np.outer(self._runs.strengths, strengths))

    @cached_property
    def posterior(self) -> tuple[Array, Array, float]:
        """The coefficients' mean, the runs' weights at the known cells, and the mean of tau."""
        runs, sides = self._runs, self.sides
        beta = self._doubt * along_axes(runs.duals.T @ self.y, [s.own.duals for s in sides])
        trend = along_axes(beta, [side.tables[0][side.known].T for side in sides])
        residual = self.y - self.regressors(self.inputs.x) @ runs.turn @ trend
        weights = runs.precision @ residual
        squares = np.vdot(weights, along_axes(residual, [side.own.precision for side in sides]))
        rate, shape = self.rate + (squares + np.vdot(beta, beta)) / 2, self.shape + self.y.size / 2
        return beta, weights, float(rate / (shape - 1))

    @cached_property
    def _loadings(self) -> Array:
        """What the regressors and the correlations with the runs are multiplied by, for a mean."""
        beta, weights, _ = self.posterior
        if not all(side.known.all() for side in self.sides):
            weights = along_axes(weights, [side.reach for side in self.sides])
        return np.vstack([along_axes(beta, [side.tables[0].T for side in self.sides]), weights])

    @cached_property
    def _spreads(self) -> Array:
        """The same for a variance; see `predict` for the terms."""
        tables = [side.tables for side in self.sides]
        blocks = [
            along_axes(self._doubt, [(table[a] * table[b]).T for table in tables])
            for a, b in ((0, 0), (0, 1), (1, 1))
        ]
        return np.vstack(blocks + [reduce(np.kron, [t[i].T for t in tables]) for i in (2, 3)])

    def _scaled(self, mean: Array, variance: Array, cells: Array) -> Prediction:
        unit, tau = self.unit[cells], self.posterior[2]
        return Prediction.repeatable(
            self.level[cells] + unit * mean, np.maximum(variance, 0) * tau * unit**2
        )

    def predict(self, x: Array, cells: Array) -> Prediction:
        gp, runs = self.inputs, self._runs
        cross = gp.correlation(x, gp.x)
        own, implied = self.regressors(x) @ runs.turn, cross @ runs.duals
        mean = np.hstack([own, cross]) @ self._loadings[:, cells]
        prior = np.concatenate([
            gp.correlation(block, block).diagonal() for block in np.array_split(x, 1 + len(x) // 32)
        ])  # fmt: skip
        explained = np.square(cross @ gp.whitener.T).sum(axis=1)
        terms = [own**2, -2 * own * implied, implied**2, prior + gp.nugget, -explained]
        return self._scaled(mean, np.column_stack(terms) @ self._spreads[:, cells], cells)

    def held_out(self, cells: Array) -> Prediction:
        known = reduce(np.kron, [side.known for side in self.sides])[cells]
        if known.all() and len(self.rows) == len(self.x):
            return self.leave_one_out(cells)
        found, place = self.predict(self.x, cells), np.ix_(self.rows, known)
        if known.any():
            own = self.leave_one_out(cells[known])
            found.mean[place], found.variance[place] = own.mean, own.variance
        return found

    def leave_one_out(self, cells: Array) -> Prediction:
        """For cells that the runs have. Along each turned regressor it is a scalar GP's formula."""
        runs, sides, weights = self._runs, self.sides, self.posterior[1]
        strengths = reduce(np.kron, [side.own.strengths for side in sides])
        plain = runs.precision.diagonal()[:, None]
        lost = runs.duals**2 @ self._doubt  # times the strength, from each run's precision
        extra = lost / (plain * (plain - lost * strengths))
        turned = [side.tables[0][side.known].T for side in sides]
        pulls = along_axes(weights, [side.own.duals for side in sides]) * extra
        known = reduce(np.kron, [side.known for side in sides])
        own = (np.cumsum(known) - 1)[cells]
        places = np.unravel_index(own, [int(side.known.sum()) for side in sides])
        shapes = reduce(
            lambda a, b: (a[:, None] * b).reshape(-1, len(own)),
            [table[:, place] for table, place in zip(turned, places, strict=True)],
        )
        mean = self.y[:, own] - weights[:, own] / plain - pulls @ shapes
        return self._scaled(mean, self._spreads[-2, cells] / plain + extra @ shapes**2, cells)

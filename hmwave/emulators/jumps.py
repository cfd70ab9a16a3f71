"""Finding a surface across which outputs jump, as a label for each run.

GPs that were fitted without knowing of a jump have large residuals of opposite signs on its two
sides. The search is for the split of the runs that, as a regressor, would explain most of them.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.emulators.gp import GP
from hmwave.emulators.linalg import standardised

RANDOM_STARTS, CLIMBS = 20, 3
SHARPNESS = (3, 10, 30)  # of the soft labels, in turn
FLIP_COST = 3.0  # nats that a label must gain to go against the smooth surface


class _Splits:
    """GPs of single outputs, on the same runs."""

    def __init__(self, gps: Sequence[GP]) -> None:
        self.precision = np.array([gp.whitener.T @ gp.whitener for gp in gps])
        weights = np.array([gp.weights[:, 0] for gp in gps])
        sums = np.array([gp.weights[:, 0] @ (gp.y - gp.level)[:, 0] for gp in gps])
        self.weights, self.count = weights / np.sqrt(sums)[:, None], weights.shape[1]

    def _gain(self, along: Array, size: Array) -> Array:
        return -self.count / 2 * np.log1p(-np.minimum(along**2 / (size + 1e-9), 0.999)).sum(axis=0)

    def cut(self, heights: Array) -> tuple[float, float]:
        """The gain of the best split by height, and where it is."""
        order = np.argsort(heights)
        rows = np.einsum("gij,ij->gi", self.precision, heights[:, None] > heights)
        sizes = np.cumsum((2 * rows + np.einsum("gii->gi", self.precision))[:, order], axis=1)
        gains = self._gain(np.cumsum(self.weights[:, order], axis=1), sizes)[2:-3]
        best = int(gains.argmax())
        return float(gains[best]), float(heights[order][best + 2 : best + 4].mean())

    def climb(self, basis: Array, surface: Array) -> Array:
        from scipy.optimize import minimize  # reading commands are spared its import

        def cost(surface: Array, sharpness: float) -> tuple[float, Array]:
            norm = np.linalg.norm(surface[1:])
            heights = basis @ surface / norm
            soft = special.expit(sharpness * heights)
            pulled, along = self.precision @ soft, self.weights @ soft
            size = pulled @ soft + 1e-9
            share = self.count * along / np.maximum(size - along**2, 1e-3 * size)
            slope = share @ (self.weights - (along / size)[:, None] * pulled)
            slope *= sharpness * soft * (1 - soft) / norm
            gradient = slope @ basis - slope @ heights * np.append(0, surface[1:]) / norm
            return -float(self._gain(along, size)), -gradient

        for sharpness in SHARPNESS:
            surface = minimize(
                cost, surface / np.linalg.norm(surface[1:]), (sharpness,), jac=True,
                method="L-BFGS-B", options={"maxfun": 25, "gtol": 0.5},
            ).x  # fmt: skip
        return surface


def find_split(gps: Sequence[GP], x: Array, rng: np.random.Generator) -> tuple[Array, float]:
    """Labels for `x` by a quadric surface, and their gain in log likelihood."""
    splits, (origin, width) = _Splits(gps), standardised(gps[0].x)

    def basis_at(points: Array) -> Array:
        z = (points - origin) / width
        return np.hstack([np.ones((len(z), 1)), z, (z**2 - 1) / 4])

    basis, d = basis_at(gps[0].x), x.shape[1]
    steep = [np.linalg.svd(gp.gradients()[0] * width / gp.width, False)[2][:2] for gp in gps]
    normals = np.vstack([np.eye(d), *steep, rng.normal(size=(RANDOM_STARTS, d))])
    starts = np.hstack([np.zeros((len(normals), 1)), normals, np.zeros_like(normals)])

    def best(surfaces: Array, count: int) -> tuple[Array, float]:
        gains, levels = np.array([splits.cut(basis @ surface) for surface in surfaces]).T
        surfaces[:, 0] -= levels
        return surfaces[np.argsort(-gains)[:count]], float(gains.max())

    starts = best(starts, CLIMBS)[0]
    found, gain = best(np.vstack([starts, [splits.climb(basis, start) for start in starts]]), 1)
    return basis_at(x) @ found[0] > 0, gain


def relabelled(gps: Sequence[GP], rows: Array, x: Array, y: Array, labels: Array) -> Array:
    """`labels`, changed where the other side explains a run far better. The GPs take the label as
    their last input, and hold `rows` of the runs; `y` has a column for each GP."""
    gain = np.zeros(len(x))
    for gp, values in zip(gps, y.T, strict=True):
        (mean, variance), (other, _) = (
            np.array(gp.predict(np.column_stack([x, side])))[..., 0] for side in (labels, ~labels)
        )
        jump = other - mean
        mean[rows], variance[rows] = np.array(gp.leave_one_out())[..., 0]
        error = values - mean
        gain += np.nan_to_num((error**2 - (error - jump) ** 2) / (2 * variance + 1e-300))
    # A wrong label spoils its neighbours' residuals too, so only the clearest are changed at once.
    return labels ^ (gain > max(FLIP_COST, gain.max() / 3))

"""Finding surfaces across which outputs jump, as labels for each run.

GPs that were fitted without knowing of a jump have large residuals of opposite signs on its two
sides. The search is for the split of the runs that, as a regressor, would explain most of them.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.emulation.classifier import Classifier, classify
from hmwave.emulation.gp import GP
from hmwave.emulation.hyperparameters import SEARCHED, fit_gp
from hmwave.emulation.linalg import standardised
from hmwave.emulation.training import TrainingSet

MOST_JUMPS, MOST_OUTPUTS = 3, 4  # the hardest outputs, in which they are looked for
POINTS_PER_INPUT, FEWEST_POINTS = 8, 16
PROMISING, CONVINCING = 0.4, 1.0  # nats a run, over the outputs and then for one
MOST_CANDIDATES = 24
ROUNDS = 6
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
    """Labels for `x` by a quadric surface, and their gain in log likelihood. The GPs' first
    inputs are those of `x`."""
    d = x.shape[1]
    splits, (origin, width) = _Splits(gps), standardised(gps[0].x[:, :d])

    def basis_at(points: Array) -> Array:
        z = (points - origin) / width
        return np.hstack([np.ones((len(z), 1)), z, (z**2 - 1) / 4])

    basis = basis_at(gps[0].x[:, :d])
    steep = [
        np.linalg.svd(gp.gradients()[0, :, :d] * width / gp.width[:d], False)[2][:2] for gp in gps
    ]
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


def with_labels(training: TrainingSet, labels: Array) -> TrainingSet:
    return training.with_input(labels, np.arange(len(training.prior)) % 2)


def find_jumps(
    training: TrainingSet, suspects: Sequence[Classifier]
) -> list[tuple[Array, Classifier]]:
    """Each point's side of each jump, with its classifier. `suspects` are the last wave's."""
    x, prior, found = training.x, training.prior, list[tuple[Array, Classifier]]()
    if len(x) < max(POINTS_PER_INPUT * x.shape[1], FEWEST_POINTS):
        return found
    # A far run shows a jump as well as a near one does.
    own = training.columns(training.pilots(MOST_CANDIDATES)).with_scatter().evenly_weighted()
    own = own.columns(np.flatnonzero((np.isfinite(own.y).mean(axis=0) > 0.9) & (own.spread > 0)))
    known = np.asarray(np.isfinite(own.y).all(axis=1))
    if not own.size or known.sum() < FEWEST_POINTS:
        return found
    rows = own.thinned(max(SEARCHED, POINTS_PER_INPUT * x.shape[1]), known)
    shared = fit_gp(own.at(rows), len(rows), rich=False)[0]
    errors = np.abs(shared.leave_one_out()[0] - shared.y).mean(axis=0)
    hard = errors > own.tolerance + np.sqrt(own.known[rows]).mean(axis=0)
    hardest = np.argsort(-errors * hard / own.spread)[: min(hard.sum(), MOST_OUTPUTS)]
    if not (own := own.columns(hardest)).size:
        return found
    gps, rng, suspects = _fit_each(own, rows), np.random.default_rng(own.seed), list(suspects)
    while len(found) < MOST_JUMPS:
        if remembered := bool(suspects):
            labels = suspects.pop(0).margin(x) > 0
        else:
            labels, gain = find_split(gps, x, rng)
            if gain < PROMISING * len(rows):
                break
        confirmed = _confirmed(own, rows, gps, labels)
        if confirmed and (classifier := classify(x[known], confirmed[0][known], prior)).gain > 0:
            (labels, gps), own = confirmed, with_labels(own, confirmed[0])
            found.append((labels, classifier))
        elif not remembered:
            break
    return found


def _fit_each(training: TrainingSet, rows: Array) -> list[GP]:
    own = training.at(rows)
    return [
        fit_gp(own.columns(column), len(rows), rich=False)[0]
        for column in np.arange(own.size)[:, None]
    ]


def _confirmed(
    training: TrainingSet, rows: Array, before: Sequence[GP], labels: Array
) -> tuple[Array, list[GP]] | None:
    """Refit with the labels as an input, correcting them, and see whether that pays."""
    for _ in range(ROUNDS):
        if labels[rows].all() or not labels[rows].any():
            return None
        gps = _fit_each(with_labels(training, labels), rows)
        gains = [old.cost - new.cost for old, new in zip(before, gps, strict=True)]
        better = relabelled(gps, rows, training.x, training.y, labels)
        if sum(gains) < PROMISING / 2 or np.array_equal(better, labels):
            break
        labels = better
    return (labels, gps) if max(gains) >= CONVINCING and 0 < labels.mean() < 1 else None

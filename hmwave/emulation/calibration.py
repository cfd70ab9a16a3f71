"""The one calibration: an emulator's variances and correlations, from its held-out errors.

    log variance = log v + offset + slopes . (log v, its mean over the outputs, log misfit)

where v is the emulator's own variance, and the misfit is that of its mean from the targets. Each
output has an offset; the slopes are shared, so that few runs can set them.
"""

from dataclasses import dataclass, replace

import numpy as np

from hmwave.arrays import Array
from hmwave.emulation.basis import correlation_axes
from hmwave.emulation.prediction import Emulator, Prediction
from hmwave.emulation.training import TrainingSet

PILOTS = 48  # outputs that set the slopes
SLOPE_SD, OFFSET_SD = 0.3, 1.5
CLIP = 16.0  # a squared standardised error counts as no larger; the criteria allow for tails
OPTIMISM, UNSEEN = 1.0, 10.0  # see `widened`
MODESTY = 2  # points for each hyperparameter, before a variance may be scaled down
NEAREST = 12  # points, or a third of them if that is more, count as near the targets
CHUNK = 10_000  # outputs at a time


@dataclass(frozen=True)
class Calibrated:
    emulator: Emulator
    pilots: Array
    centre: Array  # of the pilots' targets ...
    sd: Array  # ... and their sds
    floor: Array  # (k,) the least variance
    ends: Array  # (2, 2) of the two shared terms at the training points, beyond which they stop
    typical: Array  # (k,) the mean of log v
    offset: Array  # (k,)
    slopes: Array
    axes: Array  # (k, r) of the errors' correlation
    usual: Array  # (k,) the mean log of the calibrated variance, at the training points
    near: Array  # (k,) its upper quartile, near the targets
    added: float = 0.0  # the share of that which is added everywhere

    def shared(self, own: Prediction) -> Array:
        """From the pilots, (m, 2): the log of their mean relative variance, and of the misfit."""
        relative = (own.variance + self.floor[self.pilots]) * np.exp(-self.typical[self.pilots])
        misses = np.nan_to_num((own.mean - self.centre) / self.sd)
        means = np.column_stack(
            [np.nan_to_num(relative).mean(axis=1), 1 + (misses**2).mean(axis=1)]
        )
        return np.clip(np.log(means + 1e-300), *self.ends)

    def _adjusted(self, own: Prediction, asked: Array, columns: Array) -> Prediction:
        shared = self.shared(own.columns(np.searchsorted(asked, self.pilots)))
        if not np.array_equal(asked, columns):
            own = own.columns(np.searchsorted(asked, columns))
        logs = np.log(own.variance + self.floor[columns]) * (1 + self.slopes[0])
        logs += self.offset[columns] - self.slopes[0] * self.typical[columns]
        logs += (shared @ self.slopes[1:])[:, None]
        variance = np.exp(logs, out=logs)
        variance += self.added * self.near[columns]
        return replace(own, variance=variance, error_axes=self.axes[columns])

    def predict(self, x: Array, columns: Array) -> Prediction:
        asked = np.union1d(columns, self.pilots)
        return self._adjusted(self.emulator.predict(x, asked), asked, columns)

    def held_out(self, columns: Array) -> Prediction:
        asked = np.union1d(columns, self.pilots)
        return self._adjusted(self.emulator.held_out(asked), asked, columns)

    def widened(self, scarcity: float) -> "Calibrated":
        """Hyperparameters have seen the held-out points, and few points can miss a feature
        altogether. `scarcity` is the number of the first for each of the second."""
        factor = (1 + OPTIMISM * scarcity) ** 2
        return replace(
            self, offset=self.offset + np.log(factor), added=UNSEEN * min(scarcity, 0.4) ** 2
        )


def calibrate(emulator: Emulator, training: TrainingSet) -> Calibrated:
    size, pilots, weights = training.size, training.pilots(PILOTS), training.relevance
    weights = (np.sqrt(weights) / np.sqrt(weights).mean())[:, None]
    floor, (typical, offset) = (training.tolerance / 100) ** 2, np.zeros((2, size))
    own = Calibrated(
        emulator, pilots, training.centre[pilots], training.sd[pilots], floor,
        np.outer([-np.inf, np.inf], [1, 1]), typical, offset, np.zeros(3), np.empty((size, 0)),
        *np.zeros((2, size)),
    )  # fmt: skip

    def errors(columns: Array, held: Prediction) -> tuple[Array, Array, Array]:
        """Residuals, log variances about their mean, and which of them exist."""
        residual, logs = training.y[:, columns] - held.mean, np.log(held.variance + floor[columns])
        tested, there = np.isfinite(residual + logs), np.isfinite(logs)
        typical[columns] = logs.sum(axis=0, where=there) / np.maximum(there.sum(axis=0), 1)
        return np.where(tested, residual, 0), np.where(tested, logs - typical[columns], 0), tested

    held = emulator.held_out(pilots)
    residual, logs, tested = errors(pilots, held)
    shared = own.shared(held)
    terms = np.stack(np.broadcast_arrays(logs, shared[:, :1], shared[:, 1:]), axis=2)
    base, known = logs + typical[pilots], np.nan_to_num(training.known[:, pilots])
    _, slopes, white = _regress(residual, known, base, terms, weights * tested)
    near = np.zeros(size)
    guide, blocks, checked = white * weights, [], np.zeros(size, dtype=bool)
    for columns in np.array_split(np.arange(size), 1 + size // CHUNK):
        if len(pilots) < size:
            residual, logs, tested = errors(columns, emulator.held_out(columns))
        base = logs * (1 + slopes[0]) + typical[columns] + (shared @ slopes[1:])[:, None]
        known, none = np.nan_to_num(training.known[:, columns]), np.empty((*logs.shape, 0))
        offset[columns], _, white = _regress(residual, known, base, none, weights * tested)
        blocks.append(correlation_axes(white * weights, guide))
        near[columns] = np.exp(np.quantile(base[: max(len(base) // 3, NEAREST)], 0.75, axis=0))
        checked[columns] = tested.any(axis=0)
    axes = np.vstack(blocks)
    # Few points can be fitted by luck, so they cannot vouch for less than the emulator's own word.
    # Nor can errors that noise hides.
    vouched = min(1 - len(training) / (MODESTY * (training.x.shape[1] + 3)), 0)
    np.maximum(offset, vouched * training.exact, out=offset)
    if checked.any() and not checked.all():  # beyond the runs: as wary as elsewhere, half shared
        offset[~checked] = max(np.quantile(offset[checked], 0.9), 0)
        axes[~checked, :1] = 0.5**0.5
    ends = np.array([shared.min(axis=0), shared.max(axis=0)])
    usual = typical + offset + shared.mean(axis=0) @ slopes[1:]
    return replace(
        own, ends=ends, slopes=slopes, axes=axes, usual=usual, near=near * np.exp(offset)
    )


def _regress(
    residual: Array, known: Array, base: Array, terms: Array, weights: Array
) -> tuple[Array, Array, Array]:
    """Fisher scoring for residual ~ N(0, known + exp(base + offset + terms . slopes)).

    Gives the offsets, the slopes and the standardised residuals. `terms` is (n, k, p).
    """
    squares, exact, slopes = residual**2, ~known.any(axis=0), np.zeros(terms.shape[2])
    total = weights.sum(axis=0) + 1e-9
    start = exact * (weights * (np.log(squares + 1e-6 * np.exp(base)) - base + 1.27)).sum(0) / total
    offset = start.copy()
    for _ in range(10 if terms.size or not exact.all() else 4):
        variance = np.exp(base + offset + terms @ slopes)
        share, ratio = variance / (variance + known), squares / (variance + known)
        score = weights * share * (np.minimum(ratio, CLIP) - 1) / 2
        information = weights * share**2 / 2
        own = information.sum(axis=0) + OFFSET_SD**-2
        step = (score.sum(axis=0) - (offset - start) / OFFSET_SD**2) / own
        cross = np.einsum("ij,ijp->jp", information, terms)
        flat = terms.reshape(score.size, -1)
        # Outputs err together, so the shared slopes have less evidence than their number suggests.
        prior = np.sqrt(len(offset)) / SLOPE_SD**2
        matrix = flat.T * information.ravel() @ flat - cross.T / own @ cross
        change = np.linalg.solve(
            matrix + prior * np.eye(len(slopes)),
            score.ravel() @ flat - prior * slopes - step @ cross,
        )
        offset += np.clip(step - cross @ change / own, -2, 2)
        slopes += change
    return offset, slopes, np.sign(residual) * np.sqrt(np.minimum(ratio, CLIP))

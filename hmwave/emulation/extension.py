"""Whether the runs' patterns can make up the observations, and what to add when they cannot.

An emulator of many outputs only mixes the patterns that it has seen. If no mixture comes near, it
would rule out every point, however good the simulator is (Salter, Williamson, Scinocca and Kharin
2019). The pattern that is lacking then joins its error, with an unknown weight.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.emulation.basis import cross_validated, filled, principal_axes
from hmwave.emulation.prediction import Emulator, Prediction
from hmwave.emulation.training import TrainingSet

FALSE_ALARM = 1e-3
REACH = 10.0  # sds over the runs, that a known pattern's weight may have
PATIENCE = 15  # points for each input, before the lack of a pattern is blamed on the simulator
MOST_POINTS = 200


@dataclass(frozen=True)
class Extended:
    emulator: Emulator
    variance: Array  # (k,) that the lacking pattern adds
    axis: Array  # (k,) of the errors' correlation, that it adds ...
    kept: Array  # (k,) ... and what it leaves of the others

    def _added(self, own: Prediction, columns: Array) -> Prediction:
        axes = np.column_stack([own.error_axes * self.kept[columns, None], self.axis[columns]])
        return replace(own, variance=own.variance + self.variance[columns], error_axes=axes)

    def predict(self, x: Array, columns: Array) -> Prediction:
        return self._added(self.emulator.predict(x, columns), columns)

    def held_out(self, columns: Array) -> Prediction:
        return self.emulator.held_out(columns)


def lacking_pattern(training: TrainingSet) -> Array:
    """What the best mixture of the runs leaves of the targets, in their sds; zero if that is no
    more than their errors, and what a further run typically brings, explain."""
    rows = filled(training.y[:MOST_POINTS]) / training.sd
    level = rows.mean(axis=0)
    axes, sums = principal_axes(rows - level, len(rows))
    strength, gap = REACH**2 * sums / len(rows), training.centre / training.sd - level
    left = gap - (axes @ gap * strength / (1 + strength)) @ axes
    novel = np.mean(cross_validated(rows - level, len(axes))[0] ** 2, axis=0)
    worst = np.max(np.abs(left) / np.sqrt(1 + 3 * novel))
    return left * (worst > -special.ndtri(FALSE_ALARM / 2 / len(left)))


def extended(
    emulator: Emulator, training: TrainingSet, columns: Array, usual: Array
) -> Extended | None:
    """For a pattern among these columns. `usual` is each output's typical error variance."""
    if len(training) >= min(PATIENCE * training.x.shape[1], 500):
        return None
    left = lacking_pattern(own := training.columns(columns))
    if not left.any():
        return None
    pattern, variance = np.zeros((2, training.size))
    pattern[columns] = left * own.sd
    # The known patterns absorbed some of the new one, at cells that cannot be told.
    variance[columns] = (left**2 + np.max(left**2) / 4) * own.sd**2
    total = variance + usual + 1e-300
    return Extended(emulator, variance, pattern / np.sqrt(total), np.sqrt(usual / total) * 0.999)

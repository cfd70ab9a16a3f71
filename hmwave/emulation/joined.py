"""Emulators of different outputs, side by side."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hmwave.arrays import Array
from hmwave.emulation.prediction import Emulator, Prediction


@dataclass(frozen=True)
class Joined:
    parts: tuple[Emulator, ...]
    owner: Array  # (k,) the part that has each output; -1 if none has
    place: Array  # (k,) its column there
    points: int  # in the training set

    def _gathered(
        self, ask: Callable[[Emulator, Array], Prediction], count: int, columns: Array
    ) -> Prediction:
        owners = self.owner[columns]
        if len(owners) and owners[0] >= 0 and not np.ptp(owners):
            return ask(self.parts[owners[0]], self.place[columns])
        whole = Prediction.repeatable(*np.full((2, count, len(columns)), np.nan))
        for owner in np.unique(owners[owners >= 0]):
            own = owners == owner
            part = ask(self.parts[owner], self.place[columns[own]])
            whole.mean[:, own], whole.variance[:, own] = part.mean, part.variance
            whole = with_noise(whole, own, part.noise, part.noise_axes) if part.noisy else whole
        return whole

    def predict(self, x: Array, columns: Array) -> Prediction:
        return self._gathered(lambda part, own: part.predict(x, own), len(x), columns)

    def held_out(self, columns: Array) -> Prediction:
        return self._gathered(lambda part, own: part.held_out(own), self.points, columns)


def with_noise(prediction: Prediction, own: Array, noise: Array, axes: Array) -> Prediction:
    """With a further, independent source of noise in the columns of the mask `own`."""
    total, more = np.array(prediction.noise), np.zeros((len(own), axes.shape[1]))
    total[:, own] += noise
    before = (
        prediction.noise_axes.reshape(len(own), -1) * ~own[:, None]
        if prediction.noise_axes.size
        else more[:, :0]
    )
    more[own] = axes if axes.size else 0
    return replace(prediction, noise=total, noise_axes=np.hstack([before, more]))

"""Small neural networks, each for all outputs at once.

They find the few directions that matter among many inputs, follow kinks and plateaus, and use
every run at a cost that is linear in their number. Each pair of networks leaves out one fold of
the points, which gives held-out errors; the gap within pairs shows where they are guessing.
"""

from dataclasses import dataclass

import numpy as np

from hmwave.arrays import Array
from hmwave.emulation.kind import Kind
from hmwave.emulation.linalg import standardised
from hmwave.emulation.prediction import Prediction
from hmwave.emulation.soap import Soap
from hmwave.emulation.training import TrainingSet

FOLDS = 5
WIDTH, DEPTH = 24, 3
STEPS, BATCH, RATE = 300, 256, 0.04
DECAY, SPARSITY = 2.0, 3.0  # of the priors on all weights, and on those of the inputs
BLOCK = 500  # points at a time, so that their activations stay in the cache


def _forward(layers: tuple[Array, ...], x: Array) -> tuple[Array, list[Array], list[tuple]]:
    """Outputs, each layer's inputs, and its gates and activations; all (networks, points, ...).

    A last row of weights is the bias. The last layer also sees the inputs, for a linear trend.
    """
    ones = np.ones((len(layers[0]), x.shape[-2], 1), np.float32)
    first = np.concatenate([np.broadcast_to(x, (*ones.shape[:2], x.shape[-1])), ones], axis=2)
    inputs, slopes = [first], []
    for index, weights in enumerate(layers[:-1], 2):
        sums = inputs[-1] @ weights
        gate = np.tanh(sums * 0.5) * 0.5 + 0.5  # SiLU
        sums *= gate
        slopes.append((gate, sums))
        inputs.append(np.concatenate([sums, first if index == len(layers) else ones], axis=2))
    return inputs[-1] @ layers[-1], inputs, slopes


@dataclass(frozen=True)
class Networks:
    layers: tuple[Array, ...]  # each (2 x FOLDS, inputs + 1, outputs); i and i + FOLDS are a pair
    origin: Array
    width: Array
    level: Array
    unit: Array
    x: Array  # the training points; point i is in fold i % FOLDS

    def _pairs(self, x: Array, columns: Array) -> tuple[Array, Array]:
        """Each pair's mean, and half its squared gap: (FOLDS, points, columns)."""
        z = np.clip((x - self.origin) / self.width, -20, 20).astype(np.float32)
        layers = (*self.layers[:-1], self.layers[-1][..., columns])
        parts = [_forward(layers, z[at : at + BLOCK])[0] for at in range(0, len(z) or 1, BLOCK)]
        first, second = np.split(np.concatenate(parts, axis=1), 2)
        return (first + second) / 2, (first - second) ** 2 / 2

    def _scaled(self, mean: Array, variance: Array, columns: Array) -> Prediction:
        unit = self.unit[columns]
        return Prediction.repeatable(self.level[columns] + unit * mean, unit**2 * variance)

    def predict(self, x: Array, columns: Array) -> Prediction:
        mean, variance = self._pairs(x, columns)
        return self._scaled(mean.mean(axis=0), variance.mean(axis=0), columns)

    def held_out(self, columns: Array) -> Prediction:
        own = np.arange(len(self.x)) % FOLDS, np.arange(len(self.x))
        mean, variance = self._pairs(self.x, columns)
        return self._scaled(mean[own], variance[own], columns)


def fit_networks(training: TrainingSet) -> Networks:
    """Minimises the log of the weighted squared error, so that the priors' pull suits any noise."""
    rng, (count, size) = np.random.default_rng(training.seed), training.y.shape
    origin, width = standardised(training.prior)
    level, unit = np.nanmean(training.y, axis=0), training.spread
    x = ((training.x - origin) / width).astype(np.float32)
    y = np.nan_to_num((training.y - level) / np.where(unit > 0, unit, 1)).astype(np.float32)
    urgency = np.clip(unit / training.sd, 1, 100)
    weights = (np.isfinite(training.y) * urgency / urgency.sum()).astype(np.float32)
    seen = np.arange(count) % FOLDS != np.arange(2 * FOLDS)[:, None] % FOLDS
    shares = seen * training.relevance**2
    shares = (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)

    layers = _start(x.shape[1], size, rng)
    optimisers, values, steps = [Soap(layer) for layer in layers], count * size, STEPS
    if count > BATCH:
        steps, chances = int(STEPS * (count / BATCH) ** 0.5), training.relevance
        chances = (chances / chances.sum()).astype(np.float32)
        batches = np.searchsorted(chances.cumsum()[:-1], rng.random((steps, BATCH)))
        shares /= chances * BATCH
    for step in range(steps):
        rows = batches[step] if count > BATCH else slice(None)
        outputs, inputs, gates = _forward(layers, x[rows])
        outputs -= y[rows]
        pull = outputs * weights[rows] * shares[:, rows, None]
        pull /= np.einsum("eij,eij->e", pull, outputs)[:, None, None] + 1e-9
        rate = RATE * min((step + 1) / 20, 1, 2 * (1 - step / steps))
        for index in reversed(range(len(layers))):
            layer = layers[index]
            gradient = inputs[index].mT @ pull + DECAY / values * layer
            if index:
                gate, active = gates[index - 1]
                pull = pull @ layer[:, :WIDTH].mT * (gate + active * (1 - gate))
            else:
                gradient[:, :-1] += SPARSITY / values * layer[:, :-1] / (abs(layer[:, :-1]) + 0.01)
            optimisers[index].step(gradient, rate)
    return Networks(layers, origin, width, level, unit, training.x)


def _start(inputs: int, outputs: int, rng: np.random.Generator) -> tuple[Array, ...]:
    hidden = [(WIDTH + 1, WIDTH)] * (DEPTH - 1)
    shapes = [(inputs + 1, WIDTH), *hidden, (WIDTH + inputs + 1, outputs)]
    layers = [rng.normal(0, 0.7 / np.sqrt(shape[0]), (2 * FOLDS, *shape)) for shape in shapes]
    layers[0][:, -1] = rng.normal(0, 0.5, (2 * FOLDS, WIDTH))
    layers[-1] *= 0.1
    return tuple(layer.astype(np.float32) for layer in layers)


NETWORK = Kind(fit_networks, "an ensemble of small neural networks")

"""Deciding whether outputs jump, and which side of the jump each run is on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.layers import Layer, Trainer
from hmwave.criteria.regimes import Regimes, labelled
from hmwave.emulators.classifier import Classifier, classify
from hmwave.emulators.jumps import find_split, relabelled
from hmwave.parallel import spread

MOST_OUTPUTS = 4  # the hardest, in which a jump is looked for
PROMISING, CONVINCING = 0.4, 1.0  # nats a run, on the way and in the end
LEFT = 0.4  # of some output's error; a slope that is merely steep leaves more
ROUNDS = 4



def with_labels(trainer: Trainer, labels: Array) -> Trainer:
    evidence = trainer.evidence
    prior = labelled(evidence.prior, np.arange(len(evidence.prior)) % 2)
    return replace(trainer, evidence=replace(evidence, x=labelled(evidence.x, labels), prior=prior))


def _hint(trainer: Trainer, x: Array) -> Array | None:
    previous = trainer.evidence.previous
    for part in previous.emulation.parts if previous else ():
        if isinstance(part, Regimes):
            return part.classifier.gp.predict(x)[0][:, 0]
    return None


def find_regimes(trainer: Trainer, wides: Sequence[Layer]) -> tuple[Array, Classifier] | None:
    """`wides` come hardest first."""
    evidence = trainer.evidence
    hard = [w for w in wides if not w.accurate and np.array_equal(w.rows, wides[0].rows)]
    if not (hard := hard[:MOST_OUTPUTS]):
        return None
    rows, columns = hard[0].rows, [layer.band.column for layer in hard]
    gps = [layer.band.gp for layer in hard]
    labels, gain = find_split(gps, evidence.x, _hint(trainer, gps[0].x), evidence.rng)
    if gain < PROMISING * len(rows):
        return None
    for _ in range(ROUNDS):
        layers = spread(with_labels(trainer, labels).wide, columns)
        values = np.column_stack([trainer.values(layer) for layer in layers])
        better = relabelled([layer.band.gp for layer in layers], rows, evidence.x, values, labels)
        gain = sum(old.cost - new.cost for old, new in zip(hard, layers, strict=True))
        if gain < PROMISING * len(rows):
            return None
        if np.array_equal(better, labels):
            break
        labels = better
    left = min(new.error / old.error for old, new in zip(hard, layers, strict=True))
    if gain < CONVINCING * len(rows) or left > LEFT:
        return None
    known = trainer.nearest[np.isfinite(values[trainer.nearest]).all(axis=1)]
    classifier = classify(evidence.x[known], labels[known], evidence.prior)
    return (labels, classifier) if classifier.gain > 0 else None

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
PROMISING, CONVINCING = 0.4, 1.0  # nats a run, over the outputs and then for one
LEFT = 0.4  # of some output's error; a slope that is merely steep leaves more
ROUNDS = 6
FEWEST_RUNS = 16


def with_labels(trainer: Trainer, labels: Array) -> Trainer:
    evidence = trainer.evidence
    prior = labelled(evidence.prior, np.arange(len(evidence.prior)) % 2)
    return replace(trainer, evidence=replace(evidence, x=labelled(evidence.x, labels), prior=prior))


def find_regimes(trainer: Trainer, wides: Sequence[Layer]) -> tuple[Array, Classifier] | None:
    """`wides` come hardest first."""
    evidence = trainer.evidence
    inexact = [layer for layer in wides if not layer.accurate]
    hard = [layer for layer in inexact if np.array_equal(layer.rows, inexact[0].rows)]
    if not (hard := hard[:MOST_OUTPUTS]) or len(hard[0].rows) < FEWEST_RUNS:
        return None
    for part in evidence.previous.emulation.parts if evidence.previous else ():
        if isinstance(part, Regimes):
            labels = part.sides_of(evidence.x, evidence.y)
            if found := _confirmed(trainer, hard, labels):
                return found
    labels, gain = find_split([layer.band.gp for layer in hard], evidence.x, evidence.rng)
    return _confirmed(trainer, hard, labels) if gain >= PROMISING * len(hard[0].rows) else None


def _confirmed(
    trainer: Trainer, hard: Sequence[Layer], labels: Array
) -> tuple[Array, Classifier] | None:
    """Refit with the labels as an input, correcting them, and see whether that pays."""
    evidence, rows, columns = trainer.evidence, hard[0].rows, [old.band.column for old in hard]
    for _ in range(ROUNDS):
        layers = spread(with_labels(trainer, labels).wide, columns)
        values = np.column_stack([trainer.values(layer) for layer in layers])
        better = relabelled([layer.band.gp for layer in layers], rows, evidence.x, values, labels)
        gains = [old.cost - new.cost for old, new in zip(hard, layers, strict=True)]
        if sum(gains) < PROMISING * len(rows):
            return None
        if np.array_equal(better, labels):
            break
        labels = better
    left = min(new.error / old.error for old, new in zip(hard, layers, strict=True))
    near = labels[trainer.nearest[: len(trainer.nearest) // 2]]  # a far jump does no harm
    if max(gains) < CONVINCING * len(rows) or left > LEFT or near.all() or not near.any():
        return None
    known = trainer.nearest[np.isfinite(values[trainer.nearest]).all(axis=1)]
    classifier = classify(evidence.x[known], labels[known], evidence.prior)
    return (labels, classifier) if classifier.gain > 0 else None

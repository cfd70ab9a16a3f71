"""From runs to the predictive model: modes, then jumps, then an emulator for each branch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from hmwave.arrays import Array
from hmwave.emulation.classifier import Classifier, classify
from hmwave.emulation.fitting import Fitted, fit_emulator, fit_transforms
from hmwave.emulation.gp import GP
from hmwave.emulation.hyperparameters import fit_pilot
from hmwave.emulation.jumps import find_jumps, with_labels
from hmwave.emulation.mixture import Branch, Mixture, Split
from hmwave.emulation.modes import find_modes
from hmwave.emulation.replicates import Points
from hmwave.emulation.training import FEWEST_POINTS, FEWEST_REPEATS, TrainingSet
from hmwave.errors import counted

MOST_SPLITS = 2  # into modes, one within the other

Training = Callable[[Array], tuple[TrainingSet, Array]]  # of a mask of runs; see `TrainingSet.of`


@dataclass(frozen=True)
class Emulation:
    model: Mixture
    fits: tuple[Fitted, ...]  # of each mode, that nearest the targets first
    pilot: GP
    wild: Array  # (runs, outputs)
    notes: tuple[str, ...]


@dataclass
class Modeller:
    """`rarest` is the least share of runs for which a mode counts; zero for no modes."""

    x: Array
    y: Array
    names: Sequence[str]
    observed: Array  # which outputs' targets are observations
    training: Training
    rarest: float = 0.0
    of_means: bool = False
    suspects: Sequence[Classifier] = ()  # the jumps that the last wave found
    _splits: list[Split] = field(default_factory=list)
    _leaves: list[tuple[dict[int, int], Fitted, Array]] = field(default_factory=list)
    _fits: list[tuple[float, Fitted, GP]] = field(default_factory=list)
    _notes: list[str] = field(default_factory=list)

    def fit(self) -> Emulation | None:
        """None if no output has enough values."""
        self._wild = np.zeros(self.y.shape, dtype=bool)
        self._grow(np.ones(len(self.x), dtype=bool), {})
        if not self._leaves:
            return None
        places = range(len(self._splits))
        branches = tuple(
            Branch(
                own.emulator,
                own.transform,
                np.array([sides.get(i, -1) for i in places], int),
                labels,
            )
            for sides, own, labels in self._leaves
        )
        _, fits, pilots = zip(*sorted(self._fits, key=lambda each: each[0]), strict=True)
        notes = tuple(dict.fromkeys([*self._notes, *fits[0].notes]))
        return Emulation(Mixture(branches, tuple(self._splits)), fits, pilots[0], self._wild, notes)

    def _grow(self, runs: Array, sides: dict[int, int]) -> None:
        training, wild = self.training(runs)
        if not training.covered.any():
            return
        if len(sides) < MOST_SPLITS and (modes := self._modes(runs, training, wild)) is not None:
            split = len(self._splits) - 1
            for side in (0, 1):
                self._grow(modes == side, sides | {split: side})
            return
        self._wild[runs] = wild
        transform = fit_transforms(training, self.of_means)
        own = training.transformed(transform)
        pilot = fit_pilot(own.with_scatter())[0]
        jumps, first = find_jumps(own, self.suspects), len(self._splits)
        for labels, classifier in jumps:
            training = with_labels(training, labels)
            self._splits.append(Split(classifier))
        if jumps:
            transform = fit_transforms(training, self.of_means)
            across = counted(len(jumps), "surface")
            self._notes.append(f"Outputs jump across {across}, and each side is emulated apart.")
        fitted = fit_emulator(training, transform, self.observed)
        nearest = np.nanmin(np.abs(own.y - own.centre) / own.sd, axis=0, initial=np.inf)
        self._fits.append((float(np.sum(nearest[own.covered])), fitted, pilot))
        for place in product((0, 1), repeat=len(jumps)):
            self._leaves.append(
                (sides | dict(enumerate(place, first)), fitted, np.array(place, float))
            )

    def _modes(self, runs: Array, training: TrainingSet, wild: Array) -> Array | None:
        """Each run's mode, after adding the split between them."""
        if (
            not self.rarest
            or not training.replicated
            or runs.sum() < FEWEST_POINTS + FEWEST_REPEATS
        ):
            return None
        points, y = Points.of(self.x[runs]), self.y[runs]
        # A wild value near zero may be a mode, as when an epidemic dies out; a huge one is a code.
        y = np.where(wild & (np.abs(y) > np.abs(training.centre) + training.spread), np.nan, y)
        if not (found := find_modes(points, y, training.prior, training.settings)):
            return None
        counts = np.array([points.total(found[1] == side) for side in (0, 1)]).T[::-1]
        rows, labels = np.nonzero(counts)
        classifier = classify(points.x[::-1][rows], labels, training.prior, counts[rows, labels])
        self._splits.append(Split(classifier, self.rarest))
        self._notes.append(
            f"Replicates fall into two modes, with {self.names[found[0]]} high in "
            f"{np.nanmean(found[1]):.0%} of runs. Each is emulated apart, and a point is kept if "
            f"one with a chance of {self.rarest:.2g} or more is plausible."
        )
        modes = np.full(len(runs), np.nan)
        modes[runs] = found[1]
        return modes

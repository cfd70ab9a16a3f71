"""The predictive model of a study: one emulator, or one for each side of some splits.

A split is either certain, as across a jump, where a point is on one side and runs would tell
which; or random, as when an epidemic may die out, where both sides happen at one point.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.emulation.classifier import Classifier
from hmwave.emulation.prediction import Emulator, Prediction, correlated
from hmwave.emulation.transform import Transform
from hmwave.parallel import spread

ABSENT = float(special.ndtri(0.001))  # the normal score of presence at which a branch is ruled out
ONSET = 10  # how fast a mode goes from absent to present, as its chance passes the rarest
IGNORED = np.log(1e-4)  # a branch that is less surely present is not asked
BLOCK = 2_000_000  # values predicted in one task


@dataclass(frozen=True)
class Split:
    classifier: Classifier
    rarest: float = 0.0  # for a random split: the least share of runs for which a side counts

    def margins(self, x: Array) -> tuple[Array, Array]:
        """(2, m) each: the normal scores of each side's weight, and of its being present."""
        weight = np.outer([-1, 1], self.classifier.margin(x))
        if not self.rarest:
            return weight, weight
        return weight, ABSENT + ONSET * (weight - special.ndtri(self.rarest))


@dataclass(frozen=True)
class Branch:
    emulator: Emulator
    transform: Transform
    sides: Array  # of each split: 0, 1, or -1 if that split does not concern it
    labels: Array  # the inputs that tell an emulator of several branches which one is meant

    def predict(self, x: Array, columns: Array) -> Prediction:
        x = np.hstack([x, np.tile(self.labels, (len(x), 1))]) if len(self.labels) else x
        return replace(self.emulator.predict(x, columns), transform=self.transform[columns])


@dataclass(frozen=True)
class Mixture:
    branches: tuple[Branch, ...]
    splits: tuple[Split, ...] = ()

    @property
    def size(self) -> int:
        return len(self.branches[0].transform.power)

    def parts(self, x: Array, columns: Array) -> Iterator[tuple[Array, Array, Prediction]]:
        """For each branch: the rows where it may be present, the log chance that it is, and its
        prediction there. Every row has at least one."""
        logs = special.log_ndtr([split.margins(x) for split in self.splits]).reshape(
            -1, 2, 2, len(x) or 1
        )
        weight, present = np.zeros((2, len(self.branches), len(x)))
        for index, branch in enumerate(self.branches):
            for split in np.flatnonzero(branch.sides >= 0) if len(x) else ():
                weight[index] += logs[split, 0, branch.sides[split]]
                present[index] += logs[split, 1, branch.sides[split]]
        asked = present >= np.minimum(present.max(axis=0), IGNORED)
        for index, branch in enumerate(self.branches):
            if len(rows := np.flatnonzero(asked[index])):
                own = replace(branch.predict(x[rows], columns), log_weight=weight[index, rows])
                yield rows, present[index, rows], own

    def predict(self, x: Array, columns: Array | None = None) -> Prediction:
        """The mean and variances of the whole mixture, in the outputs' own units."""
        wanted = np.arange(self.size) if columns is None else columns
        step = int(np.clip(BLOCK // max(len(wanted), 1), 1, 2000))
        moments = np.zeros((3, len(x), len(wanted)))

        def fill(start: int) -> None:
            moments[:, start : start + step] = self._moments(x[start : start + step], wanted)

        spread(fill, range(0, len(x), step))
        return Prediction(*moments)

    def draw(self, x: Array, columns: Array, rng: np.random.Generator) -> Array:
        """What a run at each point might give: a branch, and then its errors and its noise."""
        values, luck = np.full((len(x), len(columns)), np.nan), np.full(len(x), -np.inf)
        for rows, _, own in self.parts(x, columns):
            drawn = own.mean + np.sqrt(own.variance) * correlated(
                own.error_axes, own.mean.shape, rng
            )
            if own.noisy:
                drawn += np.sqrt(own.noise) * correlated(own.noise_axes, own.mean.shape, rng)
            chance = own.log_weight + rng.gumbel(size=len(rows))
            wins = chance > luck[rows]
            assert own.transform
            luck[rows[wins]], values[rows[wins]] = chance[wins], own.transform.inverse(drawn[wins])
        return values

    def _moments(self, x: Array, columns: Array) -> tuple[Array, Array, Array]:
        parts = [(rows, own.in_own_units()) for rows, _, own in self.parts(x, columns)]
        if not self.splits:
            return parts[0][1].mean, parts[0][1].variance, parts[0][1].noise
        total, mean, variance, noise, between = np.zeros((5, len(x), len(columns)))
        weights = [
            np.exp(own.log_weight)[:, None] * np.isfinite(own.mean) + 1e-300 for _, own in parts
        ]
        for weight, (rows, own) in zip(weights, parts, strict=True):
            for target, value in zip(
                (mean, variance, noise), (own.mean, own.variance, own.noise), strict=True
            ):
                target[rows] += weight * np.nan_to_num(value)
            total[rows] += weight
        total[total < 1e-290] = np.nan
        mean /= total
        for weight, (rows, own) in zip(weights, parts, strict=True):
            between[rows] += weight * np.nan_to_num(own.mean - mean[rows]) ** 2
        share = self._random_share(x)[:, None]
        return mean, (variance + (1 - share) * between) / total, (noise + share * between) / total

    def _random_share(self, x: Array) -> Array:
        """Of the variance between branches, the share that more runs would leave."""
        whole, random = np.full(len(x), 1e-300), np.zeros(len(x))
        for split in self.splits:
            margin = split.classifier.margin(x)
            whole += special.ndtr(margin) * special.ndtr(-margin)
            random += split.classifier.chance_variance(x) if split.rarest else 0
        return np.clip(random / whole, 0, 1)

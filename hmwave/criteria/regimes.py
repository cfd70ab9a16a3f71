"""Outputs that jump across a surface: an emulator for either side, and a classifier between."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.criteria.band import Doubt
from hmwave.criteria.cascade import Cascade
from hmwave.emulators.classifier import Classifier
from hmwave.prediction import Prediction

SURE = 2.4  # the normal score past which a point is taken to be on one side


def labelled(x: Array, labels: Array | float) -> Array:
    return np.column_stack([x, np.broadcast_to(labels, len(x))])


@dataclass(frozen=True)
class Regimes:
    """A `Part`. A point is kept if it is plausible on either side that it may be on."""

    classifier: Classifier
    cascade: Cascade  # its last input is the side, 0 or 1

    @property
    def columns(self) -> Array:
        return self.cascade.columns

    def _sides(
        self, x: Array, ask: Callable[[Array, Array], Array], otherwise: float
    ) -> tuple[Array, Array]:
        """Each side's log probability, (2, m), and its answer for the rows where it is possible."""
        margins = np.outer([-1, 1], self.classifier.margin(x))
        sides, rows = np.nonzero(margins > -SURE)
        found = ask(labelled(x[rows], sides), rows)
        answers = np.full((2, len(x), *found.shape[1:]), otherwise)
        answers[sides, rows] = found
        return np.where(margins > -SURE, special.log_ndtr(margins), -np.inf), answers

    def sides_of(self, x: Array, y: Array) -> Array:
        """The side that better explains each run."""
        logs = special.log_ndtr(np.outer([-1, 1], self.classifier.margin(x)))
        for side, link in itertools.product((0, 1), self.cascade.links):
            mean, variance = (column[:, 0] for column in link.wide.gp.predict(labelled(x, side)))
            squares = (link.wide.warp(y[:, link.wide.column]) - mean) ** 2 / (variance + 1e-300)
            logs[side] -= 3 * np.nan_to_num(np.log1p(squares / 5))  # Student's t, for surprises
        return logs[1] > logs[0]

    def predict(self, x: Array) -> Prediction:
        def moments(points: Array, _: Array) -> Array:
            own = self.cascade.predict(points)
            return np.stack([own.mean, own.variance], axis=-1)

        logs, answers = self._sides(x, moments, 0.0)
        weights, means = special.softmax(logs, axis=0)[..., None], answers[..., 0]
        mean = (weights * means).sum(axis=0)
        variance = (weights * (answers[..., 1] + (means - mean) ** 2)).sum(axis=0)
        return Prediction(mean, variance, np.zeros_like(mean))

    def scores(self, x: Array, floor: Array) -> Array:
        scores = self._sides(x, lambda at, rows: self.cascade.scores(at, floor[rows]), np.inf)[1]
        return scores[scores.max(axis=2).argmin(axis=0), np.arange(len(x))]

    def log_chances(self, x: Array) -> Array:
        """The likelier side's, with the first adjusted so that their sum is the mixture's."""
        logs, chances = self._sides(x, lambda at, _: self.cascade.log_chances(at), 0.0)
        totals = logs + chances.sum(axis=2)
        best = chances[totals.argmax(axis=0), np.arange(len(x))]
        best[:, 0] += np.logaddexp(*totals) - best.sum(axis=1)
        return best

    def log_likelihood(self, x: Array) -> Array:
        logs, own = self._sides(x, lambda at, _: self.cascade.log_likelihood(at), 0.0)
        return np.logaddexp(*(logs + own))

    def doubts(self, x: Array) -> list[Doubt]:
        """About the side on which each point would match, and about its outputs there."""
        logs, chances = self._sides(x, lambda at, _: self.cascade.log_chances(at).sum(1), -np.inf)
        side = chances.argmax(axis=0)
        boundary = Doubt(logs[side, np.arange(len(x))], self.classifier.gp, x)
        return [boundary, *self.cascade.doubts(labelled(x, side))]

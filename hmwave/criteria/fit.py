"""What a wave has learned: a predictive model, a criterion, and the thresholds of the region."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.criteria.allowances import Allowances
from hmwave.criteria.base import Criterion
from hmwave.criteria.observations import Observations
from hmwave.emulation.classifier import Classifier
from hmwave.emulation.gp import GP
from hmwave.emulation.mixture import ABSENT, Mixture
from hmwave.emulation.prediction import Prediction
from hmwave.parallel import in_blocks


class Assessment(NamedTuple):
    implausibility: Array
    log_chance: Array  # that the point meets the criterion, if a run there works
    score: Array  # the same, but more hopeful where the emulator is vague; the trim ranks by it
    failing: Array  # the normal score of the chance that a run fails
    misfit: Array  # the implausibility if the emulator were nearly exact

    @property
    def log_works(self) -> Array:
        return special.log_ndtr(-self.failing)


@dataclass(frozen=True)
class Known:
    """The points at which a repeatable simulator has been run. They need no emulator."""

    x: Array
    implausibility: Array

    @cached_property
    def _rows(self) -> dict[bytes, int]:
        return {(row + 0.0).tobytes(): index for index, row in enumerate(self.x)}

    def find(self, x: Array) -> tuple[Array, Array]:
        """The rows of `x` that are such points, and their implausibilities."""
        rows = np.flatnonzero(np.isin(x[:, 0], self.x[:, 0]))
        found = np.array([self._rows.get((x[row] + 0.0).tobytes(), -1) for row in rows], dtype=int)
        return rows[found >= 0], self.implausibility[found[found >= 0]]


@dataclass(frozen=True)
class Fit:
    """Points are features (`Space.features`)."""

    outputs: Mixture | None  # predicts the simulator's outputs
    model: Mixture | None  # what the criterion reads: the same, or one of a likelihood
    criterion: Criterion
    size: int  # the number of outputs
    allowances: Allowances
    pilot: GP | None = None  # how far a run's news reaches, for designs
    known: Known | None = None
    failures: Classifier | None = None
    sure: float = np.inf  # the normal score past which a point is taken to fail
    least: float = -np.inf  # the trim: the least score, with the log chance that a run works
    unexplained: float = 1.0  # the chance of meeting the targets that have no emulator
    # A stratified sample of the prior that reaches into the likeliest matches, for designs.
    ladder: dict[str, Array] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def work(self) -> int:
        """A measure of one prediction's cost: emulators times the design points that they hold."""
        return min(self.size, 30) * max(len(self.pilot.x) if self.pilot else 0, 100)

    def assess(self, x: Array, share: float = 1.0) -> Assessment:
        """With a `share` of the cutoff below 1, the chance is that of a clear match."""
        table = in_blocks(lambda x: self._assessed(x, share), x, len(self.criterion.judged.columns))
        return Assessment(*table.T)

    def _assessed(self, x: Array, share: float) -> Array:
        criterion, table = self.criterion, np.full((len(x), 5), -np.inf)
        found, allowed = Assessment(*table.T), self.allowances
        found.implausibility[:] = found.misfit[:] = np.inf if self.model else 0
        found.log_chance[:] = found.score[:] = -np.inf if self.model else 0
        for rows, present, own in (
            self.model.parts(x, criterion.judged.columns) if self.model else ()
        ):
            rarity = criterion.cutoff * np.maximum(special.ndtri_exp(present) / ABSENT, 0)
            verdict = criterion.judge(own, allowed, share)
            for least, worst in zip((found.implausibility, found.misfit), verdict, strict=False):
                least[rows] = np.minimum(least[rows], np.maximum(worst, rarity))
            logs, vagueness = verdict.log_chance, verdict.vagueness
            found.log_chance[rows] = np.logaddexp(found.log_chance[rows], present + logs)
            found.score[rows] = np.logaddexp(
                found.score[rows], present + logs + allowed.forgiven * vagueness
            )
        np.minimum(found.log_chance, 0, out=found.log_chance)
        if self.failures:
            found.failing[:] = self.failures.margin(x)
        if self.known:
            rows, exact = self.known.find(x)
            found.implausibility[rows], found.failing[rows] = exact, -np.inf
            met = exact <= share * criterion.limit
            found.log_chance[rows] = found.score[rows] = np.where(met, 0, -100 - np.log1p(exact))
        return table

    def margins(self, found: Assessment) -> Array:
        """(3, points): how far within the cutoff, the trim and the edge of failure each one is."""
        hope = np.minimum(np.maximum(found.score, -1e300) - self.least, 1e300)
        works = np.minimum(hope + found.log_works, min(self.sure, 1e300) - found.failing)
        return np.array([1 - found.implausibility / self.criterion.cutoff, hope / 10, works / 10])

    def probability(self, x: Array) -> Array:
        """That a run would work, and the point meet the criterion."""
        return self.chance(self.assess(x))

    def chance(self, found: Assessment) -> Array:
        return np.exp(found.log_chance + found.log_works) * self.unexplained

    def each(self, x: Array) -> Array:
        """Each output's part in the implausibility, (points, outputs), by the best branch."""
        scores, columns = np.zeros((len(x), self.size)), self.criterion.judged.columns
        if self.model and self.model is self.outputs:
            best = np.full(len(x), np.inf)
            for rows, present, own in self.model.parts(x, columns):
                found = self.criterion.each(own, self.allowances)
                worst = found.max(axis=1, initial=0) + 1e6 * (special.ndtri_exp(present) < ABSENT)
                better = worst <= best[rows]
                best[rows[better]], scores[np.ix_(rows[better], columns)] = (
                    worst[better],
                    found[better],
                )
        return scores

    def log_likelihood(
        self, x: Array, errors: Callable[[Array], Observations] | None = None
    ) -> Array:
        """Of the observations, emulator error and the chance of failure included. Where their
        errors' model differs from point to point, `errors` gives it for some rows."""

        def task(block: Array) -> Array:
            logs = np.full(len(block), -np.inf if self.model else 0.0)
            for rows, _, own in self.model.parts(x[block], columns) if self.model else ():
                judge = errors(block[rows]) if errors else self.criterion
                logs[rows] = np.logaddexp(logs[rows], own.log_weight + judge.log_likelihood(own))
            return (
                logs + special.log_ndtr(-self.failures.margin(x[block])) if self.failures else logs
            )

        columns = self.criterion.observations.columns
        return in_blocks(task, np.arange(len(x)), len(columns))

    def predict(self, x: Array, columns: Array | None = None) -> Prediction:
        """Means and variances in the outputs' own units."""
        if self.outputs:
            return self.outputs.predict(x, columns)
        return Prediction(
            *np.full((3, len(x), self.size if columns is None else len(columns)), np.nan)
        )

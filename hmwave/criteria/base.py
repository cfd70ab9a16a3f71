"""The default criterion, whose methods every other one has too."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria import box
from hmwave.criteria.allowances import Allowances
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.observations import Observations
from hmwave.emulation.model import Emulation
from hmwave.emulation.prediction import Prediction
from hmwave.emulation.training import evenly
from hmwave.fields import Field
from hmwave.targets import Targets, worst

MOST_JUDGED = 600  # targets that are judged one by one
NEAREST = 30  # runs whose misses show which those should be


class Verdict(NamedTuple):
    implausibility: Array  # a point is ruled out where this exceeds the cutoff
    misfit: Array  # the same, if the emulator were nearly exact
    log_chance: Array  # that the point would pass if it were
    vagueness: Array | float = 0.0  # how far the emulator's vagueness alone lowers that


class Basis(NamedTuple):
    """A criterion, and the emulators that it reads."""

    criterion: "Criterion"
    emulation: Emulation | None
    notes: tuple[str, ...] = ()
    impossible: Array | bool = False  # runs to steer clear of, as of those that fail


@dataclass(frozen=True)
class Criterion:
    """Judges a point by its worst output, or by its `rank`-th worst."""

    observations: Observations
    judged: Observations  # the same, or the most telling of very many

    sentence: ClassVar[str] = (
        "The implausibility of an output was the distance of its emulated mean from its target, "
        "over the root of the sum of the variances of {variances}. A point was ruled out if "
        "its {rank} implausibility exceeded {cutoff}."
    )
    design: ClassVar[str] = "auto"  # what `waves.design: auto` means
    trims: ClassVar[bool] = True  # whether points that are too unlikely to match are left out
    by_run: ClassVar[bool] = True  # whether one run of a repeatable simulator settles its point

    @classmethod
    def fitted(cls, evidence: Evidence, outputs: Emulation | None) -> Basis:
        """`outputs` emulates them, unless too few runs have any."""
        observations = observations_of(evidence, outputs)
        if len(observations.columns) <= MOST_JUDGED:
            return Basis(cls.of(observations), outputs)
        judged = observations.only(_most_telling(observations, evidence.y))
        note = f"The {len(judged.columns):,} most telling targets are judged one by one."
        return Basis(cls(observations, judged), outputs, (note,))

    @classmethod
    def matches(cls, targets: Targets, fields: Sequence[Field], runs: Array) -> Array:
        """Which runs match, where no wave has yet set the criterion up."""
        observations = Observations.of(targets, fields, True, np.zeros_like(targets.matched))
        own = (cls if cls.by_run else Criterion).of(observations)
        return own.misfit(runs) <= own.limit

    @classmethod
    def of(cls, observations: Observations) -> "Criterion":
        return cls(observations, observations)

    @property
    def limit(self) -> float:
        """On the implausibility of a match."""
        return self.judged.targets.cutoff

    @property
    def cutoff(self) -> float:
        return self.limit

    def judge(self, own: Prediction, allowances: Allowances, share: float = 1.0) -> Verdict:
        """From a prediction of `judged.columns`. The chance is within a `share` of the limit."""
        judged, rank = self.judged, self.judged.targets.rank
        low, high = judged.gaps(own, share).ends()
        return Verdict(
            worst(judged.implausibilities(own, allowances.caution), rank),
            worst(judged.implausibilities(own, 0.1), rank),
            *box.log_chance(low, high, own.error_axes, allowances.freedom, rank - 1),
        )

    def each(self, own: Prediction, allowances: Allowances) -> Array:
        """Each output's part in the implausibility, (points, columns)."""
        return self.judged.implausibilities(own, allowances.caution)

    def misfit(self, runs: Array) -> Array:
        """The one test of a match, which is at most `limit`: the implausibility of real values."""
        return self.observations.targets.misfit(runs[:, self.observations.columns])

    def log_likelihood(self, own: Prediction) -> Array:
        """From a prediction of `observations.columns`."""
        return self.observations.log_likelihood(own)


def observations_of(evidence: Evidence, outputs: Emulation | None) -> Observations:
    ignored = outputs.fits[0].unskilled if outputs else np.zeros(len(evidence.names), dtype=bool)
    realisation = evidence.criterion.match == "realisation"
    return Observations.of(evidence.targets, evidence.fields, realisation, ignored)


def _most_telling(observations: Observations, runs: Array) -> Array:
    """Those that the nearest runs miss most; those that even their best mixture does, which will
    bound the final region; and an even spread of others."""
    targets, runs = observations.targets, runs[:, observations.columns]
    runs = runs[np.argsort(targets.misfit(runs), kind="stable")[:NEAREST]]
    misses = np.nan_to_num(targets.misses(runs), posinf=1e6)
    urgency = (misses / (misses.max(axis=1, keepdims=True) + 1e-300)).max(axis=0)
    runs, weights = np.nan_to_num(runs), observations.two_sided / observations.sd
    mixture = np.linalg.lstsq((runs * weights).T, targets.centre * weights)[0] @ runs
    third, places = MOST_JUDGED // 3, np.arange(len(urgency))
    ranked = (np.argsort(-own, kind="stable")[:third] for own in (urgency, targets.misses(mixture)))
    return np.unique(np.hstack([*ranked, evenly(places, third)]))

"""What a criterion is given, and what it gives back. Points here are features (`Space.features`).

A criterion is a function from `Evidence` to a `Fit`. Everything in a `Fit` is a frozen dataclass
of arrays, numbers, text and tuples, listed in `kinds.KINDS`, so that the run file can hold it.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.band import Doubt
from hmwave.parallel import spread
from hmwave.prediction import Prediction

BLOCK = 5000  # points predicted at a time


class Cut(Protocol):
    """A test of points. Its ratio is a score over that score's cutoff, so 1 is the edge."""

    def ratio(self, x: Array, floor: Array) -> Array:
        """The larger of the ratio and `floor`, which spares work on points below it."""

    def passes(self, x: Array, level: float) -> Array:
        """Whether the ratio is at most `level`."""


class Part(Protocol):
    """An emulator of some outputs, with their targets. Results have a column for each."""

    @property
    def columns(self) -> Array: ...

    def predict(self, x: Array) -> Prediction: ...

    def scores(self, x: Array, floor: Array) -> Array:
        """Implausibilities; one below a point's `floor` may be given as any other that is."""

    def log_chances(self, x: Array) -> Array:
        """The log probability that a run would meet each target."""

    def log_likelihood(self, x: Array) -> Array:
        """The observations' log density, emulator error included: one number a point."""


class Doubtful(Protocol):
    def doubts(self, x: Array) -> list[Doubt]: ...


class Chancy(Cut, Protocol):
    def log_probability(self, x: Array) -> Array:
        """That the point would still pass if the emulators were exact."""


class Barrier(Chancy, Doubtful, Protocol):
    """A cut that runs can teach."""


class Judge(Chancy, Protocol):
    """A criterion's main cut."""

    @property
    def cutoff(self) -> float: ...

    def scores(self, x: Array) -> Array:
        """Each output's implausibility, (points, outputs); zero for one that judges nothing."""

    def log_likelihood(self, x: Array) -> Array: ...


@dataclass(frozen=True)
class Check:
    """Predictions of runs that the emulator had not seen; arrays are (points, names)."""

    method: str  # such as "leave-one-out" or "next wave"
    names: Array
    value: Array
    mean: Array
    error: Array  # standardised, so that it should be standard normal; NaN where untested


@dataclass(frozen=True)
class Emulation:
    """Emulators of some of the outputs."""

    parts: tuple[Part, ...] = ()
    cuts: tuple[Cut, ...] = ()  # besides the judge
    bands: tuple[Doubtful, ...] = ()  # what further runs should pin down
    checks: tuple[Check, ...] = ()
    notes: tuple[str, ...] = ()  # sentences for the user
    faith: float = 0.0  # the power of the joint probability that may be relied on; see `survey`
    screens: tuple[Part, ...] = ()  # cheap tests that the parts' own scores include

    def __add__(self, other: "Emulation") -> "Emulation":
        return Emulation(
            self.parts + other.parts,
            self.cuts + other.cuts,
            self.bands + other.bands,
            self.checks + other.checks,
            self.notes + other.notes,
            min((side.faith for side in (self, other) if side.parts), default=0.0),
            self.screens + other.screens,
        )


@dataclass(frozen=True)
class Fit:
    judge: Judge
    emulation: Emulation
    matching: Array  # which rows of the evidence meet the criterion
    outputs: int
    failures: Barrier | None = None  # where runs fail, if there is such a place
    faith: float = 0.0  # as the emulation's, where the judge's probability is the outputs'
    trim: Cut | None = None  # of points that are too unlikely to match
    screen: Cut | None = None  # cheap, and passed by all that the judge passes

    @property
    def ruling_cuts(self) -> tuple[Cut, ...]:
        cuts = (self.screen, self.trim, self.judge, *self.emulation.cuts)  # the quickest order
        return tuple(cut for cut in cuts if cut)

    @property
    def cuts(self) -> tuple[Cut, ...]:
        return (*self.ruling_cuts, self.failures) if self.failures else self.ruling_cuts

    def log_probability(self, x: Array) -> Array:
        """That a run would finish and match."""
        own = self.judge.log_probability(x)
        return own + self.failures.log_probability(x) if self.failures else own

    def probability(self, x: Array) -> Array:
        return np.exp(self.log_probability(x))

    def predict(self, x: Array) -> Prediction:
        mean, variance, noise = np.full((3, self.outputs, len(x)), np.nan).swapaxes(1, 2)

        def fill(rows: slice) -> None:
            for part in self.emulation.parts:
                own, columns = part.predict(x[rows]), part.columns
                mean[rows, columns], variance[rows, columns] = own.mean, own.variance
                noise[rows, columns] = own.noise

        spread(fill, [slice(start, start + BLOCK) for start in range(0, len(x), BLOCK)])
        return Prediction(mean, variance, noise)

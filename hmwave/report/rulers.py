"""Axes: where a value lies along one, and how it is ticked."""

import math
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from hmwave.arrays import Array
from hmwave.report.words import digits_for, label, number
from hmwave.space import Prior

LOG_RATIO = 25  # positive values that span more than this get a log axis
TAIL = 0.002  # of an unbounded prior, left off at each end


@dataclass(frozen=True)
class Ruler:
    low: float
    high: float
    name: str = ""
    log: bool = False
    knee: float = 0.0  # if given, linear within this of zero and logarithmic beyond
    whole: bool = False
    labels: tuple[str, ...] = ()  # what 0, 1, 2... stand for
    places: tuple[float, ...] = ()  # where the labels lie instead
    percent: bool = False

    @classmethod
    def over(cls, values: ArrayLike, name: str = "", log: bool | None = None) -> "Ruler":
        """With a margin around the finite values."""
        found = np.ravel(values)
        found = found[np.isfinite(found) & (found > 0 if log else True)]
        low, high = (float(found.min()), float(found.max())) if len(found) else (1.0, 1.0)
        if log is None:
            few, half = np.quantile(np.append(found, high), [0.05, 0.5])
            log = low > few / 1000 > 0 and high > LOG_RATIO * low and half < high / 5
        if high - low <= 1e-12 * abs(high):
            low, high = low - (abs(low) / 10 or 1), high + (abs(high) / 10 or 1)
        return cls(low, high, name, bool(log)).part(-0.05, 1.05)

    @classmethod
    def of(cls, name: str, prior: Prior) -> "Ruler":
        """A prior's range, on its own scale."""
        ends = np.array([prior.low, prior.high])
        endless = np.isinf(ends) | (prior.log & (ends <= 0))
        low, high = np.where(endless, prior.from_unit(np.array([TAIL, 1 - TAIL])), ends)
        pad, choices = 0.5 * prior.whole, tuple(map(str, prior.choices))
        return cls(low - pad, high + pad, name, prior.log, whole=prior.whole, labels=choices)

    @classmethod
    def listing(cls, labels: ArrayLike, name: str = "", downward: bool = False) -> "Ruler":
        words = tuple(map(str, np.ravel(labels)))
        low, high = (len(words) - 0.5, -0.5) if downward else (-0.5, len(words) - 0.5)
        return cls(low, high, name, whole=True, labels=words)

    def _scaled(self, values: ArrayLike) -> Array:
        found = np.asarray(values, dtype=float)
        if self.log:
            return np.log(np.maximum(found, 1e-300))
        return np.arcsinh(found / self.knee) if self.knee else found

    def __call__(self, values: ArrayLike) -> Array:
        """0 at the low end and 1 at the high one."""
        low, high = self._scaled([self.low, self.high])
        return (self._scaled(values) - low) / (high - low)

    def at(self, places: ArrayLike) -> Array:
        low, high = self._scaled([self.low, self.high])
        scaled = low + np.asarray(places) * (high - low)
        if self.log:
            return np.exp(scaled)
        return self.knee * np.sinh(scaled) if self.knee else scaled

    def part(self, start: float, end: float) -> "Ruler":
        low, high = self.at([start, end])
        if self.whole:
            low, high = math.floor(low + 0.5 + 1e-9) - 0.5, math.ceil(high - 0.5 - 1e-9) + 0.5
        return replace(self, low=float(low), high=float(high))

    def edges(self, bins: int) -> Array:
        """Of about this many bins; whole numbers are never split between two."""
        if self.whole and self.high - self.low <= 1.5 * bins:
            return np.arange(self.low, self.high + 0.5)
        edges = self.at(np.linspace(0, 1, bins + 1))
        return np.rint(edges - 0.5) + 0.5 if self.whole else edges

    @property
    def base(self) -> float:
        """What ticks are counted from: zero, unless they would then need too many digits."""
        width, middle = abs(self.high - self.low), (self.low + self.high) / 2
        if (
            self.labels
            or self.percent
            or width > 1e-3 * abs(middle)
            or (width > 1 and abs(middle) < 1e6)
        ):
            return 0.0
        return round(middle, -math.floor(math.log10(width)))

    def ticks(self, most: int, inset: float = 0.0) -> list[tuple[float, str]]:
        """Up to about `most` places between 0 and 1, each with its text."""
        if self.labels:
            step = math.ceil(len(self.labels) / most)
            values = np.arange(0, len(self.labels), step)
            places = self.places or range(len(self.labels))
            return [(float(self(places[v])), label(self.labels[v])) for v in values]
        values = self.part(inset, 1 - inset)._round_values(max(most, 2))
        shown = (values - self.base) * (100 if self.percent else 1)
        shown[np.abs(shown) < 1e-3 * abs(self.high - self.low) * bool(self.base)] = 0
        step = np.diff(shown).min(initial=np.inf)
        digits = [3 if self.base else digits_for(v, max(step, abs(v) * 1e-12)) for v in shown]
        texts = [
            number(v, d) + ("%" if self.percent else "") for v, d in zip(shown, digits, strict=True)
        ]
        return list(zip(self(values).tolist(), texts, strict=True))

    def _inside(self, values: Array) -> Array:
        return values[np.abs(self(values) - 0.5) < 0.5 + 1e-6]

    def _round_values(self, most: int) -> Array:
        if self.knee:
            factors = (1, 3) if self.high < 200 and most > 4 else (1,)
            sizes = np.outer(10.0 ** np.arange(9), factors).ravel()
            sizes = np.append(self.knee, sizes[sizes > 2 * self.knee])
            return self._inside(np.concatenate([-sizes[::-1], [0], sizes]))
        if self.log and self.high > 4 * self.low:
            powers = np.arange(np.floor(np.log10(self.low)), np.log10(self.high) + 1)
            for steps in ((1, 2, 5), (1, 3), (1,)):
                values = self._inside(np.outer(10.0**powers, steps).ravel())
                if len(values) <= max(most, 3):
                    return values
            return values[:: -math.ceil(len(values) / most)][::-1]
        for bins in range(most - 1, most + 6):
            locator = MaxNLocator(bins, steps=[1, 2, 5, 10], integer=self.whole, min_n_ticks=1)
            values = self._inside(np.asarray(locator.tick_values(self.low, self.high)))
            if len(values) > 1:
                break
        values = values[
            :: math.ceil((len(values) - 1) / (most - 1)) if len(values) > most + 1 else 1
        ]
        return np.where(np.abs(values) < 1e-9 * (self.high - self.low), 0, values)


SHARE = Ruler(0, 1, percent=True)

"""Metropolis moves that keep a cloud of unit points uniform on a set, and spread it through it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from hmwave.arrays import Array

EDGE = 1e-12
ACCEPTANCE = 0.3


def _normal_scores(unit: Array) -> Array:
    return special.ndtri(np.clip(unit, EDGE, 1 - EDGE))


@dataclass
class Mover:
    """Each half of the cloud moves in a way shaped by the other, which keeps the moves exact."""

    rng: np.random.Generator
    steps: dict[str, float] = field(default_factory=lambda: {"ellipse": 0.6, "difference": 0.3})

    def mix(self, unit: Array, inside: Callable[[Array], Array], moves: int) -> Array:
        """Keep the cloud uniform on the set of points that are `inside`."""
        return self._move(unit, lambda trial, _: inside(trial), moves)

    def mix_by(
        self, unit: Array, logs: Array, log_density: Callable[[Array], Array], moves: int
    ) -> tuple[Array, Array]:
        """Keep it distributed by a density, whose logs at its points are `logs`."""
        logs = logs.copy()

        def accepted(trial: Array, rows: Array) -> Array:
            new = log_density(trial)
            accept = new - logs[rows] > -self.rng.exponential(size=len(rows))
            logs[rows[accept]] = new[accept]
            return accept

        return self._move(unit, accepted, moves), logs

    def _move(self, unit: Array, accepted: Callable[[Array, Array], Array], moves: int) -> Array:
        """Ellipses suit one compact set in many dimensions; differences suit thin or curved
        ones; hops carry points between separate pieces."""
        unit = unit.copy()
        half = len(unit) // 2
        guides = (unit[half:].copy(), unit[:half].copy())
        shapes = [self._shape(guide) for guide in guides]
        for move in range(moves):
            kind = ("ellipse", "difference", "ellipse", "difference", "hop")[move % 5]
            trial = np.vstack([
                self._ellipse(own, *shape) if kind == "ellipse" else self._shift(own, guide, kind)
                for own, guide, shape in zip(np.split(unit, [half]), guides, shapes, strict=True)
            ])  # fmt: skip
            rows = np.flatnonzero(((trial > 0) & (trial < 1)).all(axis=1))
            rows = rows[accepted(trial[rows], rows)]
            unit[rows] = trial[rows]
            if kind in self.steps:
                change = np.exp(2 * (len(rows) / len(unit) - ACCEPTANCE))
                self.steps[kind] = min(self.steps[kind] * change, 1.0)
        return unit

    @staticmethod
    def _shape(unit: Array) -> tuple[Array, Array, Array]:
        scores = _normal_scores(unit)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(scores.T, bias=True)))
        return scores.mean(axis=0), axes, np.sqrt(np.maximum(variances, 1e-24))

    def _ellipse(self, unit: Array, centre: Array, axes: Array, widths: Array) -> Array:
        """A Crank-Nicolson step about a normal fitted to the cloud's normal scores.

        The prior's part of the Metropolis test is made here, and a refused point is put outside
        the cube, so that no emulator is asked about it.
        """
        step, scores = self.steps["ellipse"], _normal_scores(unit)
        old = (scores - centre) @ axes / widths
        new = np.sqrt(1 - step**2) * old + step * self.rng.standard_normal(old.shape)
        moved = centre + (new * widths) @ axes.T
        log_ratio = (scores**2 - moved**2 + new**2 - old**2).sum(axis=1) / 2
        refused = log_ratio < -self.rng.exponential(size=len(unit))
        return np.where(refused[:, None], -1.0, special.ndtr(moved))

    def _shift(self, unit: Array, guide: Array, kind: str) -> Array:
        """Differential evolution. Step sizes vary, since the pieces of a set differ in size."""
        first, second = self.rng.integers(len(guide), size=(2, len(unit)))
        gap = guide[first] - guide[second]
        if kind == "hop":
            return unit + gap
        return unit + gap * self.steps[kind] * np.exp(self.rng.normal(size=(len(unit), 1)))

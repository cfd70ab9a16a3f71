"""The one Metropolis engine: many walkers at once, in the prior's unit cube."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hmwave.arrays import Array

Density = Callable[[Array], Array]  # its log at unit points; -inf where they are not allowed


@dataclass(frozen=True)
class Walkers:
    unit: Array  # (walkers, dimensions)
    logs: Array  # of the density

    @classmethod
    def at(cls, unit: Array, density: Density) -> "Walkers":
        return cls(unit, density(unit))

    def __len__(self) -> int:
        return len(self.logs)

    def __getitem__(self, rows: Array | slice) -> "Walkers":
        return Walkers(self.unit[rows], self.logs[rows])

    def __add__(self, other: "Walkers") -> "Walkers":
        return Walkers(np.vstack([self.unit, other.unit]), np.append(self.logs, other.logs))

    def replaced(self, where: Array, others: "Walkers") -> "Walkers":
        unit = np.where(where[:, None], others.unit, self.unit)
        return Walkers(unit, np.where(where, others.logs, self.logs))


class Move(Protocol):
    def propose(self, unit: Array, rng: np.random.Generator) -> tuple[Array, Array | float]:
        """Trial points, which may be outside the cube, and log q(back) - log q(forth)."""

    def tune(self, moved: Array) -> None:
        """Learn from which of the last proposals were accepted."""


@dataclass
class Walk:
    density: Density
    rng: np.random.Generator
    evaluations: int = 0
    tell: Callable[[int], None] = lambda _: None  # is given that number after each step

    def step(
        self, walkers: Walkers, move: Move, heat: float = 1.0, level: float = -np.inf
    ) -> tuple[Walkers, Array]:
        """Under density^heat, where its log is at least `level`. Also gives which walkers moved.

        With no heat, that is the uniform distribution on a level set.
        """
        trial, ratio = move.propose(walkers.unit, self.rng)
        slack = ratio + self.rng.exponential(size=len(trial))
        floor = walkers.logs - slack / heat if heat else np.where(slack > 0, -np.inf, np.inf)
        asked = ((trial > 0) & (trial < 1)).all(axis=1) & (floor < np.inf)
        logs = np.full(len(trial), -np.inf)
        if asked.any():
            logs[asked] = self.density(trial[asked])
        moved = (logs > floor) & (logs >= level)
        self.evaluations += len(trial)
        self.tell(self.evaluations)
        return walkers.replaced(moved, Walkers(trial, logs)), moved


def resampled(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Systematic resampling: indices, in order, so that relatives stay neighbours."""
    totals = weights.cumsum()
    return np.searchsorted(totals / totals[-1], (np.arange(count) + rng.random()) / count, "right")


def weighted_size(weights: Array) -> float:
    """Kish's effective size of a weighted sample."""
    return float(weights.sum() ** 2 / (weights @ weights))

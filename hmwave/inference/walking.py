"""Metropolis moves of many walkers at once, in the prior's unit cube."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hmwave.arrays import Array
from hmwave.region.mixture import Proposal

# The log likelihood at unit points, -inf outside the region. A value under its floor, the second
# argument, is refused anyway, and so need not be tested against the region.
Density = Callable[[Array, Array], Array]

ACCEPTANCE = 0.3  # that local steps are tuned to
MOST_LEAPS, FEWEST_LEAPS = 0.9, 0.1


@dataclass(frozen=True)
class Walkers:
    unit: Array  # (walkers, dimensions)
    logs: Array  # their log likelihoods

    @classmethod
    def at(cls, unit: Array, density: Density) -> "Walkers":
        return cls(unit, density(unit, np.full(len(unit), -np.inf)))

    def __len__(self) -> int:
        return len(self.logs)

    def __getitem__(self, rows: Array | slice) -> "Walkers":
        return Walkers(self.unit[rows], self.logs[rows])

    def replaced(self, where: Array, others: "Walkers") -> "Walkers":
        unit = np.where(where[:, None], others.unit, self.unit)
        return Walkers(unit, np.where(where, others.logs, self.logs))


@dataclass
class Walk:
    """Leaps are fresh draws from a mixture, and carry walkers between modes in the right numbers.
    Local steps do the work where the mixture is a poor likeness."""

    density: Density
    rng: np.random.Generator
    leaps: float = 0.5  # their share of the proposals
    stride: float = 0.5  # the typical local step
    evaluations: int = 0
    tell: Callable[[int], None] = lambda _: None  # is given that number after each step

    def step(
        self, walkers: Walkers, proposal: Proposal, heat: float = 1.0, tune: bool = False
    ) -> tuple[Walkers, Array]:
        """One step under prior x likelihood^heat, and how much of its past each walker kept."""
        rng, count = self.rng, len(walkers)
        leap = rng.random(count) < self.leaps
        strides = np.minimum(self.stride * np.exp(0.7 * rng.standard_normal(count)), 0.95)
        strides[leap] = 1.0
        trial = proposal.propose(walkers.unit, strides, rng)
        before, after = proposal.log_density(walkers.unit), proposal.log_density(trial)
        floor = walkers.logs + (after - before - rng.exponential(size=count)) / heat
        logs, inside = np.full(count, -np.inf), ((trial > 0) & (trial < 1)).all(axis=1)
        if inside.any():
            logs[inside] = self.density(trial[inside], floor[inside])
        moved = logs > floor
        self.evaluations += count
        self.tell(self.evaluations)
        if tune:
            self._tune(moved, leap, strides)
        kept = np.sqrt(1 - moved * strides**2)
        return walkers.replaced(moved, Walkers(trial, logs)), kept

    def _tune(self, moved: Array, leap: Array, strides: Array) -> None:
        if leap.any() and not leap.all():
            gains = moved * (1 - np.sqrt(1 - strides**2))
            far, near = gains[leap].mean() + 1e-9, gains[~leap].mean() + 1e-9
            wanted = np.clip(far / (far + 2 * near), FEWEST_LEAPS, MOST_LEAPS)
            self.leaps = float(self.leaps + wanted) / 2
            self.stride = min(self.stride * float(np.exp(moved[~leap].mean() - ACCEPTANCE)), 0.9)

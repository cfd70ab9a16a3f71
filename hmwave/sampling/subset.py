"""Subset simulation: uniform samples of ever smaller level sets, and their volumes.

A cloud is filtered to its better part, resampled and moved, under a rising level. The volume is
the product of the surviving shares.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from hmwave.arrays import Array
from hmwave.sampling.metropolis import Move, Walk, Walkers, resampled
from hmwave.sampling.moves import Difference, Ellipse

PARTICLES = 1000
FAMILIES = 20  # groups of ancestors, whose scatter gives the volume's error
SURVIVAL = 0.15
MOST_STIRS, STIRRED = 3, 0.15  # the mean squared move that is enough, over the cloud's variance
MOST_LEVELS = 100


@dataclass(frozen=True)
class Stage:
    """A uniform sample of the set where the density's log is at least `level`."""

    walkers: Walkers
    level: float = -np.inf
    volume: float = 1.0
    error: float = 0.0  # the variance of the volume's log


@dataclass
class Climb:
    walk: Walk
    moves: tuple[Move, ...] = field(default_factory=lambda: (Ellipse(), Difference()))

    def stirred(self, start: Walkers, level: float, rounds: int = MOST_STIRS) -> Walkers:
        """Thin curved sets allow only short steps, and so get more of them."""
        walkers, size = start, start.unit.shape[1]
        for _ in range(rounds):
            for turn in range(min(4 + size // 3, 12)):
                move = self.moves[turn % len(self.moves)]
                walkers, moved = self.walk.step(walkers, move, 0.0, level)
                move.tune(moved)
            if np.mean((walkers.unit - start.unit) ** 2) >= STIRRED * walkers.unit.var(0).mean():
                break
        return walkers

    def onto(self, stage: Stage, walkers: Walkers, level: float) -> Stage:
        """The next stage. `walkers` are those of `stage`, with the logs of the present density."""
        alive = walkers.logs >= level
        # Neighbours in the cloud are relatives, so whole blocks are nearly independent.
        shares = [block.mean() for block in np.array_split(alive, FAMILIES)]
        error = stage.error + np.var(shares, ddof=1) / FAMILIES / alive.mean() ** 2
        walkers = walkers[resampled(alive, PARTICLES, self.walk.rng)]
        walkers = self.stirred(walkers, level) if alive.sum() < PARTICLES else walkers
        return Stage(walkers, level, float(stage.volume * alive.mean()), float(error))

    def stages(self, stage: Stage, goal: float) -> Iterator[Stage]:
        """Those after `stage`, up to one at `goal`; fewer if no higher ground is found."""
        for _ in range(MOST_LEVELS):
            level, logs = next_level(stage.walkers.logs, stage.level), stage.walkers.logs
            if not np.isfinite(level) or goal - level > 300 * np.ptp(logs[np.isfinite(logs)]):
                return
            yield (stage := self.onto(stage, stage.walkers, min(level, goal)))
            if stage.level == goal:
                return


def next_level(logs: Array, last: float, survival: float = SURVIVAL) -> float:
    """One that about `survival` times `PARTICLES` points reach; infinite if none passes `last`."""
    level = np.quantile(logs, 1 - survival * PARTICLES / len(logs), method="higher")
    return float(level if level > last else logs[logs > last].min(initial=np.inf))  # off a plateau


def shell(stage: Stage, left: Array, most: int) -> tuple[Walkers, Array]:
    """Up to `most` of a stage's walkers that the mask `left` picks, and the prior mass that each
    stands for."""
    rows = np.flatnonzero(left)[:: -(-int(left.sum()) // most) or 1]
    return stage.walkers[rows], np.full(len(rows), stage.volume * left.mean() / max(len(rows), 1))

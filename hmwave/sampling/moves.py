"""Proposals for the Metropolis engine."""

from dataclasses import dataclass, field

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.sampling.proposals import EDGE, Proposal

ACCEPTANCE = 0.3  # that steps are tuned to
MOST_LEAPS, FEWEST_LEAPS = 0.9, 0.1


def _tuned(step: float, moved: Array) -> float:
    return min(step * float(np.exp(2 * (moved.mean() - ACCEPTANCE))), 1.0)


def _halves(unit: Array) -> list[tuple[Array, Array]]:
    """Each half of the walkers, with the other, which shapes its moves and so keeps them exact."""
    first, second = np.array_split(unit, 2)
    return [(first, second), (second, first)]


@dataclass
class Ellipse:
    """A Crank-Nicolson step about a normal fitted to normal scores. It suits one compact set in
    many dimensions."""

    step: float = 0.6

    def propose(self, unit: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        trials, ratios = [], []
        for own, guide in _halves(special.ndtri(np.clip(unit, EDGE, 1 - EDGE))):
            variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(guide.T, bias=True)))
            centre, widths = guide.mean(axis=0), np.sqrt(np.maximum(variances, 1e-24))
            old = (own - centre) @ axes / widths
            new = np.sqrt(1 - self.step**2) * old + self.step * rng.standard_normal(old.shape)
            trials.append(centre + (new * widths) @ axes.T)
            ratios.append((own**2 - trials[-1] ** 2 + new**2 - old**2).sum(axis=1) / 2)
        return special.ndtr(np.vstack(trials)), np.concatenate(ratios)

    def tune(self, moved: Array) -> None:
        self.step = _tuned(self.step, moved)


@dataclass
class Difference:
    """Differential evolution, which suits thin or curved sets. Step sizes vary, since the pieces
    of a set differ in size; whole steps carry walkers between pieces."""

    step: float = 0.3
    hops: float = 0.15

    def propose(self, unit: Array, rng: np.random.Generator) -> tuple[Array, float]:
        gaps = np.vstack([
            np.subtract(*guide[rng.integers(len(guide), size=(2, len(own)))])
            for own, guide in _halves(unit)
        ])  # fmt: skip
        steps = self.step * np.exp(rng.normal(size=len(unit)))
        return unit + gaps * np.where(rng.random(len(unit)) < self.hops, 1, steps)[:, None], 0.0

    def tune(self, moved: Array) -> None:
        self.step = _tuned(self.step, moved)


@dataclass
class Mixed:
    """Leaps are fresh draws from a mixture, and carry walkers between modes in the right numbers.
    Local steps about it do the work where it is a poor likeness."""

    proposal: Proposal
    leaps: float = 0.5  # their share of the proposals
    stride: float = 0.5  # the typical local step
    strides: Array = field(default_factory=lambda: np.empty(0))  # the last ones; 1 for a leap

    def propose(self, unit: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        local = np.minimum(self.stride * np.exp(0.7 * rng.standard_normal(len(unit))), 0.95)
        self.strides = np.where(rng.random(len(unit)) < self.leaps, 1.0, local)
        trial = self.proposal.propose(unit, self.strides, rng)
        return trial, self.proposal.log_density(unit) - self.proposal.log_density(trial)

    def kept(self, moved: Array) -> Array:
        """How much of its past each walker kept at the last step."""
        return np.sqrt(1 - moved * self.strides**2)

    def tune(self, moved: Array) -> None:
        leap, gains = self.strides == 1, 1 - self.kept(moved)
        if leap.any() and not leap.all():
            far, near = gains[leap].mean() + 1e-9, gains[~leap].mean() + 1e-9
            wanted = np.clip(far / (far + 2 * near), FEWEST_LEAPS, MOST_LEAPS)
            self.leaps = float(self.leaps + wanted) / 2
            self.stride = min(self.stride * float(np.exp(moved[~leap].mean() - ACCEPTANCE)), 0.9)

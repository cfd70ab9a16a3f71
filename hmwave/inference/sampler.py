"""From a uniform sample of the region to converged draws of the posterior.

Tempering carries the sample to the posterior, so that each mode starts with its weight. Markov
chains set out from there, and run until they have many times forgotten where they began.
"""

from dataclasses import dataclass, replace

import numpy as np

from hmwave.arrays import Array
from hmwave.errors import HmwaveError
from hmwave.inference.convergence import (
    effective_size,
    normal_ranks,
    rhat,
)
from hmwave.sampling.metropolis import Density, Walk, Walkers, resampled, weighted_size
from hmwave.sampling.moves import Mixed
from hmwave.sampling.proposals import Proposal, fit_proposal

CHAINS, FEW_CHAINS = 500, 200  # the second if they move slowly, since each must then run long
SLOW = 10  # moves that one heat takes
SURVIVAL = 0.4  # the effective share of the sample that a rise in heat leaves
MEMORY = 0.4  # moves at one heat go on until walkers keep only so much of their past ...
MOST_MOVES = 30  # ... or for this long
MOST_HEATS = 200
FIRST_STEPS = 12
MOST_RECORDS = 64  # of each chain in a round, unless more draws are wanted
CHAIN_ESS = 5  # effective draws that each chain must give, on average
MOST_RHAT = 1.01


@dataclass(frozen=True)
class Chains:
    unit: Array  # (chains, records, dimensions)
    ess: Array  # for each dimension, like the next
    rhat: Array
    evaluations: int
    proposal: Proposal

    @property
    def converged(self) -> bool:
        return bool(self.ess.min() >= CHAIN_ESS * len(self.unit) and self.rhat.max() <= MOST_RHAT)

    def draws(self, count: int) -> Array:
        """Evenly spaced, chain after chain."""
        unit = self.unit.reshape(-1, self.unit.shape[2])
        return unit[((np.arange(count) + 0.999) * len(unit) / count).astype(int)]


def sample(
    walk: Walk, start: Array, count: int, cap: int, clipped: Density | None = None
) -> Chains:
    """Until every dimension has `count` effective draws, or `cap` evaluations are spent.

    If `start` is uniform on a part of the cube only, `clipped` is the density within that part.
    """
    whole, walk.density = walk.density, clipped or walk.density
    walk.evaluations += len(start)
    walkers, move, moves = _tempered(walk, Walkers.at(start, walk.density), cap // 2)
    walk.density = whole
    chains = CHAINS if moves < SLOW else FEW_CHAINS
    walkers = walkers[np.arange(chains) * len(walkers) // chains]
    wanted, steps = max(count, CHAIN_ESS * chains), max(FIRST_STEPS, 4 * moves)
    records = max(MOST_RECORDS, 4 * wanted // chains)
    while True:  # warm up: these draws only shape the proposals
        walkers, trace = _run(walk, walkers, move, steps, -(-steps // MOST_RECORDS), tune=True)
        found = _diagnosed(trace, walk, move.proposal)
        if found.ess.min() >= 2 * chains or walk.evaluations + 4 * steps * chains > cap:
            break
        points = trace[:, :: trace.shape[1] // 4].reshape(-1, trace.shape[2])
        move.proposal, steps = fit_proposal(points, np.ones(len(points)), walk.rng), 2 * steps
    needed = int(1.3 * steps * wanted / found.ess.min())
    thin, trace = max(min(needed, cap // chains) // records, 1), trace[:, :0]
    while True:
        steps = max(min(needed, (cap - walk.evaluations) // chains), FIRST_STEPS // 3 * thin)
        walkers, more = _run(walk, walkers, move, steps, thin)
        trace = np.hstack([trace, more])
        found = _diagnosed(trace, walk, move.proposal)
        if (found.converged and found.ess.min() >= wanted) or walk.evaluations + chains > cap:
            return found
        needed = int(trace.shape[1] * thin * np.clip(1.2 * wanted / found.ess.min() - 1, 0.25, 2))
        if trace.shape[1] > 2 * records:
            trace, thin = trace[:, 1::2], 2 * thin


def _run(
    walk: Walk, walkers: Walkers, move: Mixed, steps: int, thin: int, tune: bool = False
) -> tuple[Walkers, Array]:
    trace = []
    for step in range(1, steps + 1):
        walkers, moved = walk.step(walkers, move)
        if tune:
            move.tune(moved)
        if step % thin == 0:
            trace.append(walkers.unit)
    return walkers, np.stack(trace, axis=1)


def _diagnosed(trace: Array, walk: Walk, proposal: Proposal) -> Chains:
    return Chains(
        trace, effective_size(normal_ranks(trace)), rhat(trace), walk.evaluations, proposal
    )


def _tempered(walk: Walk, walkers: Walkers, cap: int) -> tuple[Walkers, Mixed, int]:
    """Sequential Monte Carlo under likelihood^heat, as the heat rises from 0 to 1.

    Also gives the number of moves that the last heat took.
    """
    count, heat, move = len(walkers), 0.0, None
    walkers = walkers[np.isfinite(walkers.logs)]
    if len(walkers) < 2:
        raise HmwaveError("the likelihood is zero throughout the region's sample")
    for stage in range(1, MOST_HEATS + 1):
        gaps = walkers.logs - walkers.logs.max()
        rise = 1 - heat if stage == MOST_HEATS else _rise(gaps, 1 - heat)
        last, heat, weights = rise == 1 - heat, heat + rise, np.exp(rise * gaps)
        proposal = fit_proposal(walkers.unit, weights + 1e-9, walk.rng)
        move = replace(move, proposal=proposal) if move else Mixed(proposal)
        walkers, past = walkers[resampled(weights, count, walk.rng)], np.ones(count)
        moves, most = 0, MOST_MOVES if walk.evaluations < cap else 1
        while moves < most and past.mean() > MEMORY:
            walkers, moved = walk.step(walkers, move, heat)
            past, moves = past * move.kept(moved), moves + 1
            move.tune(moved)
        if last:
            break
    assert move
    return (
        walkers,
        replace(move, proposal=fit_proposal(walkers.unit, np.ones(count), walk.rng)),
        moves,
    )


def _rise(gaps: Array, most: float) -> float:
    """The largest rise in heat that leaves enough of the sample, by bisection of its logarithm."""
    low, high = -700.0, 0.0
    if weighted_size(np.exp(most * gaps)) >= SURVIVAL * len(gaps):
        return most
    for _ in range(20):
        middle = (low + high) / 2
        enough = weighted_size(np.exp(most * np.exp(middle) * gaps)) >= SURVIVAL * len(gaps)
        low, high = (middle, high) if enough else (low, middle)
    return most * float(np.exp(low))

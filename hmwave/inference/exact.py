"""Correcting the emulator's posterior with real simulator runs.

Both methods rest on one ratio at a point: its simulated likelihood over its emulated one.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from hmwave.arrays import Array
from hmwave.errors import HmwaveError, InputError
from hmwave.inference.convergence import (
    effective_size,
    normal_ranks,
    rhat,
)
from hmwave.inference.model import Model
from hmwave.inference.posterior import FEWEST_DRAWS, Effort, change, run_chains, summarised
from hmwave.inference.simulated import Simulated, require_likelihood
from hmwave.inference.stored import Posterior
from hmwave.sampling.metropolis import Walk, Walkers, resampled, weighted_size
from hmwave.sampling.moves import Mixed
from hmwave.sampling.proposals import Proposal
from hmwave.study import Study
from hmwave.wave.planning import check_room

POINTS = 500  # simulated, by default
CHAINS = 20  # of delayed acceptance, and so its runs at a time
FEWEST_POINTS = {"importance": 10, "delayed-acceptance": 10 * CHAINS}
SCREENS = 5  # steps on the emulator that make one proposal to the simulator
WARM_UP = 0.2  # of its points
ACCEPTANCE = 0.3  # by the simulator, below which proposals are short ones
FEWEST_EFFECTIVE, MOST_RHAT = 50, 1.1

Corrected = tuple[
    Array, Array, Array, Array, str
]  # unit points, weights, ESS, R-hat, and a sentence


def check(study: Study, method: str, points: int | None) -> None:
    """What `correct` needs, so that a wrong call is refused before any run is spent."""
    require_likelihood(study, method)
    if points and points < FEWEST_POINTS[method]:
        raise InputError(f"--method {method} needs --runs of at least {FEWEST_POINTS[method]}")
    check_room(study, (points or POINTS) * study.config.replicates)


def correct(
    study: Study, method: str, count: int, points: int | None, effort: Effort,
    jobs: int | None, progress: Callable[[int, int], None],
) -> Posterior:  # fmt: skip
    """The caller holds the lock. No run is spent on an emulator's posterior that is unconverged."""
    model, points, count = Model.of(study), points or POINTS, max(count, FEWEST_DRAWS)
    chains = run_chains(study, model, points, effort)
    if not chains.converged:
        return summarised(study, model, chains, chains.draws(count))
    # Points and seeds come in one order, so a larger budget reuses the runs of a smaller.
    seeds, rng = study.rng(study.judged, "inference").spawn(2)
    source = Simulated(study, model, jobs, progress, points, seeds)
    pool = rng.permutation(chains.draws(max(points + CHAINS, int(chains.ess.min()))))
    unit, weights, ess, rhats, sentence = METHODS[method](
        source, Walkers.at(pool, model.density), chains.proposal, rng
    )
    found = summarised(study, model, chains, unit[resampled(weights, count, rng)])
    size, shift = model.space.size, change(model.values(pool), found.values, model.space.names)
    error = 1 / np.sqrt(ess.min())
    notes = [f"{sentence}; draws repeat.", f"{shift} Chance alone moves a mean by {error:.2f} sd."]
    if source.failures:
        notes.append(
            f"{len(source.failures)} runs failed, and count as misses: {source.failures[0]}"
        )
    if model.fit.model is model.fit.outputs and (model.usual.noise > 0).any():
        notes.append("The correction takes the simulator's own variation to be normal.")
    converged = bool(
        ess.min() >= min(FEWEST_EFFECTIVE, points / 2) and not (rhats > MOST_RHAT).any()
    )
    if not converged:
        notes.append("These runs are too few for so large a correction. --polish would shrink it.")
    return replace(
        found, method=method, ess=ess[:size], rhat=rhats[:size], converged=converged,
        runs=source.runs, notes=(*notes, *found.notes),
    )  # fmt: skip


def _log_ratios(source: Simulated, walkers: Walkers) -> Array:
    return source.log_likelihood(walkers.unit) - walkers.logs


def _require_some(source: Simulated, ratios: Array) -> None:
    if not np.isfinite(ratios).any():
        cause = f": {source.failures[0]}" if source.failures else ""
        raise HmwaveError(f"none of {source.runs} runs gave a likelihood{cause}")


def _importance(source: Simulated, pool: Walkers, _: Proposal, rng: Generator) -> Corrected:
    walkers, size = pool[: source.planned], pool.unit.shape[1]
    _require_some(source, ratios := _log_ratios(source, walkers))
    weights = np.exp(ratios - ratios.max())
    ess = weighted_size(weights)
    sentence = f"The weights keep {ess / len(weights):.0%} of {len(weights)} points"
    return walkers.unit, weights, np.full(size, ess), np.full(size, np.nan), sentence


def _delayed_acceptance(
    source: Simulated, pool: Walkers, proposal: Proposal, rng: Generator
) -> Corrected:
    """A proposal is a fresh draw of the emulator's posterior or, where few of those pass, the end
    of a short chain on it. Either is in balance with that posterior, so the simulator's test needs
    only the two ratios. A chain keeps its old estimate, which suits a noisy likelihood too."""
    walkers, walk, move = pool[:CHAINS], Walk(source.model.density, rng), Mixed(proposal, 0, 0.3)
    _require_some(source, ratios := _log_ratios(source, walkers))
    trace, asked, taken, rate = [], CHAINS, 0, 1.0
    for turn in range(1, 4 * source.planned):  # a cap, for chains that the emulator holds still
        fresh = rate > ACCEPTANCE or turn % 4 == 0
        trial = pool[asked : asked + CHAINS] if fresh else walkers
        for _ in range(0 if fresh else SCREENS):
            trial, _moved = walk.step(trial, move)
        if asked + CHAINS > source.planned:
            break
        new, moved = np.full(CHAINS, -np.inf), (trial.unit != walkers.unit).any(axis=1)
        if moved.any():
            new[moved] = _log_ratios(source, trial[moved])
        accepted = new > ratios - rng.exponential(size=CHAINS)
        walkers, ratios = walkers.replaced(accepted, trial), np.where(accepted, new, ratios)
        warming = asked <= max(WARM_UP * source.planned, CHAINS)
        asked, taken = asked + int(moved.sum()), taken + int(accepted.sum())
        if not warming:
            trace.append(walkers.unit)
            continue
        if fresh:
            rate = (rate + 2 * accepted.mean()) / 3
        else:
            move.stride = float(
                np.clip(move.stride * np.exp(accepted.mean() - ACCEPTANCE), 0.03, 1)
            )
        alive = np.isfinite(ratios)  # a chain that began where runs fail joins one that did not
        rows = np.where(alive, np.arange(CHAINS), rng.choice(np.flatnonzero(alive), CHAINS))
        walkers, ratios = walkers[rows], ratios[rows]
    draws = np.stack(trace, axis=1)
    unit, ess = draws.reshape(-1, draws.shape[2]), effective_size(normal_ranks(draws))
    sentence = f"The simulator accepted {taken} of the emulator's {asked - CHAINS} proposals"
    return unit, np.ones(len(unit)), ess, rhat(draws), sentence


METHODS: dict[str, Callable[[Simulated, Walkers, Proposal, Generator], Corrected]] = {
    "importance": _importance,
    "delayed-acceptance": _delayed_acceptance,
}

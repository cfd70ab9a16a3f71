"""The posterior on the newest wave's emulators."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from hmwave.arrays import Array
from hmwave.errors import listing
from hmwave.inference.discrepancy import Learned
from hmwave.inference.model import MOST_VALUES, Model, residuals
from hmwave.inference.sampler import Chains, sample
from hmwave.inference.stored import Discrepancy, Posterior
from hmwave.sampling.metropolis import Walk
from hmwave.study import Study

FEWEST_DRAWS = 2000  # are kept, however few are asked for, since forecasts need them
CAP, CAP_PER_DRAW = 2_000_000, 50  # emulator evaluations
SUMMARY_DRAWS = 500
VAGUE = 0.25  # emulator variance over the target's, from which polishing is worth its runs
PRESSED = 0.85  # the median amplitude at which a discrepancy is held down by its allowance


@dataclass(frozen=True)
class Effort:
    cap: int | None = None  # on emulator evaluations
    tell: Callable[[int], None] = lambda _: None  # is given their number so far


def run_chains(study: Study, model: Model, count: int, effort: Effort | None = None) -> Chains:
    effort, rng = effort or Effort(), study.rng(study.finished(), "inference")
    unit, cap = study.cloud().unit, effort.cap or CAP + CAP_PER_DRAW * count
    start = np.hstack([unit, rng.random((len(unit), len(model.names) - model.space.size))])

    def clipped(unit: Array) -> Array:
        return np.where(model.region.within(model.values(unit)), model.density(unit), -np.inf)

    return sample(Walk(model.density, rng, tell=effort.tell), start, count, cap, clipped)


def calibrate(study: Study, count: int, effort: Effort | None = None) -> Posterior:
    """At least `count` draws. Whether they have converged is for the caller to check."""
    model = Model.of(study)
    chains = run_chains(study, model, count, effort)
    found = summarised(study, model, chains, chains.draws(max(count, FEWEST_DRAWS)))
    return replace(found, notes=(*found.notes, *_on_polishing(study, model, found)))


def summarised(study: Study, model: Model, chains: Chains, unit: Array) -> Posterior:
    values, size = model.values(unit), model.space.size
    learned = [(p, hyper) for p, hyper in model.hyperparameters(unit) if isinstance(p, Learned)]
    notes = list(_doubts(model, chains, values, learned))
    return Posterior(
        "emulator", study.finished(), values, chains.ess[:size], chains.rhat[:size],
        chains.converged, chains.evaluations, 0, tuple(notes),
        tuple(_discrepancy(model, process, values, hyper) for process, hyper in learned),
    )  # fmt: skip


def _some(model: Model, count: int) -> slice:
    return slice(None, None, -(-count // min(SUMMARY_DRAWS, 20 + MOST_VALUES // model.fit.size)))


def _discrepancy(model: Model, process: Learned, values: Array, hyper: Array) -> Discrepancy:
    rows, field = _some(model, len(values)), process.field
    mean, variance = process.given(hyper[rows], *residuals(field, model.predict(values[rows])))
    lines = [(d.axis.positions if d.axis.ordered else None, d.places) for d in process.directions]
    return Discrepancy(
        field.name, field.columns, np.array([d.axis.name for d in process.directions]),
        np.column_stack([1.0 * places if at is None else at[places, 0] for at, places in lines]),
        mean.mean(axis=0), np.sqrt(mean.var(axis=0) + variance.mean(axis=0)),
        hyper[:, 0] * process.allowance, hyper[:, 2:], hyper[:, 1],
    )  # fmt: skip


def _doubts(
    model: Model, chains: Chains, values: Array, learned: list[tuple[Learned, Array]]
) -> Iterator[str]:
    if not chains.converged:
        slowest = dict.fromkeys(np.array(model.names)[np.argsort(chains.ess)[:3]])
        yield f"The chains have not converged; they move slowest in {listing(slowest)}."
    if lacking := model.unemulated():
        yield f"Left out of the likelihood, for want of an emulator: {lacking}."
    for process, hyper in learned:
        if np.median(hyper[:, 0]) > PRESSED:
            yield (
                f"The discrepancy of {process.field.name} presses against the most that it may be, "
                f"{process.allowance:.3g}. Give it a larger `sd`, then run `hmwave update`."
            )


def _on_polishing(study: Study, model: Model, found: Posterior) -> Iterator[str]:
    values, advice = (
        found.values[_some(model, len(found.values))],
        f"hmwave calibrate {study.path} --polish",
    )
    if model.fit.model is not model.fit.outputs:  # whose outputs' emulators judge nothing
        if not study.config.criterion.output:
            yield f"The likelihood is emulated from noisy estimates. To sharpen it: {advice}"
        return
    outputs, targets = model.predict(values), model.targets
    own = np.minimum(targets.below, targets.above) ** 2 + outputs.noise
    vague = (own > 0).all(axis=0) & (np.median(outputs.variance - VAGUE * own, axis=0) > 0)
    if vague.any():
        names = listing(np.array(model.config.columns)[vague], 4)
        yield f"Emulator error in {names} widens the posterior. To reduce it: {advice}"


def change(before: Array, after: Array, names: list[str]) -> str:
    """How two samples of values differ, in the first one's standard deviations."""
    sd = before.std(axis=0)
    varied = sd > 0
    shift = np.divide(after.mean(axis=0) - before.mean(axis=0), sd, np.zeros(len(sd)), where=varied)
    ratio = np.divide(after.std(axis=0), sd, np.ones(len(sd)), where=varied)
    moved, scaled = int(np.abs(shift).argmax()), int(np.abs(ratio - 1).argmax())
    return (
        f"Largest changes: the mean of {names[moved]} by {shift[moved]:+.2f} sd, "
        f"and the sd of {names[scaled]} by {ratio[scaled] - 1:+.0%}."
    )

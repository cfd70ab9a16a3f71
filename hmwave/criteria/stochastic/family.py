"""Emulating outputs from replicates."""

from dataclasses import replace

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.base import Emulation, Judge
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.fields.family import emulate_fields
from hmwave.criteria.scalars import emulate_scalars
from hmwave.criteria.stochastic.estimates import squared_misses
from hmwave.criteria.stochastic.modes import Modes, find_modes
from hmwave.criteria.stochastic.moments import MOST_POINTS, Sample, can_fit, fit_ensemble
from hmwave.criteria.stochastic.parts import Ensemble, Mixture
from hmwave.criteria.stochastic.replicates import Points
from hmwave.emulators.noisy import regress_share
from hmwave.errors import listing

FEWEST_REPEATS = 5  # with fewer, a nugget describes the noise as well


def noisy_columns(evidence: Evidence, points: Points, columns: Array) -> Array:
    """The outputs that differ between replicates, by more than rounding."""

    def noisy(values: Array) -> bool:
        count, mean, variance = points.moments(values)
        repeats = (count - 1)[variance > (1e-9 * mean) ** 2].sum()
        return repeats >= FEWEST_REPEATS and can_fit(points, values)

    repeated = len(evidence.x) >= len(points) + FEWEST_REPEATS
    return np.array([c for c in columns if repeated and noisy(evidence.y[:, c])], dtype=int)


def emulate_stochastic(evidence: Evidence, columns: Array) -> Emulation:
    points, emulation = Points.of(evidence.x), Emulation()
    left = noisy = noisy_columns(evidence, points, columns)
    by_mode = evidence.criterion.modes == "auto" and evidence.criterion.match == "realisation"
    while by_mode and len(left) and (modes := find_modes(evidence, points, left)):
        emulation += _two_modes(evidence, points, modes)
        left = np.setdiff1d(left, modes.columns)
    if len(left):
        ensemble, bands, check = fit_ensemble(Sample.of(evidence, points, evidence.y, left), left)
        emulation += Emulation((ensemble,), (), bands, (check,), _widened(ensemble))
    if len(noisy) and evidence.criterion.kind in ("implausibility", "probability"):
        note = (
            f"The runs so far are replicates at {len(points):,} design points. "
            "A point that matches counts once, by its closest run."
        )
        emulation += Emulation(notes=(note,))
    steady = np.setdiff1d(columns, noisy)
    if len(steady) and len(evidence.x) >= 1.5 * len(points):  # repeats would crowd out points
        single = _one_run_each(evidence, points)
        emulation += emulate_fields(single, steady)
        steady = np.setdiff1d(steady, np.hstack([[], *(part.columns for part in emulation.parts)]))
        emulation += emulate_scalars(single, steady) if len(steady) else Emulation()
    return emulation


def _one_run_each(evidence: Evidence, points: Points) -> Evidence:
    rows = np.sort([own[evidence.failed[own].argmin()] for own in points.rows])
    means = points.table(evidence.y)[1][points.index[rows]]
    return replace(
        evidence, x=evidence.x[rows], y=means,
        failed=evidence.failed[rows], fresh=evidence.fresh[rows],
    )  # fmt: skip


def _two_modes(evidence: Evidence, points: Points, modes: Modes) -> Emulation:
    name, sides = evidence.names[modes.column], (("low", 0), ("high", 1))
    samples = {
        word: Sample.of(
            evidence, points, np.where((modes.high == side)[:, None], evidence.y, np.nan),
            modes.columns,
        )
        for word, side in sides
    }  # fmt: skip
    order = sorted(samples, key=lambda word: samples[word].badness.min())
    first, second = (fit_ensemble(samples[w], modes.columns, f", {w} {name}") for w in order)
    sample = samples[order[0]]
    count, share, _ = points.moments(modes.high if order[0] == "high" else 1 - modes.high)
    rows = sample.ranked(count > 0, MOST_POINTS)
    probit = regress_share(points.x[rows], (share * count)[rows], count[rows], sample.regression())
    rarest = evidence.criterion.rarest_mode
    mixture = Mixture((first[0], second[0]), probit, rarest, evidence.targets.cutoff)
    note = (
        f"Replicates fall into two modes, with {name} high in {np.nanmean(modes.high):.0%} of "
        f"runs. Emulated by mode: {listing([evidence.names[c] for c in modes.columns], 4)}. A "
        f"point is kept if a mode with a chance of {rarest:.2g} or more matches."
    )
    return Emulation((mixture,), (), first[1], (first[2], second[2]), (note, *_widened(first[0])))


def _widened(ensemble: Ensemble) -> tuple[str, ...]:
    note = (
        f"The noise has heavy tails, so its sds are taken as {ensemble.widening:.2f} times as "
        "large: 95% of runs, if observed, would then keep their own parameters."
    )
    return (note,) if ensemble.widening >= 1.005 else ()


def closest_runs(evidence: Evidence, points: Points, which: Array) -> Array:
    """A mask of runs: for each of these points, its replicate nearest to the observations."""
    misses = np.where(evidence.failed, np.inf, 0.0)
    if evidence.targets.matched.any():
        misses += np.nan_to_num(squared_misses(evidence.y, evidence.targets, points), nan=np.inf)
    mask = np.zeros(len(evidence.x), dtype=bool)
    mask[[points.rows[point][misses[points.rows[point]].argmin()] for point in which]] = True
    return mask & ~evidence.failed


def matching_runs(evidence: Evidence, judge: Judge, emulation: Emulation) -> Array:
    """With replicates it is points that match, and each counts once, by its closest run."""
    targets = evidence.targets
    if not any(isinstance(part, Ensemble | Mixture) for part in emulation.parts):
        return targets.misfit(evidence.y) <= targets.cutoff
    points = Points.of(evidence.x)
    likely = judge.log_probability(points.x) > np.log(0.5)
    return closest_runs(evidence, points, np.flatnonzero(likely))

"""A wave's last step: from all runs so far to a region, its sample and its figures."""

from dataclasses import replace

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.base import Fit
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.failures import fit_failures
from hmwave.criteria.kinds import CRITERIA
from hmwave.region.region import Region
from hmwave.region.sampling import Cloud
from hmwave.region.survey import Survey
from hmwave.runs import FAILED, OK
from hmwave.study import Study, Wave
from hmwave.summary import Summary
from hmwave.wave.diagnosis import diagnose
from hmwave.wave.evidence import POINTS, evidence_for
from hmwave.wave.reach import strained_targets
from hmwave.wave.simulating import first_failure, nothing_ran

MOST_CUTTERS = 20


def judge(study: Study, number: int) -> Wave:
    """A function of the config and of the runs up to this wave alone."""
    config, space = study.config, study.config.space
    runs = study.runs[study.runs.finished & (study.runs.wave <= number)]
    if not np.any(study.runs.status == OK):
        raise nothing_ran(study)
    evidence = evidence_for(study, number, runs)
    fit = replace(CRITERIA[config.criterion.kind](evidence), failures=fit_failures(evidence))
    previous = study.region(number - 1) if number > 1 else Region(space, ())
    inherited = () if config.waves.revise else previous.cuts
    known, rng = runs.parameters[fit.matching][-POINTS:], study.rng(number, "region")
    fit, cloud, failing = Survey(space, inherited, known, rng).of(fit)

    values = space.from_unit(cloud.some(POINTS, rng))
    precision, lost = _trust(study, fit, cloud, values) if _emulated(evidence, fit) else (0.0, 0.0)
    own = runs[evidence.fresh]
    failed = own[own.status == FAILED]
    notes = [*fit.emulation.notes, *([first_failure(failed)] if len(failed) else [])]
    found = runs.parameters[fit.matching & evidence.fresh]
    if len(found) and (missed := int(np.sum(~previous.within(found)))):
        notes.append(f"Audit: the previous wave had ruled out {missed} of the new matching runs.")
    plausible = cloud.volume + failing
    diagnosis = diagnose(evidence, fit, space.features(values), cloud.volume, plausible)
    summary = Summary(
        wave=number,
        runs=len(own),
        failed=len(failed),
        matches=int(fit.matching[evidence.fresh].sum()),
        nroy_fraction=cloud.volume,
        nroy_fraction_sd=cloud.volume_sd,
        readmitted=float(1 - previous.within(values).mean()) if cloud.volume else 0.0,
        cutoff=float(fit.judge.cutoff),
        precision=precision,
        lost=lost,
        failing_fraction=failing,
        cutting=_cutting(evidence, fit),
        notes=notes,
        diagnosis=diagnosis or strained_targets(config, evidence.targets, runs.outputs),
    )
    checks = tuple(map(vars, fit.emulation.checks))
    return Wave(summary, fit, cloud, runs.run_id[fit.matching], checks)


def _emulated(evidence: Evidence, fit: Fit) -> bool:
    """Whether there is an emulator to estimate by: of a likelihood, or of every matched output."""
    done = np.hstack([[], *(part.columns for part in fit.emulation.parts)])
    whole = np.isin(np.flatnonzero(evidence.targets.matched), done).all()
    return bool(whole and len(done)) or bool(fit.emulation.bands and not len(done))


def _trust(study: Study, fit: Fit, cloud: Cloud, inside: Array) -> tuple[float, float]:
    """The expected share of the region that matches, and of the matches that lie outside it."""
    if not cloud.volume:
        return 0.0, 0.0
    space = study.config.space
    precision = float(fit.probability(space.features(inside)).mean())
    near = slice(-2 * POINTS, None)  # the innermost shells hold nearly all that could be lost
    chances = fit.probability(space.features(space.from_unit(cloud.outside[near])))
    lost = float(chances @ cloud.outside_mass[near])
    return precision, lost / (lost + precision * cloud.volume + 1e-300)


def _cutting(evidence: Evidence, fit: Fit) -> dict[str, float]:
    shares = (fit.judge.scores(evidence.focus[::4]) > fit.judge.cutoff).mean(axis=0)
    order = np.argsort(-shares, kind="stable")[:MOST_CUTTERS]
    return {evidence.names[column]: float(shares[column]) for column in order if shares[column]}

"""A wave's last step: from all runs so far to a region, its sample and its figures."""

from collections.abc import Iterator

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.fit import Fit
from hmwave.criteria.fitting import learn
from hmwave.errors import listing
from hmwave.runs import FAILED, OK, Runs
from hmwave.sampling.region import Region
from hmwave.sampling.survey import Survey
from hmwave.study import Study, Wave
from hmwave.summary import Summary
from hmwave.wave.diagnosis import closest_miss, out_of_reach
from hmwave.wave.evidence import evidence_for
from hmwave.wave.reach import strained_targets
from hmwave.wave.remedy import remedy
from hmwave.wave.simulating import first_failure, nothing_ran

MOST_CUTTERS = 20
SEEDS = 200  # of the best runs, which show the sampler the way


def judge(study: Study, number: int) -> Wave:
    """A function of the config and of the runs up to this wave alone."""
    config, space = study.config, study.config.space
    runs = study.runs[study.runs.finished & (study.runs.wave <= number)]
    if not np.any(study.runs.status == OK):
        raise nothing_ran(study)
    evidence = evidence_for(study, number, runs)
    learned = learn(evidence)
    previous = study.region(number - 1) if number > 1 else Region(space, ())
    best = runs.parameters[learned.best[: SEEDS * config.replicates]]
    seeds = np.unique(space.to_unit(best[space.supports(best)]), axis=0).clip(1e-12, 1 - 1e-12)
    inherited = () if config.waves.revise else previous.fits
    found = Survey(space, inherited, seeds, study.rng(number, "region")).of(learned.fit)

    fit, cloud, own = found.fit, found.cloud, runs[evidence.fresh]
    values, new_matches = space.from_unit(cloud.unit), learned.matching & evidence.fresh
    diagnosis, cure = [], None
    if found.failing and not cloud.volume:
        diagnosis = ["Runs fail everywhere that is not ruled out; see why with `hmwave export`."]
    elif not learned.matching.any():
        diagnosis = out_of_reach(config, evidence, fit, space.features(values), not cloud.volume)
        cure = None if cloud.volume else remedy(config, number, evidence)
    summary = Summary(
        wave=number,
        runs=len(own),
        failed=int(np.sum(own.status == FAILED)),
        matches=int(new_matches.sum()),
        nroy_fraction=cloud.volume,
        nroy_fraction_sd=cloud.volume_sd,
        readmitted=float(1 - previous.within(values).mean()) if cloud.volume else 0.0,
        cutoff=float(fit.criterion.cutoff),
        precision=found.precision,
        lost=found.lost,
        failing_fraction=found.failing,
        cutting=_cutting(evidence, fit),
        notes=[*fit.notes, *_notes(study, evidence, own)],
        diagnosis=diagnosis or strained_targets(config, evidence.targets, runs.outputs),
        missed_matches=int(np.sum(~previous.within(runs.parameters[new_matches]))),
    )
    if cure:
        summary["remedy"], summary["remedy_run"] = cure.discrepancies, int(runs.run_id[cure.row])
        summary["diagnosis"] += closest_miss(config, evidence, cure, summary["remedy_run"])
    return Wave(
        summary, fit, cloud, runs.run_id[learned.matching], tuple(map(vars, learned.checks))
    )


def _notes(study: Study, evidence: Evidence, own: Runs) -> Iterator[str]:
    beyond: Array = study.config.targets(1).matched & ~evidence.targets.matched
    if beyond.any():
        names = listing(np.array(evidence.names)[beyond].tolist())
        yield f"Past the end of every run, so ruling nothing out: {names}."
    if len(failed := own[own.status == FAILED]):
        yield first_failure(failed)


def _cutting(evidence: Evidence, fit: Fit) -> dict[str, float]:
    shares = (fit.each(evidence.focus[::4]) > fit.criterion.cutoff).mean(axis=0)
    order = np.argsort(-shares, kind="stable")[:MOST_CUTTERS]
    return {evidence.names[column]: float(shares[column]) for column in order if shares[column]}

"""A methods paragraph. Each sentence is written from the run file, and only if it applies."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from hmwave.design.choosing import later_design
from hmwave.errors import counted
from hmwave.report.sections.inference import METHODS, stored_posterior
from hmwave.report.sections.validation import methods as checks
from hmwave.report.view import View
from hmwave.report.words import number, series
from hmwave.summary import share

FIRST_DESIGNS = {"latin_hypercube": "a Latin hypercube", "sobol": "a Sobol sequence"}
KERNELS = {
    "rational_quadratic": "rational quadratic",
    "matern": "Mat\N{LATIN SMALL LETTER E WITH ACUTE}rn 5/2",
    "squared_exponential": "squared exponential",
}


def methods(view: View, version: str) -> str:
    parts = (_problem(view, version), _design(view), _judging(view), _result(view))
    return " ".join(sentence for part in parts for sentence in part)


def _problem(view: View, version: str) -> Iterator[str]:
    space, matched = view.space, int(view.targets.matched.sum())
    against = f" against {counted(matched, 'target')}" * bool(matched)
    yield (
        f"We history matched {counted(space.size, 'parameter')}{against} with hmwave {version} "
        f"(seed {view.config.seed})."
    )
    given = (view.config.parameters[name].model_dump(exclude_none=True) for name in space.names)
    names = {"choice": "categorical", "integer": "uniform integer"}
    kinds = Counter(names.get(k := next(iter(own)), k.replace("_", "-")) for own in given)
    listed = series(
        f"{kind} ({count})" if len(kinds) > 1 else kind for kind, count in kinds.items()
    )
    rules = f", subject to {counted(len(space.constraints), 'constraint')}" * bool(
        space.constraints
    )
    yield f"The {'prior was' if space.size == 1 else 'priors were'} {listed}{rules}."


def _design(view: View) -> Iterator[str]:
    runs, waves, points = view.runs, view.config.waves, view.distinct_points
    at = f" at {counted(points, 'design point')}" * (points < len(runs))
    failed = f", of which {view.failed.sum():,} failed or were incomplete" * bool(view.failed.any())
    used = counted(len(runs), "simulator run")
    yield f"In {counted(view.number, 'wave')} we used {used}{at}{failed}."
    # Imported runs have no time, and nothing says how their points were chosen.
    imported = np.isnan(runs.seconds) & ~view.failed
    if imported.any():
        which = "All" if imported.sum() == np.sum(~view.failed) else f"Of these, {imported.sum():,}"
        yield f"{which} were made outside hmwave and imported."
    if not imported[runs.wave == 1].any() and waves.first_design in FIRST_DESIGNS:
        yield f"The first design was {FIRST_DESIGNS[waves.first_design]} over the prior."
    if view.number > 1 and not imported[runs.wave > 1].any():
        yield f"Later points were chosen {later_design(waves.design, view.fit.criterion).words}."
    if view.number > 1 and waves.replication == "adaptive":
        yield "Later waves shared their runs between new points and more replicates of old ones."


def _judging(view: View) -> Iterator[str]:
    config, rank = view.config, view.targets.rank
    kernel = KERNELS[config.emulator.kernel]
    if not view.emulated:
        yield "There were too few runs to fit emulators."
        return
    yield (
        f"The emulators were Gaussian processes with a {kernel} kernel, blended with small neural "
        "networks where those helped, and their variances were calibrated on held-out runs."
    )
    if tested := [check.method for check in checks(view)]:
        yield f"They were validated by {series(tested)} checks."
    realisation = view.noisy and config.criterion.match == "realisation"
    variances = ["the emulator", "the observation"]
    variances += ["the model discrepancy"] * bool(view.discrepancy.any())
    variances += ["the simulator's stochastic variation"] * realisation
    place = {1: "largest", 2: "second largest", 3: "third largest"}.get(rank, f"rank-{rank}")
    rule = view.fit.criterion.sentence
    yield rule.format(variances=series(variances), rank=place, cutoff=number(view.cutoff))
    if len(cutoffs := dict.fromkeys(number(s["cutoff"]) for s in view.summaries)) > 1:
        yield f"Over the waves, that cutoff was {series(cutoffs, 20)} in turn."
    if view.by_output and any(getattr(own, "range", None) for own in config.outputs.values()):
        yield "A target given as a range was met by any value within it."
    if view.by_output and not view.discrepancy.any():
        yield "No separate allowance was made for model discrepancy."
    if view.fit.criterion.trims:
        yield (
            "Of the points that passed, those with the least joint probability of meeting every "
            "target were also ruled out."
        )
    if view.fit.failures:
        yield "Points at which a classifier was sure that runs fail were left out."
    if view.fit.notes:
        yield "The notes below give particulars."
    if view.number > 1 and config.waves.revise:
        yield (
            "After each wave the emulators were fitted afresh and the whole prior was judged "
            "again, so that an earlier cut could be undone."
        )
    elif view.number > 1:
        yield "The waves were nested: a point had to pass the emulators of every wave."


def _result(view: View) -> Iterator[str]:
    volume, error = view.summary["nroy_fraction"], view.summary["nroy_fraction_sd"]
    if view.empty:
        yield "A search by subset simulation found no point that was not ruled out."
    else:
        yield (
            f"By Monte Carlo sampling of the emulators, the region that was not ruled out holds "
            f"{share(volume)} of the prior mass (relative sampling error {error / volume:.0%})."
        )
    if found := stored_posterior(view):
        learned = series(own.output for own in found.discrepancies)
        yield (
            f"We made {len(found.values):,} posterior draws "
            f"{METHODS.get(found.method, found.method)} (effective sample size at least "
            f"{found.ess.min():,.0f}{'' if found.converged else '; not converged'})."
        )
        if learned:
            yield f"A Gaussian process discrepancy for {learned} was learned with the parameters."

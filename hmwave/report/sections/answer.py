"""The opening: what is left, the range of each parameter, the best runs, and what to do next."""

import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np

from hmwave.errors import counted
from hmwave.report.content import Bar, Block, Facts, Findings, Section, Table, Text
from hmwave.report.sections.trust import trust
from hmwave.report.view import View
from hmwave.report.words import digits_for, interval, label, number, percent, series, value_text
from hmwave.summary import share

BEST_RUNS = 5


def answer(view: View) -> Section:
    status, summary, findings = view.study.status(), view.summary, trust(view)
    ranges = {} if view.empty else _ranges(view)
    blocks: list[Block] = [Text(_lead(view, status), lead=True), _facts(view)]
    if summary["diagnosis"]:
        title = "Why nothing matches" if view.empty else "Why no run has matched yet"
        blocks.append(Findings(title, [(False, line) for line in summary["diagnosis"]]))
    blocks.append(Findings("Can it be trusted?", findings))
    blocks.append(Findings("What to do next", [(None, step) for step in _steps(view, status)]))
    blocks += [_range_table(view, ranges)] if ranges else []
    blocks += [_best_table(view)] if len(view.best) else []
    numbers = {key: status[key] for key in ("state", "reason", "runs", "failed", "pending")} | {
        "wave": view.number,
        "matches": view.matching.sum(),
        "nroy_fraction": summary["nroy_fraction"],
        "nroy_fraction_sd": summary["nroy_fraction_sd"],
        "cutoff": view.cutoff,
        "trust": [{"good": good, "text": text} for good, text in findings],
        "ranges": ranges,
        "best_runs": [_run_numbers(view, row) for row in view.best[:BEST_RUNS]],
    }
    return Section("answer", "The answer", blocks, numbers)


def _lead(view: View, status: dict[str, Any]) -> str:
    after = f"After {counted(view.number, 'wave')} and {counted(len(view.runs), 'simulator run')}"
    if view.empty:
        return (
            f"{after}, no parameters were found at which the simulator can match all the targets, "
            f"at an implausibility cutoff of {number(view.cutoff)}."
        )
    volume, matches = view.summary["nroy_fraction"], int(view.matching.sum())
    odds = (
        f", or about 1 part in {float(f'{1 / volume:.2g}'):,.0f}" if 1e-12 < volume < 0.02 else ""
    )
    left = f"{share(volume)} of the prior is still plausible{odds}"
    found = f"Of the runs, {matches:,} matched" if matches else "No run has matched yet"
    ending = {
        "converged": f"The study has converged: {status['reason']}.",
        "exhausted": f"The study stopped before it converged: {status['reason']}.",
    }.get(status["state"], "The study is not finished.")
    return f"{after}, {'nothing is ruled out' if volume == 1 else left}. {found}. {ending}"


def _facts(view: View) -> Facts:
    summary, failed = view.summary, int(view.failed.sum())
    volume, error = summary["nroy_fraction"], summary["nroy_fraction_sd"]
    runs = f"simulator runs, of which {failed:,} failed" if failed else "simulator runs"
    counts = [(f"{len(view.runs):,}", runs), (f"{view.matching.sum():,}", "of them match")]
    if view.empty:
        least = number(float(view.sample().implausibility.min()))
        return Facts(
            [
                ("None", "of the prior was found plausible"),
                *counts,
                (least, "is the least implausibility found"),
            ]
        )
    left = f"of the prior is not ruled out, with a relative error of {error / volume:.0%}"
    precision = percent(summary["precision"]), "of that region is expected to match if it is run"
    return Facts([(share(volume), left), precision, *counts])


def _steps(view: View, status: dict[str, Any]) -> Iterator[str]:
    run, state = shlex.quote(view.study.path.name), status["state"]
    if view.number < view.waves_run:
        yield f"This is the study as of wave {view.number} of {view.waves_run}."
        yield f"For where it stands now: `hmwave report {run}`"
        return
    if state == "empty":
        yield (
            "Check the targets, their units and the priors. If the simulator is known to be "
            f"imperfect, give the outputs a `discrepancy`. Then `hmwave update {run}` judges "
            "the stored runs again, without simulating."
        )
        yield f"To test this finding with more runs: `hmwave run-wave {run}`"
    elif state == "waiting" and not status["has_simulator"]:
        yield (
            f"Make the {counted(status['pending'], 'pending run')} that "
            f"`hmwave export {run} --pending` lists, then `hmwave import {run} RESULTS.csv`"
        )
    elif state == "exhausted":
        yield f"To go on past the budget: `hmwave run-wave {run}`"
    elif state != "converged":
        reason = status["reason"][0].upper() + status["reason"][1:]
        yield f"{reason}: `hmwave run-wave {run}{' --until-done' * status['has_simulator']}`"
    if view.failed.any():
        yield f"If the cause of the failed runs can be mended: `hmwave retry {run}`"
    if view.matching.any():
        yield f"List the runs that match: `hmwave export {run} --matching`"
    if state in ("converged", "exhausted"):
        yield f"Draw plausible parameter sets: `hmwave sample {run} -n 1000`"
        yield f"For a posterior and predictions: `hmwave calibrate {run}`, `hmwave forecast {run}`"


def _ranges(view: View) -> dict[str, dict[str, Any]]:
    """The ends come from every point known to be inside, since a sample alone falls short."""
    seen = view.projection
    known = np.vstack(
        [seen.where[seen.least <= view.cutoff], view.runs.parameters[view.best[:2000]]]
    )
    known = np.vstack([view.values, known[view.region.contains(known)]])
    ranges: dict[str, dict[str, Any]] = {}
    for column, (name, prior) in enumerate(view.space.priors.items()):
        values = view.values[:, column]
        if prior.choices:
            shares = np.bincount(values.astype(int), minlength=len(prior.choices)) / len(values)
            left = np.unique(known[:, column]).astype(int)
            ranges[name] = {"choices": {str(prior.choices[i]): shares[i] for i in left}}
        else:
            middle = np.quantile(values, [0.05, 0.5, 0.95], method="nearest")
            ends = known[:, column].min(), *middle, known[:, column].max()
            ranges[name] = dict(zip(("low", "q05", "median", "q95", "high"), ends, strict=True))
    return ranges


def _range_table(view: View, ranges: dict[str, dict[str, Any]]) -> Table:
    rows: list[list[str | Bar]] = []
    box, pressed = 1.0, []
    for ruler, (name, own) in zip(view.rulers, ranges.items(), strict=True):
        prior = view.space.priors[name]
        if prior.choices:
            left = sorted(own["choices"].items(), key=lambda item: -item[1])
            text = series((f"{label(choice)} ({percent(part)})" for choice, part in left), 3)
            rows.append([name, counted(len(prior.choices), "choice"), text, "", "", ""])
            box *= len(left) / len(prior.choices)
            continue
        low, q05, median, q95, high = own.values()
        places = np.clip(ruler([low, high, q05, q95]), 0, 1).tolist()
        digits = digits_for(median, (q95 - q05) / 10)
        rows.append([
            name, _prior_text(view, name), interval(low, high), interval(q05, q95),
            number(median, digits), Bar((places[0], places[1]), (places[2], places[3])),
        ])  # fmt: skip
        box *= np.ptp(prior.to_unit(np.array([low, high]) + 0.5 * prior.whole * np.array([-1, 1])))
        middle = float(ruler(median))
        if min(middle, 1 - middle) < 0.1 and prior.family == "uniform":
            pressed.append(name)
    caption = (
        "The bar shows the range and its central 90% within the prior's, on the prior's scale."
    )
    if view.space.size > 1 and (filled := view.cloud.volume / max(box, 1e-300)) < 0.8:
        caption += (
            f" Do not combine these ranges freely: the region fills only {share(filled)} of the "
            "box that they span."
        )
    if pressed:
        caption += (
            f" The region presses against a bound of {series(pressed)}, which may be too tight."
        )
    header = ["Parameter", "Prior", "Not ruled out", "Central 90%", "Median", "Within the prior"]
    return Table("The plausible range of each parameter", header, rows, caption, words=3)


def _prior_text(view: View, name: str) -> str:
    prior, given = view.space.priors[name], view.config.parameters[name]
    kind, arguments = next(iter(given.model_dump(exclude_none=True).items()))
    if isinstance(arguments, dict):
        numbers = ", ".join(number(v) for v in arguments.values() if not isinstance(v, tuple))
        cut = "" if given.min is given.max is None else f", {interval(prior.low, prior.high)}"
        return f"{kind.replace('_', '-')} ({numbers}){cut}"
    scale = {"uniform": "", "log_uniform": ", log"}.get(kind, f", {kind}")
    return interval(prior.low, prior.high) + scale


def _run_numbers(view: View, row: int) -> dict[str, Any]:
    runs = view.runs[row : row + 1]
    found = {"run_id": runs.run_id[0], "wave": runs.wave[0], "matches": view.matching[row]}
    if view.direct:
        worst = np.nan_to_num(view.targets.misses(runs.outputs)[0], nan=np.inf).argmax()
        found |= {"implausibility": view.misfit[row], "worst_output": view.names[worst]}
    else:
        found["implausibility"] = view.implausibility(runs.parameters)[0]
    columns = view.space.columns(runs.parameters)
    return found | {"parameters": {name: columns[name][0] for name in view.space.names}}


def _best_table(view: View) -> Table:
    runs = [_run_numbers(view, row) for row in view.best[:BEST_RUNS]]
    rows = [
        ["Matches", *("yes" if run["matches"] else "no" for run in runs)],
        ["Implausibility", *(number(run["implausibility"]) for run in runs)],
    ]
    if view.direct:
        rows.append(["Worst output", *(label(run["worst_output"], 16) for run in runs)])
    for name in view.space.names:
        rows.append([name, *(value_text(run["parameters"][name]) for run in runs)])
    caption = (
        "A run's implausibility is the distance of its outputs from their targets, in standard "
        f"deviations; it matches at {number(view.cutoff)} or less."
        if view.direct
        else "One run for each design point, in order of the emulated likelihood. The "
        "implausibility is the emulators' for that point."
    )
    header = ["", *(f"Run {run['run_id']}" for run in runs)]
    return Table("The best runs", header, rows, caption + " Values are rounded to five digits.")

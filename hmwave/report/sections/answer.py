"""The opening: what is left, the range of each parameter, the best runs, and what to do next."""

import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np

from hmwave.errors import counted
from hmwave.report.content import Block, Facts, Findings, Section, Table, Text
from hmwave.report.sections.ranges import range_table, ranges
from hmwave.report.sections.trust import trust
from hmwave.report.view import View
from hmwave.report.words import label, number, percent, value_text
from hmwave.summary import share

BEST_RUNS = 5


def answer(view: View) -> Section:
    status, summary, findings = view.study.status(), view.summary, trust(view)
    spans = {} if view.empty else ranges(view)
    blocks: list[Block] = [Text(_lead(view, status), lead=True), _facts(view)]
    if summary["diagnosis"]:
        title = "Why nothing matches" if view.empty else "Why no run has matched yet"
        blocks.append(Findings(title, [(None, line) for line in summary["diagnosis"]]))
    blocks.append(Findings("Can it be trusted?", findings))
    blocks.append(Findings("What to do next", [(None, step) for step in _steps(view, status)]))
    blocks += [range_table(view, spans)] if spans else []
    blocks += [_best_table(view)] if len(view.best) else []
    numbers = {key: status[key] for key in ("state", "reason", "runs", "failed", "pending")} | {
        "wave": view.number,
        "matches": view.matching.sum(),
        "nroy_fraction": summary["nroy_fraction"],
        "nroy_fraction_sd": summary["nroy_fraction_sd"],
        "cutoff": view.cutoff,
        "trust": [{"good": good, "text": text} for good, text in findings],
        "ranges": spans,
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
    found = f"Of the {view.unit}s, {matches:,} matched" if matches else "No run has matched yet"
    ending = {
        "converged": f"The study has converged: {status['reason']}.",
        "stalled": f"The study has stalled: {status['reason']}.",
        "exhausted": f"The study stopped before it converged: {status['reason']}.",
    }.get(status["state"], "The study is not finished.")
    return f"{after}, {'nothing is ruled out' if volume == 1 else left}. {found}. {ending}"


def _facts(view: View) -> Facts:
    summary, failed = view.summary, int(view.failed.sum())
    runs = f"simulator runs, of which {failed:,} failed" if failed else "simulator runs"
    counts = [
        (f"{len(view.runs):,}", runs),
        (
            f"{view.matching.sum():,}",
            f"{view.unit}s that match",
        ),
    ]
    if view.empty:
        least = number(float(view.sample().implausibility.min()))
        return Facts(
            [
                ("None", "of the prior was found plausible"),
                *counts,
                (least, "is the least implausibility found"),
            ]
        )
    expected = percent(summary["precision"]) if view.emulated else "An unknown share"
    meaning = "to be truly plausible" if view.noisy else "to match if it is run"
    precision = (
        expected,
        f"of that region is expected {meaning if view.fit.criterion.by_run else 'to pass'}",
    )
    return Facts(
        [(share(summary["nroy_fraction"]), "of the prior is not ruled out"), precision, *counts]
    )


def _steps(view: View, status: dict[str, Any]) -> Iterator[str]:
    run, state = shlex.quote(view.study.path.name), status["state"]
    if view.number < view.waves_run:
        yield f"This is the study as of wave {view.number} of {view.waves_run}."
        yield f"For where it stands now: `hmwave report {run}`"
        return
    if state == "empty" and view.summary["failing_fraction"]:
        yield f"Mend the simulator where it fails. For the causes: `hmwave export {run} --messages`"
    elif state == "empty":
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
    elif state == "stalled":
        yield f"To go on, with a larger wave: `hmwave run-wave {run} --runs N`"
    elif state != "converged":
        reason = status["reason"][0].upper() + status["reason"][1:]
        yield f"{reason}: `hmwave run-wave {run}{' --until-done' * status['has_simulator']}`"
    if status["failed"]:
        yield f"If the cause of the failed runs can be mended: `hmwave retry {run}`"
    if view.matching.any():
        yield f"List the runs that match: `hmwave export {run} --matching`"
    if state in ("converged", "stalled", "exhausted"):
        yield f"Draw plausible parameter sets: `hmwave sample {run} -n 1000`"
        yield f"For a posterior and predictions: `hmwave calibrate {run}`, `hmwave forecast {run}`"


def _run_numbers(view: View, row: int) -> dict[str, Any]:
    runs = view.runs[row : row + 1]
    found = {"run_id": runs.run_id[0], "wave": runs.wave[0], "matches": view.matching[row]}
    if view.direct:
        worst = np.nan_to_num(view.targets.misses(runs.outputs)[0], nan=np.inf).argmax()
        found |= {"implausibility": view.misfit[row], "worst_output": view.names[worst]}
    else:
        name, (merit,) = view.merit(np.array([row]))
        found |= {"implausibility": view.implausibility(runs.parameters)[0], "merit": {name: merit}}
    columns = view.space.columns(runs.parameters)
    return found | {"parameters": {name: columns[name][0] for name in view.space.names}}


def _best_table(view: View) -> Table:
    runs = [_run_numbers(view, row) for row in view.best[:BEST_RUNS]]
    rows = [
        ["Matches", *("yes" if run["matches"] else "no" for run in runs)],
        ["Implausibility", *(number(run["implausibility"]) for run in runs)],
    ]
    if view.direct and len(view.names) > 1:
        rows.append(["Worst output", *(label(run["worst_output"], 16) for run in runs)])
    for name in runs[0].get("merit", ()):
        rows.append([name, *(number(run["merit"][name], 4) for run in runs)])
    for name in view.space.names:
        rows.append([name, *(value_text(run["parameters"][name]) for run in runs)])
    caption = (
        "A run's implausibility is the distance of its outputs from their targets, in standard "
        f"deviations; it matches at {number(view.cutoff)} or less."
        if view.direct
        else "Ranked by the third row. Implausibility is as emulated."
    )
    header = ["", *(f"Run {run['run_id']}" for run in runs)]
    return Table("The best runs", header, rows, caption + " Values are rounded to five digits.")

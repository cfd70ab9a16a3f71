"""A wave's figures, and how they read in words. `status` imports this, so it stays light."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any, NotRequired, TypedDict

from hmwave.errors import counted, listing


class Summary(TypedDict):
    wave: int
    runs: int  # finished in this wave, like the next two
    failed: int
    matches: int
    nroy_fraction: float
    nroy_fraction_sd: float
    readmitted: float
    cutoff: float
    precision: float  # the share of the region that is expected to match
    lost: float  # the share of all matches that is expected to lie outside it
    failing_fraction: float  # prior mass left out because runs fail there, though not ruled out
    cutting: dict[str, float]  # the share of the previous region that each output rules out
    notes: list[str]
    diagnosis: list[str]  # why nothing, or perhaps nothing, can match
    missed_matches: NotRequired[int]  # new matching runs that the previous wave had ruled out
    remedy: NotRequired[dict[str, float]]  # of an empty region: a discrepancy for some outputs ...
    remedy_run: NotRequired[int]  # ... under which this run matches


def share(fraction: float) -> str:
    return f"{100 * fraction:.3g}%" if fraction >= 1e-4 or not fraction else f"{fraction:.2g}"


def describe(wave: Summary) -> Iterator[str]:
    """A few sentences on a finished wave."""
    failed = f", {wave['failed']} failed" if wave["failed"] else ""
    yield f"Wave {wave['wave']}: {counted(wave['runs'], 'run')}, {wave['matches']} matched{failed}."
    if volume := wave["nroy_fraction"]:
        yield f"Not ruled out: {share(volume)} of the prior, at a cutoff of {wave['cutoff']:.3g}."
        yield (
            f"Estimated: {wave['precision']:.0%} of that region matches, "
            f"and {wave['lost']:.1%} of all matches lie outside it."
        )
    else:
        yield f"No NROY point was found at a cutoff of {wave['cutoff']:.3g}."
    if wave["readmitted"] >= 0.005:
        yield f"Readmitted: the previous wave had ruled out {wave['readmitted']:.0%} of it."
    if missed := wave.get("missed_matches"):
        yield f"Audit: the previous wave had ruled out {missed} of the new matching runs."
    if wave["failing_fraction"]:
        failing = share(wave["failing_fraction"])
        yield f"Left out only because runs fail there: {failing} of the prior."
    if wave["cutting"]:
        cuts = (f"{name} ({part:.0%})" for name, part in wave["cutting"].items())
        yield f"Outputs that cut most: {listing(cuts, 4)}."
    yield from wave["notes"]
    yield from wave["diagnosis"]


def next_step(status: Mapping[str, Any], run: str) -> str:
    """What to do, for the run file named `run`."""
    state, reason = status["state"], status["reason"]
    run = shlex.quote(run)
    if state == "waiting" and not status["has_simulator"]:
        step = (
            f"hmwave export {run} --pending -o design.csv; run those; "
            f"then: hmwave import {run} RESULTS.csv\n"
            f"Or, to go on without them: hmwave cancel {run} --drop"
        )
    elif state == "empty":
        step = (
            f"edit the config, then: hmwave update {run}; or test this with: hmwave run-wave {run}"
        )
    elif state == "exhausted":
        step = f"hmwave report {run}; or go on, past the budget, with: hmwave run-wave {run}"
    elif state == "stalled":
        step = f"hmwave report {run}; or go on, with larger waves: hmwave run-wave {run} --runs N"
    elif state == "converged":
        step = f"hmwave report {run}"
    else:
        step = f"hmwave run-wave {run}"
    return f"{state.capitalize()}: {reason}.\nNext: {step}"

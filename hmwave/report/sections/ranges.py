"""The plausible range of each parameter, in its own units."""

from typing import Any

import numpy as np

from hmwave.arrays import Array
from hmwave.errors import counted
from hmwave.report.content import Bar, Table
from hmwave.report.rulers import Ruler
from hmwave.report.view import View
from hmwave.report.words import digits_for, interval, label, number, percent, series
from hmwave.summary import share

GAP, LEAST_PIECE = 0.03, 0.02  # a gap's share of the range; the region's share on each side of it
PRESSED = 0.1  # a median this near a bound, as a share of the prior's range, is remarked on


def ranges(view: View) -> dict[str, dict[str, Any]]:
    """The ends come from every point known to be inside, since a sample alone falls short."""
    seen, runs = view.projection, view.runs.parameters[view.best[:2000]]
    known = np.vstack([seen.where[seen.least <= view.cutoff], runs])
    known = np.unique(known, axis=0)
    known = np.vstack([view.values, known[view.region.contains(known)]])
    found: dict[str, dict[str, Any]] = {}
    for column, (name, prior) in enumerate(view.space.priors.items()):
        values, own = view.values[:, column], np.unique(known[:, column])
        if prior.choices:
            shares = {str(prior.choices[int(i)]): np.mean(values == i) for i in own}
            found[name] = {"choices": shares}
        else:
            q05, median, q95 = np.quantile(values, [0.05, 0.5, 0.95], method="nearest")
            found[name] = {"low": own[0], "q05": q05, "median": median, "q95": q95, "high": own[-1]}
            found[name]["pieces"] = _pieces(view.rulers[column], own, values)
    return found


def _pieces(ruler: Ruler, known: Array, values: Array) -> list[tuple[float, float]]:
    """The sorted `known` values, split at gaps that are too wide and too central to be chance."""
    places = ruler(known)
    wide = (np.diff(places) > GAP * np.ptp(places)) & (np.diff(known) > ruler.whole)
    below = np.searchsorted(np.sort(values), known[:-1], side="right") / len(values)
    gaps = np.flatnonzero(wide & (np.minimum(below, 1 - below) > LEAST_PIECE))
    return [(piece[0], piece[-1]) for piece in np.split(known, gaps + 1)]


def choices_text(shares: dict[str, float]) -> str:
    ranked = sorted(shares, key=lambda choice: -shares[choice])
    return series((f"{label(choice)} ({percent(shares[choice])})" for choice in ranked), 4)


def _prior_text(view: View, name: str) -> str:
    prior, given = view.space.priors[name], view.config.parameters[name]
    kind, arguments = next(iter(given.model_dump(exclude_none=True).items()))
    if prior.choices:
        return counted(len(prior.choices), "choice")
    if isinstance(arguments, dict):
        numbers = ", ".join(f"{k} {number(v)}" for k, v in arguments.items() if k != "range")
        bounded = kind == "beta" or (given.min, given.max) != (None, None)
        return (
            f"{kind.replace('_', '-')} ({numbers})"
            + f", {interval(prior.low, prior.high)}" * bounded
        )
    return interval(prior.low, prior.high) + {"uniform": "", "log_uniform": ", log"}.get(
        kind, f", {kind}"
    )


def _cells(ruler: Ruler, own: dict[str, Any]) -> list[str | Bar]:
    if "choices" in own:
        return [choices_text(own["choices"]), "", "", ""]
    pad, middle = np.array([-0.5, 0.5]) * ruler.whole, (own["q05"], own["q95"])
    outer = np.clip(ruler(np.array(own["pieces"]) + pad), 0, 1)
    inner = np.clip(outer, *ruler(middle + pad))
    return [
        series((interval(*piece) for piece in own["pieces"]), 6),
        interval(*middle),
        number(own["median"], digits_for(own["median"], (middle[1] - middle[0]) / 10)),
        Bar(outer.tolist(), inner[inner[:, 1] > inner[:, 0]].tolist()),
    ]


def _cautions(view: View, found: dict[str, dict[str, Any]]) -> str:
    box, pressed = 1.0, []
    for ruler, (name, own) in zip(view.rulers, found.items(), strict=True):
        prior = view.space.priors[name]
        if prior.choices:
            box *= len(own["choices"]) / len(prior.choices)
            continue
        ends = np.array(own["pieces"]) + np.array([-0.5, 0.5]) * prior.whole
        box *= np.diff(prior.to_unit(ends.ravel()))[::2].sum()
        if prior.family == "uniform" and abs(ruler(own["median"]) - 0.5) > 0.5 - PRESSED:
            pressed.append(name)
    text = ""
    if view.space.size > 1 and (filled := view.cloud.volume / max(box, 1e-300)) < 0.8:
        text += (
            " Do not combine these ranges freely: the region fills only "
            f"{share(float(f'{filled:.2g}'))} of the box that they span."
        )
    if pressed:
        text += f" It presses against a bound of {series(pressed)}, which may be too tight."
    return text


def range_table(view: View, found: dict[str, dict[str, Any]]) -> Table:
    rows = [
        [name, _prior_text(view, name), *_cells(ruler, own)]
        for ruler, (name, own) in zip(view.rulers, found.items(), strict=True)
    ]
    caption = "A bar shows the range, and its central 90%, within the prior's." + _cautions(
        view, found
    )
    header = ["Parameter", "Prior", "Not ruled out", "Central 90%", "Median", "Within the prior"]
    return Table("The plausible range of each parameter", header, rows, caption, words=3)

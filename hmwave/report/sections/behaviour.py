"""What the emulators say about the simulator: what drives each output, and how sure they are."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hmwave.arrays import Array
from hmwave.inference import stored
from hmwave.inference.sensitivity import ACTIVE, analyse
from hmwave.report.content import Block, Plot, Section
from hmwave.report.rulers import SHARE, Ruler
from hmwave.report.sections.marks import TARGET, mark_target, which_outputs
from hmwave.report.sections.surfaces import slices
from hmwave.report.sheet import lattice, rows_sheet, swatch
from hmwave.report.style import BLUE, BLUES, GOLD, GREY, INK, SKY
from hmwave.report.view import View

ROWS, COLUMNS = 30, 40
SOURCES = {
    "Observation error": GREY,
    "Model discrepancy": GOLD,
    "Stochastic variation": SKY,
    "Emulator error": BLUE,
}


def behaviour(view: View) -> Section | None:
    emulated = np.isfinite(view.prediction.mean.sum(axis=0))
    columns = [column for column in view.outputs(ROWS) if emulated[column]]
    if not columns:
        return None
    found = _sensitivity(view, columns)
    numbers: dict[str, Any] = {"sensitivity": asdict(found)}
    rows = [found.outputs.tolist().index(view.names[column]) for column in columns]
    leading = [c for c in view.outputs(4)[:8] if c in columns] or columns[:4]
    own = [rows[columns.index(column)] for column in leading]
    blocks: list[Block] = [_indices(view, found, rows, columns)] if view.space.size > 1 else []
    if view.space.size > 1:
        blocks.append(_effects(view, found, own, leading))
    blocks.append(slices(view, leading, found.total[own]))
    blocks += _variances(view, columns, numbers)
    return Section("emulators", "What drives the outputs", blocks, numbers)


def _sensitivity(view: View, columns: list[int]) -> stored.Sensitivity:
    found = stored.sensitivity(view.study) if view.number == view.waves_run else None
    if found and {view.names[column] for column in columns} <= set(found.outputs.tolist()):
        return found
    return analyse(view.study, quick=True, columns=np.array(columns))


def _indices(view: View, found: stored.Sensitivity, rows: list[int], columns: list[int]) -> Plot:
    shown = np.sort(np.argsort(-found.total[rows].max(axis=0), kind="stable")[:COLUMNS])
    total, first = (a[rows][:, shown] for a in (found.total, found.first))
    names = found.parameters[shown].tolist()
    numbered = len(shown) <= 12
    sheet, y, (left, top, width, height) = rows_sheet(
        found.outputs[rows].tolist(), 0.45 + 0.04 * min(max(map(len, names)), 22), 0.05
    )
    used = min(width - 0.2, 0.8 * len(shown))
    tile = sheet.tile((left + (width - used) / 2, top, used, height), Ruler.listing(names), y)
    tile.image(total.T[:, ::-1], BLUES)
    tile.frame(boxed=True, slant=max(map(len, names)) * 0.065 > used / len(names))
    for row, column in np.argwhere(total >= ACTIVE):
        colour = "white" if total[row, column] > 0.5 else INK
        if numbered:
            whole, alone = 100 * total[row, column], 100 * first[row, column]
            text = f"{whole:.0f} ({min(alone, whole):.0f})"
            tile.text(column, row, text, color=colour)
    if not numbered:
        for colour, dark in ((INK, False), ("white", True)):
            down, across = np.nonzero((total >= ACTIVE) & ((total > 0.5) == dark))
            tile.points(across, down, colour)
    scale = replace(SHARE, name="Total Sobol index")
    sheet.colour_bar((left + width / 2 - 1.15, sheet.height - 0.48, 2.3, 0.1), BLUES, scale)
    marked = (
        "Numbers are per cent, with the first-order index in brackets. They" if numbered else "Dots"
    )
    caption = (
        "The share of each output's variance over the prior that a parameter causes, interactions "
        f"included, by the emulators' means. {marked} mark the active inputs, whose share is at "
        f"least {ACTIVE:.0%}. {which_outputs(view, columns)}"
    )
    return Plot("sensitivity", "Sensitivity and active inputs", caption, sheet.figure)


def _effects(view: View, found: stored.Sensitivity, rows: list[int], columns: list[int]) -> Plot:
    ranked = np.argsort(-found.total[rows].sum(axis=0), kind="stable")
    across = view.chosen_parameters[:10] or sorted(ranked[:6].tolist())
    down = [
        Ruler.over(
            np.append(found.effects[row], [view.bands.low[c], view.bands.high[c]]),
            view.names[c],
        )
        for row, c in zip(rows, columns, strict=True)
    ]
    sheet, tiles = lattice([view.rulers[i] for i in across], down, [TARGET])
    for (row, column), tile in tiles.items():
        mark_target(view, tile, columns[row])
        x, y = found.grid[across[column]], found.effects[rows[row], across[column]]
        if tile.x.labels:
            tile.points(x, y, BLUE, ms=4)
        else:
            tile.lines(*_smoothed(x, y, tile.x), BLUE)
    caption = (
        "An output's mean at each value of a parameter, the others varying over their priors. "
    )
    if len(across) < view.space.size and not view.chosen_parameters:
        caption += f"Shown: the {len(across)} parameters with most effect on these outputs."
    return Plot("main-effects", "Main effects", caption, sheet.figure)


def _smoothed(x: Array, y: Array, ruler: Ruler) -> tuple[Array, Array]:
    """A running mean of both, which calms the sampling noise and leaves straight lines straight."""
    if ruler.whole or np.isfinite(x).sum() < 12:
        return x, y
    weights = np.array([1, 2, 3, 2, 1]) / 9
    return ruler.at(np.convolve(ruler(x), weights, "valid")), np.convolve(y, weights, "valid")


def stacked(names: list[str], parts: Array, sources: dict[str, str]) -> Figure:
    """A figure of shares. `parts` is (sources, names); a source that is nowhere is left out."""
    shares = parts / parts.sum(axis=0)
    present = [
        (text, colour, own)
        for (text, colour), own in zip(sources.items(), shares, strict=True)
        if np.any(own > 1e-9)
    ]
    sheet, y, box = rows_sheet(names, top=0.05, key=[swatch(text, c) for text, c, _ in present])
    tile, rows, start = (
        sheet.tile(box, replace(SHARE, name="Share of the variance"), y),
        np.arange(len(names)),
        0,
    )
    for _, colour, own in present:
        tile.boxes(
            start, start + own, rows - 0.38, rows + 0.38, colour, edgecolors="white", linewidths=0.5
        )
        start = start + own
    tile.frame()
    return sheet.figure


def _variances(view: View, columns: list[int], numbers: dict[str, Any]) -> list[Block]:
    whole, discrepancy = (
        np.minimum(view.targets.below, view.targets.above) ** 2,
        view.discrepancy**2,
    )
    noise, error = view.noise, np.median(view.prediction.variance, axis=0)
    parts = np.array([np.maximum(whole - discrepancy, 0), discrepancy, noise, error])
    keys = ("observation", "discrepancy", "stochastic", "emulator")
    numbers["variance"] = {"names": view.names} | dict(zip(keys, parts, strict=True))
    columns = [c for c in columns if 0 < parts[:, c].sum() < np.inf]
    if not columns:
        return []
    names = [view.names[column] for column in columns]
    figure = stacked(names, parts[:, columns], SOURCES)
    caption = (
        "The variances that a miss of a target is measured against, as medians over the region. "
        "Further waves shrink only the emulator's part, so once it is small they have little to "
        "add. The width of a range counts as observation error."
    )
    return [Plot("variance", "The split of each output's variance", caption, figure)]

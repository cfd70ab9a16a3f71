"""Which output rules out what."""

from dataclasses import replace

import numpy as np

from hmwave.arrays import Array
from hmwave.report.content import Block, Plot, Section, Text
from hmwave.report.projection import cells_of
from hmwave.report.rulers import SHARE, Ruler
from hmwave.report.sections.marks import which, which_outputs
from hmwave.report.sheet import WIDTH, rows_sheet
from hmwave.report.style import BLUE, ORANGES
from hmwave.report.view import View
from hmwave.report.words import number, percent

ROWS, STRIPS = 30, 10


def cuts(view: View) -> Section | None:
    columns = [column for column in view.outputs(ROWS) if view.targets.matched[column]]
    if len(columns) < 2 or not view.ruled_out.any():
        return None
    growth = _growth(view)
    numbers = {"names": view.names, "share_of_prior_ruled_out": view.ruled_out}
    numbers["growth_without"] = growth
    blocks: list[Block] = [_shares(view, columns, growth), _strips(view, columns)]
    if not view.by_output:
        text = (
            "This study judges its outputs together. The figures show what each would rule out if "
            f"it were judged alone, at a cutoff of {number(view.targets.cutoff)}."
        )
        blocks.insert(0, Text(text))
    return Section("cuts", "Which output rules out what", blocks, numbers)


def _growth(view: View) -> Array:
    """The prior mass that each output alone keeps out of the region, over the region's."""
    if view.empty or not view.by_output:
        return np.full(len(view.names), np.nan)
    sample = view.sample()
    rows = np.flatnonzero(sample.implausibility > view.cutoff)
    step = -(-len(rows) // view.afford(2000, every_output=True)) or 1
    rows = rows[::step]
    misses = view.scores(sample.values[rows]) > view.cutoff
    deciding = misses & (misses.sum(axis=1) == view.targets.rank)[:, None]
    return step * sample.mass[rows] @ deciding / view.cloud.volume


def _shares(view: View, columns: list[int], growth: Array) -> Plot:
    sheet, y, (left, top, width, height) = rows_sheet([view.names[c] for c in columns])
    rows, half = np.arange(len(columns)), width / 2 - 0.25
    tile = sheet.tile((left, top, half, height), replace(SHARE, high=1.12), y)
    tile.boxes(0, view.ruled_out[columns], rows - 0.35, rows + 0.35, BLUE)
    for row, value in enumerate(view.ruled_out[columns]):
        tile.text(value + 0.015, row, percent(value), ha="left")
    tile.frame("Prior that it rules out alone")
    if view.empty or not view.by_output:
        values, title = view.centre_scores[columns], "Implausibility at the best point"
        x, texts = (
            Ruler(0, 1.2 * min(max(*values, view.targets.cutoff), 1e6)),
            list(map(number, values)),
        )
        caption = "its implausibility at the least implausible point, against the cutoff."
    else:
        values, title = growth[columns], "Growth of the region without it"
        x = Ruler(0, 1.25 * max(*values, 0.1), percent=True)
        texts = [f"{value:,.0%}" for value in values]
        caption = (
            "how much larger the region would be without that target. At zero, the other targets "
            "already say what it says."
        )
    tile = sheet.tile((left + half + 0.4, top, half, height), x, y)
    tile.boxes(0, values, rows - 0.35, rows + 0.35, BLUE)
    for row, (value, text) in enumerate(zip(values, texts, strict=True)):
        tile.text(value + 0.015 * x.high, row, text, ha="left")
    if not x.percent:
        tile.level(x=view.targets.cutoff)
    tile.frame(title, left=False)
    caption = f"Left: the share of the prior at which an output is implausible. Right: {caption} "
    return Plot(
        "cuts", "What each target does", caption + which_outputs(view, columns), sheet.figure
    )


def _strips(view: View, columns: list[int]) -> Plot:
    parameters = view.parameters(STRIPS)
    sheet, y, (left, top, width, height) = rows_sheet([view.names[c] for c in columns], 0.85, 0.05)
    misses = view.prior_misses[:, columns]
    step = min(width / len(parameters), 3)
    left += (width - step * len(parameters)) / 2
    for index, parameter in enumerate(parameters):
        ruler = view.rulers[parameter]
        edges = ruler.edges(10 if len(parameters) > 3 else 24)
        member = (
            cells_of(edges, view.prior[: len(misses), parameter])
            == np.arange(len(edges) - 1)[:, None]
        )
        shares = member.astype(float) @ misses / member.sum(axis=1)[:, None]
        tile = sheet.tile((left + index * step, top, step - 0.07, height), ruler, y)
        tile.image(shares[:, ::-1], ORANGES)
        tile.frame(left=index == 0, boxed=True, slant=step < 1.1, shared=True)
    scale = replace(SHARE, name="Ruled out by this output")
    sheet.colour_bar((WIDTH / 2 - 1, sheet.height - 0.48, 2.3, 0.1), ORANGES, scale)
    caption = (
        "For each output and each value of a parameter, the share of the other parameters' prior "
        "that the output rules out. A row that changes from light to dark shows a target that "
        f"constrains that parameter. {which(view, parameters)}"
    )
    return Plot("cuts-by-parameter", "Where each target cuts", caption, sheet.figure)

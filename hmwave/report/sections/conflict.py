"""For an empty region: which targets stand in the way, and how far they would have to give."""

import numpy as np

from hmwave.arrays import Array
from hmwave.report.content import Block, Plot, Section, Table, Text
from hmwave.report.rulers import Ruler
from hmwave.report.sections.marks import TARGET, which_outputs
from hmwave.report.sheet import dot, rows_sheet, stroke
from hmwave.report.style import BLUE, CREAM, GREY, ORANGE
from hmwave.report.view import View
from hmwave.report.words import interval, number, value_text

ROWS = 30
MARGIN = 1.05  # so that the point lies within the cutoff, and not on it


def conflict(view: View) -> Section | None:
    if not (view.empty and np.any(view.centre_scores > view.targets.cutoff)):
        return None
    targets, point = view.targets, view.space.columns(view.centre[None])
    found = view.fit.predict(view.space.features(view.centre[None]))
    mean = found.mean[0]
    gap = mean - targets.centre
    sd = np.hypot(np.where(gap < 0, targets.below, targets.above), np.sqrt(found.noise[0]))
    needed = MARGIN * np.sqrt(np.maximum((gap / targets.cutoff) ** 2 - sd**2, 0))
    missed = np.argsort(-view.centre_scores)[: np.sum(view.centre_scores > view.targets.cutoff)]
    rows = [
        [
            view.names[c], interval(targets.low[c], targets.high[c]), number(mean[c], 4),
            number(view.centre_scores[c]), number(sd[c]), number(needed[c]),
        ]
        for c in missed[:ROWS]
    ]  # fmt: skip
    header = ["Output", "Target", "Emulated", "Implausibility", "Present sd", "Further discrepancy"]
    caption = (
        "Add all of these as standard deviations of model discrepancy, in quadrature with any that "
        "is there, and the point would meet each target. It is one way out among many: "
        "do it only if the simulator really is that imperfect."
    )
    if len(missed) > ROWS:
        caption += f" Shown: the worst {ROWS} of {len(missed):,}."
    where = ", ".join(f"{name} = {value_text(point[name][0])}" for name in view.space.names)
    blocks: list[Block] = [
        Text(f"The least implausible point that was found is {where}."),
        Table("The targets that it misses", header, rows, caption),
        *_plot(view, gap, sd),
    ]
    numbers = {
        "point": {name: point[name][0] for name in view.space.names},
        "further_discrepancy": {view.names[c]: needed[c] for c in missed},
    }
    return Section("conflict", "The conflict", blocks, numbers)


def _plot(view: View, gap: Array, sd: Array) -> list[Plot]:
    columns = [c for c in view.outputs(ROWS) if 0 < sd[c] < np.inf]
    if not columns:
        return []
    misses, rows = gap[columns] / sd[columns], np.arange(len(columns))
    runs = (view.runs.outputs[:, columns] - view.targets.centre[columns]) / sd[columns]
    low, high = np.fmin.reduce(runs), np.fmax.reduce(runs)
    reach = 1.3 * min(np.fmax.reduce(np.abs([*low, *high, *misses, 2 * view.targets.cutoff])), 1e8)
    key = [dot("Least implausible point", BLUE), stroke("Range of all runs", GREY, lw=2.5), TARGET]
    sheet, y, box = rows_sheet([view.names[c] for c in columns], top=0.05, key=key)
    tile = sheet.tile(
        box, Ruler(-reach, reach, "Distance from target (sd)", knee=view.targets.cutoff), y
    )
    tile.boxes(-view.targets.cutoff, view.targets.cutoff, y.low, y.high, CREAM)
    for end in (-view.targets.cutoff, view.targets.cutoff):
        tile.level(x=end, colour=ORANGE, ls="-")
    tile.lines(np.column_stack([low, high]), rows[:, None], GREY, lw=2.5)
    tile.frame().points(misses, rows, BLUE, ms=5.5)
    caption = (
        "A line that misses the band is a target out of the runs' reach. Where the lines cross it "
        "but the points do not, each target can be met, though not all together. "
    )
    return [
        Plot("conflict", "The closest miss", caption + which_outputs(view, columns), sheet.figure)
    ]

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
from hmwave.wave.remedy import MARGINS

ROWS = 30


def conflict(view: View) -> Section | None:
    if not (view.empty and "remedy" in view.summary):
        return None
    targets, runs, run_id = view.targets, view.runs, view.summary["remedy_run"]
    if not len(where := runs.parameters[runs.run_id == run_id]):
        return None  # set aside since
    point = view.space.columns(where)
    repeats = runs.outputs[(runs.parameters == where).all(axis=1)]
    mean = np.ma.masked_invalid(repeats).mean(axis=0).filled(np.nan)
    gap, scores = mean - targets.centre, np.nan_to_num(targets.misses(mean))
    sd = np.where(gap < 0, targets.below, targets.above)
    needed = MARGINS[0] * np.sqrt(np.maximum((gap / targets.cutoff) ** 2 - sd**2, 0))
    missed = np.argsort(-scores)[: np.sum(scores > targets.cutoff)]
    rows = [
        [
            view.names[c], interval(targets.low[c], targets.high[c]), number(mean[c], 4),
            number(scores[c]), number(sd[c]), number(needed[c]),
        ]
        for c in missed[:ROWS]
    ]  # fmt: skip
    header = [
        "Output",
        "Target",
        "Simulated",
        "Implausibility",
        "Present sd",
        "Further discrepancy",
    ]
    caption = "A further discrepancy adds in quadrature to any that is there."
    if len(missed) > ROWS:
        caption += f" Shown: the worst {ROWS} of {len(missed):,}."
    remedy = view.summary["remedy"]
    advice = (
        f"Give each output this in place of its present `discrepancy`, and run {run_id} matches. "
        "It is one way out among many: take it only if the simulator really is that imperfect."
    )
    place = ", ".join(f"{name} = {value_text(point[name][0])}" for name in view.space.names)
    blocks: list[Block] = [
        Text(f"The closest run is {run_id}, at {place}."),
        Table("The targets that it misses", header, rows, caption),
        *_plot(view, gap, sd),
        Table(
            "A remedy",
            ["Output", "Discrepancy"],
            [[o, f"{d:g}"] for o, d in remedy.items()],
            advice,
        ),
    ]
    numbers = {
        "point": {name: point[name][0] for name in view.space.names},
        "further_discrepancy": {view.names[c]: needed[c] for c in missed},
        "remedy": remedy,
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
    key = [dot("Closest run", BLUE), stroke("Range of all runs", GREY, lw=2.5), TARGET]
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

"""Why runs failed, and where."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from hmwave.arrays import Array
from hmwave.errors import counted, listing
from hmwave.report.content import Block, Plot, Section, Table, Text
from hmwave.report.projection import cells_of
from hmwave.report.rulers import SHARE
from hmwave.report.sections.marks import corner
from hmwave.report.sections.region import DESIGNS, bars
from hmwave.report.sheet import grid
from hmwave.report.style import SOFT
from hmwave.report.view import View
from hmwave.report.words import label
from hmwave.summary import share

CAUSES, PARAMETERS = 10, 4


def failures(view: View) -> Section | None:
    if not view.failed.any():
        return None
    failed, left_out = view.runs[view.failed], view.summary["failing_fraction"]
    text = f"{len(failed):,} of {counted(len(view.runs), 'run')} failed, or lacked an output. "
    if view.fit.failures:
        text += "The failures depend on the parameters, and later waves avoid where they happen. "
        text += (
            f"That leaves out {share(left_out)} of the prior which the data do not rule out."
            * bool(left_out)
        )
    else:
        text += "No dependence on the parameters was established, so nothing is left out for it."
    causes = defaultdict(list)
    for run, message in zip(failed.run_id, failed.message, strict=True):
        first, *rest = message.strip().splitlines() or ["No message"]
        first = first.partition(" Last lines of ")[0]
        last = rest[-1].strip() if rest else ""
        cause = first if last in first else f"{first} Its log ends: {last}"
        causes[re.sub(r"[\d.]+", "", cause)].append((int(run), cause))
    common = sorted(causes.values(), key=len, reverse=True)[:CAUSES]
    rows = [
        [
            label(runs[0][1], 400),
            listing((r for r, _ in runs), 4),
            f"{len(runs):,}",
        ]
        for runs in common
    ]
    caption = "Messages that differ only in their numbers are counted together."
    table = Table("Why runs failed", ["First message", "Runs", "Count"], rows, caption, words=2)
    blocks: list[Block] = [Text(text), table, *_plots(view)]
    numbers = {"run_ids": failed.run_id, "messages": failed.message, "failing_fraction": left_out}
    return Section("failures", "Where runs fail", blocks, numbers)


def _rates(view: View, column: int) -> tuple[Array, Array, Array]:
    """Edges, and the number of runs and of failures between them."""
    edges = view.rulers[column].edges(8)
    cells = cells_of(edges, view.runs.parameters[:, column]) + 1
    runs, failed = (np.bincount(cells, w, len(edges))[1:] for w in (None, view.failed))
    return edges, runs, failed


def _plots(view: View) -> list[Plot]:
    rates = [_rates(view, column) for column in range(view.space.size)]
    # Up to constants this is Pearson's statistic for failure against the bins.
    telling = np.array([np.sum(failed**2 / np.maximum(runs, 1)) for _, runs, failed in rates])
    columns = sorted(np.argsort(-telling, kind="stable")[:PARAMETERS].tolist())
    sheet, boxes = grid(len(columns), 4, 1.0)
    for column, box in zip(columns, boxes, strict=True):
        (edges, runs, failed), ruler = rates[column], view.rulers[column]
        tile = sheet.tile(box, replace(ruler, name=""), SHARE).frame(ruler.name)
        bars(tile, edges, failed / np.maximum(runs, 1), SOFT)
    some = f" Shown: the {len(columns)} parameters that tell most." * (len(columns) < len(rates))
    caption = f"The share of runs that failed, along each parameter.{some}"
    plots = [Plot("failure-rates", "Failure rates", caption, sheet.figure)]
    if len(columns) > 1 and not set(columns) <= set(view.parameters(DESIGNS)):
        sheet = corner(view, [view.rulers[c] for c in columns], view.runs.parameters[:, columns])
        caption = f"The runs, with a cross for each that failed.{some}"
        plots.append(Plot("failures", "Failed runs in pairs of parameters", caption, sheet.figure))
    return plots

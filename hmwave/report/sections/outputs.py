"""The runs against the targets."""

from dataclasses import replace

import numpy as np

from hmwave.arrays import Array
from hmwave.report.content import Block, Plot, Section, Table
from hmwave.report.rulers import Ruler
from hmwave.report.sections import marks
from hmwave.report.sections.fields import field_plots
from hmwave.report.sections.waves import wave_ruler
from hmwave.report.sheet import WIDTH, Sheet, grid, lattice, stroke, swatch
from hmwave.report.style import CREAM, ORANGE, wave_colours
from hmwave.report.view import View
from hmwave.report.words import NOTHING, digits_for, interval, number, percent

PANELS, PAIRS, ROWS = 24, 5, 300
MOST_NAMED, MOST_LINES = 40, 150


def outputs(view: View) -> Section:
    runs, targets = view.runs, view.bands
    met = targets.misses(runs.outputs) <= targets.cutoff
    hits = np.array([
        met[runs.wave == wave].sum(axis=0) / max(np.sum(runs.wave == wave), 1)
        for wave in range(1, view.number + 1)
    ])  # fmt: skip
    hits[:, ~targets.matched] = np.nan
    blocks: list[Block] = [*field_plots(view), *_overview(view)]
    if columns := view.outputs(PANELS if not view.config.fields else 8):
        blocks += [_by_wave(view, columns), *_pairs(view)]
        blocks += [_dependencies(view)] if view.space.size > 1 else []
    numbers = {
        "names": view.names,
        "target_low": targets.low,
        "target_high": targets.high,
        "best_run": runs.outputs[view.best[0]] if len(view.best) else None,
        "share_of_runs_on_target_by_wave": hits,
    }
    return Section("outputs", "Runs against targets", [*blocks, _table(view, hits)], numbers)


def _overview(view: View) -> list[Plot]:
    sd = np.maximum(view.bands.below, view.bands.above)
    columns = np.flatnonzero(np.isfinite(sd))
    if len(columns) < 3 or not np.isfinite(view.runs.outputs[view.shown][:, columns]).any():
        return []
    columns = columns[:: -(-len(columns) // 1500)]
    rows, named = view.shown, len(columns) <= MOST_NAMED
    misses = (view.runs.outputs[np.ix_(rows, columns)] - view.bands.centre[columns]) / sd[columns]
    reach = float(
        np.clip(np.nanquantile(np.append(abs(misses), 0), 0.995), 2 * view.bands.cutoff, 1e6)
    )
    y = Ruler(-1.2 * reach, 1.2 * reach, "Distance from target (sd)", knee=view.bands.cutoff)
    x = (
        Ruler.listing([view.names[c] for c in columns])
        if named
        else Ruler(0, len(columns) - 1, "Output, in the config's order", whole=True)
    )
    colours, most = wave_colours(view.number), MOST_LINES // view.number + 10
    some = np.unique(np.linspace(1, view.number, 4).round().astype(int))
    key = [(stroke if named else swatch)(f"Wave {wave}", colours[wave - 1]) for wave in some]
    longest = min(max(map(len, x.labels), default=0), 22)
    slant = longest * len(columns) > 85
    sheet = Sheet(
        2.95 + 0.04 * max(longest - 5, 0) * slant,
        [*key, stroke("Best run", ORANGE), marks.TARGET],
        dense=True,
    )
    tile = sheet.tile((0.85, 0.05, WIDTH - 1.0, 2.5), x, y).frame(slant=slant)
    tile.boxes(x.low, x.high, -view.bands.cutoff, view.bands.cutoff, CREAM)
    for wave in range(1, view.number + 1) if named else some:
        own, places = misses[view.runs.wave[rows] == wave], np.arange(len(columns))
        if named:
            own = own[:most]
            tile.lines(places, own, colours[wave - 1], lw=0.45, alpha=0.8)
        elif len(own):
            low, high = np.nanquantile(own, [0.05, 0.95], axis=0)
            tile.band(places, low, high, colours[wave - 1])
    if len(view.best):
        best = (view.runs.outputs[view.best[0], columns] - view.bands.centre[columns]) / sd[columns]
        tile.lines(np.arange(len(columns)), best, "white", lw=2.4)
        tile.lines(np.arange(len(columns)), best, ORANGE, lw=1.2)
    for end in (-view.bands.cutoff, view.bands.cutoff):
        tile.level(y=end, lw=0.7)
    caption = (
        f"Each line is a run, up to {most} of a wave. "
        if named
        else "Each band holds 90% of a wave's runs. "
    )
    caption += (
        "An output is on target between the two dashed lines. The scale is linear near the target "
        "and logarithmic far from it. "
    )
    return [Plot("all-outputs", "All outputs at once", caption, sheet.figure)]


def _by_wave(view: View, columns: list[int]) -> Plot:
    key = [*marks.run_key(view, failures=False), marks.TARGET]
    height = 1.05 if len(columns) <= 12 else 0.8
    sheet, boxes = grid(len(columns), 4, height, key, marks.crowded(view, len(columns)))
    waves = view.runs.wave + view.rng("jitter").uniform(-0.3, 0.3, len(view.runs))
    for column, box in zip(columns, boxes, strict=True):
        ruler = marks.output_ruler(view, column)
        tile = sheet.tile(box, wave_ruler(1, view.number), replace(ruler, name=""))
        marks.mark_target(view, tile.frame(ruler.name), column)
        marks.mark_runs(view, tile, waves, view.runs.outputs[:, column], failures=False)
    caption = (
        "Each point is a run, in the output's own units; the band is the target, out to the "
        f"cutoff. Wild values are drawn at the edge. {marks.thinned(view)}"
    )
    caption += "Bands include the simulator's own variation. " * bool(view.noise.any())
    caption += marks.which_outputs(view, columns)
    return Plot("outputs-by-wave", "Outputs by wave", caption, sheet.figure)


def _pairs(view: View) -> list[Plot]:
    columns = view.outputs(PAIRS)[: 2 * PAIRS]
    if len(columns) < 2:
        return []
    rulers, targets = [marks.output_ruler(view, column) for column in columns], view.bands
    key = [*marks.run_key(view, failures=False), marks.TARGET]
    dense = marks.crowded(view, len(columns) * (len(columns) - 1) // 2)
    sheet, tiles = lattice(rulers[:-1], rulers[1:], key, corner=True, dense=dense)
    for (row, column), tile in tiles.items():
        a, b = columns[column], columns[row + 1]
        if targets.matched[[a, b]].any():
            box = targets.low[a], targets.high[a], targets.low[b], targets.high[b]
            tile.boxes(*box, CREAM)
            tile.boxes(*box, "none", edgecolors=ORANGE, linewidths=0.7, zorder=2.2)
        marks.mark_runs(
            view, tile, view.runs.outputs[:, a], view.runs.outputs[:, b], failures=False
        )
    caption = (
        "A box that lies off the cloud of runs shows two targets that the simulator cannot meet "
        f"together. {marks.which_outputs(view, columns)}"
    )
    return [Plot("output-pairs", "Outputs in pairs", caption, sheet.figure)]


def _dependencies(view: View) -> Plot:
    across, down = view.parameters(6)[:10], view.outputs(4)[:10]
    sheet, tiles = lattice(
        [view.rulers[c] for c in across], [marks.output_ruler(view, c) for c in down],
        [*marks.run_key(view, failures=False), marks.TARGET],
        dense=marks.crowded(view, len(across) * len(down)),
    )  # fmt: skip
    for (row, column), tile in tiles.items():
        marks.mark_target(view, tile, down[row])
        x, y = view.runs.parameters[:, across[column]], view.runs.outputs[:, down[row]]
        marks.mark_runs(view, tile, x, y, failures=False)
    caption = (
        "The runs themselves, with no emulator. "
        f"{marks.which(view, across)} {marks.which_outputs(view, down)}"
    )
    return Plot("dependencies", "Outputs against parameters", caption, sheet.figure)


def _table(view: View, hits: Array) -> Table:
    rows, columns = [], view.outputs(ROWS) if len(view.names) > ROWS else range(len(view.names))
    for c in columns:
        values = view.runs.outputs[:, c]
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        target = interval(view.bands.low[c], view.bands.high[c])
        best = values[view.best[0]] if len(view.best) else np.nan
        rows.append([
            view.names[c],
            target if view.bands.matched[c] else "none",
            number(best, 1 + digits_for(best, (high - low) / 20)),
            NOTHING if np.isnan(low) else interval(low, high),
            percent(hits[0, c]),
            percent(hits[-1, c]),
        ])  # fmt: skip
    header = ["Output", "Target", "Best run", "All runs", "On target, first wave", "Last wave"]
    widened = ", with the simulator's own variation" * bool(view.noise.any())
    caption = f"A target is given out to the cutoff{widened}. " + marks.which_outputs(view, columns)
    return Table("Each output's target and runs", header, rows, caption, folded=len(rows) > 15)

"""Series and fields, along their own coordinates."""

from dataclasses import replace

import numpy as np
from matplotlib import colormaps

from hmwave.arrays import Array
from hmwave.fields import Axis, Field
from hmwave.report.content import Plot
from hmwave.report.rulers import Ruler
from hmwave.report.sheet import WIDTH, Sheet, Tile, dot, grid, stroke, swatch
from hmwave.report.style import BLUE, INK, ORANGE, PALE, SKY
from hmwave.report.view import View

MOST_FIELDS, SLICES, MOST_DRAWN = 8, 6, 1500


def field_plots(view: View) -> list[Plot]:
    fields = sorted(view.config.fields, key=lambda field: not len(field.seen))[:MOST_FIELDS]
    plots = []
    for index, field in enumerate(fields, 1):
        plots.append(_series(view, field, f"field-{index}"))
        if len(field.axes) == 2 and min(field.shape) > 2:
            plots.append(_maps(view, field, f"field-{index}-maps"))
    return plots


def axis_ruler(axis: Axis) -> tuple[Ruler, Array]:
    """A ruler, and each place's value on it. Dates and sites go by their labels."""
    try:
        places = axis.labels.astype(float)
    except ValueError:
        return Ruler.listing(axis.labels, axis.name), np.arange(len(axis))
    return Ruler.over(places, axis.name, log=False).part(0.03, 0.97), places


def slices(field: Field, most: int = SLICES) -> tuple[Axis, dict[str, Array]]:
    """The longest axis, and the cells of a few lines along it, by title."""
    along = max(range(len(field.axes)), key=lambda i: (field.axes[i].ordered, field.shape[i]))
    lines = np.moveaxis(np.arange(len(field.columns)).reshape(field.shape), along, -1)
    lines = lines.reshape(-1, field.shape[along])
    if (seen := np.isfinite(field.observed)[lines].any(axis=1)).any():
        lines = lines[seen]
    found = {}
    for cells in lines[np.unique(np.linspace(0, len(lines) - 1, most).round().astype(int))]:
        at = np.unravel_index(cells[0], field.shape)
        others = [f"{a.name} {a.labels[at[i]]}" for i, a in enumerate(field.axes) if i != along]
        found[", ".join(others)] = cells
    return field.axes[along], found


def series_tiles(
    field: Field, key: list, values: Array
) -> tuple[Sheet, list[tuple[Tile, Array, Array]]]:
    """Framed tiles that span `values` (any, cells), each with its x values and its cells."""
    axis, lines = slices(field)
    ruler, x = axis_ruler(axis)
    order = np.argsort(x, kind="stable")
    if len(lines) == 1:
        sheet, boxes = Sheet(2.8, key, len(x) > 300), [(0.75, 0.1, WIDTH - 0.95, 2.25)]
    else:
        sheet, boxes = grid(len(lines), 3, 1.25, key, len(x) > 100)
    tiles = []
    for (title, cells), box in zip(lines.items(), boxes, strict=True):
        y = Ruler.over(np.append(values[:, cells], field.observed[cells]), field.name, log=False)
        step = -(-len(x) // MOST_DRAWN)
        kept = order[(np.arange(len(x)) % step == 0) | np.isfinite(field.observed[cells[order]])]
        tiles.append((sheet.tile(box, ruler, y).frame(title), x[kept], cells[kept]))
    return sheet, tiles


def ribbon(tile: Tile, x: Array, low: Array, high: Array, colour: str, joined: bool) -> None:
    """A band along an ordered axis, and a bar for each place of any other."""
    if joined and len(x) > 1:
        tile.band(x, low, high, colour)
    else:
        tile.boxes(x - 0.35, x + 0.35, low, high, colour)


def mark_observed(tile: Tile, x: Array, field: Field, cells: Array) -> None:
    observed = field.observed[cells]
    sd = np.hypot(field.error.sd, field.discrepancy.sd)[cells]
    few = np.isfinite(observed).sum() <= 120
    tile.whiskers(x, observed - 2 * sd, observed + 2 * sd, ORANGE, lw=0.6, alpha=1 if few else 0.25)
    tile.points(x, observed, ORANGE, ms=2.8 if few else 1.6)


def _series(view: View, field: Field, name: str) -> Plot:
    first = view.runs.outputs[np.ix_(view.shown[view.runs.wave[view.shown] == 1], field.columns)]
    prior = (
        np.nanquantile(first, [0.05, 0.95], axis=0)
        if len(first)
        else np.full((2, len(field.columns)), np.nan)
    )
    found = view.prediction
    mean, variance = found.mean[:, field.columns], (found.variance + found.noise)[:, field.columns]
    drawn = mean + np.sqrt(variance) * view.rng("bands").normal(size=(len(mean), 1))
    band = np.quantile(drawn, [0.05, 0.95], axis=0)
    best = view.runs.outputs[view.best[0], field.columns]
    where = "Least implausible points" if view.empty else "Not ruled out"
    key = [swatch("Runs of wave 1", PALE), swatch(where, SKY), stroke("Best run", BLUE, lw=0.9)]
    key += [dot("Observed", ORANGE, ms=3)] * bool(len(field.seen))
    near = np.vstack([band, best])
    reach = 1.5 * (np.fmax.reduce(near, axis=None) - np.fmin.reduce(near, axis=None))
    sheet, tiles = series_tiles(
        field, key, np.vstack([near, np.clip(prior, best - reach, best + reach)])
    )
    joined = slices(field)[0].ordered
    for tile, x, cells in tiles:
        ribbon(tile, x, *prior[:, cells], PALE, joined)
        ribbon(tile, x, *band[:, cells], SKY, joined)
        mark_observed(tile, x, field, cells)
        if joined:
            tile.lines(x, best[cells], BLUE, lw=0.9)
        else:
            tile.lines(x[:, None] + [-0.35, 0.35], best[cells, None], BLUE, lw=0.9)
        if not len(field.seen):
            for end in (view.targets.low[field.columns[0]], view.targets.high[field.columns[0]]):
                tile.level(y=end, colour=INK)
    caption = (
        "Both bands hold 90%: of the first wave's runs, and of the emulators' predictions, their "
        "error included. "
    )
    if len(field.seen):
        caption += "Observations have bars of two standard deviations, discrepancy included. "
    if len(field.axes) > 1:
        caption += "Each panel is one line through the field."
    return Plot(name, field.name, caption, sheet.figure)


def _maps(view: View, field: Field, name: str) -> Plot:
    mean = view.prediction.mean[:, field.columns].mean(axis=0)
    shared = Ruler.over(np.append(mean, field.observed), field.name, log=False)
    maps = [("Mean over the region", mean, shared, "cividis")]
    if len(field.seen):
        misses = (mean - field.observed) / np.hypot(field.error.sd, field.discrepancy.sd)
        reach = max(view.targets.cutoff, float(np.nanmax(np.abs(np.append(misses, 0)))))
        maps = [("Observed", field.observed, shared, "cividis"), *maps]
        maps.append(
            ("Mean less observed", misses, Ruler(-reach, reach, "Standard deviations"), "PuOr_r")
        )
    else:
        sd = view.prediction.mean[:, field.columns].std(axis=0)
        maps.append(("Its spread", sd, Ruler.over(sd, "Standard deviation", log=False), "cividis"))
    sheet, width = Sheet(2.85), WIDTH / len(maps)
    y, x = (Ruler.listing(axis.labels, axis.name) for axis in field.axes)
    for index, (title, values, scale, colours) in enumerate(maps):
        left = index * width + 0.62
        tile = sheet.tile(
            (left, 0.22, width - 0.75, 1.6), x, replace(y, name=y.name * (index == 0))
        )
        tile.image(scale(values).reshape(field.shape).T, colormaps[colours])
        tile.frame(title, boxed=True)
        sheet.colour_bar((left, 2.35, width - 0.75, 0.09), colormaps[colours], scale)
    caption = "The whole field, a cell at a time. Cells without a value are blank."
    return Plot(name, f"{field.name}, as maps", caption, sheet.figure)

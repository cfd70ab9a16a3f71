"""Series and fields, along their own coordinates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.colors import Colormap

from hmwave.arrays import Array
from hmwave.fields import Axis, Field
from hmwave.report.content import Plot
from hmwave.report.rulers import Ruler
from hmwave.report.sheet import WIDTH, Sheet, dot, grid, stroke, swatch
from hmwave.report.style import BLUE, GREY, INK, ORANGE, PALE, SKY
from hmwave.report.tile import Tile
from hmwave.report.view import View

MOST_FIELDS, SLICES, MOST_DRAWN, FEW_SITES = 8, 6, 1500, 40


class Layer(NamedTuple):
    title: str
    values: Array  # one for each cell
    scale: Ruler
    colours: Colormap


def plain(title: str, values: Array, unit: str, span: Array | None = None) -> Layer:
    scale = Ruler.over(values if span is None else span, unit, log=False)
    return Layer(title, values, scale, colormaps["cividis"])


def signed(title: str, values: Array, unit: str, least: float = 0.0) -> Layer:
    reach = float(np.fmax.reduce(np.abs(values), initial=least)) or 1.0
    return Layer(title, values, Ruler(-reach, reach, unit), colormaps["PuOr_r"])


def _located(field: Field) -> bool:
    return len(field.axes) == 1 and field.axes[0].positions.shape[1] == 2


def is_map(field: Field) -> bool:
    """Whether it is a grid of two axes, or many sites on a plane."""
    gridded = len(field.axes) == 2 and min(field.shape) > SLICES / 2
    return gridded or (_located(field) and field.shape[0] > FEW_SITES)


def field_plots(view: View) -> list[Plot]:
    fields = sorted(view.config.fields, key=lambda field: not len(field.seen))[:MOST_FIELDS]
    plots = []
    for index, field in enumerate(fields, 1):
        plots.append(_series(view, field, f"field-{index}"))
        plots += [_maps(view, field, f"field-{index}-maps")] if is_map(field) else []
    return plots


def _axis_ruler(axis: Axis, cells: Array) -> tuple[Ruler, Array]:
    """A ruler for these places of an axis, and their values on it."""
    if not axis.ordered:
        return Ruler.listing(axis.labels[cells], axis.name), np.arange(len(cells))
    places = axis.positions[cells, 0]
    ruler = Ruler.over(places, axis.name, log=False).part(0.03, 0.97)
    try:
        axis.labels.astype(float)
    except ValueError:  # dates, or sites along a line
        ruler = replace(ruler, labels=tuple(axis.labels[cells].tolist()), places=tuple(places))
    return ruler, places


def _along(field: Field) -> int:
    return max(range(len(field.axes)), key=lambda i: (field.axes[i].ordered, field.shape[i]))


def _lines(field: Field) -> dict[str, Array]:
    """The cells of a few lines along the longest axis, by title; observed ones if there are any."""
    along = _along(field)
    lines = np.moveaxis(np.arange(len(field.columns)).reshape(field.shape), along, -1)
    lines = lines.reshape(-1, field.shape[along])
    if (seen := np.isfinite(field.observed)[lines].any(axis=1)).any():
        lines = lines[seen]
    found = {}
    for cells in lines[np.unique(np.linspace(0, len(lines) - 1, SLICES).round().astype(int))]:
        at = np.unravel_index(cells[0], field.shape)
        others = [f"{a.name} {a.labels[at[i]]}" for i, a in enumerate(field.axes) if i != along]
        found[", ".join(others)] = cells
    return found


def series_tiles(
    field: Field, key: Sequence[Artist], values: Array
) -> tuple[Sheet, list[tuple[Tile, Array, Array]]]:
    """Framed tiles that span `values` (any, cells), each with its x values and its cells."""
    axis, lines = field.axes[_along(field)], _lines(field)
    if len(lines) == 1:
        sheet, boxes = Sheet(2.8, key, len(axis) > 300), [(0.75, 0.1, WIDTH - 0.95, 2.25)]
    else:
        sheet, boxes = grid(len(lines), 3, 1.25, key, len(axis) > 100)
    tiles = []
    for (title, cells), box in zip(lines.items(), boxes, strict=True):
        kept, seen = np.arange(len(axis)), np.isfinite(field.observed[cells])
        if axis.ordered:
            kept = np.argsort(axis.positions[:, 0], kind="stable")
            kept = kept[(np.arange(len(axis)) % -(-len(axis) // MOST_DRAWN) == 0) | seen[kept]]
        elif len(axis) > FEW_SITES:  # with no order of their own, the observed ones take theirs
            kept = kept[seen] if seen.any() else kept
            kept = kept[np.argsort(field.observed[cells[kept]], kind="stable")]
            kept = kept[:: -(-len(kept) // (MOST_DRAWN // 5))]
        ruler, x = _axis_ruler(axis, kept)
        y = Ruler.over(values[:, cells[kept]], field.name, log=False)
        tiles.append((sheet.tile(box, ruler, y).frame(title), x, cells[kept]))
    return sheet, tiles


def ribbon(tile: Tile, field: Field, x: Array, band: Array, colour: str) -> None:
    """A band along an ordered axis, and a bar at each place of any other."""
    if not field.axes[_along(field)].ordered:
        tile.boxes(x - 0.35, x + 0.35, band[0], band[1], colour)
    else:
        tile.band(x, band[0], band[1], colour)


def curve(tile: Tile, field: Field, x: Array, y: Array) -> None:
    if not field.axes[_along(field)].ordered:
        x, y = x[:, None] + np.array([-0.35, 0.35]), y[:, None]
    tile.lines(x, y, BLUE, lw=1)


def _series(view: View, field: Field, name: str) -> Plot:
    first = view.runs.outputs[np.ix_(view.shown[view.runs.wave[view.shown] == 1], field.columns)]
    prior = np.nanquantile(np.vstack([first, field.observed * np.nan]), [0.05, 0.95], axis=0)
    found = view.prediction
    mean, variance = found.mean[:, field.columns], (found.variance + found.noise)[:, field.columns]
    drawn = mean + np.sqrt(variance) * view.rng("bands").normal(size=(len(mean), 1))
    band = np.quantile(drawn, [0.05, 0.95], axis=0)
    best = view.runs.outputs[view.best[0], field.columns]
    sd = np.hypot(field.error.sd, field.discrepancy.sd)
    bars = field.observed + np.array([[-2], [2]]) * sd
    near = np.vstack([band, best, bars])
    reach = np.fmax.reduce(near, axis=None) - np.fmin.reduce(near, axis=None)
    where = "Least implausible points" if view.empty else "Not ruled out"
    key = [swatch("Runs of wave 1", PALE), swatch(where, SKY), stroke("Best run", BLUE, lw=1)]
    key += [dot("Observed", ORANGE, ms=3)] * bool(len(field.seen))
    span = np.vstack([near, np.clip(prior, best - reach / 2, best + reach / 2)])
    sheet, tiles = series_tiles(field, key, span)
    for tile, x, cells in tiles:
        ribbon(tile, field, x, prior[:, cells], PALE)
        ribbon(tile, field, x, band[:, cells], SKY)
        few = np.isfinite(field.observed[cells]).sum() <= 20 * tile.width
        tile.whiskers(x, bars[0, cells], bars[1, cells], ORANGE, lw=0.6, alpha=1 if few else 0.25)
        tile.points(x, field.observed[cells], ORANGE, ms=2.8 if few else 1.6)
        curve(tile, field, x, best[cells])
        for ends in () if len(field.seen) else (view.targets.low, view.targets.high):
            tile.level(y=ends[field.columns[0]], colour=INK)
    caption = (
        "Both bands hold 90%: of the first wave's runs, and of the emulators' predictions, their "
        "error included. "
    )
    if len(field.seen):
        caption += "Observations have bars of two standard deviations, discrepancy included. "
    caption += "Each panel is one line through the field." * (len(field.axes) > 1)
    return Plot(name, f"The output {field.name}", caption, sheet.figure)


def maps(view: View, field: Field, layers: Sequence[Layer]) -> Sheet:
    width, height = (WIDTH - 0.5) / len(layers), 1.6 if len(layers) > 2 else 2.1
    sheet = Sheet(height + 1.25, dense=_located(field))
    for index, (title, values, scale, colours) in enumerate(layers):
        box = (index * width + 0.65, 0.22, width - 0.3, height)
        if _located(field):
            places = field.axes[0].positions.T
            names = view.config.outputs[field.name].coordinates[field.axes[0].name].location
            x, y = (Ruler.over(*own, log=False) for own in zip(places, names, strict=True))
            tile = sheet.tile(box, x, y)
            blank = np.isnan(values)
            tile.points(places[0, blank], places[1, blank], GREY, ms=0.8)
            tile.dots(places[0], places[1], scale(values), colours)
        else:
            y, x = (Ruler.listing(axis.labels, axis.name) for axis in field.axes)
            tile = sheet.tile(box, x, y)
            tile.image(scale(values).reshape(field.shape).T, colours)
        tile.frame(title, left=not index, boxed=True)
        sheet.colour_bar((box[0], height + 0.75, box[2], 0.09), colours, scale)
    return sheet


def _maps(view: View, field: Field, name: str) -> Plot:
    found = view.prediction.mean[:, field.columns]
    mean = found.mean(axis=0)
    span = np.append(mean, field.observed)
    layers = [plain("Mean over the region", mean, field.name, span)]
    if len(field.seen):
        misses = (mean - field.observed) / np.hypot(field.error.sd, field.discrepancy.sd)
        layers.insert(0, plain("Observed", field.observed, field.name, span))
        layers.append(signed("Mean less observed", misses, "Standard deviations", 3))
    else:
        layers.append(plain("Its spread", found.std(axis=0), "Standard deviation"))
    caption = "The whole field, as emulated. Places without a value are blank."
    return Plot(name, f"Maps of {field.name}", caption, maps(view, field, layers).figure)

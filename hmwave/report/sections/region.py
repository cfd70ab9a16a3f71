"""The shape of the region, and where the runs were made."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.artist import Artist

from hmwave.arrays import Array
from hmwave.report.content import Block, Plot, Section, Table
from hmwave.report.projection import optical_depth
from hmwave.report.rulers import Ruler
from hmwave.report.sections.marks import (
    corner,
    implausibility_scale,
    mark_runs,
    other_cuts,
    run_key,
    which,
)
from hmwave.report.sections.waves import wave_ruler
from hmwave.report.sheet import WIDTH, Sheet, dot, grid, lattice, stroke, swatch
from hmwave.report.style import BLUES, INK, ORANGE, SKY
from hmwave.report.tile import Tile
from hmwave.report.view import View
from hmwave.report.words import number

MARGINALS, DESIGNS, TRADE_OFFS = 60, 6, 8


def region(view: View) -> Section:
    numbers: dict[str, Any] = {}
    if view.empty:
        blocks: list[Block] = [_least(view)] if len(view.parameters(2)) > 1 else []
        return Section("region", "The search", [*blocks, _designs(view)])
    blocks = [_marginals(view, numbers)]
    if view.space.size > 1:
        blocks += [_lattice(view, numbers), *_trade_offs(view, numbers)]
    return Section("region", "The plausible region", [*blocks, _designs(view)], numbers)


def histogram(ruler: Ruler, values: Array, bins: int) -> tuple[Array, Array]:
    """Edges, and a density over the ruler's length."""
    edges = ruler.edges(bins)
    return edges, np.histogram(values, edges)[0] / max(len(values), 1) / np.diff(ruler(edges))


def steps(tile: Tile, edges: Array, heights: Array, colour: str, **style: Any) -> None:
    tile.lines(np.repeat(edges, 2)[1:-1], np.repeat(heights, 2), colour, **style)


def bars(tile: Tile, edges: Array, heights: Array, colour: str) -> None:
    if tile.x.labels:
        tile.boxes(edges[:-1] + 0.1, edges[1:] - 0.1, 0, heights, colour)
    else:
        tile.band(
            np.repeat(edges, 2)[1:-1], np.zeros(2 * len(heights)), np.repeat(heights, 2), colour
        )


def _bins(view: View) -> int:
    return {1: 120, 2: 50}.get(view.space.size, 24 if view.space.size <= 12 else 12)


def _prior_density(view: View, column: int, edges: Array) -> Array:
    window = view.windows[column]
    if view.space.constraints:
        return histogram(window, view.prior[:, column], _bins(view))[1]
    prior = view.space.priors[window.name]
    return np.diff(prior.to_unit(edges)) / np.diff(window(edges))


def _marginals(view: View, numbers: dict[str, Any]) -> Plot:
    columns, matches = view.parameters(MARGINALS), view.shown[view.matching[view.shown]]
    key: list[Artist] = [swatch("Not ruled out", SKY), stroke("Prior", INK, lw=0.9, ls="--")]
    key += [dot("Matching run", ORANGE, "|")] * bool(len(matches))
    many = len(columns) > 12
    sheet, boxes = grid(len(columns), 5 if many else 4, 0.55 if many else 0.85, key, rulers=False)
    for column, box in zip(columns, boxes, strict=True):
        window = view.windows[column]
        edges, density = histogram(window, view.values[:, column], _bins(view))
        prior = _prior_density(view, column, edges)
        tile = sheet.tile(box, replace(window, name=""), Ruler(0, 1.05 * max(*density, *prior)))
        bars(tile, edges, density, SKY)
        steps(tile, edges, prior, INK, lw=0.8, ls="--")
        if not window.labels:
            rug = view.runs.parameters[matches[:150], column]
            tile.whiskers(rug, 0, tile.y.high / 12, ORANGE, lw=0.6)
        tile.frame(window.name + " *" * (window != view.rulers[column]), left=False)
        own = {"edges": edges, "nroy": density, "prior": prior}
        numbers.setdefault("marginals", {})[window.name] = own
    caption = "Densities within the region, against the priors. Ripples are sampling noise. "
    if any(view.windows[c] != view.rulers[c] for c in columns):
        caption += "A star marks an axis that shows only part of the prior's range. "
    return Plot("marginals", "Each parameter alone", caption + which(view, columns), sheet.figure)


def _depths(view: View) -> dict[tuple[int, int], Array]:
    """For each pair of the lattice. What breaks a constraint counts as ruled out."""
    space, seen = view.space, view.projection
    allowed = space.obeys(space.from_unit(view.rng("allowed").random((50_000, space.size))))
    volume = view.cloud.volume * max(allowed.mean(), 1e-5)
    depths = {}
    for a, b in seen.pairs:
        own = sorted({a, b})
        columns, edges = [seen.columns[i] for i in own], [seen.edges[i] for i in own]
        depths[a, b] = optical_depth(space, view.values, volume, columns, edges)
    return depths


def _lattice(view: View, numbers: dict[str, Any]) -> Plot:
    seen, depths = view.projection, _depths(view)
    rulers = [view.windows[column] for column in seen.columns]
    sheet, tiles = lattice(rulers, rulers, below=0.55)
    deepest = max([d.max() for (a, b), d in depths.items() if a != b], default=0) or 1
    depth = Ruler(deepest / 100, deepest, "Optical depth", log=True, percent=deepest > 1e-4)
    scale, shades = implausibility_scale(view.cutoff, seen.least)
    for (row, column), tile in tiles.items():
        if row == column:
            _diagonal(view, tile, row, depths[row, row])
        elif row < column:
            least = seen.minimum(column, row)
            tile.image(scale(least), shades)
            numbers.setdefault("lattice", []).append({
                "parameters": [tile.x.name, tile.y.name],
                "edges": [seen.edges[column], seen.edges[row]],
                "minimum_implausibility": least.round(3),
                "optical_depth": depths[row, column].T,
            })  # fmt: skip
        else:
            own = depths[column, row]
            tile.image(np.where(own > 0, np.maximum(depth(own), 0), np.nan), BLUES)
    sheet.colour_bar((1.1, sheet.height - 0.5, 2.3, 0.1), BLUES, depth)
    scale = replace(scale, name="Minimum implausibility")
    sheet.colour_bar((WIDTH - 3, sheet.height - 0.5, 2.3, 0.1), shades, scale)
    caption = (
        "Below the diagonal, optical depth: given these two values, the share of the other "
        "parameters' prior that is not ruled out. On the diagonal, the same for one parameter, "
        "scaled to its peak. Above it, the least implausibility that a search over the other "
        "parameters found: dark cells are within the cutoff, and light ones are ruled out. "
    ) + other_cuts(view)
    if any(view.windows[c] != view.rulers[c] for c in seen.columns):
        caption += "Where the region is narrow, an axis shows only part of the prior's range. "
    return Plot("lattice", "Parameters in pairs", caption + which(view, seen.columns), sheet.figure)


def _least(view: View) -> Plot:
    seen = view.projection
    rulers = [view.windows[column] for column in seen.columns]
    sheet, tiles = lattice(rulers[:-1], rulers[1:], below=0.55, corner=True)
    scale, shades = implausibility_scale(view.cutoff, seen.least)
    for (row, column), tile in tiles.items():
        tile.image(scale(seen.minimum(column, row + 1)), shades)
    scale = replace(scale, name="Minimum implausibility")
    sheet.colour_bar((WIDTH / 2 - 0.8, sheet.height - 0.5, 2.3, 0.1), shades, scale)
    caption = (
        "The least implausibility that a search over the other parameters found, against a cutoff "
        f"of {number(view.cutoff)}. Darker is closer to a match. {which(view, seen.columns)}"
    )
    return Plot("lattice", "Parameters in pairs", caption, sheet.figure)


def _diagonal(view: View, tile: Tile, index: int, depth: Array) -> None:
    if depth.any():
        tile = replace(tile, y=Ruler(0, 1.1 * depth.max()))
        bars(tile, view.projection.edges[index], depth, "#c2c8d0")


def _trade_offs(view: View, numbers: dict[str, Any]) -> list[Block]:
    names = view.space.names
    columns = [i for i, prior in enumerate(view.space.priors.values()) if not prior.choices]
    columns = [i for i in columns if np.ptp(view.values[:, i])]
    if len(columns) < 2:
        return []
    scaled = np.column_stack([view.windows[i](view.values[:, i]) for i in columns])
    correlation = np.corrcoef(scaled.T)
    numbers["correlation"] = {"parameters": [names[i] for i in columns], "matrix": correlation}
    pairs = sorted(
        zip(*np.triu_indices(len(columns), 1), strict=True), key=lambda p: -abs(correlation[p])
    )
    rows = [
        [names[columns[a]], names[columns[b]], number(round(correlation[a, b], 2))]
        for a, b in pairs[:TRADE_OFFS]
        if abs(correlation[a, b]) >= 0.4
    ]
    caption = "The strongest correlations within the region. The data tie these pairs together."
    header = ["Parameter", "Parameter", "Correlation"]
    return [Table("Trade-offs", header, rows, caption, words=2)] if rows else []


def _designs(view: View) -> Plot:
    columns, runs = view.parameters(DESIGNS), view.runs
    sheet: Sheet
    if len(columns) > 1:
        sheet = corner(view, [view.rulers[c] for c in columns], runs.parameters[:, columns])
    else:
        sheet, (box,) = grid(1, 1, 1.3, run_key(view))
        tile = sheet.tile(box, view.rulers[columns[0]], wave_ruler(1, view.number)).frame()
        mark_runs(view, tile, runs.parameters[:, columns[0]], runs.wave)
    caption = "Where the simulator was run, over the whole prior. "
    return Plot("designs", "Designs by wave", caption + which(view, columns), sheet.figure)

"""Figures of many small panels.

A report has several hundred panels, and an Axes costs 25 ms. So a figure has one Axes, measured
in inches from its top left corner, and a panel is a rectangle of it with two rulers.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.colors import Colormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from hmwave.report.rulers import Ruler
from hmwave.report.tile import LETTER, TICK_SIZE, Tile
from hmwave.report.words import label

WIDTH = 7.2  # a journal's two columns
KEY = 0.3  # the height of a legend
Box = tuple[float, float, float, float]  # left, top, width, height


def dot(text: str, colour: str, marker: str = "o", **style: Any) -> Artist:
    return Line2D([], [], ls="", marker=marker, color=colour, label=text, **style)


def stroke(text: str, colour: str, **style: Any) -> Artist:
    return Line2D([], [], color=colour, label=text, **style)


def swatch(text: str, colour: str, **style: Any) -> Artist:
    return Patch(facecolor=colour, label=text, linewidth=0, **style)


class Sheet:
    def __init__(self, height: float, key: Sequence[Artist] = (), dense: bool = False) -> None:
        """`key` is a legend, set above `height`. A `dense` sheet's data become a bitmap."""
        self.height = height
        self.figure = Figure((WIDTH, height + KEY * bool(key)))
        self.axes = self.figure.add_axes((0, 0, 1, 1), autoscale_on=False)
        self.axes.set(xlim=(0, WIDTH), ylim=(height, -KEY * bool(key)))
        self.axes.set_axis_off()
        self.axes.set_rasterization_zorder(2.5 if dense else None)
        if key:
            self.figure.legend(handles=key, loc="upper center", ncols=len(key), borderaxespad=0.1)

    def tile(self, box: Box, x: Ruler, y: Ruler) -> Tile:
        return Tile(self.axes, *box, x, y)

    def colour_bar(self, box: Box, colours: Colormap, ruler: Ruler) -> None:
        lying, shades = box[2] > box[3], np.linspace(0, 1, 128)[:, None]
        tile = self.tile(box, ruler, ruler)
        tile.image(shades if lying else shades.T, colours)
        tile.frame(bottom=lying, left=False, boxed=True)
        if not lying:
            tile.side_ticks(right=True)


def grid(
    count: int,
    columns: int,
    height: float,
    key: Sequence[Artist] = (),
    dense: bool = False,
    rulers: bool = True,
) -> tuple[Sheet, list[Box]]:
    """Panels with room for a title and, with `rulers`, for named axes. A few are made larger."""
    rows = math.ceil(count / columns)
    used = math.ceil(count / rows)
    width = (WIDTH - 0.1) / max(used, 1.6)
    height *= min(columns / max(used, 1.6), 1.6) ** 0.7
    margin, step = (WIDTH - used * width) / 2, height + (0.62 if rulers else 0.48)
    left, right = (0.58, 0.1) if rulers else (0.15, 0.15)
    boxes = [
        (margin + i % used * width + left, i // used * step + 0.2, width - left - right, height)
        for i in range(count)
    ]
    return Sheet(rows * step, key, dense), boxes


def rows_sheet(
    names: Sequence[str],
    below: float = 0.0,
    top: float = 0.22,
    key: Sequence[Artist] = (),
    dense: bool = False,
) -> tuple[Sheet, Ruler, Box]:
    """A sheet with a row for each name, the ruler of those rows, and the box that they fill."""
    left = 0.25 + LETTER * TICK_SIZE * 1.1 * max(len(label(name)) for name in names)
    height = len(names) * (0.165 if len(names) > 6 else 0.26)
    sheet = Sheet(top + height + 0.42 + below, key, dense)
    return sheet, Ruler.listing(names, downward=True), (left, top, WIDTH - left - 0.2, height)


def lattice(
    across: Sequence[Ruler],
    down: Sequence[Ruler],
    key: Sequence[Artist] = (),
    below: float = 0.0,
    corner: bool = False,
    dense: bool = False,
) -> tuple[Sheet, dict[tuple[int, int], Tile]]:
    """Square panels by (row, column) that share rulers; a `corner` is the lower triangle."""
    step = min(
        (WIDTH - 0.95) / len(across),
        3.2 if len(across) * len(down) == 1 else 2.0 if len(down) <= 2 else 1.6,
    )
    gap = 0.035 + 0.045 * step
    left = (WIDTH - step * len(across)) / 2 + 0.35
    sheet, tiles = Sheet(step * len(down) + (0.64 if step < 1.1 else 0.4) + below, key, dense), {}
    for row, y in enumerate(down):
        for column, x in enumerate(across[: row + 1] if corner else across):
            box = (left + column * step, 0.06 + row * step, step - gap, step - gap)
            tile = tiles[row, column] = sheet.tile(box, x, y)
            tile.frame(
                bottom=row == len(down) - 1,
                left=column == 0,
                boxed=True,
                slant=step < 1.1,
                shared=True,
            )
    return sheet, tiles

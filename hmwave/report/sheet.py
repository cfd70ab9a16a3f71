"""Figures of many small panels.

A report has several hundred panels, and an Axes costs 25 ms. So a figure has one Axes, measured
in inches from its top left corner, and a panel is a rectangle of it with two rulers.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.collections import PolyCollection
from matplotlib.colors import Colormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.transforms import Bbox, TransformedBbox
from numpy.typing import ArrayLike

from hmwave.arrays import Array
from hmwave.report.rulers import Ruler
from hmwave.report.style import INK, SOFT
from hmwave.report.words import label

WIDTH = 7.2  # a journal's two columns
LETTER = 0.0086  # inches a point of size, for the widest font that may be used
TICK, TICK_SIZE = 0.035, 6.8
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

    def text(self, x: float, y: float, text: str, **style: Any) -> None:
        self.axes.text(x, y, text, **{"ha": "center", "va": "center_baseline"} | style)

    def tile(self, box: Box, x: Ruler, y: Ruler) -> "Tile":
        return Tile(self, *box, x, y)

    def colour_bar(self, box: Box, colours: Colormap, ruler: Ruler) -> None:
        lying, shades = box[2] > box[3], np.linspace(0, 1, 128)[:, None]
        tile = self.tile(box, ruler, ruler)
        tile.image(shades if lying else shades.T, colours)
        tile.frame(bottom=lying, left=not lying, boxed=True)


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
) -> tuple[Sheet, dict[tuple[int, int], "Tile"]]:
    """Square panels by (row, column) that share rulers; a `corner` is the lower triangle."""
    step = min((WIDTH - 0.95) / len(across), 2.3)
    gap = 0.035 + 0.045 * step
    left = (WIDTH - step * len(across)) / 2 + 0.35
    sheet, tiles = Sheet(step * len(down) + 0.7 + below, key, dense), {}
    for row, y in enumerate(down):
        for column, x in enumerate(across[: row + 1] if corner else across):
            box = (left + column * step, 0.06 + row * step, step - gap, step - gap)
            tile = tiles[row, column] = sheet.tile(box, x, y)
            tile.frame(bottom=row == len(down) - 1, left=column == 0, boxed=True, slant=step < 1.1)
    return sheet, tiles


@dataclass(frozen=True)
class Tile:
    """Methods take data. Points and boxes past a ruler's end are drawn at that end."""

    sheet: Sheet
    left: float
    top: float
    width: float
    height: float
    x: Ruler
    y: Ruler

    def _place(self, x: ArrayLike, y: ArrayLike, slack: float = 0.0) -> tuple[Array, Array]:
        across, up = np.clip(np.broadcast_arrays(self.x(x), self.y(y)), -slack, 1 + slack)
        return self.left + across * self.width, self.top + (1 - up) * self.height

    def _draw(self, x: ArrayLike, y: ArrayLike, **style: Any) -> Artist:
        return self.sheet.axes.add_artist(Line2D(np.ravel(x), np.ravel(y), clip_on=False, **style))

    def points(self, x: ArrayLike, y: ArrayLike, colour: str, **style: Any) -> None:
        if np.size(x) and np.size(y):
            own = {"ls": "", "marker": "o", "ms": 2.6, "mew": 0, "color": colour}
            self._draw(*self._place(x, y), **own | style)

    def lines(self, x: ArrayLike, y: ArrayLike, colour: str, **style: Any) -> None:
        """One line, or one for each row."""
        ended = (
            np.pad(np.atleast_2d(a), ((0, 0), (0, 1)), constant_values=np.nan)
            for a in self._place(x, y, slack=20)
        )
        line = self._draw(*ended, color=colour, **style)
        box = Bbox.from_bounds(
            self.left - 0.01, self.top - 0.01, self.width + 0.02, self.height + 0.02
        )
        line.set(clip_on=True, clip_box=TransformedBbox(box, self.sheet.axes.transData))

    def whiskers(
        self, x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str, **s: Any
    ) -> None:
        ends = np.stack(np.broadcast_arrays(low, high), axis=-1)
        self.lines(np.asarray(x)[..., None], ends, colour, solid_capstyle="butt", **s)

    def level(self, *, x: float | None = None, y: float | None = None, **style: Any) -> None:
        """A dashed line across the panel."""
        xs = [self.x.low, self.x.high] if x is None else x
        ys = [self.y.low, self.y.high] if y is None else y
        self.lines(xs, ys, **{"colour": INK, "lw": 0.6, "ls": (0, (4, 2.5))} | style)

    def _fill(self, x: Array, y: Array, colour: Any, **style: Any) -> None:
        own: dict[str, Any] = {"facecolors": colour, "linewidths": 0, "clip_on": False}
        shapes = PolyCollection(list(np.stack(self._place(x, y), axis=-1)), **own | style)
        self.sheet.axes.add_collection(shapes, autolim=False)

    def boxes(
        self, x0: ArrayLike, x1: ArrayLike, y0: ArrayLike, y1: ArrayLike, colour: Any, **style: Any
    ) -> None:
        a, b, c, d = np.broadcast_arrays(*map(np.atleast_1d, (x0, x1, y0, y1)))
        self._fill(np.column_stack([a, b, b, a]), np.column_stack([c, c, d, d]), colour, **style)

    def band(self, x: Array, low: Array, high: Array, colour: str, **style: Any) -> None:
        known = ~np.isnan(low) & ~np.isnan(high)
        if known.any():
            outline = np.append(x[known], x[known][::-1]), np.append(low[known], high[known][::-1])
            self._fill(outline[0][None], outline[1][None], colour, **style)

    def image(self, shades: Array, colours: Colormap) -> None:
        """`shades` is (across, up), from 0 to 1; NaN is left blank."""
        pixels = colours(np.clip(shades.T, 0, 1), bytes=True)
        extent = (self.left, self.left + self.width, self.top + self.height, self.top)
        self.sheet.axes.imshow(
            pixels, extent=extent, origin="lower", interpolation="none", aspect="auto"
        )

    def text(self, x: float, y: float, text: str, **style: Any) -> None:
        self.sheet.text(*map(float, self._place(x, y, 1)), text, **{"size": TICK_SIZE} | style)

    def frame(
        self,
        title: str = "",
        bottom: bool = True,
        left: bool = True,
        boxed: bool = False,
        slant: bool = False,
    ) -> "Tile":
        """The outline, and the ticks and names of the `bottom` and `left` rulers."""
        x0, x1, y0, y1 = self.left, self.left + self.width, self.top + self.height, self.top
        path = [(x1, y0), (x0, y0), *[(x0, y1)] * (left or boxed), *[(x1, y1), (x1, y0)] * boxed]
        for at in self._bottom_ticks(slant) if bottom else ():
            path += [(np.nan, np.nan), (at, y0), (at, y0 + TICK)]
        for at in self._left_ticks() if left else ():
            path += [(np.nan, np.nan), (x0, at), (x0 - TICK, at)]
        self._draw(*np.array(path).T, color=SOFT, lw=0.4 if boxed else 0.6, zorder=3)
        if title:
            fitting = label(title, int((self.width + 0.45) / (LETTER * 8.2)))
            self.sheet.text(x0, y1 - 0.1, fitting, ha="left", weight="bold")
        return self

    def _name(self, x: float, y: float, name: str, length: float, **style: Any) -> None:
        size = 8 if len(name) * LETTER * 8 < length else 6.8
        if name:
            self.sheet.text(x, y, label(name, int(length / LETTER / size)), size=size, **style)

    def _bottom_ticks(self, slant: bool) -> list[float]:
        for most in range(int(self.width / (0.11 if self.x.labels else 0.33)) + 1, 0, -1):
            ticks = self.x.ticks(most if self.x.labels else min(most, 7))
            longest = max((len(text) for _, text in ticks), default=0) * LETTER * TICK_SIZE
            apart = np.diff([at for at, _ in ticks]).min(initial=1) * self.width
            if slant or longest + 0.04 < apart:
                break
        y = self.top + self.height + TICK + 0.025
        style = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slant else {}
        for at, text in ticks:
            x = self.left + at * self.width
            self.sheet.text(x, y + 0.05 * (not slant), text, size=TICK_SIZE, color=SOFT, **style)
        drop = 0.5 if slant else 0.22
        self._name(
            self.left + self.width / 2,
            y + drop,
            self.x.name,
            self.width + 0.6 * (not slant) * (self.width > 1.25) + 0.05,
        )
        return [self.left + at * self.width for at, _ in ticks]

    def _left_ticks(self) -> list[float]:
        most = (
            int(self.height / (0.22 if self.y.name else 0.15)) + 1
            if self.y.labels
            else min(int(self.height / 0.3) + 2, 7)
        )
        ticks = [(self.top + (1 - at) * self.height, text) for at, text in self.y.ticks(most)]
        colour = INK if self.y.labels else SOFT
        for y, text in ticks:
            text = label(text, 8) if self.y.name and self.y.labels else text
            self.sheet.text(
                self.left - TICK - 0.025, y, text, ha="right", size=TICK_SIZE, color=colour
            )
        middle = self.top + self.height / 2
        self._name(
            self.left - 0.53, middle, self.y.name, self.height + 0.05, rotation=90, va="center"
        )
        return [y for y, _ in ticks]

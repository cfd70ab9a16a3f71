"""A panel of a figure: a rectangle with two rulers, and the marks that go on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import Colormap
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox, TransformedBbox
from numpy.typing import ArrayLike

from hmwave.arrays import Array
from hmwave.report.rulers import Ruler
from hmwave.report.style import INK, SOFT
from hmwave.report.words import label, number, wrapped

LETTER = 0.0086  # a letter's width in inches for each point of size, in the widest font used
TICK, TICK_SIZE = 0.035, 6.8
INSET = 0.06  # inches at each end of a shared ruler that have no tick, so that neighbours' clear


def write(axes: Axes, x: float, y: float, text: str, **style: Any) -> None:
    own: dict[str, Any] = {"ha": "center", "va": "center_baseline", "size": TICK_SIZE}
    axes.text(x, y, text, **own | style)


def _longest(ticks: list[tuple[float, str]]) -> float:
    return max((len(text) for _, text in ticks), default=0) * LETTER * TICK_SIZE


@dataclass(frozen=True)
class Tile:
    """Methods take data. Points and boxes past a ruler's end are drawn at that end."""

    axes: Axes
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
        return self.axes.add_artist(Line2D(np.ravel(x), np.ravel(y), clip_on=False, **style))

    def points(self, x: ArrayLike, y: ArrayLike, colour: str, **style: Any) -> None:
        if np.size(x) and np.size(y):
            own: dict[str, Any] = {"ls": "", "marker": "o", "ms": 2.6, "mew": 0, "color": colour}
            self._draw(*self._place(x, y), **own | style)

    def lines(self, x: ArrayLike, y: ArrayLike, colour: str, **style: Any) -> None:
        """One line, or one for each row."""
        rows = np.array(np.atleast_2d(*self._place(x, y, slack=20)))
        ended = np.concatenate([rows, np.full((*rows.shape[:2], 1), np.nan)], axis=2)
        line = self._draw(*ended, color=colour, **style)
        box = Bbox.from_bounds(
            self.left - 0.01, self.top - 0.01, self.width + 0.02, self.height + 0.02
        )
        line.set(clip_on=True, clip_box=TransformedBbox(box, self.axes.transData))

    def whiskers(
        self, x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str, **s: Any
    ) -> None:
        ends = np.stack(np.broadcast_arrays(low, high), axis=-1)
        self.lines(np.asarray(x)[..., None], ends, colour, solid_capstyle="butt", **s)

    def level(self, *, x: float | None = None, y: float | None = None, **style: Any) -> None:
        """A dashed line across the panel."""
        xs = [self.x.low, self.x.high] if x is None else x
        ys = [self.y.low, self.y.high] if y is None else y
        own: dict[str, Any] = {"colour": INK, "lw": 0.6, "ls": (0, (4, 2.5))}
        self.lines(xs, ys, **own | style)

    def _fill(self, x: Array, y: Array, colour: Any, **style: Any) -> None:
        own: dict[str, Any] = {"facecolors": colour, "linewidths": 0, "clip_on": False}
        shapes = PolyCollection(list(np.stack(self._place(x, y), axis=-1)), **own | style)
        self.axes.add_collection(shapes, autolim=False)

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
        self.axes.imshow(pixels, extent=extent, origin="lower", interpolation="none", aspect="auto")

    def dots(self, x: Array, y: Array, shades: Array, colours: Colormap) -> None:
        """Points with a shade each, from 0 to 1; NaN is left out."""
        known = ~np.isnan(shades)
        size = float(np.clip(2200 * self.width * self.height / max(known.sum(), 1), 2, 22))
        fills, places = colours(np.clip(shades[known], 0, 1)), self._place(x[known], y[known])
        self.axes.scatter(
            *places, size, fills, edgecolors=SOFT, linewidths=0.25 * (size > 20), zorder=2.1
        )

    def text(self, x: float, y: float, text: str, **style: Any) -> None:
        across, down = self._place(x, y, slack=1)
        write(self.axes, float(across), float(down), text, **style)

    def frame(
        self,
        title: str = "",
        bottom: bool = True,
        left: bool = True,
        boxed: bool = False,
        slant: bool = False,
        shared: bool = False,
    ) -> "Tile":
        """The outline, and the `bottom` and `left` rulers. `shared` ones serve a whole lattice."""
        x0, x1, y0, y1 = self.left, self.left + self.width, self.top + self.height, self.top
        path = [(x1, y0), (x0, y0)] + [(x0, y1)] * (left or boxed) + [(x1, y1), (x1, y0)] * boxed
        for at in self._bottom_ticks(slant, shared) if bottom else ():
            path += [(np.nan, np.nan), (at, y0), (at, y0 + TICK)]
        for at in self.side_ticks(shared) if left else ():
            path += [(np.nan, np.nan), (x0, at), (x0 - TICK, at)]
        self._draw(*np.array(path).T, color=SOFT, lw=0.4 if boxed else 0.6, zorder=3)
        if title:
            room = (self.width + 0.15) / (1.07 * LETTER)  # bold letters are wider
            size = 8 if 8 * len(title) <= room else TICK_SIZE
            fitting = label(title, int(room / size))
            write(self.axes, x0, y1 - 0.1, fitting, ha="left", weight="bold", size=size)
        return self

    def _name(self, x: float, y: float, ruler: Ruler, length: float, **style: Any) -> None:
        size = 8 if len(ruler.name) * LETTER * 8 < length and not ruler.base else TICK_SIZE
        text = wrapped(ruler.name, int(length / LETTER / size))
        if ruler.base:
            text = f"{text} less {number(ruler.base, 15)}".strip()
        if text:
            write(self.axes, x, y, text, size=size, **style)

    def _bottom_ticks(self, slant: bool, shared: bool) -> list[float]:
        """As many as fit. A few choices are all named, if need be in short."""
        inset = (INSET if slant else 1.7 * INSET) / self.width * shared
        most = int(self.width / 0.12) if self.x.labels else min(int(self.width / 0.3), 6)
        letters = 9 if slant and shared else 22
        if not slant and 0 < len(self.x.labels) <= self.width / 0.3:
            letters = int((self.width / len(self.x.labels) - 0.04) / LETTER / TICK_SIZE)
        for count in range(most + 1, 0, -1):
            ticks = [(at, label(text, letters)) for at, text in self.x.ticks(count, inset)]
            apart = np.diff([at for at, _ in ticks]).min(initial=1) * self.width
            if slant or _longest(ticks) + (0.03 if self.x.labels else 0.07) < apart:
                break
        y = self.top + self.height + TICK + (0.025 if slant else 0.075)
        style = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slant else {}
        for at, text in ticks:
            write(self.axes, self.left + at * self.width, y, text, color=SOFT, **style)
        middle, length = self.left + self.width / 2, self.width + (0.06 if shared else 0.25)
        self._name(middle, y + (0.34 if slant else 0.1), self.x, length, va="top")
        return [self.left + at * self.width for at, _ in ticks]

    def side_ticks(self, shared: bool = False, right: bool = False) -> list[float]:
        rows = self.y.labels and not self.y.name  # the rows of a table, each of which is named
        most = int(self.height / (0.15 if rows else 0.29)) + 1
        ticks = self.y.ticks(
            most if self.y.labels else min(most + (self.height > 0.7), 7),
            INSET / self.height * shared,
        )
        ticks = [
            (self.top + (1 - at) * self.height, label(t, 8) if self.y.labels and not rows else t)
            for at, t in ticks
        ]
        x, side = (self.left + self.width + 0.04, "left") if right else (self.left - 0.06, "right")
        for y, text in ticks:
            write(self.axes, x, y, text, ha=side, color=INK if rows else SOFT)
        reach = 0.56 if shared else _longest(ticks) + 0.17
        middle, length = self.top + self.height / 2, self.height + (0.06 if shared else 0.3)
        self._name(
            x + reach if right else self.left - reach,
            middle,
            self.y,
            length,
            rotation=90,
            va="center",
        )
        return [y for y, _ in ticks]

"""Marks and phrases that mean the same in every figure."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.colors import Colormap, LinearSegmentedColormap

from hmwave.arrays import Array
from hmwave.report.rulers import Ruler
from hmwave.report.sheet import Sheet, dot, lattice, swatch
from hmwave.report.style import CREAM, GOLD, INK, ORANGE, wave_colours
from hmwave.report.tile import Tile
from hmwave.report.view import MOST_SHOWN, View

MOST_VECTORS = 2500  # marks in a figure, past which they are drawn as a bitmap
TARGET = swatch("Target", CREAM)


def run_key(view: View, failures: bool = True) -> list[Artist]:
    colours = wave_colours(view.number)
    some = np.unique(np.linspace(1, view.number, 4).round().astype(int))
    key = [dot(f"Wave {wave}", colours[wave - 1], mew=0) for wave in some]
    key += [dot("Match", ORANGE, "D", ms=3.2)] * bool(view.matching.any())
    return key + [dot("Failed", INK, "x")] * bool(failures and view.failed.any())


def mark_runs(view: View, tile: Tile, x: Array, y: Array, failures: bool = True) -> None:
    """`x` and `y` have an entry for each run."""
    rows = view.shown
    size = float(np.clip(4.2 * (tile.width**2 * 60 / len(rows)) ** 0.2, 1.5, 4))
    if failures:  # in the parameters' own space, where choices and whole numbers would coincide
        x, y = (_apart(view, *pair, side) for side, pair in enumerate(((tile.x, x), (tile.y, y))))
    failed, matching = view.failed[rows] & failures, view.matching[rows]
    for wave, colour in enumerate(wave_colours(view.number), 1):
        own = rows[(view.runs.wave[rows] == wave) & ~failed & ~matching]
        tile.points(x[own], y[own], colour, ms=size)
    tile.points(x[rows[failed]], y[rows[failed]], INK, marker="x", ms=size, mew=0.6)
    own = rows[matching]
    tile.points(x[own], y[own], ORANGE, marker="D", ms=size, mec="white", mew=0.35)


def _apart(view: View, ruler: Ruler, values: Array, side: int) -> Array:
    if ruler.whole and ruler.high - ruler.low < 15:
        return values + view.rng(f"jitter {side}").uniform(-0.28, 0.28, len(values))
    return values


def crowded(view: View, panels: int) -> bool:
    return len(view.shown) * panels > MOST_VECTORS


def corner(view: View, rulers: Sequence[Ruler], points: Array) -> Sheet:
    """The runs at `points`, for each pair of parameters."""
    dense = crowded(view, len(rulers) * (len(rulers) - 1) // 2)
    sheet, tiles = lattice(rulers[:-1], rulers[1:], run_key(view), corner=True, dense=dense)
    for (row, column), tile in tiles.items():
        mark_runs(view, tile, points[:, column], points[:, row + 1])
    return sheet


def output_ruler(view: View, column: int) -> Ruler:
    """Over the target and the runs, bar the wildest."""
    values = view.runs.outputs[view.shown, column]
    values = values[np.isfinite(values)]
    ends = np.array([view.bands.low[column], view.bands.high[column]])
    if len(values):
        low, high = np.quantile(values, [0.03, 0.97])
        values = values[(values >= 2 * low - high) & (values <= 2 * high - low)]
    return Ruler.over(np.append(values, ends), view.names[column])


def mark_target(view: View, tile: Tile, column: int) -> None:
    """A band across a tile whose upright ruler is this output's."""
    if view.targets.matched[column]:
        low, high = view.bands.low[column], view.bands.high[column]
        tile.boxes(tile.x.low, tile.x.high, low, high, CREAM, zorder=0.5)
        for end in (low, high):
            if np.isfinite(end):
                tile.level(y=end, colour=ORANGE, ls="-", lw=0.4, zorder=0.6)


def implausibility_scale(cutoff: float, scores: Array) -> tuple[Ruler, Colormap]:
    """Dark within the cutoff and light beyond it, with a jump in between."""
    least = float(np.fmin.reduce(scores, axis=None))
    if cutoff < least < 1e9:
        ruler, stops = Ruler(least, 2 * least), [(0.0, GOLD)]
    else:  # a distance over many outputs is never near zero
        low = 0.95 * least if 0.7 * cutoff < least <= cutoff else 0.0
        ruler = Ruler(low, min(2 * cutoff, 3 * cutoff - 2 * low))
        stops = [(0.0, "#4d1c00"), (float(ruler(cutoff)), ORANGE), (float(ruler(cutoff)), GOLD)]
    stops += [(0.75, CREAM), (1.0, "#fffaf0")]
    return ruler, LinearSegmentedColormap.from_list("implausibility", stops)


def other_cuts(view: View) -> str:
    """What else `View.implausibility` holds."""
    trimmed = "Points that are too unlikely to meet all targets count as just over the cutoff. "
    meaning = "Implausibility is here the number of emulator sds by which a fit falls short. "
    return meaning * (view.fit.model is not view.fit.outputs) + trimmed * view.fit.criterion.trims


def which(view: View, columns: Sequence[int]) -> str:
    """How the parameters of a figure were picked, if it lacks some."""
    if len(columns) == view.space.size or view.chosen_parameters:
        return ""
    return f"Shown: the {len(columns)} most constrained of {view.space.size} parameters."


def which_outputs(view: View, columns: Sequence[int]) -> str:
    if len(columns) == len(view.names) or view.chosen_outputs:
        return ""
    ranked = bool(view.ruled_out.any()) and 2 * len(columns) <= len(view.names)
    among = ", picked to rule out much and to differ" * ranked
    return f"Shown: {len(columns)} of {len(view.names):,} outputs{among}."


def thinned(view: View) -> str:
    many = len(view.runs) > MOST_SHOWN
    return f"Of the {len(view.runs):,} runs, {MOST_SHOWN:,} are drawn. " * many

"""How the region changed from wave to wave, and how it would with the cutoff."""

from typing import Any

import numpy as np

from hmwave.arrays import Array
from hmwave.report.content import Block, Plot, Section, Table
from hmwave.report.rulers import Ruler
from hmwave.report.sections.marks import other_cuts
from hmwave.report.sheet import dot, grid, stroke
from hmwave.report.style import BLUE, ORANGE, wave_colours
from hmwave.report.tile import Tile
from hmwave.report.view import View
from hmwave.report.words import number, percent
from hmwave.summary import share

CURVES = 4  # waves whose emulators are loaded for the plot against the cutoff


def waves(view: View) -> Section:
    least = view.sample().implausibility.min()  # infinite if a hard limit is surely broken
    cutoffs = np.linspace(0, max(2 * view.cutoff, 1.5 * least if least < 1e9 else 0), 121)
    some = np.unique(np.linspace(1, view.number, CURVES).round().astype(int)).tolist()
    left = {wave: _left(view, wave, cutoffs) for wave in some}
    numbers = {"waves": view.summaries, "cutoffs": cutoffs, "left_by_cutoff": left}
    blocks: list[Block] = (
        [_progress(view)] if any(s["nroy_fraction"] for s in view.summaries) else []
    )
    blocks += [_table(view), _removed(view, cutoffs, left)]
    return Section("waves", "Wave by wave", blocks, numbers)


def wave_ruler(first: int, last: int) -> Ruler:
    return Ruler(first - 0.5, last + 0.5, "Wave", whole=True)


def _left(view: View, wave: int, cutoffs: Array) -> Array:
    sample = view.sample(wave)
    return (sample.implausibility <= cutoffs[:, None]) @ sample.mass / sample.mass.sum()


def _share_ruler(least: float) -> Ruler:
    return Ruler(min(least, 0.05), 1.3, log=True, percent=least > 1e-6)


def _joined(tile: Tile, x: Array, y: Array, colour: str = BLUE, **marker: Any) -> None:
    tile.lines(x, y, colour, lw=1)
    tile.points(x, y, colour, **{"ms": 4.5} | marker)


def _progress(view: View) -> Plot:
    def column(key: str) -> Array:
        return np.array([summary[key] for summary in view.summaries], float)  # type: ignore[literal-required]

    wave, volume, error = column("wave"), column("nroy_fraction"), 2 * column("nroy_fraction_sd")
    key = [dot("Measured", BLUE), dot("Expected, for the whole region", ORANGE, "s", mfc="white")]
    sheet, boxes = grid(3, 3, 1.55, key)
    shares = Ruler(-0.03, 1.03, percent=True)

    least = volume[volume > 0].min(initial=1) / 3
    tile = sheet.tile(boxes[0], wave_ruler(0, view.number), _share_ruler(least))
    tile.whiskers(wave, volume - error, volume + error, BLUE, lw=0.9)
    _joined(tile, np.append(0, wave), np.append(1, np.where(volume > 0, volume, np.nan)), ms=3.5)
    tile.points(wave[volume == 0], 0, ORANGE, marker="x", mew=1.2, ms=6)
    tile.frame("Prior not ruled out")

    tile = sheet.tile(boxes[1], wave_ruler(1, view.number), shares).frame(
        f"{view.unit.capitalize()}s that match"
    )
    tried = column("runs")
    if view.unit != "run":
        points = (view.runs.parameters[view.runs.wave == k] for k in wave)
        tried = np.array([len(np.unique(own, axis=0)) for own in points])
    _joined(tile, wave, column("precision"), ORANGE, marker="s", mfc="white", mew=1)
    _joined(tile, wave, column("matches") / np.maximum(tried, 1))

    readmitted = column("readmitted")
    top = Ruler(0, max(readmitted.max(), 0.1), percent=True).part(-0.03, 1.03)
    tile = sheet.tile(boxes[2], wave_ruler(1, view.number), top).frame("Readmitted")
    _joined(tile, wave[1:], readmitted[1:])
    caption = (
        "Left: the share of the prior that is not ruled out, on a log scale, with two standard "
        "errors" + "; a cross marks a wave that found no point" * bool(np.any(volume == 0)) + ". "
        "Middle: the share of each wave's design that matched, and the share of the region after "
        "that wave that is expected to. Right: the share of each region that the wave before had "
        "ruled out."
    )
    return Plot("waves", "Progress", caption, sheet.figure)


def _table(view: View) -> Table:
    header = ["Wave", "Runs", "Failed", "Matches", "Cutoff", "Not ruled out", "Its relative error"]
    header += ["Expected to match", "Matches lost", "Readmitted"]
    rows = [
        [
            *(f"{count:,}" for count in (s["wave"], s["runs"], s["failed"], s["matches"])),
            number(s["cutoff"]),
            *(
                [
                    share(s["nroy_fraction"]),
                    f"{s['nroy_fraction_sd'] / s['nroy_fraction']:.0%}",
                    *map(percent, (s["precision"], s["lost"], s["readmitted"])),
                ]
                if s["nroy_fraction"]
                else ["none found", "", "", "", ""]
            ),
        ]
        for s in view.summaries
    ]
    caption = (
        "The emulators estimate both the share of the region that would match, and the share of "
        "all matching parameters that it has lost."
    )
    if sum(summary["matches"] for summary in view.summaries) != view.matching.sum():
        caption += " Matches are counted as they were judged at the time."
    return Table("The waves", header, rows, caption, words=0)


def _removed(view: View, cutoffs: Array, left: dict[int, Array]) -> Plot:
    colours, dashes = wave_colours(view.number), [":", "-.", "--", "-"][-len(left) :]
    styles = {w: (colours[w - 1], dash) for w, dash in zip(left, dashes, strict=True)}
    key = [stroke(f"Wave {wave}", colour, ls=dash) for wave, (colour, dash) in styles.items()]
    sheet, boxes = grid(2, 2, 1.7, key)
    x = Ruler(0, cutoffs[-1], "Implausibility cutoff")
    least = min(float(own[own > 0].min(initial=1)) for own in left.values())
    least = max(least, view.cloud.volume / 100)
    most = max(float(own[-1]) for own in left.values())
    y = Ruler(max(1 - 1.1 * max(most, 1e-3), 0), 1, percent=True).part(-0.01, 1.01)
    removed = sheet.tile(boxes[0], x, y).frame("Space removed")
    remaining = sheet.tile(boxes[1], x, _share_ruler(least)).frame("Space left, on a log scale")
    for wave, (colour, dash) in styles.items():
        removed.lines(cutoffs, 1 - left[wave], colour, ls=dash)
        remaining.lines(cutoffs, np.where(left[wave] > 0, left[wave], np.nan), colour, ls=dash)
    for tile in (removed, remaining):
        tile.level(x=view.cutoff, colour=ORANGE, ls="-")
    caption = (
        "The share of the prior that the emulators of a wave would rule out, or leave, at other "
        f"cutoffs. The upright line is the cutoff in use, {number(view.cutoff)}. "
    ) + other_cuts(view)
    return Plot("space-removed", "Space removed against the cutoff", caption, sheet.figure)

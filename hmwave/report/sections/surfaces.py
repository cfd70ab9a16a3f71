"""The emulators drawn over one or two parameters."""

from dataclasses import replace

import numpy as np
from matplotlib import colormaps
from scipy import special

from hmwave.arrays import Array
from hmwave.report.content import Plot, Section
from hmwave.report.rulers import SHARE, Ruler
from hmwave.report.sections import marks
from hmwave.report.sheet import WIDTH, Sheet, grid, stroke, swatch
from hmwave.report.style import BLUE, BLUES, MIST, ORANGE, SKY
from hmwave.report.view import View


def _points(view: View, rulers: dict[int, Ruler], count: int) -> tuple[Array, tuple[int, ...]]:
    """A grid of about `count` points over these parameters; the others are at the centre."""
    sides = []
    for ruler in rulers.values():
        places = ruler(ruler.edges(round(count ** (1 / len(rulers)))))
        middles = ruler.at((places[1:] + places[:-1]) / 2)
        sides.append(np.rint(middles) if ruler.whole else middles)
    shape = tuple(map(len, sides))
    values = np.tile(view.centre, (int(np.prod(shape)), 1))
    values[:, list(rulers)] = np.stack(np.meshgrid(*sides, indexing="ij"), -1).reshape(
        len(values), -1
    )
    return values, shape


def surfaces(view: View) -> Section | None:
    if view.space.size > 2:
        return None
    rulers = dict(enumerate(view.windows))
    values, shape = _points(view, rulers, view.afford(10_000 if len(rulers) == 2 else 1200))
    allowed = view.space.supports(values)
    chance = np.clip(view.fit.probability(view.space.features(values)), 0, 1)
    chance = np.where(allowed, chance, np.nan)
    entropy = (special.entr(chance) + special.entr(1 - chance)) / np.log(2)
    scores = np.where(allowed, view.implausibility(values), np.nan)
    scale, shades = marks.implausibility_scale(view.cutoff, scores)
    panels = [
        ("Probability of a match", chance, SHARE, BLUES),
        ("Entropy, in bits", entropy, Ruler(0, 1), BLUES),
        ("Implausibility", scores, scale, shades),
    ]
    sheet = Sheet(2.95 if len(rulers) == 2 else 3.9, marks.run_key(view))
    for index, (title, field, ruler, colours) in enumerate(panels):
        left, side = 0.65 + index * 2.2, 1.9
        if len(rulers) == 2:
            tile = sheet.tile(
                (left, 0.22, side, side),
                rulers[0],
                rulers[1],
            )
            tile.image(ruler(field).reshape(shape), colours)
            sheet.colour_bar((left, 2.62, side, 0.09), colours, ruler)
            x, y = view.runs.parameters.T
            inside = np.maximum(abs(rulers[0](x) - 0.5), abs(rulers[1](y) - 0.5)) <= 0.5
            if index == 1:
                marks.mark_runs(view, tile, np.where(inside, x, np.nan), y)
        else:
            tile = sheet.tile(
                (0.7, 0.22 + 1.25 * index, WIDTH - 1, 0.8),
                replace(rulers[0], name=rulers[0].name * (index == 2)),
                ruler.part(-0.14, 1.04),
            )
            tile.lines(values[:, 0], field, BLUE, lw=1, marker="o" * rulers[0].whole, ms=3)
            marks.mark_runs(
                view, tile, view.runs.parameters[:, 0], np.full(len(view.runs), ruler.at(-0.07))
            )
            if index == 2:
                tile.level(y=view.cutoff, colour=ORANGE)
        tile.frame(title, left=not index or len(rulers) == 1, boxed=len(rulers) == 2)
    caption = (
        "The emulators' probability that a run would match; its entropy, which is high where a "
        "run would teach most; and the implausibility. The marks are the runs."
    )
    numbers = {"shape": shape, "points": values, "probability": chance, "entropy": entropy}
    plot = Plot("surfaces", "Probability, entropy and implausibility", caption, sheet.figure)
    return Section(
        "surfaces", "Where a match is likely", [plot], numbers | {"implausibility": scores}
    )


def slices(view: View, columns: list[int], importance: Array) -> Plot:
    """Each output over the two parameters of most `importance` (outputs, parameters) to it."""
    if view.space.size == 1:
        return _curves(view, view.outputs(8))
    sheet, side = Sheet(1.9 * len(columns)), 1.3
    for row, column in enumerate(columns):
        pair = sorted(np.argsort(-importance[row], kind="stable")[:2].tolist())
        rulers = {index: view.rulers[index] for index in pair}
        values, shape = _points(view, rulers, view.afford(800, every_output=True))
        x, allowed = view.space.features(values), view.space.supports(values)
        found, scores = view.fit.predict(x), view.scores(values)[:, column]
        mean, sd = found.mean[:, column], np.sqrt(found.variance[:, column])
        panels = [
            (view.names[column], mean, Ruler.over(mean), colormaps["cividis"]),
            ("Emulator sd", sd, Ruler.over(sd), BLUES),
            *[("Implausibility", scores, *marks.implausibility_scale(view.targets.cutoff, scores))]
            * bool(scores.any()),
        ]
        for index, (title, field, ruler, colours) in enumerate(panels):
            left, top = 0.72 + index * 2.2, 0.2 + 1.9 * row
            tile = sheet.tile((left, top, side, side), *rulers.values())
            tile.image(np.where(allowed, ruler(field), np.nan).reshape(shape), colours)
            tile.points(
                view.centre[pair[0]], view.centre[pair[1]], "white", ms=4, mec="black", mew=0.7
            )
            tile.frame(title, left=index == 0, boxed=True)
            sheet.colour_bar((left + side + 0.07, top, 0.08, side), colours, ruler)
    through = ", the others held at the least implausible point (circled)" * (view.space.size > 2)
    caption = (
        f"Each row is an output, over its two most active parameters{through}: the emulator's "
        f"mean, its standard deviation, and the output's implausibility. "
    ) + marks.which_outputs(view, columns)
    return Plot("emulators", "The emulators", caption, sheet.figure)


def _curves(view: View, columns: list[int]) -> Plot:
    values, _ = _points(view, {0: view.rulers[0]}, view.afford(300, every_output=True))
    found, x = view.fit.predict(view.space.features(values)), values[:, 0]
    key = [stroke("Emulator", SKY), swatch("Two sd", MIST), marks.TARGET]
    sheet, boxes = grid(len(columns), 3, 1.4, key, marks.crowded(view, len(columns)))
    for column, box in zip(columns, boxes, strict=True):
        ruler, mean = marks.output_ruler(view, column), found.mean[:, column]
        tile = sheet.tile(box, view.rulers[0], replace(ruler, name="")).frame(ruler.name)
        marks.mark_target(view, tile, column)
        reach = 2 * np.sqrt(found.variance[:, column] + found.noise[:, column])
        tile.band(x, mean - reach, mean + reach, MIST)
        tile.lines(x, mean, SKY, lw=1)
        marks.mark_runs(view, tile, view.runs.parameters[:, 0], view.runs.outputs[:, column], False)
    caption = f"Each output's emulator, with the runs. {marks.which_outputs(view, columns)}"
    return Plot("emulators", "The emulators", caption, sheet.figure)

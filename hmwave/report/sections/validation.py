"""Testing the emulators on runs that they had not seen."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.emulation.validation import Check
from hmwave.report.content import Block, Plot, Section, Table
from hmwave.report.rulers import Ruler
from hmwave.report.sections.marks import MOST_VECTORS
from hmwave.report.sheet import dot, grid, rows_sheet, swatch
from hmwave.report.style import BLUE, CREAM, ORANGE, PALE, SKY
from hmwave.report.tile import Tile
from hmwave.report.view import View
from hmwave.report.words import number, percent, series
from hmwave.targets import implausibility, worst

LARGE = 3  # a standardised error past this is a miss
TOLERATED, SURPRISE = 0.03, 0.05  # a rate of misses, and the chance that gives more away
PANELS, ROWS, MOST_POINTS = 12, 30, 400
KEY = [dot(f"Within {LARGE} sd", BLUE, ms=3), dot("Further off", ORANGE, "x")]


def methods(view: View) -> list[Check]:
    """One check for each method, whatever emulators took part in it."""
    merged = []
    checks = [check for check in view.checks if np.any(~np.isnan(check.error))]
    for method in dict.fromkeys(check.method for check in checks):
        own = [check for check in checks if check.method == method]
        rows = max(len(check.error) for check in own)

        def joined(arrays: list[Array], rows: int = rows) -> Array:
            pads = (((0, rows - len(a)), (0, 0)) for a in arrays)
            return np.hstack(
                [np.pad(a, p, constant_values=np.nan) for a, p in zip(arrays, pads, strict=True)]
            )

        merged.append(Check(
            method, np.concatenate([check.names for check in own]),
            *(joined([getattr(check, key) for check in own]) for key in ("value", "mean", "error")),
        ))  # fmt: skip
    return merged


def _counts(check: Check) -> tuple[Array, Array]:
    return np.sum(~np.isnan(check.error), axis=0), np.sum(np.abs(check.error) > LARGE, axis=0)


def doubtful(check: Check) -> Array:
    """The names with more misses than chance explains, the worst first."""
    tested, missed = _counts(check)
    chance = np.where(missed > 0, special.bdtrc(missed - 1, tested, TOLERATED), 1)
    order = np.argsort(chance, kind="stable")
    return check.names[order[chance[order] < SURPRISE / len(order)]]


def _picked(view: View, check: Check, most: int) -> list[int]:
    """Doubtful emulators first, then those of the outputs that other figures show."""
    at = {
        name: i
        for i, name in enumerate(check.names.tolist())
        if np.any(~np.isnan(check.error[:, i]))
    }
    shown = [view.names[column] for column in view.outputs(most)]
    spread = list(at)[:: max(len(at) // most, 1)]
    wanted = [] if view.chosen_outputs else doubtful(check)[: most // 2].tolist()
    known = set(view.names)
    wanted += [name for name in spread if name not in known][: most // 2] + shown + spread
    return sorted([at[name] for name in dict.fromkeys(wanted) if name in at][:most])


def _some(check: Check, picked: list[int]) -> str:
    if len(picked) == len(check.names):
        return ""
    return f"Shown: {len(picked)} of {len(check.names):,}, any overconfident ones first."


def _rows(view: View, errors: Array) -> Array:
    tested = np.flatnonzero(~np.isnan(errors))
    return view.rng("checks").permutation(tested)[:MOST_POINTS]


def _mark(tile: Tile, x: Array, y: Array, missed: Array) -> None:
    tile.points(x[~missed], y[~missed], BLUE, ms=2.2 if len(x) < 200 else 1.7)
    tile.points(x[missed], y[missed], ORANGE, marker="x", ms=3.5, mew=0.9)


def _sd(check: Check) -> Array:
    """In the output's own units, on the side of the prediction that the run lies on."""
    return np.nan_to_num(np.abs((check.value - check.mean) / check.error), posinf=0)


def validation(view: View) -> Section | None:
    checks = methods(view)
    if not checks:
        return None
    # After the first, a check of no output is of an emulator's inner parts, which have no units.
    compared = [checks[0], *(c for c in checks[1:] if set(c.names.tolist()) & set(view.names))]
    blocks: list[Block] = [_comparison(view, check, i) for i, check in enumerate(compared[:3], 1)]
    blocks += [_errors(view, group[:3], i) for i, group in enumerate(_alike(checks)[:3], 1)]
    blocks.append(_overall(view, checks[0]))
    numbers: dict[str, Any] = {check.method: _numbers(check) for check in checks}
    return Section("validation", "Emulator validation", [*blocks, _table(view, checks)], numbers)


def _alike(checks: list[Check]) -> list[list[Check]]:
    """In groups that test the same emulators."""
    groups: list[list[Check]] = []
    for check in checks:
        for group in groups:
            if set(check.names.tolist()) & set(group[0].names.tolist()):
                group.append(check)
                break
        else:
            groups.append([check])
    return groups


def _squared_error(check: Check) -> Array:
    tested = ~np.isnan(check.error)
    return np.sum((check.value - check.mean) ** 2, axis=0, where=tested) / np.maximum(
        tested.sum(0), 1
    )


def explained(check: Check) -> Array:
    """R squared; NaN for an output that does not vary."""
    variance = np.ma.masked_array(check.value, np.isnan(check.error)).var(axis=0).filled(0)
    return 1 - _squared_error(check) / np.where(variance > 0, variance, np.nan)


def _numbers(check: Check) -> dict[str, Array]:
    tested, missed = _counts(check)
    return {
        "names": check.names,
        "tested": tested,
        "beyond_3_sd": missed,
        "within_95": np.sum(np.abs(check.error) <= 1.96, axis=0) / tested,
        "rms_standardised_error": np.sqrt(np.nanmean(check.error**2, axis=0)),
        "rms_error": np.sqrt(_squared_error(check)),
        "explained": explained(check),
    }


def _comparison(view: View, check: Check, index: int) -> Plot:
    picked, sd = _picked(view, check, PANELS), _sd(check)
    dense = len(picked) * min(len(check.error), MOST_POINTS) > MOST_VECTORS / 2
    sheet, boxes = grid(len(picked), 4, 1.05, KEY, dense)
    for column, box in zip(picked, boxes, strict=True):
        rows = _rows(view, check.error[:, column])
        value, mean, own = (a[rows, column] for a in (check.value, check.mean, sd))
        ruler = Ruler.over(value, "Simulated")
        tile = sheet.tile(box, ruler, replace(ruler, name="Emulated" * (box[0] == boxes[0][0])))
        tile.lines([ruler.low, ruler.high], [ruler.low, ruler.high], PALE, lw=1)
        tile.whiskers(value, mean - 2 * own, mean + 2 * own, SKY, lw=0.5)
        _mark(
            tile.frame(str(check.names[column])),
            value,
            mean,
            np.abs(check.error[rows, column]) > LARGE,
        )
    caption = (
        "Each point is a prediction by an emulator that had not seen that run, with a bar of about "
        f"two standard deviations. Bars should cross the diagonal. {_some(check, picked)}"
    )
    title = f"Emulated against simulated: {check.method}"
    return Plot(f"validation-{index}", title, caption, sheet.figure)


def _errors(view: View, checks: list[Check], position: int) -> Plot:
    picked = _picked(view, checks[0], ROWS)
    names = checks[0].names[picked].tolist()
    key = [*KEY, swatch("95% should lie here", PALE)]
    sheet, y, (left, top, width, height) = rows_sheet(names, key=key, dense=len(names) > 6)
    step, rng = width / len(checks), view.rng("jitter")
    for index, check in enumerate(checks):
        x = Ruler(-6, 6, "Standardised error")
        tile = sheet.tile((left + index * step, top, step - 0.2, height), x, y)
        tile.boxes(-1.96, 1.96, y.low, y.high, PALE)
        for row, name in enumerate(names):
            for column in np.flatnonzero(check.names == name)[:1]:
                errors = check.error[_rows(view, check.error[:, column]), column]
                _mark(
                    tile, errors, row + rng.uniform(-0.28, 0.28, len(errors)), abs(errors) > LARGE
                )
        for end in (-LARGE, LARGE):
            tile.level(x=end)
        tile.frame(check.method[0].upper() + check.method[1:], left=index == 0)
    caption = (
        "Each error over the standard deviation that the emulator claimed. A narrow cloud is a "
        "cautious emulator, which is safe; a wide one could rule out good parameters. "
        + _some(checks[0], picked)
    )
    title = f"Standardised errors: {series(check.method for check in checks)}"
    return Plot(f"standardised-errors-{position}", title, caption, sheet.figure)


def _overall(view: View, check: Check) -> Plot:
    """All outputs together: the errors' distribution, their effect, and their place."""
    at = {name: column for column, name in enumerate(view.names)}
    own = [i for i, name in enumerate(check.names.tolist()) if name in at]
    columns = [at[name] for name in check.names[own].tolist()]
    # A check does not say which runs it holds, but their values do.
    rows_of = {row.tobytes(): i for i, row in enumerate(view.runs.outputs[:, columns[:8]])}
    runs = np.array([rows_of.get(row.tobytes(), -1) for row in check.value[:, own[:8]]])
    of_runs = bool(own and runs.min() >= 0 and len(set(runs)) == len(runs))
    judged = bool(view.direct and view.targets.matched[columns].any())
    sheet, boxes = grid(1 + judged + of_runs, 3, 1.6)
    caption = _quantiles(
        sheet.tile(boxes[0], Ruler(-4, 4, "Standard normal"), Ruler(-6, 6, "Standardised error")),
        check,
    )
    if judged:
        ruler = Ruler(0.3, 100, "By the simulator", log=True)
        tile = sheet.tile(boxes[1], ruler, replace(ruler, name="By the emulators"))
        caption += _classification(view, tile, check, own, columns)
    if of_runs:
        largest = np.fmax.reduce(np.abs(check.error), axis=1)
        rows = _rows(view, largest)
        unit = view.space.to_unit(view.runs.parameters[runs[rows]])
        pull = np.nan_to_num(np.corrcoef(np.minimum(largest[rows], 6), unit.T)[0, 1:])
        column = int(np.abs(pull).argmax())
        tile = sheet.tile(boxes[-1], view.rulers[column], Ruler(0, 6, "Largest error (sd)"))
        _mark(tile, view.runs.parameters[runs[rows], column], largest[rows], largest[rows] > LARGE)
        tile.frame("Errors by parameter").level(y=LARGE)
        caption += "By parameter: each run's largest error, against the one that it follows most."
    return Plot(
        "validation-overall", f"All emulators together: {check.method}", caption, sheet.figure
    )


def _quantiles(tile: Tile, check: Check) -> str:
    errors = check.error[~np.isnan(check.error)]
    normal = special.ndtri((np.arange(len(errors)) + 0.5) / len(errors))
    rows = np.unique(np.searchsorted(normal, np.linspace(-4, min(normal[-1], 4), 160)))
    tile.lines([-4, 4], [-4, 4], PALE, lw=1.2)
    tile.frame("Distribution of errors").points(normal[rows], np.sort(errors)[rows], BLUE, ms=2.2)
    return "Distribution: errors' quantiles against a normal's; a flatter line is cautious. "


def _classification(
    view: View, tile: Tile, check: Check, own: list[int], columns: list[int]
) -> str:
    targets, cutoff = view.targets, view.cutoff
    target = [a[columns] for a in (targets.centre, targets.below, targets.above)]
    rows = _rows(view, np.fmax.reduce(check.error[:, own], axis=1))
    value, mean, sd = (a[rows][:, own] for a in (check.value, check.mean, _sd(check)))
    true, emulated = (
        worst(np.nan_to_num(np.where(np.isnan(mean), 0, scores)), targets.rank)
        for scores in (implausibility(value, 0.0, *target), implausibility(mean, sd**2, *target))
    )
    wrong = (true <= cutoff) & (emulated > cutoff)
    tile.boxes(tile.x.low, cutoff, cutoff, tile.y.high, CREAM)
    tile.level(x=cutoff)
    tile.level(y=cutoff)
    _mark(tile.frame("Implausibility"), true, emulated, wrong)
    return (
        "Implausibility: each run's, over the outputs that were checked. In the shaded corner "
        "are matching runs that the emulators, not having seen them, would have ruled out: "
        f"{wrong.sum()} of {np.sum(true <= cutoff)} here. "
    )


def _table(view: View, checks: list[Check]) -> Table:
    rows = []
    for check in checks:
        own = _numbers(check)
        rows += [
            [
                str(check.names[i]), check.method, f"{own['tested'][i]:,}",
                percent(own["within_95"][i]), str(own["beyond_3_sd"][i]),
                number(own["rms_standardised_error"][i], 2), number(own["rms_error"][i]),
                number(round(own["explained"][i], 4), 4),
            ]
            for i in _picked(view, check, 100)
        ]  # fmt: skip
    header = ["Emulator", "Check", "Tested", "In the 95% interval", "Beyond 3 sd"]
    header += ["RMS standardised error", "RMS error", "Variance explained"]
    return Table("Each emulator's scores", header, rows, words=2, folded=True)

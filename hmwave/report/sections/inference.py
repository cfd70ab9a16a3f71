"""What `calibrate` and `forecast` have stored: the posterior, the discrepancy and predictions."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from matplotlib.artist import Artist

from hmwave.arrays import Array
from hmwave.inference import stored
from hmwave.inference.stored import Discrepancy, Forecast, Posterior
from hmwave.report.content import Block, Findings, Plot, Section, Table
from hmwave.report.rulers import Ruler
from hmwave.report.sections import fields
from hmwave.report.sections.behaviour import stacked
from hmwave.report.sections.marks import which
from hmwave.report.sections.ranges import choices_text
from hmwave.report.sections.region import MARGINALS, bars, histogram, steps
from hmwave.report.sheet import dot, grid, lattice, stroke, swatch
from hmwave.report.style import BLUE, BLUES, GOLD, GREY, INK, ORANGE, SKY
from hmwave.report.view import View
from hmwave.report.words import digits_for, interval, number, series

PAIRS, ROWS, SHARES = 6, 100, 24
METHODS = {
    "emulator": "by sampling on the emulators, their error included",
    "importance": "on the emulators, and then reweighted with simulator runs",
    "delayed-acceptance": "by delayed-acceptance MCMC on the simulator",
    "abc": "by rejection ABC on the stored runs",
}
UNDER = {"posterior": "the posterior", "nroy": "the plausible region", "prior": "the prior"}
SOURCES = {"Parameters": GREY, "Emulator": BLUE, "Stochastic variation": SKY, "Discrepancy": GOLD}


def stored_posterior(view: View) -> Posterior | None:
    if view.number < view.waves_run:
        return None
    return stored.posterior(view.study) or stored.abc(view.study)


def posterior(view: View) -> Section | None:
    if not (found := stored_posterior(view)):
        return None
    baseline = stored.abc(view.study) if found.method != "abc" else None
    quantiles = np.quantile(found.values, [0.025, 0.5, 0.975], axis=0, method="nearest")
    blocks: list[Block] = [
        Findings("How it was sampled", list(_sampling(found))),
        _table(view, found, quantiles),
        _marginals(view, found, baseline),
        *_pairs(view, found),
        *(_discrepancy(view, own, i) for i, own in enumerate(found.discrepancies, 1)),
    ]
    numbers: dict[str, Any] = {
        "method": found.method,
        "converged": found.converged,
        "parameters": view.space.names,
        "mean": found.values.mean(axis=0),
        "sd": found.values.std(axis=0),
        **dict(zip(("q025", "median", "q975"), quantiles, strict=True)),
        "ess": found.ess,
        "rhat": found.rhat,
        "discrepancy": {d.output: {"mean": d.mean, "sd": d.sd} for d in found.discrepancies},
    }
    return Section("posterior", "The posterior", blocks, numbers)


def _sampling(found: Posterior) -> Iterator[tuple[bool | None, str]]:
    text = f"{len(found.values):,} draws were made {METHODS.get(found.method, found.method)}. "
    text += f"The effective sample size is at least {found.ess.min():,.0f}"
    text += "." if np.isnan(found.rhat).all() else f", and R-hat at most {found.rhat.max():.3f}."
    yield found.converged, text + ("" if found.converged else " They have not converged.")
    yield from ((None, note) for note in found.notes)


def _table(view: View, found: Posterior, quantiles: Array) -> Table:
    rows = []
    for column, (name, prior) in enumerate(view.space.priors.items()):
        values, (low, median, high) = found.values[:, column], quantiles[:, column]
        digits = digits_for(median, values.std() / 3)
        cells = [interval(low, high), *(number(v, digits) for v in (median, values.mean()))]
        cells.append(number(values.std(), 2))
        if prior.choices:
            kept, counts = np.unique(values.astype(int), return_counts=True)
            shares = {
                str(prior.choices[i]): n / len(values) for i, n in zip(kept, counts, strict=True)
            }
            cells = [choices_text(shares), "", "", ""]
        rows.append([name, *cells, f"{found.ess[column]:,.0f}"])
    header = ["Parameter", "Central 95%", "Median", "Mean", "Sd", "Effective draws"]
    return Table("The posterior of each parameter", header, rows, words=2)


def _window(view: View, column: int, values: Array, margin: float) -> Ruler:
    """Around the draws, within the prior's range unless they go beyond it."""
    ruler = view.rulers[column]
    start, end = ruler(np.quantile(values, [0.001, 0.999]))
    pad = max(margin * (end - start), 1e-9)
    low, high = max(start - pad, min(start, 0)), min(end + pad, max(end, 1))
    return ruler if ruler.labels else ruler.part(low, high)


def _marginals(view: View, found: Posterior, baseline: Posterior | None) -> Plot:
    columns = view.parameters(MARGINALS)
    key = [swatch("Posterior", SKY), stroke("Not ruled out", INK, lw=0.9, ls="--")]
    key += [stroke("Rejection ABC", ORANGE, lw=0.9)] * bool(baseline)
    many = len(columns) > 12
    sheet, boxes = grid(len(columns), 5 if many else 4, 0.55 if many else 0.85, key, rulers=False)
    for column, box in zip(columns, boxes, strict=True):
        window = _window(view, column, found.values[:, column], 0.5)
        edges, density = histogram(window, found.values[:, column], 30)
        wide = histogram(window, view.values[:, column], 15)
        tile = sheet.tile(box, replace(window, name=""), Ruler(0, 1.1 * max(*density, *wide[1])))
        bars(tile, edges, density, SKY)
        steps(tile, *wide, INK, lw=0.8, ls="--")
        if baseline:
            steps(tile, *histogram(window, baseline.values[:, column], 10), ORANGE, lw=0.8)
        tile.frame(window.name, left=False)
    caption = "The posterior weights the region by how well each point fits the observations. "
    return Plot("posterior", "Posterior densities", caption + which(view, columns), sheet.figure)


def _pairs(view: View, found: Posterior) -> list[Plot]:
    columns = view.parameters(PAIRS)
    if len(columns) < 2:
        return []
    windows = [_window(view, column, found.values[:, column], 0.1) for column in columns]
    sheet, tiles = lattice(windows[:-1], windows[1:], corner=True)
    bins = int(np.clip(len(found.values) ** 0.37, 8, 30))
    for (row, column), tile in tiles.items():
        pair = found.values[:, [columns[column], columns[row + 1]]]
        counts = np.histogramdd(pair, [tile.x.edges(bins), tile.y.edges(bins)])[0]
        tile.image(np.where(counts, counts / counts.max(), np.nan), BLUES)
    caption = f"Darker is denser; each panel is scaled to its own peak. {which(view, columns)}"
    return [Plot("posterior-pairs", "The posterior in pairs", caption, sheet.figure)]


def _discrepancy(view: View, found: Discrepancy, index: int) -> Plot:
    field = next(field for field in view.config.fields if field.name == found.output)
    lengths = zip(found.axes, np.median(found.lengths, axis=0), strict=True)
    caption = (
        "Reality less the simulator, as learned with the parameters. Its standard deviation is "
        f"about {number(np.median(found.amplitude))}, and its correlation length "
        f"{series(f'{number(length)} in {axis}' for axis, length in lengths) or 'zero'}."
    )
    if fields.is_map(field):
        panels = [
            fields.signed("Posterior mean", found.mean, ""),
            fields.plain("Posterior sd", found.sd, ""),
        ]
        sheet = fields.maps(view, field, panels)
    else:
        band = found.mean + np.array([[-2], [2]]) * found.sd
        key = [stroke("Posterior mean", BLUE), swatch("Two sd", SKY)]
        sheet, tiles = fields.series_tiles(field, key, band)
        for tile, x, cells in tiles:
            fields.ribbon(tile, field, x, band[:, cells], SKY)
            fields.curve(tile, field, x, found.mean[cells])
            tile.level(y=0)
    return Plot(f"discrepancy-{index}", f"The discrepancy of {field.name}", caption, sheet.figure)


def forecasts(view: View) -> Section | None:
    found = stored.forecasts(view.study) if view.number == view.waves_run else {}
    blocks: list[Block] = []
    for forecast in (found[under] for under in UNDER if under in found):
        blocks += [_forecast_field(view, forecast, i) for i in range(len(view.config.fields[:4]))]
        blocks += _forecast_rows(view, forecast, main=len(found) == 1 or not blocks)
    numbers = {under: asdict(forecast) for under, forecast in found.items()}
    return Section("forecasts", "Forecasts", blocks, numbers) if found else None


def _forecast_field(view: View, found: Forecast, index: int) -> Plot:
    field = view.config.fields[index]
    band, median = np.array([found.low, found.high])[:, field.columns], found.median[field.columns]
    if fields.is_map(field):
        panels = [
            fields.plain("Median", median, field.name),
            fields.plain(f"Width of the {found.level:.0%} band", band[1] - band[0], ""),
        ]
        sheet = fields.maps(view, field, panels)
    else:
        key: list[Artist] = [stroke("Median", BLUE), swatch(f"{100 * found.level:g}% band", SKY)]
        key += [dot("Observed", ORANGE, ms=3)] * bool(len(field.seen))
        sheet, tiles = fields.series_tiles(field, key, np.vstack([band, field.observed]))
        for tile, x, cells in tiles:
            fields.ribbon(tile, field, x, band[:, cells], SKY)
            fields.curve(tile, field, x, median[cells])
            tile.points(x, field.observed[cells], ORANGE, ms=2.4)
    title = f"{field.name}, forecast under {UNDER[found.under]}"
    caption = "The real process: the simulator, with its discrepancy."
    return Plot(f"forecast-{found.under}-{index + 1}", title, caption, sheet.figure)


def _forecast_rows(view: View, found: Forecast, main: bool) -> list[Block]:
    """Plain outputs before cells of fields, and of each the unobserved first."""
    celled = np.zeros(len(view.names), dtype=bool)
    for field in view.config.fields:
        celled[field.columns] = True
    known = np.isfinite(found.mean)
    plain, cells = np.flatnonzero(known & ~celled), np.flatnonzero(known & celled)
    plain = plain[np.argsort(view.targets.matched[plain], kind="stable")][:ROWS]
    columns = [*plain, *cells[:: -(-len(cells) // 12) or 1]]
    sd, title = found.sd, f"Forecasts under {UNDER[found.under]}"
    rows = [
        [
            view.names[c], number(found.median[c], digits_for(found.median[c], sd[c] / 3)),
            interval(found.low[c], found.high[c]), number(sd[c], 2),
            "yes" if view.targets.matched[c] else "no",
        ]
        for c in columns
    ]  # fmt: skip
    header = ["Output", "Median", f"{100 * found.level:g}% band", "Sd", "Was a target"]
    caption = f"Shown: {len(rows)} of {len(view.names):,} outputs." * (len(rows) < len(view.names))
    blocks: list[Block] = [Table(title, header, rows, caption, folded=not main or len(rows) > 30)]
    if main and (columns := [c for c in columns if sd[c] > 0][:SHARES]):
        parts = np.array([found.parameter, found.emulator, found.stochastic, found.discrepancy])
        figure = stacked([view.names[c] for c in columns], parts[:, columns], SOURCES)
        caption = f"The sources of each forecast's variance, under {UNDER[found.under]}."
        blocks.append(Plot("forecast-variance", "What makes a forecast uncertain", caption, figure))
    return blocks

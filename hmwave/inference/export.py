"""Results as tables and sentences, and draws as a NetCDF file for ArviZ."""

import io
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from hmwave import __version__, store, tables
from hmwave.arrays import Array
from hmwave.config.schema import Config
from hmwave.errors import InputError, listing, suggestion
from hmwave.inference.convergence import GROUPS
from hmwave.inference.elsewhere import Places, headings
from hmwave.inference.stored import Forecast, Posterior, Sensitivity
from hmwave.space import Space

MOST_LINES = 30

Table = dict[str, Array]


def chosen(config: Config, names: tuple[str, ...]) -> Array | None:
    """The columns of these outputs, or of these cells of fields."""
    every = np.arange(len(config.columns))
    places = {name: every[[i]] for i, name in enumerate(config.columns)} if names else {}
    places |= {name: every[span] for name, span in config.spans.items()}
    for name in names:
        if name not in places:
            raise InputError(f"--only: no output '{name}'; {suggestion(name, config.outputs)}")
    return np.hstack([places[name] for name in dict.fromkeys(names)]) if names else None


def describe(found: Posterior, space: Space) -> Iterator[str]:
    chains = "" if np.isnan(found.rhat).all() else f", R-hat at most {found.rhat.max():.3f}"
    cost = (
        f"{found.runs:,} simulator runs" if found.runs else f"{found.evaluations:,} emulator calls"
    )
    yield (
        f"Posterior after wave {found.wave} ({found.method}): effective sample size at least "
        f"{found.ess.min():,.0f}{chains}" + (f", from {cost}." if found.evaluations else ".")
    )
    width = max(map(len, ["parameter", *space.names]))
    yield f"  {'parameter':{width}}" + "".join(f"{h:>12}" for h in ("mean", "sd", "2.5%", "97.5%"))
    for (name, prior), values in list(zip(space.priors.items(), found.values.T, strict=True))[
        :MOST_LINES
    ]:
        figures = (
            values.mean(),
            values.std(),
            *np.quantile(values, [0.025, 0.975], method="nearest"),
        )
        shares = (f"{c} {np.mean(values == i):.0%}" for i, c in enumerate(prior.choices))
        text = f"   {listing(shares)}" if prior.choices else "".join(f" {f:11.5g}" for f in figures)
        yield f"  {name:{width}}{text}"
    for own in found.discrepancies:
        lengths = (f"{a} {x:.3g}" for a, x in zip(own.axes, np.median(own.lengths, 0), strict=True))
        yield (
            f"Discrepancy of {own.output}: sd about {np.median(own.amplitude):.3g}; "
            f"correlation lengths: {listing(lengths)}."
        )
    yield from found.notes


def write_netcdf(path: Path, found: Posterior, space: Space) -> None:
    """NetCDF-4 is HDF5 with dimension scales. The chains are laid end to end in four groups."""
    columns = {name: c for name, c in space.columns(found.values).items() if name in space.priors}
    for own in found.discrepancies:
        columns |= {f"{own.output}_discrepancy_sd": own.amplitude}
        lengths = zip(own.axes, own.lengths.T, strict=True)
        columns |= {f"{own.output}_length_{axis}": values for axis, values in lengths}
    count, image = len(found.values), io.BytesIO()
    chains = next(k for k in range(GROUPS, 0, -1) if count % k == 0)
    with h5py.File(image, "w", track_order=True) as file:
        group = file.create_group("posterior", track_order=True)
        group.attrs.update(inference_library="hmwave", inference_library_version=__version__)
        for name, size in (("chain", chains), ("draw", count // chains)):
            group.create_dataset(name, data=np.arange(size)).make_scale(name)
        for name, values in columns.items():
            name = name.replace("/", "_")
            while name in group or name == ".":
                name += "_"
            if values.dtype.kind not in "fi":
                values = values.astype(str).astype(h5py.string_dtype())
            data = group.create_dataset(name, data=values.reshape(chains, -1))
            for dimension, scale in zip(data.dims, ("chain", "draw"), strict=True):
                dimension.attach_scale(group[scale])
    store.replace_file(path, image.getbuffer())


def discrepancy_table(found: Posterior, config: Config) -> Table:
    columns, mean, sd = np.hstack([[d.columns, d.mean, d.sd] for d in found.discrepancies])
    return {"output": np.array(config.columns)[columns.astype(int)], "mean": mean, "sd": sd}


def forecast_table(found: Forecast) -> Table:
    table = {"output": found.names, "mean": found.mean, "sd": found.sd}
    table |= {"low": found.low, "median": found.median, "high": found.high}
    sources = ("parameter", "emulator", "stochastic", "discrepancy")
    return table | {f"sd_{source}": np.sqrt(getattr(found, source)) for source in sources}


def places_table(found: list[Forecast], wanted: list[Places], given: tables.Table) -> Table:
    """The forecasts one after another, each row with the coordinates that were asked for."""
    names = dict.fromkeys(name for places in wanted for name in headings(places.output))
    parts = [forecast_table(each) for each in found]
    table = {name: np.hstack([part[name] for part in parts]) for name in parts[0]}
    places = {name + "_" * (name in table): np.tile(given.text(name), len(parts)) for name in names}
    return {"output": table["output"]} | places | table


def _labels(found: Sensitivity, shape: tuple[int, ...]) -> Table:
    output, parameter = np.indices(shape).reshape(len(shape), -1)[:2]
    return {"output": found.outputs[output], "parameter": found.parameters[parameter]}


def index_table(found: Sensitivity) -> Table:
    names = "first first_low first_high total total_low total_high active constraint"
    return _labels(found, found.first.shape) | {n: getattr(found, n).ravel() for n in names.split()}


def effect_table(found: Sensitivity, space: Space) -> Table:
    grid = np.empty(found.grid.shape, dtype=object)
    for row, values, prior in zip(grid, found.grid, space.priors.values(), strict=True):
        row[:] = prior.typed(np.nan_to_num(values))
    shape = found.effects.shape
    table = _labels(found, shape) | {"value": np.broadcast_to(grid, shape).ravel()}
    used = np.broadcast_to(np.isfinite(found.grid), shape).ravel()
    return {name: c[used] for name, c in (table | {"mean": found.effects.ravel()}).items()}


def findings(found: Sensitivity, config: Config) -> Iterator[str]:
    """Sentences on each parameter, and on the outputs whose indices are in doubt."""
    owners = dict(zip(config.columns, config.owners, strict=True))

    def named(rows: Array) -> str:
        return listing(dict.fromkeys(owners[name] for name in found.outputs[rows]), 4)

    for column, name in enumerate(found.parameters[:MOST_LINES]):
        clauses = []
        for verb, size, counts in (
            ("moves", found.total[:, column], found.active[:, column]),
            ("is constrained by", found.constraint[:, column], found.constraint[:, column] > 0),
        ):
            order = np.argsort(-size, kind="stable")
            if counts.any():
                clauses.append(f"{verb} {named(order[counts[order]])}")
        yield f"{name} {'; '.join(clauses) or 'is active in no output'}."
    if (vague := found.unexplained > 0.1).any():
        yield f"Emulated poorly over the prior, and so with wide intervals: {named(vague)}."

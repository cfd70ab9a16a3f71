"""Reading the files that a field's entry names into the entry, so that it stands alone."""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from hmwave.arrays import Array
from hmwave.config.fields import MOST_CORRELATED, Errors, flat, pack
from hmwave.config.measurements import Measured, codes_of, combined
from hmwave.config.sheets import (
    AxisFile,
    ForcingFile,
    GridSheet,
    Sheet,
    ValuesFile,
    observed_files,
    settings_of,
)
from hmwave.errors import InputError
from hmwave.expressions import is_text
from hmwave.simulator.readers.axes import MOST_CELLS, Coordinate, shape_of
from hmwave.simulator.readers.sources.opening import Sources
from hmwave.simulator.readers.times import stamps
from hmwave.simulator.readers.times.calendars import REAL
from hmwave.simulator.readers.times.values import DAY, Times
from hmwave.tables import parse_table, read_table, to_number
from hmwave.tables.cells import loosely

ROUNDING = 1e-3  # of correlations, as a file written with few digits would have


def is_field(entry: Any) -> bool:
    return isinstance(entry, dict) and "coordinates" in entry


def with_files(name: str, entry: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The entry, with values in place of files. Other faults are left for the schema to report."""
    if not isinstance(written := entry["coordinates"], dict):
        return entry
    with observed_files(folder) as sources:
        axes = {key: _axis(key, given, sources) for key, given in written.items()}
        entry = entry | {"coordinates": axes}
        try:
            grid = TypeAdapter(dict[str, Coordinate]).validate_python(axes)
        except ValidationError:
            return {"coordinates": axes}
        if not grid or math.prod(shape_of(grid)) > MOST_CELLS:
            return {"coordinates": axes}

        def opened(settings: ValuesFile, name: str, spare: bool = False) -> GridSheet:
            own = {k: v for k, v in written.items() if _names_file(v) and isinstance(v, dict)}
            known = {k: v.get("column") for k, v in own.items() if v["file"] == settings.file}
            return GridSheet(sources, settings, name, grid, known, spare)

        listed = None
        if _names_file(given := entry.get("observed")):
            settings = settings_of(ValuesFile, "observed", given)
            sheet, codes = opened(settings, name), codes_of(entry.get("missing"), settings.missing)
            entry, listed = entry | _observed(sheet, entry, codes), sheet.cells
        elif isinstance(given, list) and (codes := codes_of(entry.get("missing"))):
            entry["observed"] = [None if to_number(str(v)) in codes else v for v in flat(given)]
        for key in ("sd", "discrepancy"):
            if entry.get(key) is not None and isinstance(entry.get("observed"), list):
                entry[key] = _errors(entry[key], entry["observed"], listed, folder)
        if isinstance(forcing := entry.get("forcing"), dict):
            entry["forcing"] = dict(forcing)
            for key in filter(lambda key: _names_file(forcing[key]), forcing):
                own = settings_of(ForcingFile, f"forcing.{key}", forcing[key])
                entry["forcing"][key] = _driver(key, own, opened(own, key, spare=True), grid)
    return entry


def _names_file(given: Any) -> bool:
    if isinstance(given, str):
        return Measured.of(given) is None
    return isinstance(given, dict) and "file" in given


def _axis(name: str, given: Any, sources: Sources) -> Any:
    """The distinct values of a column, in order if they are numbers or times."""
    if not _names_file(given):
        return given
    settings = settings_of(AxisFile, f"coordinates.{name}", given)
    sheet = Sheet(sources, settings, {name: settings.column})
    found, kept = sheet.places(name), settings.model_dump(include={"file", "period", "calendar"})
    timed = isinstance(found, Times)
    gaps = np.isnan(found.clock) if timed else found == "" if is_text(found) else np.isnan(found)
    for row in np.flatnonzero(gaps)[:1]:
        raise InputError(f"{sheet.rows.place(row)}: no {name}; leave such rows out with 'where'")
    values, first = np.unique(found.utc if timed else found, return_index=True)
    if timed:
        values = _labels(found.map(lambda array: array[first]))
        if found.calendar != REAL:
            kept["calendar"] = kept["calendar"] or found.calendar
    elif is_text(found):
        _refuse_respelt(sheet, values, first)
    if settings.location or not all(str(value).lstrip("-")[:1].isdigit() for value in values):
        values, first = values[np.argsort(first)], np.sort(first)
    location = {column: sheet.numbers(column)[first].tolist() for column in settings.location}
    kept = {key: value for key, value in kept.items() if value is not None}
    return kept | {"values": values.tolist(), "location": location}


def _labels(times: Times) -> Array:
    """As they were written, if that is ISO 8601. A mean of a day or a month is named by it."""
    if (spelt := times.spelling()) is not None and all(map(stamps.ISO.fullmatch, spelt)):
        return spelt
    if times.low is not None and times.high is not None:
        days = (times.high - times.low) / DAY
        grain: Any = (
            "day" if np.all(days == 1) else "month" if np.all(abs(days - 30) <= 2) else None
        )
        times = replace(times, grain=grain or times.grain)
    return replace(times, text=None).written()


def _refuse_respelt(sheet: Sheet, labels: Array, rows: Array) -> None:
    spellings: dict[str, str] = {}
    for row, label in sorted(zip(rows.tolist(), labels, strict=True)):
        if (other := spellings.setdefault(loosely(label), label)) != label:
            raise InputError(
                f"{sheet.rows.place(row)}: '{label}' is nearly '{other}'; spell both alike,"
                " or if they do differ, list the axis's values in the config"
            )


def _observed(
    sheet: GridSheet, entry: dict[str, Any], codes: Collection[float | str]
) -> dict[str, Any]:
    """`observed`, and the errors that are in columns or that replicates change."""
    measured = sheet.observations(codes)
    values = np.array([each.value for each in measured])
    exact = np.isfinite(values) & np.array([not each.side for each in measured])
    groups = sheet.by_cell(np.isfinite(values))
    errors = {key: _in_full(entry.get(key)) for key in ("sd", "discrepancy")}
    sds = {key: _row_sds(sheet, own.get("sd"), values, exact) for key, own in errors.items()}
    observed: list[Any] = [None] * sheet.size
    sizes = {key: [0.0] * sheet.size for key in errors}
    for cell, rows in groups.items():
        own, sd = measured[rows[0]], float(sds["sd"][rows[0]])
        if len(rows) > 1:
            independent = not errors["sd"].get("length")
            own, sd = combined([measured[r] for r in rows], sds["sd"][rows].tolist(), independent)
        observed[cell], sizes["sd"][cell] = own.entry, sd
        sizes["discrepancy"][cell] = float(sds["discrepancy"][rows].max())
    result: dict[str, Any] = {"observed": observed}
    repeated = len(groups) < np.isfinite(values).sum()
    for key, given in errors.items():
        if _is_column(given.get("sd")) or (repeated and key == "sd" and sds[key].any()):
            result[key] = given | {"sd": sizes[key]}
    return result


def _in_full(errors: Any) -> dict[str, Any]:
    return dict(errors) if isinstance(errors, dict) else {"sd": errors}


def _is_column(given: Any) -> bool:
    return isinstance(given, str) and to_number(given.removesuffix("%")) is None


def _row_sds(sheet: GridSheet, given: Any, values: Array, needed: Array) -> Array:
    """Zero where `given` is at fault, which the schema then reports."""
    if _is_column(given):
        sds = sheet.numbers(given)
        for row in np.flatnonzero(needed & ~(sds >= 0))[:1]:
            raise InputError(f"{sheet.rows.place(row)}: '{given}' must be a standard deviation")
        return np.where(sds >= 0, sds, 0)
    with suppress(ValidationError):
        if len(own := Errors.model_validate({"sd": given}).sd) in (1, sheet.size):
            own = own if len(own) == 1 else [own[cell] for cell in sheet.cells]
            # A percentage is of the cell's mean, or the smaller replicates would weigh more.
            known, cells = np.isfinite(values), sheet.cells
            sums = np.bincount(cells[known], values[known], sheet.size)
            means = sums / np.bincount(cells[known], minlength=sheet.size).clip(1)
            return Errors(sd=own).sizes(means[cells])
    return np.zeros(len(values))


def _driver(name: str, settings: ForcingFile, sheet: GridSheet, grid: dict[str, Coordinate]) -> Any:
    found = sheet.numbers(sheet.name, codes_of(None, settings.missing))
    groups = sheet.by_cell(np.isfinite(found))
    for cell in range(1, sheet.size):
        if cell not in groups:
            axis, coordinate = next(iter(grid.items()))
            label = coordinate.places[0][cell % len(coordinate.places[0])]
            raise InputError(f"{sheet.source.label}: no '{name}' for {axis} = {label}")
    for rows in (rows for rows in groups.values() if np.ptp(found[rows])):
        raise InputError(f"{sheet.rows.place(rows[1])}: an earlier row has the same coordinates")

    def by_cell(column: Array) -> list[float]:
        return [float(column[groups[c][0]]) if c in groups else 0.0 for c in range(sheet.size)]

    if not _is_column(sd := settings.sd):
        return {"values": by_cell(found), "sd": sd}
    return {"values": by_cell(found), "sd": by_cell(_row_sds(sheet, sd, found, sheet.cells > 0))}


def _errors(given: Any, observed: list[Any], listed: Array | None, folder: Path) -> Any:
    errors = _in_full(given)
    measured = [Measured.of(value) for value in flat(observed)]
    if None in measured:
        return given
    values = np.array([math.nan if each.side else each.value for each in filter(None, measured)])
    keys = [key for key in ("covariance", "correlation") if isinstance(errors.get(key), str)]
    if not keys:
        return errors
    if len(keys) > 1 or ("sd" in errors) != (keys == ["correlation"]):
        raise InputError("give `covariance` alone, or `correlation` with `sd`")
    matrix = _on_cells(folder / errors[keys[0]], values, listed)
    seen, spread = np.isfinite(values), np.sqrt(matrix.diagonal())
    sd = np.zeros(len(values))
    sd[seen] = spread
    if keys == ["covariance"]:
        errors["sd"] = sd.tolist()
    elif abs(spread - 1).max() > ROUNDING:
        raise InputError(f"{errors['correlation']}: correlations have ones on the diagonal")
    else:
        try:
            own = Errors.model_validate({"sd": errors["sd"]})
        except ValidationError:
            return errors
        sd = own.sizes(values) if len(own.sd) in (1, len(values)) else sd
    used = np.flatnonzero(sd[seen])
    correlation = matrix[np.ix_(used, used)] / np.outer(spread[used], spread[used])
    return errors | {"packed": pack(_valid(correlation, errors[keys[0]]))}


def _on_cells(path: Path, observed: Array, listed: Array | None) -> Array:
    """The matrix for the observed cells, in their order. The file's is that of the observations."""
    matrix, seen = _matrix(path), np.flatnonzero(np.isfinite(observed))
    listed = np.arange(len(observed)) if listed is None else listed
    if len(np.unique(listed)) < len(listed):
        raise InputError(f"{path}: with a matrix, a cell may have only one row of observations")
    for cells in (listed, listed[np.isfinite(observed[listed])], np.arange(len(observed))):
        if matrix.shape == (len(cells), len(cells)):
            order = np.argsort(cells)
            rows = order[np.isin(cells[order], seen)]
            matrix = matrix[np.ix_(rows, rows)]
            if not np.isfinite(matrix).all() or (matrix.diagonal() < 0).any():
                raise InputError(f"{path}: the matrix has a gap, or a negative variance")
            return matrix
    shape = " x ".join(map(str, matrix.shape))
    raise InputError(f"{path}: the matrix is {shape}, but there are {len(seen)} observations")


def _matrix(path: Path) -> Array:
    """A .npy file, or a table of numbers with or without a header and a column of names."""
    try:
        if path.suffix == ".npy":
            stored = np.load(path, mmap_mode="r", allow_pickle=False)
            _check_size(path, stored.size)
            return np.array(stored, dtype=float)
        lines = [line for line in path.read_text("utf-8-sig").splitlines(True) if line.strip()]
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot read the matrix: {error}") from None
    _check_size(path, (len(lines) - 1) ** 2)
    with suppress(InputError):
        table = parse_table(lines, str(path), [str(i) for i in range(len(lines))])
        if len(table) == len(lines):
            return np.column_stack([table.numbers(name) for name in table.columns])
    table = read_table(path)
    return np.column_stack([table.numbers(name) for name in table.columns[-len(table) :]])


def _check_size(path: Path, size: int) -> None:
    if size > MOST_CORRELATED**2:
        raise InputError(f"{path}: a matrix may have {MOST_CORRELATED:,} rows")


def _valid(correlation: Array, file: str) -> Array:
    """Rounding may have made it slightly indefinite; that much is mended."""
    if abs(correlation - correlation.T).max(initial=0) > ROUNDING:
        raise InputError(f"{file}: the matrix is not symmetric")
    least = np.linalg.eigvalsh(correlation).min(initial=0)
    if least < -ROUNDING * math.sqrt(len(correlation)):
        raise InputError(f"{file}: the matrix is not positive semi-definite, so is no covariance")
    return (correlation - 2 * least * np.eye(len(correlation))) / (1 - 2 * least)

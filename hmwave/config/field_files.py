"""Reading the files that a field's entry names into the entry, so that it stands alone."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from hmwave.arrays import Array
from hmwave.config.fields import MOST_CORRELATED, Errors, flat, pack
from hmwave.errors import InputError, suggestion
from hmwave.expressions import truth
from hmwave.simulator.readers import formula
from hmwave.simulator.readers.axes import MOST_CELLS, Coordinate, cells_of, shape_of
from hmwave.simulator.readers.formats import table_source
from hmwave.simulator.readers.variables import variable
from hmwave.tables import Table, parse_table, read_table, to_number

ROUNDING = 1e-3  # of correlations, as a file written with few digits would have


def is_field(entry: Any) -> bool:
    return isinstance(entry, dict) and "coordinates" in entry


def with_files(name: str, entry: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The entry, with values in place of files. Other faults are left for the schema to report."""
    if not isinstance(entry["coordinates"], dict):
        return entry
    axes = {key: _axis(key, given, folder) for key, given in entry["coordinates"].items()}
    entry = entry | {"coordinates": axes}
    try:
        grid = TypeAdapter(dict[str, Coordinate]).validate_python(axes)
    except ValidationError:
        return {"coordinates": axes}
    if not grid or math.prod(shape_of(grid)) > MOST_CELLS:
        return {"coordinates": axes}
    sheet = None
    if _names_file(given := entry.get("observed")):
        sheet = _Sheet(_keys("observed", given, "value", "where"), grid, folder)
        entry["observed"] = sheet.column(sheet.settings.get("value", name), math.nan)
    for key in ("sd", "discrepancy"):
        if entry.get(key) is not None and isinstance(entry.get("observed"), list):
            entry[key] = _errors(entry[key], entry["observed"], sheet, folder)
    if isinstance(entry.get("forcing"), dict):
        entry["forcing"] = {k: _driver(k, v, grid, folder) for k, v in entry["forcing"].items()}
    return entry


def _names_file(given: Any) -> bool:
    if isinstance(given, str):
        return to_number(given) is None
    return isinstance(given, dict) and "file" in given


def _keys(place: str, given: Any, *others: str) -> dict[str, Any]:
    settings = given if isinstance(given, dict) else {"file": given}
    for key, value in settings.items():
        if key not in (known := ("file", *others)):
            raise InputError(f"{place}: unknown key '{key}'; {suggestion(key, known)}")
        if key in ("file", "value", "where") and not isinstance(value, str):
            raise InputError(f"{place}.{key}: expected text")
    return settings


def _axis(name: str, given: Any, folder: Path) -> Any:
    """The distinct values of a column, in order if they are numbers or dates."""
    if not _names_file(given):
        return given
    settings = _keys(f"coordinates.{name}", given, "location", "period")
    table = read_table(folder / settings["file"])
    first = np.sort(np.unique(_cells(table, name), return_index=True)[1])
    values, columns = _cells(table, name)[first], settings.get("location", [])
    if not isinstance(columns, list):
        raise InputError(f"coordinates.{name}.location: expected columns, such as [x, y]")
    if not columns and all(str(value).lstrip("-")[:1].isdigit() for value in values):
        values = np.sort(values)
    location = {column: table.numbers(column)[first].tolist() for column in columns}
    return settings | {"values": values.tolist(), "location": location}


def _cells(table: Table, name: str) -> Array:
    source = table_source(table)
    if (column := source.get(name)) is None:
        raise InputError(source.lacks(name))
    return column.values


class _Sheet:
    """A table with a row for some of a field's cells."""

    def __init__(
        self,
        settings: dict[str, Any],
        grid: dict[str, Coordinate],
        folder: Path,
        spare: bool = False,
    ) -> None:
        """`spare` rows, which are not on the grid, may be passed over."""
        self.settings, self.size = settings, math.prod(shape_of(grid))
        self.table = table = read_table(folder / settings["file"])
        kept = np.ones(len(table), dtype=bool)
        if "where" in settings:
            where = formula(settings["where"])
            kept &= truth(where.evaluate({name: _cells(table, name) for name in where.names}))
        cells = cells_of(grid, {name: _cells(table, name) for name in grid})
        if not spare and len(astray := np.flatnonzero(kept & (cells < 0))):
            at = ", ".join(f"{name} = {table.text(name)[astray[0]]}" for name in grid)
            raise InputError(
                f"{table.place(astray[0])}: {at} is not among the coordinates; "
                "add it to them, or leave such rows out with 'where'"
            )
        self.rows = np.flatnonzero(kept & (cells >= 0))
        self.cells = cells[self.rows]
        first = np.unique(self.cells, return_index=True)[1]
        if len(again := np.delete(self.rows, first)):
            raise InputError(f"{table.place(again[0])}: an earlier row has the same coordinates")

    def column(self, name: str, gap: float) -> list[Any]:
        values = np.full(self.size, gap)
        values[self.cells] = self.table.numbers(name)[self.rows]
        return [None if math.isnan(value) else value for value in values.tolist()]

    def sizes(self, given: Any, needed: Array) -> Any:
        """Standard deviations, if `given` is the name of a column of them."""
        if not isinstance(given, str) or to_number(given.removesuffix("%")) is not None:
            return given
        values = self.table.numbers(given)[self.rows]
        if len(bad := self.rows[needed[self.cells] & ~(values >= 0)]):
            raise InputError(f"{self.table.place(bad[0])}: '{given}' must be a standard deviation")
        return [value or 0.0 for value in self.column(given, 0.0)]


def _driver(name: str, given: Any, grid: dict[str, Coordinate], folder: Path) -> Any:
    if not _names_file(given):
        return given
    settings = _keys(f"forcing.{name}", given, "value", "where", "sd")
    sheet = _Sheet(settings, grid, folder, spare=True)
    values = sheet.column(settings.get("value", name), math.nan)
    if None in values[1:]:
        axis, coordinate = next(iter(grid.items()))
        label = coordinate.places[0][values.index(None, 1) % len(coordinate.places[0])]
        raise InputError(f"{sheet.table.source}: no '{name}' for {axis} = {label}")
    sd = sheet.sizes(settings.get("sd", 0.0), np.arange(sheet.size) > 0)
    return {"values": [value or 0.0 for value in values], "sd": sd}


def _errors(given: Any, observed: list[Any], sheet: _Sheet | None, folder: Path) -> Any:
    errors = dict(given) if isinstance(given, dict) else {"sd": given}
    values = variable([math.nan if v is None else v for v in flat(observed)]).values
    if values.dtype != float:
        return given
    if sheet and "sd" in errors:
        errors["sd"] = sheet.sizes(errors["sd"], np.isfinite(values))
    keys = [key for key in ("covariance", "correlation") if isinstance(errors.get(key), str)]
    if not keys:
        return errors
    if len(keys) > 1 or ("sd" in errors) != (keys == ["correlation"]):
        raise InputError("give `covariance` alone, or `correlation` with `sd`")
    matrix = _on_cells(folder / errors[keys[0]], values, sheet)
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


def _on_cells(path: Path, observed: Array, sheet: _Sheet | None) -> Array:
    """The matrix for the observed cells, in their order. The file's is that of the observations."""
    matrix, seen = _matrix(path), np.flatnonzero(np.isfinite(observed))
    listed = sheet.cells if sheet else np.arange(len(observed))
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
    try:
        table = parse_table(lines, str(path), 1, [str(i) for i in range(len(lines))])
        return np.column_stack([table.numbers(name) for name in table.columns])
    except InputError:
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

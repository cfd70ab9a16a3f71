"""The variables in each format: nested data, tables, text, NetCDF and HDF5."""

import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from hmwave.errors import InputError
from hmwave.simulator.readers.variables import MAX_VALUES, Source, Variable, variable
from hmwave.tables import Table, to_number

_NETCDF = threading.RLock()  # its C library crashes if two threads are in it


def _keys(data: Any) -> Sequence[Any]:
    """The names in a mapping, data frame, record array, named tuple or list of records."""
    if hasattr(data, "keys"):
        return list(data.keys())
    if isinstance(data, list) and data and isinstance(data[0], Mapping):
        return list(data[0])
    return getattr(getattr(data, "dtype", None), "names", None) or getattr(data, "_fields", ())


def _member(data: Any, key: str) -> Any:
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        return [row.get(key) for row in data] if any(key in row for row in data) else None
    keys = data if isinstance(data, Mapping) else _keys(data)
    if key in keys or key in getattr(data, "coords", ()):
        member = getattr(data, key) if isinstance(data, tuple) else data[key]
        return np.nan if member is None else member
    index = getattr(data, "index", None)
    if key in getattr(index, "names", ()):
        return index.get_level_values(key)  # type: ignore[union-attr]
    return index if key == "index" and hasattr(index, "names") else None


def _descend(data: Any, path: str) -> Any:
    """The member at a dotted path, whose keys may have dots of their own."""
    if (member := _member(data, path)) is not None:
        return member
    for dot in re.finditer(r"\.", path):
        if (member := _member(data, path[: dot.start()])) is not None:
            return _descend(member, path[dot.end() :])
    return None


def _paths(data: Any, depth: int = 4) -> list[str]:
    paths = []
    for key in map(str, _keys(data)[:200]):
        inner = _paths(_member(data, key), depth - 1) if depth else []
        paths += [f"{key}.{path}" for path in inner[:20]] or [key]
    return paths


def nested_source(data: Any, label: str) -> Source:
    """JSON, or what a function returned. A bare number, array or series is named `result`."""
    series = len(getattr(data, "axes", ())) == 1
    bare = series or not (isinstance(data, Mapping) or _keys(data))

    def find(name: str) -> Variable | None:
        member = data if bare and name == "result" else _descend(data, name)
        if isinstance(member, Mapping):
            raise ValueError(f"'{name}' holds several things; add a dot and one of their names")
        return None if member is None else variable(member)

    return Source(label, find, lambda: ["result"] if bare else _paths(data), bare=bare)


def table_source(table: Table) -> Source:
    def find(name: str) -> Variable | None:
        if name not in table.columns:
            return None
        try:
            return Variable(table.numbers(name), ("row",))
        except InputError as error:
            cells = [plain(name, row, cell) for row, cell in enumerate(table.text(name))]
            return Variable(np.array(cells), ("row",), str(error))

    def plain(name: str, row: int, cell: str) -> str:
        """Numbers among text may yet be selected, so they are respelt as Python reads them."""
        if cell.isalnum() or not cell or to_number(cell.replace(",", ".")) is None:
            return cell
        return repr(table.number(name, row))

    if not len(table):
        raise ValueError(f"{table.source} has a header but no rows")
    total = table.place(len(table) - 1) if table.ends_in_total else ""
    return Source(table.source, find, lambda: table.columns, len(table), False, total, table.place)


def assignment_source(lines: Iterable[str], label: str) -> Source:
    """`name = value` lines. A name that is given several times is a column."""
    found: dict[str, list[str]] = {}
    for line in lines:
        sign = line.find("=", 1)
        while 0 < sign < 200:  # an early sign may be part of the name, as in "T(z=10) = 4"
            found.setdefault(line[:sign].strip(), []).append(line[sign + 1 :])
            sign = line.find("=", sign + 1)

    def find(name: str) -> Variable | None:
        cells = [_without_unit(rest) for rest in found.get(name, ())]
        if len(cells) != 1:
            return variable(cells) if cells else None
        number = to_number(cells[0])
        return variable(cells[0] if number is None else number)

    return Source(label, find, lambda: found)


def _without_unit(rest: str) -> str:
    """The first word. If a number follows, as in 1 234, both stay, and so are not a number."""
    words = rest.split(maxsplit=2)
    if len(words) > 1 and words[1].lstrip("+-.")[:1].isdigit() and "/" not in words[1]:
        return rest.strip()
    return words[0].rstrip(",;") if words else ""


def pattern_source(text: str, pattern: str, label: str) -> Source:
    regex = re.compile(pattern, re.MULTILINE)
    matches = list(regex.finditer(text))
    if not matches:
        raise ValueError(f"nothing in {label} matches /{pattern}/")
    groups = {"match": 1, **regex.groupindex}

    def find(name: str) -> Variable | None:
        if name not in groups:
            return None
        return variable([(match[groups[name]] or "").strip() for match in matches])

    return Source(label, find, lambda: groups, len(matches))


def _check_size(name: str, size: int) -> None:
    if size > MAX_VALUES:
        raise ValueError(f"'{name}' has {size:,} values; at most {MAX_VALUES:,} are read")


def netcdf_source(path: Path, label: str, stack: ExitStack) -> Source:
    try:
        import netCDF4
    except ImportError:
        raise ValueError("reading NetCDF needs: pip install 'hmwave[netcdf]'") from None
    stack.enter_context(_NETCDF)
    file = stack.enter_context(netCDF4.Dataset(path))
    if file.data_model.startswith("NETCDF3"):  # its library reads zeros past the end of a file
        needed = sum(each.size * each.dtype.itemsize for each in file.variables.values())
        if path.stat().st_size < needed:
            raise ValueError(f"{label} is cut short")

    def find(name: str) -> Variable | None:
        try:
            stored = file[name]
        except (IndexError, KeyError):
            return None
        if not isinstance(stored, netCDF4.Variable):
            return None
        _check_size(name, stored.size)
        data, axes = stored[...], stored.dimensions
        if " since " in (units := str(getattr(stored, "units", ""))):
            data = netCDF4.num2date(data, units, getattr(stored, "calendar", "standard"))
        elif stored.dtype == "S1" and data.ndim == len(axes) > 0:
            data = netCDF4.chartostring(data)
        elif stored.dtype == np.float32 and stored.name in axes:
            data = np.asarray(data).astype(str)  # its shortest digits, so that depth == 0.1 holds
        return Variable(variable(data).values, axes[: np.ndim(data)])

    return Source(label, find, lambda: file.variables)


def hdf5_source(path: Path, label: str, stack: ExitStack) -> Source:
    import h5py

    file = stack.enter_context(h5py.File(path, "r", locking=False))

    def find(name: str) -> Variable | None:
        stored = file.get(name) or file.get(name.replace(".", "/"))
        if not isinstance(stored, h5py.Dataset):
            return None
        _check_size(name, stored.size)
        return variable(stored[()])

    def names() -> list[str]:
        found: list[str] = []
        file.visit(found.append)
        return found

    return Source(label, find, names)

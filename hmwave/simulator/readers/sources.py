"""Every kind of simulator output, seen the same way: as named variables along named axes."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hmwave.arrays import Array
from hmwave.errors import InputError, suggestion
from hmwave.simulator.readers.settings import Read
from hmwave.tables import Table, parse_table, to_number

MAX_TEXT_BYTES = 2**30
MAX_VALUES = 2**27  # of a variable: 1 GB of floats


class Variable(NamedTuple):
    values: Array  # floats, or text
    axes: tuple[str, ...]
    fault: str = ""  # why a column is text, should numbers be wanted of it


@dataclass
class Source:
    label: str
    find: Callable[[str], Variable | None]
    names: Callable[[], Iterable[str]]  # for messages
    rows: int = 0  # if it is a table
    bare: bool = False  # if it is one nameless thing
    _found: dict[str, Variable | None] = field(default_factory=dict)

    def get(self, name: str) -> Variable | None:
        if name not in self._found:
            self._found[name] = self.find(name)
        return self._found[name]

    def lacks(self, name: str) -> str:
        names = list(self.names())
        return f"no '{name}' in {self.label}" + (f"; {suggestion(name, names)}" if names else "")


def _variable(data: Any, axes: Sequence[str] = (), fault: str = "") -> Variable:
    """`data` as floats if it can be, else as text. Axes with no names are row, axis2, axis3..."""
    if isinstance(data, float):
        return Variable(np.array(data), ())
    if hasattr(data, "filled") and data.dtype.kind in "fiub":  # a masked array
        data = data.astype(float).filled(np.nan)
    axes = axes or getattr(data, "dims", ())
    values = np.asarray(data)
    if values.dtype.kind == "c":
        raise ValueError("complex numbers cannot be matched")
    if values.dtype.kind in "fiub":
        values = values.astype(float, copy=False)
    else:
        cells = [c.decode() if isinstance(c, bytes) else str(c) for c in values.ravel()]
        numbers = [to_number(cell) for cell in cells]
        if None in numbers:  # the cells that are numbers may yet be selected
            mixed = zip(cells, numbers, strict=True)
            odd = [c if n is None or c.isalnum() else repr(n) for c, n in mixed]
            values = np.reshape(odd, values.shape)
        else:
            values = np.array(numbers, dtype=float).reshape(values.shape)
    unnamed = ["row", *(f"axis{n + 1}" for n in range(1, values.ndim))][: values.ndim]
    return Variable(values, tuple(axes or unnamed), fault)


def _check_size(name: str, size: int) -> None:
    if size > MAX_VALUES:
        raise ValueError(f"'{name}' has {size:,} values; at most {MAX_VALUES:,} are read")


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
    if key in (data if isinstance(data, Mapping) else _keys(data)) or key in getattr(
        data, "coords", ()
    ):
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
    bare = not (isinstance(data, Mapping) or _keys(data)) or getattr(data, "ndim", 0) == 1 == len(
        getattr(data, "axes", ())
    )

    def find(name: str) -> Variable | None:
        member = data if bare and name == "result" else _descend(data, name)
        if isinstance(member, Mapping):
            raise ValueError(f"'{name}' holds several things; add a dot and one of their names")
        return None if member is None else _variable(member)

    return Source(label, find, lambda: ["result"] if bare else _paths(data), bare=bare)


def _table_source(table: Table) -> Source:
    def find(name: str) -> Variable | None:
        if name not in table.columns:
            return None
        try:
            return Variable(table.numbers(name), ("row",))
        except InputError as error:
            return _variable(np.array(table.text(name), dtype=str), fault=str(error))

    if not len(table):
        raise ValueError(f"{table.source} has a header but no rows")
    return Source(table.source, find, lambda: table.columns, len(table))


def assignments(lines: Iterable[str]) -> dict[str, list[str]]:
    """What follows the sign on each `name = value` line. Units and remarks after it are dropped."""
    found: dict[str, list[str]] = {}
    for line in lines:
        name, sign, rest = line.partition("=")
        if sign:
            found.setdefault(name.strip(), []).append(rest)
            while "=" in rest:  # the sign may be part of the name, as in "T(z=10) = 4"
                more, _, rest = rest.partition("=")
                name = f"{name}={more}"
                if len(name) > 200:
                    break
                found.setdefault(name.strip(), []).append(rest)
    return found


def _assignment_source(lines: Iterable[str], label: str) -> Source:
    found = assignments(lines)

    def find(name: str) -> Variable | None:
        cells = [first_word(rest) for rest in found.get(name, ())]
        if len(cells) != 1:
            return _variable(cells) if cells else None
        number = to_number(cells[0])
        return _variable(cells[0] if number is None else number)

    return Source(label, find, lambda: found)


def first_word(rest: str) -> str:
    """The value without its unit. Several numbers are kept together, and so are not a number."""
    words = rest.split(maxsplit=2)
    if len(words) > 1 and words[1].lstrip("+-.")[:1].isdigit() and "/" not in words[1]:
        return rest.strip()
    return words[0].rstrip(",;") if words else ""


def _pattern_source(text: str, pattern: str, label: str) -> Source:
    regex = re.compile(pattern, re.MULTILINE)
    matches = list(regex.finditer(text))
    if not matches:
        raise ValueError(f"nothing in {label} matches /{pattern}/")
    groups = {"match": 1, **regex.groupindex}

    def find(name: str) -> Variable | None:
        if name not in groups:
            return None
        return _variable([(match[groups[name]] or "").strip() for match in matches])

    return Source(label, find, lambda: groups, len(matches))


def _netcdf_source(path: Path, label: str, stack: ExitStack) -> Source:
    try:
        import netCDF4
    except ImportError:
        raise ValueError("reading NetCDF needs: pip install 'hmwave[netcdf]'") from None
    file = stack.enter_context(netCDF4.Dataset(path))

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
        return _variable(_as_written(data, stored.name in axes), axes[: np.ndim(data)])

    return Source(label, find, lambda: file.variables)


def _as_written(data: Any, coordinate: bool) -> Any:
    """Single-precision coordinates by their shortest digits, so that `depth == 0.1` holds."""
    single = getattr(data, "dtype", None) == np.float32
    return np.asarray(data).astype(str).astype(float) if coordinate and single else data


def _hdf5_source(path: Path, label: str, stack: ExitStack) -> Source:
    import h5py

    file = stack.enter_context(h5py.File(path, "r", locking=False))

    def find(name: str) -> Variable | None:
        stored = file.get(name) or file.get(name.replace(".", "/"))
        if not isinstance(stored, h5py.Dataset):
            return None
        _check_size(name, stored.size)
        return _variable(stored[()])

    def names() -> list[str]:
        found: list[str] = []
        file.visit(found.append)
        return found

    return Source(label, find, names)


_default_read = cache(Read)  # made on first use, since pydantic then builds the model


class Sources:
    """The sources of one run. Each is opened and parsed once, and closed with `stack`."""

    def __init__(self, folder: Path, returned: Any, stack: ExitStack) -> None:
        self._folder = folder
        self._returned = returned
        self._stack = stack
        self._opened: dict[tuple[Any, ...], Source | Exception] = {}
        self._lines: dict[Path, list[str]] = {}

    @cached_property
    def default(self) -> Source:
        return self.open(_default_read())

    def open(self, read: Read) -> Source:
        if read.origin not in self._opened:
            try:
                self._opened[read.origin] = self._open(read)
            except (InputError, ValueError) as error:
                self._opened[read.origin] = error
        source = self._opened[read.origin]
        if isinstance(source, Exception):
            raise source
        return source

    def _open(self, read: Read) -> Source:
        if self._returned is not None and not any(read.origin):
            return nested_source(self._returned, "what the simulator returned")
        label = read.file or "standard output"
        try:
            path = self._path(read.file or "stdout")
            if read.kind == "netcdf":
                return _netcdf_source(path, label, self._stack)
            if read.kind == "hdf5":
                return _hdf5_source(path, label, self._stack)
            start, lines = self._section(path, read, label)
        except FileNotFoundError:
            raise ValueError(f"{label} was not written") from None
        except OSError as error:
            raise ValueError(f"cannot read {label}: {error.strerror or error}") from None
        if read.kind == "table":
            return _table_source(parse_table(lines, label, start + 1, read.columns))
        if read.kind == "json":
            try:
                return nested_source(json.loads("".join(lines)), label)
            except json.JSONDecodeError as error:
                raise ValueError(f"{label}:{start + error.lineno}: not JSON: {error.msg}") from None
        if read.pattern:
            return _pattern_source("".join(lines), read.pattern, label)
        return _assignment_source(lines, label)

    def _path(self, file: str) -> Path:
        if "*" not in file:
            return self._folder / file
        paths = list(self._folder.glob(file))
        if len(paths) > 1:
            raise ValueError(f"{len(paths)} files match {file}")
        return paths[0] if paths else self._folder / file

    def _section(self, path: Path, read: Read, label: str) -> tuple[int, list[str]]:
        """The lines between `after` and `until`, and the index of the first."""
        if path not in self._lines:
            self._lines[path] = text_lines(path)
        lines = self._lines[path]

        def index(anchor: str, start: int) -> int:
            for number in range(start, len(lines)):
                if anchor in lines[number]:
                    return number
            raise ValueError(f"no line of {label} contains '{anchor}'")

        start = index(read.after, 0) + 1 if read.after else 0
        return start, lines[start : index(read.until, start) if read.until else None]


def text_lines(path: Path) -> list[str]:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ValueError(f"{path.name} is over {MAX_TEXT_BYTES >> 30} GB, the most read as text")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.readlines()

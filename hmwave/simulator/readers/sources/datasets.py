"""The variables in NetCDF and HDF5 files, decoded by the CF conventions and read only in part."""

import math
import mmap
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hmwave.arrays import Array
from hmwave.simulator.readers.sources.classic import needed_bytes
from hmwave.simulator.readers.sources.variables import (
    MAX_VALUES,
    Source,
    Variable,
    as_floats,
    taken,
    unnamed_axes,
    variable,
)
from hmwave.simulator.readers.times import stamps
from hmwave.simulator.readers.times.values import Times

_NETCDF = threading.RLock()  # its C library crashes if two threads are in it
_HDF5, _CLASSIC = b"\x89HDF", (b"CDF\x01", b"CDF\x02", b"CDF\x05")
_UNWRITTEN = {"f4": 9.96921e36, "f8": 9.969209968386869e36, "i2": -32767, "i4": -2147483647}
_LINE = 100_000  # values, up to which a variable of one axis is taken for a coordinate


class CutShort(ValueError):
    """The program cannot have finished, so none of the run's outputs is believed."""


class _Stored(NamedTuple):
    array: Any  # takes slices, as h5py's and netCDF4's both do
    axes: tuple[str, ...]
    attributes: Mapping[str, Any]


def is_dataset(path: Path) -> bool:
    return _signature(path) in (_HDF5, *_CLASSIC)


def _signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def dataset_source(path: Path, label: str, netcdf: bool, stack: ExitStack) -> Source:
    """No lock is taken, since some parallel file systems have none."""
    if _signature(path) in _CLASSIC:
        if path.stat().st_size < needed_bytes(path):
            raise CutShort(f"{label} is cut short")
        return _netcdf(path, label, stack, None)
    import h5py

    try:
        file = stack.enter_context(h5py.File(path, "r", locking=False))
    except OSError as error:
        if "truncated" in str(error) or _HDF5.startswith(_signature(path)):
            raise CutShort(f"{label} is cut short, or damaged") from None
        raise ValueError(f"cannot read {label}: it is neither NetCDF nor HDF5") from None
    if not netcdf:
        return _hdf5(file, label)
    with path.open("rb") as stream:  # netCDF4 has no switch for locks, but takes none on memory
        memory = stack.enter_context(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
    return _netcdf(path, label, stack, memory)


def _netcdf(path: Path, label: str, stack: ExitStack, memory: mmap.mmap | None) -> Source:
    try:
        import netCDF4
    except ImportError:
        raise ValueError("reading NetCDF needs: pip install 'hmwave[netcdf]'") from None
    stack.enter_context(_NETCDF)
    file = stack.enter_context(netCDF4.Dataset(path, memory=memory))
    file.set_auto_maskandscale(False)
    file.set_auto_chartostring(False)

    def stored(name: str) -> _Stored | None:
        try:
            own = file[name]
        except (IndexError, KeyError):
            return None
        if not isinstance(own, netCDF4.Variable):
            return None
        unwritten: Any = _UNWRITTEN.get(np.dtype(own.dtype).str[1:], [])
        return _Stored(own, own.dimensions, {"_FillValue": unwritten, **own.__dict__})

    return _source(label, stored, lambda: list(file.variables))


def _hdf5(file: Any, label: str) -> Source:
    import h5py

    def stored(name: str) -> _Stored | None:
        own = file.get(name) or file.get(name.replace(".", "/"))
        if not isinstance(own, h5py.Dataset):
            return None
        attributes = {key: own.attrs[key] for key in own.attrs if not key.endswith("_LIST")}
        attributes = {k: v.decode() if isinstance(v, bytes) else v for k, v in attributes.items()}
        if "not a netCDF variable" in str(attributes.get("NAME")):
            return None
        if "_NCProperties" in file.attrs:
            attributes.setdefault("_FillValue", _UNWRITTEN.get(own.dtype.str[1:], []))
        scales = [file[each[0]] for each in own.attrs.get("DIMENSION_LIST", ()) if len(each)]
        scales = [own] if attributes.get("CLASS") == "DIMENSION_SCALE" else scales
        named = tuple(scale.name.rpartition("/")[2] for scale in scales)
        return _Stored(own, named if len(named) == own.ndim else unnamed_axes(own.ndim), attributes)

    def names() -> list[str]:
        found: list[str] = []
        file.visit(found.append)
        return found

    return _source(label, stored, names)


def _source(
    label: str, stored: Callable[[str], _Stored | None], names: Callable[[], list[str]]
) -> Source:
    def find(name: str) -> Variable | None:
        if (own := stored(name)) is None:
            return None
        kind, whole = np.dtype(own.array.dtype), (None,) * len(own.axes)
        if kind.kind not in "fiub":
            cells = _slab(name, own.array, whole)
            if kind == "S1" and cells.ndim:  # its last axis runs along the text
                cells = np.strings.strip(cells.view(f"S{cells.shape[-1]}")[..., 0])
            return Variable.of(variable(cells).values, own.axes[: cells.ndim])
        if stamps.is_count(str(own.attributes.get("units", ""))):
            return Variable.of(times(name, own), own.axes)
        if len(own.axes) < 2 and own.array.size <= _LINE:
            numbers = _decoded(name, own, whole)  # by their shortest digits, so that 0.1 is 0.1
            single = numbers.dtype == np.float32
            return Variable.of(numbers.astype(str).astype(float) if single else numbers, own.axes)
        return Variable(own.axes, own.array.shape, lambda index: _decoded(name, own, index))

    def times(name: str, own: _Stored) -> Times:
        def decoded(each: _Stored) -> Times:
            counts = _decoded(name, each, (None,) * len(each.axes))
            calendar = str(own.attributes.get("calendar", "standard"))
            return stamps.counted(counts, own.attributes["units"], calendar)

        found = decoded(own)
        if found.offset is None:  # CF's default is UTC
            found = replace(found, offset=np.zeros(found.shape))
        edges = stored(str(own.attributes["bounds"])) if "bounds" in own.attributes else None
        if not edges or edges.array.shape != (*found.shape, 2) or are_instants(name):
            return found
        low, high = np.moveaxis(np.sort(decoded(edges).clock), -1, 0)
        ending = bool(np.all(found.clock == high) and np.any(low < high))
        return replace(found, low=low, high=high, ending=ending).moved(lambda ms: ms)

    def are_instants(time: str) -> bool:
        """Some models write bounds beside snapshots too."""
        methods = [str(own.attributes.get("cell_methods")) for own in map(stored, names()) if own]
        said = [text for text in methods if f"{time}:" in text]
        return bool(said) and all(f"{time}: point" in text for text in said)

    return Source(label, find, names)


def _slab(name: str, array: Any, index: tuple[Array | None, ...]) -> Array:
    """Read the box round the wanted places; along the first axis, only its wanted layers."""
    box: list[Any] = [slice(None) if at is None else slice(at[0], at[-1] + 1) for at in index]
    sizes = [len(range(n)[side]) for side, n in zip(box, array.shape, strict=True)]
    inner = [
        None if at is None or len(at) == n else at - at[0]
        for at, n in zip(index, sizes, strict=True)
    ]
    if inner and inner[0] is not None and math.prod(sizes[1:]) > 1000:
        box[0], sizes[0], inner[0] = index[0], len(inner[0]), None
    if (size := math.prod(sizes)) > MAX_VALUES:
        raise ValueError(
            f"'{name}' has {size:,} values; at most {MAX_VALUES:,} are read; use 'where'"
        )
    return taken(np.asarray(array[tuple(box)]), inner)


def _decoded(name: str, own: _Stored, index: tuple[Array | None, ...]) -> Array:
    raw, attributes = _slab(name, own.array, index), own.attributes
    raw = raw.astype(raw.dtype.newbyteorder("="), copy=False)
    stored = raw.dtype
    if str(attributes.get("_Unsigned")).lower() == "true" and stored.kind == "i":
        raw = raw.view(stored.str.replace("i", "u"))

    def numbers(key: str) -> Array:
        given = np.ravel(attributes.get(key, []))
        with np.errstate(all="ignore"):
            return given[: len(given) * (given.dtype.kind in "fiu")].astype(stored).view(raw.dtype)

    limits = numbers("valid_range")
    tests: list[Any] = [
        (np.equal, code) for code in {*numbers("_FillValue"), *numbers("missing_value")}
    ]
    tests += [(np.less, low) for low in (*limits[:1], *numbers("valid_min"))]
    tests += [(np.greater, high) for high in (*limits[1:], *numbers("valid_max"))]
    gaps = [gap for test, bound in tests if bound == bound and (gap := test(raw, bound)).any()]
    values = as_floats(raw)
    if "scale_factor" in attributes or "add_offset" in attributes:
        scale, offset = attributes.get("scale_factor", 1), attributes.get("add_offset", 0)
        values = raw * np.ravel(scale)[0].astype(float)
        values += np.ravel(offset)[0]
        values = np.asarray(values, np.float32 if np.ravel(scale).dtype == np.float32 else float)
    for gap in gaps:
        np.copyto(values, np.nan, where=gap)
    return values

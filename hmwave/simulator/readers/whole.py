"""Reading a whole series or field."""

import math
from collections.abc import Mapping

import numpy as np

from hmwave.arrays import Array, Value
from hmwave.expressions import numeric
from hmwave.fields import cell_names
from hmwave.simulator.readers.axes import Coordinate, cells_of, shape_of
from hmwave.simulator.readers.selection import one, select_rows
from hmwave.simulator.readers.settings import Read, Reading
from hmwave.simulator.readers.sources import Sources


def read_whole(
    name: str, reading: Reading, sources: Sources, parameters: Mapping[str, Value], alone: bool
) -> Array:
    """A value for each cell: by its coordinates if the source has them, or else in order."""
    read, axes = reading.read or Read(), reading.coordinates
    source = sources.open(read)
    own = "result" if alone and source.bare and not read.value else name
    stored = None if read.value or read.let else source.get("match" if read.pattern else own)
    if stored and not read.where and len(stored.axes) > 1 and stored.axes[0] == "row":
        return _in_order(name, stored.values, axes)  # an array, whose axes have no names
    if not (stored or read.value or read.let):
        found = [source.get(cell) for cell in _cell_names(name, axes)]  # as in hmwave's own tables
        if any(found):
            return np.array([one(_numbers(cell.values)) if cell else np.nan for cell in found])
    keys = list(axes) if all(source.get(key) for key in axes) else []
    values, places, shape = select_rows(own, read, sources, parameters, reading.missing, None, keys)
    if keys and all(column.shape == values.shape for column in places.values()):
        return _by_coordinates(name, np.ravel(values), places, axes)
    if values.size == math.prod(shape.values()):
        values = values.reshape(tuple(shape.values()))
        if shape.keys() == axes.keys():
            values = values.transpose([list(shape).index(key) for key in axes])
    return _in_order(name, values, axes)


def _numbers(values: Array) -> Array:
    return np.asarray(numeric(values), dtype=float)


def _cell_names(name: str, axes: Mapping[str, Coordinate]) -> list[str]:
    return cell_names(name, tuple(axis.axis(key) for key, axis in axes.items()))


def _in_order(name: str, values: Array, axes: Mapping[str, Coordinate]) -> Array:
    shape = shape_of(axes)
    if values.squeeze().shape not in (tuple(n for n in shape if n > 1), (math.prod(shape),)):
        given, wanted = (" x ".join(map(str, s or (1,))) for s in (values.shape, shape))
        raise ValueError(
            f"'{name}' has {given} values, but its coordinates ({', '.join(axes)}) have {wanted}"
        )
    return _numbers(values).ravel()


def _by_coordinates(
    name: str, values: Array, found: Mapping[str, Array], axes: Mapping[str, Coordinate]
) -> Array:
    found = {key: np.ravel(column) for key, column in found.items()}
    cells = cells_of(axes, found)
    if (cells < 0).all():
        first = ", ".join(f"{key} = {column[0]}" for key, column in found.items())
        raise ValueError(f"no value of '{name}' is at its coordinates; the first is at {first}")
    cells, values = cells[cells >= 0], values[cells >= 0]
    whole = np.full(math.prod(shape_of(axes)), np.nan)
    whole[cells] = values
    if (clash := (whole[cells] != values) & np.isfinite(values)).any():
        cell = _cell_names(name, axes)[cells[clash][0]]
        raise ValueError(f"{cell} has several values; narrow them with 'where'")
    return whole

"""Reading all the outputs of one run, and screening them."""

import math
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np

from hmwave.arrays import Array, Value
from hmwave.errors import InputError
from hmwave.expressions import numeric
from hmwave.simulator.readers.evidence import Witnessed, described
from hmwave.simulator.readers.functions import formula
from hmwave.simulator.readers.reader import Reader, one
from hmwave.simulator.readers.rows import is_code
from hmwave.simulator.readers.settings import Read, Reading
from hmwave.simulator.readers.sources.datasets import CutShort
from hmwave.simulator.readers.sources.logs import LEADING
from hmwave.simulator.readers.sources.opening import Sources

# Besides our own, these are what json, h5py and netCDF4 raise for a damaged file.
_UNREADABLE = (InputError, ValueError, OSError, RuntimeError, OverflowError, TypeError)


def read_outputs(
    readings: Mapping[str, Reading],
    folder: Path,
    parameters: Mapping[str, Value],
    returned: Any = None,
) -> tuple[dict[str, float | Array], dict[str, str]]:
    """A run's values, and the reason for each output that has none.

    `returned` is a function's result or a batch's row. Standard output is `folder / "stdout"`.
    """
    values: dict[str, float | Array] = {}
    reasons: dict[str, str] = {}
    with ExitStack() as stack:
        sources = Sources(folder, stack, returned, lambda: _names(readings))
        alone = len(readings) == 1
        for name, reading in readings.items():
            try:
                if not (reading.read or reading.coordinates):
                    values[name] = _believed(_by_name(name, sources, alone), reading)
                    continue
                reader = Reader(name, reading.read or Read(), sources, parameters, reading.missing)
                if reading.coordinates:
                    whole = reader.grid(reading.coordinates, readings)
                    values[name] = _some_believed(screen(readings, name, whole))
                else:
                    values[name] = _believed(one(reader.selection()), reading)
                if isinstance(readings, Witnessed):
                    readings.evidence[name] = described(reader, bool(reading.coordinates))
            except CutShort as error:
                return {}, dict.fromkeys(readings, str(error))
            except _UNREADABLE as error:
                reasons[name] = str(error)
    return values, reasons


def _names(readings: Mapping[str, Reading]) -> set[str]:
    """All that the readers may ask of a source."""

    def of(read: Read) -> set[str]:
        names = {*read.let, *read.at, *read.axes.values()}.union(*map(of, read.let.values()))
        for text in filter(None, (read.value, read.where, *read.axes.values())):
            with suppress(ValueError):  # an axis may be the name of a column
                names |= formula(text).names
        return names

    axes = (reading.coordinates for reading in readings.values())
    reads = (of(reading.read) for reading in readings.values() if reading.read)
    return set(readings).union(*axes, *reads)


def screen(readings: Mapping[str, Reading], name: str, values: Array) -> Array:
    """`values` with NaN for those that are infinite, missing-value codes or not valid."""
    reading = readings[name]
    values = np.asarray(values, dtype=float)
    low, high = _limits(reading)
    good = np.isfinite(values) & (low <= values) & (values <= high)
    return np.where(good & ~is_code(values, reading.missing), values, np.nan)


def _by_name(name: str, sources: Sources, alone: bool) -> float:
    """An output with no `read`. The only output of a study may also be returned bare."""
    source = sources.default
    variable = source.get(name) or (source.get("result") if alone and source.bare else None)
    if variable is None:
        raise ValueError(source.lacks(name))
    if not variable.axes:
        return float(numeric(variable.values))
    variable = source.get(LEADING + name) or variable  # a line of its own beats a mention in others
    values = np.asarray(numeric(variable.values), dtype=float)
    if values.size > 1 and np.unique(values).size > 1:
        raise ValueError(
            f"{source.label} has {values.size} values of '{name}';"
            f" choose with a reader, such as read: last({name})"
        )
    return one(values.ravel()[:1])


def _limits(reading: Reading) -> tuple[float, float]:
    """Widened to take in the limits as single precision stores them."""
    if not reading.valid:
        return -math.inf, math.inf
    low, high = reading.valid
    ends = np.array([-math.inf if low is None else low, math.inf if high is None else high])
    with np.errstate(over="ignore"):
        single = ends.astype(np.float32)
    return min(ends[0], float(single[0])), max(ends[1], float(single[1]))


def _some_believed(values: Array) -> Array:
    if np.isnan(values).all():
        raise ValueError("every value is missing, or outside the valid range")
    return values


def _believed(value: float, reading: Reading) -> float:
    low, high = _limits(reading)
    if not math.isfinite(value):
        raise ValueError(f"the value is {value}")
    if reading.missing and is_code(np.asarray(value), reading.missing):
        raise ValueError(f"{value:g} is a missing-value code")
    if not low <= value <= high:
        raise ValueError(f"{value:g} is outside the valid range [{low:g}, {high:g}]")
    return value

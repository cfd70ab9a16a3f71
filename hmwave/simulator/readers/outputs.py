"""Reading all the outputs of one run, and screening them."""

import math
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from hmwave.arrays import Array, Value
from hmwave.errors import InputError
from hmwave.expressions import numeric
from hmwave.simulator.readers.selection import is_code, one, select
from hmwave.simulator.readers.settings import Reading
from hmwave.simulator.readers.sources import Sources
from hmwave.simulator.readers.whole import read_whole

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
        sources = Sources(folder, returned, stack)
        for name, reading in readings.items():
            try:
                if reading.coordinates:
                    whole = read_whole(name, reading, sources, parameters, len(readings) == 1)
                    values[name] = _some_believed(screen(readings, name, whole))
                    continue
                if reading.read:
                    value = one(select(name, reading.read, sources, parameters, reading.missing))
                else:
                    value = _by_name(name, sources, alone=len(readings) == 1)
                values[name] = _believed(value, reading)
            except _UNREADABLE as error:
                reasons[name] = str(error)
    return values, reasons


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
    if variable.values.dtype == float and not variable.axes:
        return variable.values.item()
    values = np.asarray(numeric(variable.values), dtype=float)
    if values.size > 1 and np.unique(values).size > 1:
        raise ValueError(
            f"{source.label} has {values.size} values of '{name}';"
            f" choose with a reader, such as read: last({name})"
        )
    return one(values.ravel()[:1])


def _limits(reading: Reading) -> tuple[float, float]:
    low, high = reading.valid or (None, None)
    return -math.inf if low is None else low, math.inf if high is None else high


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

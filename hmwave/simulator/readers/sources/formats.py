"""The variables in nested data and in tables."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from hmwave.errors import InputError
from hmwave.simulator.readers.sources.variables import Source, Variable, variable
from hmwave.simulator.readers.times.stamps import from_datetimes, typed
from hmwave.simulator.readers.times.values import Times
from hmwave.tables import Table, instead, to_number
from hmwave.tables.cells import PADDED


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
    names = set(table.names)

    def find(name: str) -> Variable | None:
        if name not in names:
            return None
        if (parsed := table.times(name)) is not None:
            spelling = table.first(name, 1)[0], partial(table.text_array, name)
            return Variable.of(from_datetimes(parsed, *spelling))
        try:
            numbers = table.numbers(name)
        except InputError as error:
            return Variable.of(text(name), fault=str(error))
        whole = not np.any(np.floor(numbers[:1000]) < numbers[:1000])
        padded = whole and any(map(PADDED.fullmatch, table.first(name)))
        return Variable.of(table.text_array(name) if padded else numbers)

    def text(name: str) -> Any:
        """Numbers among text may yet be selected, so they are respelt as Python reads them."""
        if isinstance(cells := typed(table.text_array(name)), Times):
            return cells
        odd = {cell for cell in set(cells.tolist()) if cell and not cell.isalnum()}
        odd = {cell for cell in odd if to_number(cell.replace(",", ".")) is not None}
        if not odd:
            return cells
        spelt = [repr(table.parse(c, row, name)) if c in odd else c for row, c in enumerate(cells)]
        return np.array(spelt, dtype=object)

    def hint(name: str) -> str:
        words = instead(name, table.names)
        return words + " (if those are not its names, give 'columns')" * words.startswith(
            "there are"
        )

    if not len(table):
        raise ValueError(f"{table.source} has a header but no rows")
    total = table.place(len(table) - 1) if table.ends_in_total else ""
    return Source(
        table.source,
        find,
        lambda: table.names,
        len(table),
        False,
        total,
        table.place,
        table.parse,
        hint,
    )

"""Writing CSV that reads back exactly, and that a spreadsheet opens without running anything."""

import io
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from hmwave.arrays import Array
from hmwave.errors import InputError
from hmwave.files import replacing
from hmwave.tables.cells import FORMULA, is_number

_BLOCK = 2000
# Other delimiters and comment marks are quoted too, so that no reader takes them for its own.
_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n]|^\s*#')


def write_table(
    path: Path | None, columns: Mapping[str, Sequence[Any] | Array], *, for_people: bool = True
) -> None:
    """Write CSV to `path`, or to standard output.

    With `for_people`, text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    if len({len(values) for values in columns.values()}) > 1:
        raise ValueError("the columns differ in length")
    if path is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # whatever the locale, so that it reads back
        _write(sys.stdout, columns, for_people)
        return
    try:
        with replacing(path) as stream:
            file = io.TextIOWrapper(stream, encoding="utf-8", newline="")
            _write(file, columns, for_people)
            file.detach()  # which flushes it
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def _write(file: TextIO, columns: Mapping[str, Sequence[Any] | Array], for_people: bool) -> None:
    file.write(",".join(_cell(name, for_people) for name in columns) + "\n")
    for start in range(0, max(map(len, columns.values()), default=0), _BLOCK):
        block = [_cells(values[start : start + _BLOCK], for_people) for values in columns.values()]
        # A lone empty cell is quoted, or it would be a blank line.
        file.writelines((",".join(row) or '""') + "\n" for row in zip(*block, strict=True))


def _cells(values: Sequence[Any] | Array, for_people: bool) -> list[str]:
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiu":
        cells = list(map(repr, values.tolist()))
        for row in np.flatnonzero(np.isnan(values)):
            cells[row] = ""
        return cells
    return [_cell(value, for_people) for value in values]


def _cell(value: Any, for_people: bool) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bool):
        return "true" if value else "false"
    if value is None or value != value:
        return ""
    if isinstance(value, int | float):
        return repr(value)
    text = str(value)
    if for_people and FORMULA.match(text) and not is_number(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text

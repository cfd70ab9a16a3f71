"""Opening a run's files, each of them once."""

import json
import re
from contextlib import ExitStack
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from hmwave.errors import InputError
from hmwave.simulator.readers.formats import (
    assignment_source,
    hdf5_source,
    nested_source,
    netcdf_source,
    pattern_source,
    table_source,
)
from hmwave.simulator.readers.settings import Read
from hmwave.simulator.readers.variables import Source
from hmwave.tables import parse_table

MAX_TEXT_BYTES = 2**30
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")  # some programs colour their log even in a file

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
                return netcdf_source(path, label, self._stack)
            if read.kind == "hdf5":
                return hdf5_source(path, label, self._stack)
            start, lines = self._section(path, read, label)
        except FileNotFoundError:
            raise ValueError(f"{label} was not written") from None
        except OSError as error:
            raise ValueError(f"cannot read {label}: {error.strerror or error}") from None
        if read.kind == "table":
            return table_source(parse_table(lines, label, start + 1, read.columns))
        if read.kind == "json":
            try:
                return nested_source(json.loads("".join(lines)), label)
            except json.JSONDecodeError as error:
                raise ValueError(f"{label}:{start + error.lineno}: not JSON: {error.msg}") from None
        if read.pattern:
            return pattern_source("".join(lines), read.pattern, label)
        return assignment_source(lines, label)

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
            self._lines[path] = _text_lines(path)
        lines = self._lines[path]

        def index(anchor: str, start: int) -> int:
            for number in range(start, len(lines)):
                if anchor in lines[number]:
                    return number
            raise ValueError(f"no line of {label} contains '{anchor}'")

        start = index(read.after, 0) + 1 if read.after else 0
        return start, lines[start : index(read.until, start) if read.until else None]


def _text_lines(path: Path) -> list[str]:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ValueError(f"{path.name} is over {MAX_TEXT_BYTES >> 30} GB, the most read as text")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return [_COLOUR.sub("", line) if "\x1b" in line else line for line in file]

"""Opening files, each of them once: a run's outputs, or a config's observations."""

import json
import re
from collections.abc import Callable, Collection
from contextlib import ExitStack
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from hmwave.errors import InputError, listing
from hmwave.simulator.readers.settings import Origin
from hmwave.simulator.readers.sources.datasets import dataset_source, is_dataset
from hmwave.simulator.readers.sources.formats import nested_source, table_source
from hmwave.simulator.readers.sources.logs import assignment_source, pattern_source
from hmwave.simulator.readers.sources.restarts import joined, restarted
from hmwave.simulator.readers.sources.variables import Source
from hmwave.tables import Table
from hmwave.tables.files import MAX_BYTES, explained, opened, table_in
from hmwave.tables.layout import Shape
from hmwave.tables.text import Choice, Text, chosen

_default = cache(Origin)  # made on first use, since pydantic then builds the model


class Sources:
    """The sources in one folder. Each is opened and parsed once, and closed with `stack`."""

    def __init__(
        self,
        folder: Path,
        stack: ExitStack,
        returned: Any = None,
        names: Callable[[], Collection[str]] = tuple,
        observed: bool = False,
    ) -> None:
        """`names` are all that will be asked of a log. `observed` files are tables, and UTF-8."""
        self._folder = folder
        self._stack = stack
        self._returned = returned
        self._names = names
        self._observed = observed
        self._opened: dict[tuple[Any, ...], Source | Exception] = {}

    @cached_property
    def default(self) -> Source:
        return self.open(_default())

    def open(self, read: Origin, wanted: Collection[str] = ()) -> Source:
        """Of several tables in one text, it is the first that has the `wanted` columns."""
        origin = read.origin
        source = self._opened.get(origin)
        lacks = isinstance(source, Source) and source.place and set(wanted) - set(source.names())
        if lacks or isinstance(source, InputError):  # another table of that text may suit
            origin = (*origin, *sorted(wanted))
        if origin not in self._opened:
            try:
                self._opened[origin] = self._open(read, wanted)
            except (InputError, ValueError) as error:
                self._opened[origin] = error
        if isinstance(source := self._opened[origin], Exception):
            raise source
        return source

    def table(self, read: Origin, wanted: Collection[str] = ()) -> Table:
        """An observation file as the text that it holds."""
        path = self._folder / str(read.file)
        with explained(str(path)):
            text, shape = self._table_text(path, str(path), read, wanted)
            (part, *more), block = _sections(text, read, read.block)
            if more:
                raise InputError(f"{path}: choose one block of observations")
            return table_in(part, shape, read.skip or (), block)

    def _open(self, read: Origin, wanted: Collection[str]) -> Source:
        if self._returned is not None and not any(read.origin):
            return nested_source(self._returned, "what the simulator returned")
        file = read.file or "stdout"
        label = str(self._folder / file) if self._observed else read.file or "standard output"
        paths = sorted(self._folder.glob(file), key=_by_number) if "*" in file else []
        if len(paths) < 2:
            return self._file((paths or [self._folder / file])[0], label, read, wanted, read.block)
        several = f"{len(paths)} files match {file}"
        paths = list(chosen(paths, read.block or "all", several))
        names = (str(path.relative_to(self._folder)) for path in paths)
        try:
            parts = [
                self._file(p, n, read, wanted, None) for p, n in zip(paths, names, strict=True)
            ]
        except InputError as error:
            raise InputError(f"{several}; {error}") from None
        if not read.block and (whole := restarted(parts, label)):
            return whole
        chosen(parts, read.block and "all", f"{several}, and do not carry on from one another")
        return joined(parts, label) if len(parts) > 1 else parts[0]

    def _file(
        self, path: Path, label: str, read: Origin, wanted: Collection[str], block: Choice
    ) -> Source:
        try:
            kind = read.kind
            if kind == "text" and read.file and not (read.format or read.pattern):
                kind = "netcdf" if is_dataset(path) else "table" if self._observed else "text"
            if kind in ("netcdf", "hdf5"):
                return dataset_source(path, label, kind == "netcdf", self._stack)
            if kind == "text":
                text, shape = Text.of_file(path, label, "replace"), Shape()
            else:
                text, shape = self._table_text(path, label, read, wanted)
            sections, block = _sections(text, read, block)
            parts = [self._section(each, kind, read, shape, block) for each in sections]
        except (OSError, UnicodeDecodeError) as error:
            if self._observed:
                with explained(label):
                    raise
            if isinstance(error, FileNotFoundError):
                raise ValueError(f"{label} was not written") from None
            raise ValueError(f"cannot read {label}: {getattr(error, 'strerror', error)}") from None
        return joined(parts, label) if len(parts) > 1 else parts[0]

    def _table_text(
        self, path: Path, label: str, read: Origin, wanted: Collection[str]
    ) -> tuple[Text, Shape]:
        if read.kind == "json" and path.stat().st_size > MAX_BYTES:
            raise ValueError(f"{label} is over {MAX_BYTES >> 30} GB, the most read as JSON")
        shape = Shape(wanted, read.columns, read.widths)
        return opened(path, label, shape, read.sheet, "strict" if self._observed else "replace")

    def _section(self, text: Text, kind: str, read: Origin, shape: Shape, block: Choice) -> Source:
        if kind == "table":
            return table_source(table_in(text, shape, read.skip or (), block))
        if kind == "json":
            try:
                return nested_source(json.loads("".join(b for _, b in text.blocks())), text.label)
            except json.JSONDecodeError as error:
                line = text.first + error.lineno - 1
                raise ValueError(f"{text.label}:{line}: not JSON: {error.msg}") from None
        if read.pattern:
            return pattern_source(text, read.pattern)
        return assignment_source(text, self._names)


def _by_number(path: Path) -> list[tuple[str, float]]:
    """So that 10 comes after 9."""
    return [(a, float(n or 0)) for a, n in re.findall(r"(\D*)(\d+(?:\.\d+)?)?", str(path))]


def _sections(text: Text, read: Origin, block: Choice) -> tuple[list[Text], Choice]:
    """The parts between `after` and `until`; and `block`, unless they have used it up."""
    if not (read.after or read.until):
        return [text], block
    starts = list(text.find(re.escape(read.after))) if read.after else [0]
    if not starts:
        raise ValueError(f"no line of {text.label} contains '{read.after}'")
    ends = text.find(re.escape(read.until)) if read.until else iter(starts)
    spans, end = list[tuple[int, int]](), 0
    for start in starts:
        if start >= end:
            end = next((line for line in ends if line > start), text.stop)
            spans.append((start, end))
    if len(spans) > 1:
        repeated = f"'{read.after}' is on the lines {listing(s for s, _ in spans)} of {text.label}"
        spans, block = list(chosen(spans, block, repeated)), None
    if read.until and spans[-1][1] == text.stop:
        raise ValueError(f"no line of {text.label} contains '{read.until}'")
    return [text.between(start + 1, end) for start, end in spans], block

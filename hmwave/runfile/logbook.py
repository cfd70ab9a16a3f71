"""Every run as it was made, whichever config it was made under.

Rows and columns are only added. A parameter has one column for good, in its own units. An output
has a block of columns for each way in which it has been read.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from hmwave.arrays import Array
from hmwave.runs import FAILED, OK, ORIGIN_NAMES, STATUS_NAMES
from hmwave.store import Tree

NO_LABEL = -1


class Block(NamedTuple):
    """The columns that hold one output, as one reader gives it."""

    name: str
    reading: dict[str, Any]
    start: int
    stop: int

    @property
    def span(self) -> slice:
        return slice(self.start, self.stop)


def _column(blank: Any, dtype: Any, dimensions: int = 1) -> Any:
    """A field with a row for each run. A file that lacks it reads as `blank`."""
    return field(
        default_factory=lambda: np.empty((0,) * dimensions, dtype), metadata={"blank": blank}
    )


@dataclass
class Logbook:
    wave: Array = _column(0, np.int64)
    designed: Array = _column(0, np.int64)
    seed: Array = _column(0, np.int64)
    attempt: Array = _column(1, np.int64)
    status: Array = _column(0, np.int8)  # SET_ASIDE only for a run that can never join a wave
    seconds: Array = _column(np.nan, float)
    message: Array = _column("", object)
    origin: Array = _column(0, np.int8)
    shelf: Array = _column(0, np.int64)  # which request set it aside, counting from 1
    config: Array = _column(0, np.int64)  # its number in `record/configs`; 0 if unknown
    simulator: Array = _column("", object)
    parameters: Array = _column(np.nan, float, 2)
    labels: Array = _column(NO_LABEL, np.int32, 2)  # for a parameter that is no plain number
    outputs: Array = _column(np.nan, float, 2)
    read: Array = _column(False, bool, 2)  # for each block, whether its reader has had its say
    parameter_names: list[str] = field(default_factory=list)
    label_names: list[str] = field(default_factory=list)  # each as JSON
    output_names: list[str] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)

    @classmethod
    def from_tree(cls, tree: Tree) -> "Logbook":
        book = cls(
            **{name: tree[name] for name in BLANKS if name in tree},
            **{name: tree[name].tolist() for name in NAMES},
            blocks=[Block(*each) for each in json.loads(tree["blocks"])],
        )
        book.grow(len(book))
        return book

    def to_tree(self) -> Tree:
        names = {name: np.array(getattr(self, name), dtype=object) for name in NAMES}
        codes = {"status_names": np.array(STATUS_NAMES), "origin_names": np.array(ORIGIN_NAMES)}
        columns = {name: getattr(self, name) for name in BLANKS}
        if not self.label_names:
            del columns["labels"]
        return columns | names | codes | {"blocks": json.dumps(self.blocks)}

    def rows(self, rows: Array) -> Tree:
        return {"run_id": rows + 1} | {name: getattr(self, name)[rows] for name in BLANKS}

    def __len__(self) -> int:
        return len(self.wave)

    @property
    def finished(self) -> Array:
        return (self.status == OK) | (self.status == FAILED)

    def grow(self, count: int) -> None:
        """Make room for `count` runs, and for the names and blocks that have been added."""
        widths = dict.fromkeys(("parameters", "labels"), len(self.parameter_names))
        widths |= {"outputs": len(self.output_names), "read": len(self.blocks)}
        for name, blank in BLANKS.items():
            old = getattr(self, name)
            if old.shape != (shape := (count, widths[name]) if name in widths else (count,)):
                setattr(self, name, new := np.full(shape, blank, old.dtype))
                new[tuple(map(slice, old.shape))] = old

    def put(self, name: str, where: Any, values: Any) -> None:
        """Write to a column. One that a table of `Runs` shares is read-only, and copied first."""
        if not getattr(self, name).flags.writeable:
            setattr(self, name, getattr(self, name).copy())
        getattr(self, name)[where] = values

    def shelve(self, rows: Array) -> None:
        self.put("shelf", rows, self.shelf.max(initial=0) + 1)

    def add_blocks(self, outputs: Iterable[tuple[str, dict[str, Any], Sequence[str]]]) -> None:
        """Each is an output's name, its reading, and the names of its cells."""
        for name, reading, cells in outputs:
            start = len(self.output_names)
            self.blocks.append(Block(name, reading, start, start + len(cells)))
            self.output_names += cells
        self.grow(len(self))

    def columns_of(self, blocks: Iterable[int]) -> Array:
        chosen = [self.blocks[at] for at in blocks]
        return np.array([at for block in chosen for at in range(block.start, block.stop)], int)

    def put_parameters(self, rows: Array, columns: Mapping[str, Array]) -> None:
        """`columns` hold values as users write them: numbers, words or booleans."""
        self.parameter_names += [name for name in columns if name not in self.parameter_names]
        self.grow(len(self))
        for name, values in columns.items():
            where = rows, self.parameter_names.index(name)
            self.put("parameters", where, values if values.dtype == float else np.nan)
            self.put("labels", where, NO_LABEL)
            if values.dtype.kind == "i" and np.all(abs(values) < 2**53):
                self.put("parameters", where, values)
            elif values.dtype != float:
                given = values.tolist()
                codes = {value: self._code(value) for value in set(given)}
                self.put("labels", where, [codes[value] for value in given])

    def _code(self, value: Any) -> int:
        if (text := json.dumps(value)) not in self.label_names:
            self.label_names.append(text)
        return self.label_names.index(text)

    def values(self, name: str) -> Array:
        """A parameter's value in each run, as an object; None in one that did not have it."""
        found = np.full(len(self), None)
        if name in self.parameter_names:
            at = self.parameter_names.index(name)
            numbers, codes = self.parameters[:, at], self.labels[:, at]
            labels = np.array([*map(json.loads, self.label_names), None], dtype=object)
            found = np.where(np.isnan(numbers), labels[codes], numbers)
        return found


BLANKS = {f.name: f.metadata["blank"] for f in fields(Logbook) if f.metadata}
NAMES = ("parameter_names", "label_names", "output_names")

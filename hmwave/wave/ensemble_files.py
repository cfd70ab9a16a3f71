"""One file of a published ensemble: a table with a row a run, and all else that it has of each."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from hmwave.arrays import Array
from hmwave.config.schema import Config
from hmwave.errors import InputError, listing
from hmwave.simulator.readers.sources.datasets import dataset_source, is_dataset
from hmwave.simulator.readers.sources.formats import table_source
from hmwave.simulator.readers.sources.variables import Data, Source, Variable, mapped
from hmwave.simulator.readers.times.stamps import as_text
from hmwave.simulator.readers.times.values import Times
from hmwave.tables import Table, read_table
from hmwave.tables.files import explained
from hmwave.wave.import_formulas import headings_for
from hmwave.wave.long_tables import by_run, runs_of

ID = re.compile(
    r"|id|index|((ens(emble)?|run|member|sim(ulation)?|reali[sz]ation|sample|case)[ _.]?)+"
    r"(id|n|no|num|number|name)?",
    re.IGNORECASE,
)


class Gathered(Table):
    """Columns from anywhere: arrays, or some rows of another table's."""

    def __init__(
        self,
        source: str,
        count: int,
        place: Callable[[int], str],
        columns: Mapping[str, Array | tuple[Table, Array]],
    ) -> None:
        self.source, self.columns = source, list(columns)
        self._count, self._place, self._data = count, place, columns

    def __len__(self) -> int:
        return self._count

    def place(self, row_index: int) -> str:
        return self._place(row_index)

    def text(self, name: str) -> list[str]:
        if isinstance(data := self._data[name], tuple):
            cells = data[0].text(name)
            return [cells[row] for row in data[1]]
        return as_text(data).tolist()

    def numbers(self, name: str) -> Array:
        if isinstance(data := self._data[name], tuple):
            return data[0].numbers(name)[data[1]]
        if isinstance(data, np.ndarray) and data.dtype.kind == "f":
            return data.astype(float)
        raise InputError(f"{self.source}: '{name}' does not hold numbers")


def some_rows(table: Table, rows: Array) -> Table:
    columns = dict.fromkeys(table.columns, (table, rows))
    return Gathered(table.source, len(rows), lambda row: table.place(rows[row]), columns)


@dataclass(frozen=True)
class FileRuns:
    table: Table  # a row a run
    source_of: Callable[[int], Source] | None = None  # if the file has more than a row of each


@dataclass(frozen=True)
class EnsembleFile:
    path: Path
    config: Config
    stack: ExitStack

    @cached_property
    def _opened(self) -> Table | Source:
        with explained(str(self.path)):
            if self.path.is_file() and is_dataset(self.path):
                netcdf = self.path.suffix.lower() not in (".h5", ".hdf5", ".he5")
                return dataset_source(self.path, str(self.path), netcdf, self.stack)
        return read_table(self.path, [*self.config.space.names, *self.config.outputs][:20])

    @cached_property
    def names(self) -> list[str]:
        if isinstance(own := self._opened, Table):
            return own.columns
        return [*own.names(), *self._labelled]

    @property
    def has_parameters(self) -> bool:
        return bool(set(self.names) & set(self.config.space.names))

    @cached_property
    def lacks_outputs(self) -> bool:
        """Whether it has neither some output that has a target, nor what that is made from."""
        config, present = self.config, set(self.names)
        matched = {config.owners[at] for at in np.flatnonzero(config.targets(1).matched)}
        return any(
            present.isdisjoint(
                [name, *config.columns[config.spans[name]], *headings_for(config, name)]
            )
            for name in matched or config.outputs
        )

    def runs(self, by: str | None) -> FileRuns:
        """`by` names what tells the runs apart."""
        if isinstance(own := self._opened, Source):
            return self._along(own, self._dimension(own, by))
        if not len(own):
            raise InputError(f"{self.path}: the table has a header, but no runs")
        keys = [name for name in (by, "run_id") if name is not None and name in own.columns][:1]
        keys = keys or [name for name in (*self.config.space.names, "seed") if name in own.columns]
        keys = keys or list(filter(ID.fullmatch, own.columns))[:1]
        if not (wide := by_run(own, self.config, keys)):
            return FileRuns(own)
        source, run = table_source(own), runs_of(own, keys)
        rows = np.split(np.argsort(run, kind="stable"), np.cumsum(np.bincount(run))[:-1])
        return FileRuns(wide, lambda index: _part(source, "row", rows[index]))

    @cached_property
    def _labelled(self) -> dict[str, tuple[Variable, str, int]]:
        """The columns of matrices such as values(member, parameter), by their labels."""
        source, found = self._opened, dict[str, tuple[Variable, str, int]]()
        assert isinstance(source, Source)
        known = {*self.config.parameters, *self.config.outputs}
        variables = dict(source.readable())
        for labels in (own for own in variables.values() if len(own.axes) == 1):
            if isinstance(labels.values, Times) or not known & set(labels.values):
                continue
            (axis,) = labels.axes
            matrices = [n for n, v in variables.items() if len(v.axes) == 2 and axis in v.axes]
            if len(matrices) > 1:
                raise InputError(f"{self.path}: {listing(matrices)} could each be the values")
            for matrix in matrices:
                found |= {n: (variables[matrix], axis, at) for at, n in enumerate(labels.values)}
        return found

    def _lines(self, source: Source) -> dict[str, Variable]:
        lines = {name: _layer(*where) for name, where in self._labelled.items()}
        lines |= dict(source.readable())
        return {name: own for name, own in lines.items() if len(own.axes) == 1}

    def _dimension(self, source: Source, by: str | None) -> str:
        lines = self._lines(source)
        axes = {axis for _, own in source.readable() for axis in own.axes}
        cells = {axis for output in self.config.outputs.values() for axis in output.coordinates}
        for found in (
            {lines[name].axes[0] for name in (by, *self.config.space.names) if name in lines},
            axes & {by},
            set(filter(ID.fullmatch, axes)),
            axes - cells,
        ):
            if len(found) == 1:
                return found.pop()
        raise InputError(f"{self.path}: which of {listing(sorted(axes))} counts the runs? Use --by")

    def _along(self, source: Source, dimension: str) -> FileRuns:
        lines = {n: own for n, own in self._lines(source).items() if own.axes == (dimension,)}
        own = next(own for _, own in source.readable() if dimension in own.axes)
        table = Gathered(
            str(self.path),
            own.shape[own.axes.index(dimension)],
            lambda row: f"{self.path}: {dimension} {row + 1}",
            {name: line.values for name, line in lines.items()},
        )
        return FileRuns(table, lambda index: _part(source, dimension, index))


def _layer(own: Variable, axis: str, places: int | Sequence[int] | Array) -> Variable:
    """Some places along an axis; or one, without that axis."""
    if axis not in own.axes:
        return own
    at, lone = own.axes.index(axis), np.ndim(places) == 0
    rows = np.atleast_1d(places)

    def load(index: tuple[Array | None, ...]) -> Data:
        wanted = rows if lone or index[at] is None else rows[index[at]]
        data = own.load((*index[:at], wanted, *index[at + (not lone) :]))
        return mapped(data, lambda array: array.squeeze(at)) if lone else data

    axes, shape = list(own.axes), list(own.shape)
    axes[at : at + 1], shape[at : at + 1] = [axis] * (not lone), [len(rows)] * (not lone)
    return replace(own, axes=tuple(axes), shape=tuple(shape), load=load, fault="")


def _part(source: Source, axis: str, places: int | Array) -> Source:
    def find(name: str) -> Variable | None:
        return _layer(own, axis, places) if (own := source.get(name)) else None

    return Source(source.label, find, source.names, np.size(places) * bool(source.rows))

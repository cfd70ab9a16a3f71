"""Tables with a row for each cell of each run, seen as tables with a row for each run."""

from contextlib import suppress

import numpy as np

from hmwave.arrays import Array
from hmwave.config.schema import Config
from hmwave.errors import InputError
from hmwave.simulator.readers import Read, formula
from hmwave.simulator.readers.axes import cells_of
from hmwave.simulator.readers.colocation import refuse_doubt
from hmwave.simulator.readers.lines import line_of
from hmwave.simulator.readers.sources.formats import table_source
from hmwave.simulator.readers.weights import TIME
from hmwave.tables import Table
from hmwave.wave.import_formulas import columns_for, is_row_by_row


def runs_of(long: Table, keys: list[str]) -> Array:
    """Which run each row is of, in the order in which they first come."""
    runs: dict[tuple[str, ...], int] = {}
    stamps = zip(*map(long.text, keys), strict=True)
    return np.array([runs.setdefault(stamp, len(runs)) for stamp in stamps])


def by_run(table: Table, config: Config, keys: list[str]) -> Table | None:
    """None, unless it has a field, or the rows from which a reader picks or reduces."""
    present, plain, long = set(table.columns), [], False
    for name, output in config.outputs.items() if keys else ():
        read, needed = output.read or Read(), columns_for(config, name)
        if not needed or not needed <= present:
            continue
        if output.coordinates:
            long, changed = True, read.value or read.where or read.align or read.axes
            plain += [name] * (present >= output.coordinates.keys() and not changed)
        elif (read.value or read.where or read.at) and not is_row_by_row(read):
            # A column of the output's own name is its value, unless a run has a series of it.
            long |= name not in present or (name in needed and _has_series(table, read, keys))
    return Wide(table, config, plain, keys) if long else None


def _has_series(table: Table, read: Read, keys: list[str]) -> bool:
    """Whether a run has several rows, told apart by a column as replicates are not."""
    names = {*read.at, *(formula(read.where).names if read.where else ())}
    apart = (names and names <= set(table.columns)) or any(map(TIME.fullmatch, table.columns))
    return bool(apart) and runs_of(table, keys).max() + 1 < len(table)


class Wide(Table):
    """Rows with equal `keys` are one run. Any other column has one value a run."""

    def __init__(self, long: Table, config: Config, names: list[str], keys: list[str]) -> None:
        run = runs_of(long, keys)
        self._long, self._first = long, np.unique(run, return_index=True)[1]
        self._config, self._fields, self._run = config, names, run
        self._values: dict[str, Array] = {}
        for name in names:
            self._values |= self._pivoted(name, name)
        used = {*names, *(axis for name in names for axis in config.outputs[name].coordinates)}
        self.source = long.source
        self.columns = [name for name in long.columns if name not in used] + list(self._values)

    def cells(self, name: str) -> dict[str, Array]:
        """Another column, as if it were a field on the axes of each that the config has."""
        found: dict[str, Array] = {}
        for field in self._fields:
            with suppress(InputError):
                found |= self._pivoted(name, field)
        return found

    def _pivoted(self, name: str, field: str) -> dict[str, Array]:
        config, run, source = self._config, self._run, table_source(self._long)
        axes, span = config.outputs[field].coordinates, config.spans[field]
        columns = [name + cell.removeprefix(field) for cell in config.columns[span]]
        found = {key: own.values for key in axes if (own := source.get(key))}
        try:
            cells = cells_of(axes, found)
            for key, axis in axes.items():
                refuse_doubt(key, axis, line_of(key, axis, found[key]))
        except ValueError as error:
            raise InputError(f"{self._long.source}: {name}: {error}") from None
        values, wide = (
            self._long.numbers(name),
            np.full((run.max() + 1, span.stop - span.start), np.nan),
        )
        rows = np.flatnonzero((cells >= 0) & ~np.isnan(values))
        wide[run[rows], cells[rows]] = values[rows]
        for row in rows[wide[run[rows], cells[rows]] != values[rows]][:1]:
            raise InputError(
                f"{self._long.place(row)}: a later row of this run has another value of "
                f"{columns[cells[row]]}; tell replicates apart with a run_id column"
            )
        return dict(zip(columns, wide.T, strict=True))

    def __len__(self) -> int:
        return len(self._first)

    def place(self, row_index: int) -> str:
        return self._long.place(self._first[row_index])

    def text(self, name: str) -> list[str]:
        cells = self._long.text(name)
        return [cells[row] for row in self._first]

    def numbers(self, name: str) -> Array:
        if name in self._values:
            return self._values[name]
        values, found = self._long.numbers(name), np.full(len(self), np.nan)
        rows = np.flatnonzero(~np.isnan(values))
        found[self._run[rows]] = values[rows]
        for row in rows[found[self._run[rows]] != values[rows]][:1]:
            raise InputError(f"{self._long.place(row)}: a later row of this run has another {name}")
        return found

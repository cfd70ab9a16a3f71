"""Tables with a row for each cell of each run, seen as tables with a row for each run."""

from contextlib import suppress

import numpy as np

from hmwave.arrays import Array
from hmwave.config.schema import Config
from hmwave.errors import InputError
from hmwave.simulator.readers.axes import cells_of
from hmwave.simulator.readers.formats import table_source
from hmwave.tables import Table


def by_run(table: Table, config: Config) -> Table:
    """The table itself, unless it has columns for a field and for each of that field's axes."""
    present = set(table.columns)
    names = [f.name for f in config.fields if {f.name, *(a.name for a in f.axes)} <= present]
    keys = ["run_id"] if "run_id" in present else [*config.space.names, "seed"]
    keys = [key for key in keys if key in present]
    return Wide(table, config, names, keys) if names and keys and len(table) else table


class Wide(Table):
    """Rows with equal `keys` are one run. Any other column has one value a run."""

    def __init__(self, long: Table, config: Config, names: list[str], keys: list[str]) -> None:
        runs: dict[tuple[str, ...], int] = {}
        stamps = zip(*map(long.text, keys), strict=True)
        run = np.array([runs.setdefault(stamp, len(runs)) for stamp in stamps])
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
        cells = cells_of(axes, {key: own.values for key in axes if (own := source.get(key))})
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

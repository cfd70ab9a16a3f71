"""Tables with a row for each cell of each run, seen as tables with a row for each run."""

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
    return _Wide(table, config, names, keys) if names and keys and len(table) else table


class _Wide(Table):
    """Rows with equal `keys` are one run. Other columns are read from each run's first row."""

    def __init__(self, long: Table, config: Config, names: list[str], keys: list[str]) -> None:
        runs: dict[tuple[str, ...], int] = {}
        stamps = zip(*map(long.text, keys), strict=True)
        run = np.array([runs.setdefault(stamp, len(runs)) for stamp in stamps])
        self._long, self._first = long, np.unique(run, return_index=True)[1]
        self._values: dict[str, Array] = {}
        for name in names:
            cells = config.columns[config.spans[name]]
            self._values |= dict(zip(cells, self._pivoted(config, name, run).T, strict=True))
        used = {*names, *(axis for name in names for axis in config.outputs[name].coordinates)}
        self.source = long.source
        self.columns = [name for name in long.columns if name not in used] + list(self._values)

    def _pivoted(self, config: Config, name: str, run: Array) -> Array:
        source, axes, span = (
            table_source(self._long),
            config.outputs[name].coordinates,
            config.spans[name],
        )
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
                f"{config.columns[span][cells[row]]}; tell replicates apart with a run_id column"
            )
        return wide

    def __len__(self) -> int:
        return len(self._first)

    def place(self, row_index: int) -> str:
        return self._long.place(self._first[row_index])

    def text(self, name: str) -> list[str]:
        cells = self._long.text(name)
        return [cells[row] for row in self._first]

    def numbers(self, name: str) -> Array:
        return self._values[name] if name in self._values else self._long.numbers(name)[self._first]

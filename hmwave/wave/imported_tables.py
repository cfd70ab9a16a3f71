"""What the record keeps of imported tables: all of their numbers, for targets that come later."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from hmwave.arrays import Array
from hmwave.store import Tree
from hmwave.study import Study
from hmwave.study.recording import differs
from hmwave.wave.import_formulas import WRITTEN
from hmwave.wave.import_rows import Rows


class Imports:
    """The entries of `record/tables`. Runs are given here by their rows, from 0."""

    def __init__(self, study: Study) -> None:
        self._study, self._archive = study, study.record.archive

    @cached_property
    def _entries(self) -> list[Tree]:
        return [self._archive.get(name) for name in self._archive.names("tables")]

    @cached_property
    def _labels(self) -> dict[str, list[int]]:
        runs: dict[str, list[int]] = defaultdict(list)
        for entry in (entry for entry in self._entries if "label" in entry):
            for label, run in zip(entry["label"].tolist(), entry["run_id"].tolist(), strict=True):
                if label and run - 1 not in runs[label]:
                    runs[label].append(run - 1)
        return runs

    def named(self, label: str) -> list[int]:
        """The runs that a table has given this `run_id`."""
        return self._labels.get(label, [])

    def batches(self) -> list[Array]:
        """The runs that each table brought, newest first."""
        return [entry["run_id"][entry["brought"]] - 1 for entry in reversed(self._entries)]

    def columns(self, names: Sequence[str], plain: bool = False) -> Array:
        """(runs, names): what the latest table with such a column said of each run, or NaN.

        With `plain`, only of columns that had been through no reader.
        """
        runs, places = self._study.runs, {name: at for at, name in enumerate(names)}
        found = np.full((len(runs), len(names)), np.nan)
        for entry in self._entries:
            rows = entry["run_id"] - 1
            standing = np.flatnonzero(runs.attempt[rows] == entry["attempt"])  # not made again
            own = np.flatnonzero([name in places for name in entry["names"]])
            columns = np.array([places[name] for name in entry["names"][own]], int)
            where, values = np.ix_(rows[standing], columns), entry["values"][np.ix_(standing, own)]
            if other := self._read_otherwise(entry["config"], plain):
                earlier = np.where(entry["corrected"][standing, None], np.nan, found[where])
                values = np.where([name in other for name in entry["names"][own]], earlier, values)
            found[where] = values
        return found

    def as_written(self, names: Sequence[str]) -> dict[str, Array]:
        """Those of these columns that any table had, from before any formula."""
        before = self.columns([name + WRITTEN for name in names])
        values = np.where(np.isnan(before), self.columns(names, plain=True), before)
        return {n: own for n, own in zip(names, values.T, strict=True) if not np.isnan(own).all()}

    def _read_otherwise(self, number: int, plain: bool) -> set[str]:
        """The columns that meant something else under that config than they do now."""
        then, now = self._study.record.adoptions()[number - 1].config, self._study.config
        reads = {name: output.read for name, output in now.outputs.items()}
        reads = dict.fromkeys(then.outputs) if plain else reads
        changed = (
            n for n, output in then.outputs.items() if output.read != reads.get(n, output.read)
        )
        return {column for name in changed for column in then.columns[then.spans[name]]}

    def keep(self, path: Path, rows: Rows, stored: Array, brought: Array, corrected: Array) -> None:
        """Record what a table adds. `stored` is each row's run or else negative, `brought` marks
        those that got their results from it, and `corrected` those whose old ones are void."""
        names, used = list(rows.numbers), np.flatnonzero(stored >= 0)
        runs, study = stored[used], self._study
        values = np.column_stack([np.empty((len(rows), 0)), *rows.numbers.values()])[used]
        known = self.columns(names)[runs]
        values = np.where(np.isnan(values) & ~corrected[used, None], known, values)
        if not (news := (brought | corrected)[used] | differs(values, known).any(axis=1)).any():
            return
        entry = {
            "path": os.path.relpath(path.resolve(), study.path.resolve().parent),
            "run_id": runs[news] + 1,
            "attempt": study.runs.attempt[runs[news]],
            "brought": brought[used][news],
            "corrected": corrected[used][news],
            "config": len(self._archive.names("configs")),
            "names": np.array(names, dtype=object),
            "values": values[news],
        }
        if rows.labels is not None:
            entry["label"] = np.array(rows.labels, dtype=object)[used[news]]
        self._archive.add("tables", entry)

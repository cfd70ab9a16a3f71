"""Holding the rows of an imported table against stored runs, with allowance for rounding."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hmwave.arrays import Array
from hmwave.runs import PENDING, SET_ASIDE
from hmwave.study import Study
from hmwave.wave.import_rows import Rows
from hmwave.wave.imported_tables import Imports

NEW, TWICE = -1, -2  # in place of a stored run's row
SINGLE_PRECISION = 5e-7
FEWEST_DIGITS, MOST_DIGITS, SAMPLE = 4, 7, 200


def slack(values: Array) -> Array:
    """How far each value may be from its original, given the digits that its column is saved to."""
    sizes = np.where(np.isfinite(values), np.abs(values), 0.0)
    with np.errstate(all="ignore"):
        leading = 10.0 ** np.floor(np.log10(sizes))
        found, step = SINGLE_PRECISION * sizes, -(-len(values) // SAMPLE) or 1
        for scale in (leading, np.broadcast_to(leading.max(axis=0, initial=0), leading.shape)):
            best = np.zeros(values.shape[1])  # for significant digits, and then for decimals
            for digits in range(MOST_DIGITS, FEWEST_DIGITS - 1, -1):
                counts = sizes[::step] / scale[::step] * 10.0 ** (digits - 1)
                best[~(np.abs(counts - np.rint(counts)) > 1e-6).any(axis=0)] = 10.0 ** (1 - digits)
            found = np.maximum(found, 0.5001 * best * scale)
    return found


def row_keys(values: Array) -> list[bytes]:
    return [row.tobytes() for row in np.where(np.isnan(values), np.nan, values + 0.0)]


@dataclass
class Comparison:
    """`found` has, for each row of the table, the study's row of the same run, so far."""

    study: Study
    rows: Rows
    imports: Imports
    replacing: bool

    def __post_init__(self) -> None:
        runs, book = self.study.runs, self.study.sync().book
        self.runs, self.found = runs, np.full(len(self.rows), NEW)
        self.revisits = np.zeros(len(self.rows), dtype=bool)  # at a point that has a stored run
        self.counts = runs.status != SET_ASIDE
        self.waiting = (book.status == PENDING) & runs.holds & (self.counts | (book.shelf > 0))
        # Unless it gives the fixed values, an old table may well be of an old simulator.
        dated = not self.study.config.space.fixed.keys() & set(self.rows.table.columns)
        self.finished = book.finished & (runs.holds | dated)

    def _stored_slack(self, values: Array) -> Array:
        found = slack(values)
        for batch in self.imports.batches():  # each table had digits of its own
            found[batch] = slack(values[batch])
        return found

    @cached_property
    def _slacks(self) -> tuple[Array, Array]:
        return slack(self.rows.outputs), self._stored_slack(self.runs.outputs)

    @cached_property
    def point_slacks(self) -> tuple[Array, Array]:
        assert self.rows.points is not None
        return slack(self.rows.points), self._stored_slack(self.runs.parameters)

    def conflicts(self, row: Array | int, run: Array | int) -> Array:
        """The outputs that both have, and that differ by more than rounding."""
        gaps = np.abs(self.rows.outputs[row] - self.runs.outputs[run])
        return gaps > np.maximum(self._slacks[0][row], self._slacks[1][run])

    def moved(self, row: Array | int, run: Array | int) -> Array:
        """The parameters that differ by more than rounding."""
        if self.rows.points is None:
            return np.zeros_like(self.runs.parameters[run], dtype=bool)
        gaps = np.abs(self.rows.points[row] - self.runs.parameters[run])
        return gaps > np.maximum(self.point_slacks[0][row], self.point_slacks[1][run])

    def reseeded(self, row: Array | int, run: Array | int) -> Array:
        given, stored = self.rows.seeds[row], self.runs.seed[run]
        return ~np.isnan(given) & (stored != 0) & (given != stored)

    def same_values(self, row: Array | int, run: Array | int) -> Array:
        denied = self.rows.failing[row] & np.isfinite(self.runs.outputs[run]).any(axis=-1)
        return ~self.conflicts(row, run).any(axis=-1) & ~denied

    @cached_property
    def discrete(self) -> Array:
        """The values, such as counts, that two different runs may share by chance."""
        outputs = self.rows.outputs
        order = np.argsort(outputs, axis=0)
        ties = np.diff(np.take_along_axis(outputs, order, axis=0), axis=0) == 0
        repeated = np.zeros(outputs.shape, dtype=bool)
        edge = np.zeros((1, outputs.shape[1]), dtype=bool)
        np.put_along_axis(
            repeated, order, np.vstack([edge, ties]) | np.vstack([ties, edge]), axis=0
        )
        return repeated | ~(outputs != np.rint(outputs)) | np.isnan(outputs)

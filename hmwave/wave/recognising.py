"""Which stored run, if any, each row of an imported table is."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hmwave.arrays import Array
from hmwave.errors import InputError
from hmwave.runs import PENDING, SET_ASIDE
from hmwave.study import Study
from hmwave.wave.import_rows import Rows
from hmwave.wave.imported_tables import Imports

NEW, TWICE = -1, -2  # in place of a stored run's row
ROUNDING = 5e-3  # how far, in prior quantiles, a run's parameters may come back changed
SINGLE_PRECISION = 5e-7
FEWEST_DIGITS, MOST_DIGITS, SAMPLE = 4, 7, 200
MOST_PAIRS = 1_000_000  # of replicates at one point that are compared digit by digit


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


def _keys(values: Array) -> list[bytes]:
    return [row.tobytes() for row in np.where(np.isnan(values), np.nan, values + 0.0)]


@dataclass
class Recognition:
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

    def stored_rows(self) -> Array:
        """For each row of the table, the study's row of the same run; else NEW or TWICE."""
        if self.rows.labels is not None:
            self._by_label(self.rows.labels)
        if self.rows.points is not None and len(self.runs) and np.any(self.found == NEW):
            self._by_point(self.rows.points)
        return self.found

    def _stored_slack(self, values: Array) -> Array:
        found = slack(values)
        for batch in self.imports.batches():  # each table had digits of its own
            found[batch] = slack(values[batch])
        return found

    @cached_property
    def _slacks(self) -> tuple[Array, Array]:
        return slack(self.rows.outputs), self._stored_slack(self.runs.outputs)

    @cached_property
    def _point_slacks(self) -> tuple[Array, Array]:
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
        return gaps > np.maximum(self._point_slacks[0][row], self._point_slacks[1][run])

    def _reseeded(self, row: Array | int, run: Array | int) -> Array:
        given, stored = self.rows.seeds[row], self.runs.seed[run]
        return ~np.isnan(given) & (stored != 0) & (given != stored)

    def _same_values(self, row: Array | int, run: Array | int) -> Array:
        denied = self.rows.failing[row] & np.isfinite(self.runs.outputs[run]).any(axis=-1)
        return ~self.conflicts(row, run).any(axis=-1) & ~denied

    def _by_label(self, labels: list[str]) -> None:
        """A `run_id` is the study's own number, or the name under which a run was imported."""
        count, rows = len(self.runs), self.rows
        own = np.array([int(c) - 1 if c.isdecimal() and len(c) < 10 else NEW for c in labels], int)
        own[own >= count] = NEW
        self._mark_repeats(labels)
        earlier = [(row, run) for row, c in enumerate(labels) for run in self.imports.named(c)]
        if rows.points is None:
            self._by_label_alone(labels, own, earlier)
            return
        self._claim(*np.array(earlier, int).reshape(-1, 2).T)
        row = np.flatnonzero((own >= 0) & (self.found == NEW))
        space, run = self.study.config.space, own[row]
        gaps = np.abs(space.to_unit(rows.points[row]) - space.to_unit(self.runs.parameters[run]))
        near = (gaps <= ROUNDING).all(axis=1)
        for at in np.flatnonzero(~near & self.waiting[run] & self.counts[run])[:1]:
            column = gaps[at].argmax()
            raise InputError(
                f"{rows.table.place(row[at])}: run_id {run[at] + 1} is pending with "
                f"{space.names[column]} = {self.runs.parameters[run[at], column]:.6g}, not "
                f"{rows.points[row[at], column]:.6g}. If these are other runs, remove the run_id "
                "column."
            )
        answers = near & self.waiting[run]
        self.found[row[answers]] = run[answers]
        inside = space.supports(rows.points[row])
        self._claim(row, run, near & inside & (2 * near.sum() > len(near)))
        named = np.flatnonzero(self.found >= 0)
        first = np.unique(self.found[named], return_index=True)[1]
        for again in np.delete(named, first)[:1]:
            raise self._twice(again)

    def _claim(self, row: Array, run: Array, near: Array | bool = False) -> None:
        """Pairs with one id are one run if they have the same point, or the same results."""
        if not len(row):
            return
        same, counts = self._same_values(row, run), self.counts[run]
        given = self.rows.outputs[row] - self.runs.outputs[run]
        telling = (np.isfinite(given) & ~self._discrete[row]).any(axis=1)
        placed = near | ~self.moved(row, run).any(axis=1)
        good = self.finished[run] & ~self._reseeded(row, run) & (self.found[row] == NEW)
        good &= np.where(placed, same | counts, same & telling & counts)
        order = np.lexsort((counts, same, placed))  # so that the best pair is written last
        self.found[row[order][good[order]]] = run[order][good[order]]

    def _by_label_alone(
        self, labels: list[str], own: Array, earlier: list[tuple[int, int]]
    ) -> None:
        others: dict[int, set[int]] = defaultdict(set)
        for row, run in earlier:
            others[row] |= {run} if self.counts[run] else set()
        for row in np.flatnonzero(self.found == NEW).tolist():
            run, place = int(own[row]), self.rows.table.place(row)
            usable = run >= 0 and self.runs.holds[run] and (self.waiting[run] or self.finished[run])
            named = {run} if usable else set()
            named |= set() if usable and self.waiting[run] else others[row]
            if len(named) > 1:
                raise InputError(
                    f"{place}: '{labels[row]}' could be run {min(named) + 1} or {max(named) + 1}, "
                    "as a table has given that id to another; add the parameters' columns"
                )
            if not named:
                absent = f"the study has no run '{labels[row]}'"
                cause = f"run {run + 1} is set aside" if run >= 0 else absent
                raise InputError(f"{place}: {cause}; a new run needs a column for each parameter")
            self.found[row] = named.pop()

    def _mark_repeats(self, labels: list[str]) -> None:
        """One id at one point is one run, however often the table lists it."""
        rows = self.rows
        first: dict[tuple[str, bytes], int] = {}
        if len(set(labels)) == len(labels):
            return
        points = np.empty((len(rows), 0)) if rows.points is None else rows.points
        keys, values = _keys(np.column_stack([points, rows.seeds])), _keys(rows.outputs)
        for row, key in enumerate(zip(labels, keys, strict=True)):
            if key[0] and (other := first.setdefault(key, row)) != row:
                if values[other] != values[row]:
                    raise self._twice(row)
                self.found[row] = TWICE

    def _twice(self, row: int) -> InputError:
        assert self.rows.labels
        return InputError(
            f"{self.rows.table.place(row)}: run_id {self.rows.labels[row]} is answered twice; "
            "keep one, or if they are replicates, give each an id or a seed of its own"
        )

    @cached_property
    def _discrete(self) -> Array:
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

    def _places(self, points: Array, free: Array) -> tuple[Array, Array]:
        """A number for each stored point, and for each row that of its point; or -1."""
        from scipy.spatial import KDTree

        priors = self.study.config.space.priors.values()
        distinct, first, place = np.unique(
            self.runs.parameters[free], axis=0, return_index=True, return_inverse=True
        )

        def scaled(values: Array) -> Array:
            return np.column_stack([p.scaled(c) for p, c in zip(priors, values.T, strict=True)])

        spread = np.ptp(scaled(np.vstack([distinct, points])), axis=0) + 1e-300
        stored, given = (scaled(each) / spread for each in (distinct, points))
        reach = max(
            np.max((scaled(values + own) - scaled(values)) / spread)
            for values, own in zip((points, self.runs.parameters), self._point_slacks, strict=True)
        )
        nearest = KDTree(stored).query(given, p=np.inf, distance_upper_bound=2 * reach + 1e-12)[1]
        rows = np.flatnonzero(nearest < len(distinct))
        rows = rows[~self.moved(rows, free[first[nearest[rows]]]).any(axis=1)]
        of_runs, of_rows = np.full(len(self.runs), -1), np.full(len(points), -1)
        of_runs[free], of_rows[rows] = place.ravel(), nearest[rows]
        return of_runs, of_rows

    def _by_point(self, points: Array) -> None:
        """Each stored run takes at most one row, so further equal rows are replicates."""
        free = self.finished | (self.waiting & (self.rows.labels is None))
        free[self.found[self.found >= 0]] = False
        if not free.any():
            return
        of_runs, of_rows = self._places(points, np.flatnonzero(free))
        of_rows[self.found != NEW] = -1
        self.revisits = np.isin(of_rows, of_runs[self.counts & free & self.finished])
        rows_at, runs_at = _grouped(of_rows), _grouped(of_runs)
        sure = self._whole_imports(of_runs, of_rows) if self.rows.labels is None else set()
        taken = set(self.found.tolist())
        for place, rows in rows_at.items():
            runs = [run for run in runs_at[place] if self.finished[run] and run not in taken]
            self._pair([row for row in rows if self.found[row] == NEW], runs)
        matched = (of_rows >= 0) & (self.found >= 0)
        repeats = bool(np.any(~self._discrete[matched]))  # of an earlier table, beyond doubt
        if np.any(self.found == NEW) and not repeats:
            self._undo_chance(rows_at, runs_at, sure)
        taken = set(self.found.tolist())
        for place, rows in rows_at.items():
            if left := [row for row in rows if self.found[row] == NEW]:
                runs = [run for run in runs_at[place] if run not in taken]
                alone = len(rows) == len(runs_at[place]) == 1 and self.rows.labels is None
                self._answer(left, runs, alone and (repeats or self.replacing))

    def _whole_imports(self, of_runs: Array, of_rows: Array) -> set[int]:
        """Pair off each earlier table that this one contains, as one does that has grown."""
        given = np.isfinite(self.rows.outputs).any(axis=0)
        keys = _keys(np.column_stack([of_runs, self.runs.outputs[:, given]]))
        rows_with: dict[bytes, list[int]] = defaultdict(list)
        for row, key in enumerate(_keys(np.column_stack([of_rows, self.rows.outputs[:, given]]))):
            rows_with[key] += [row] * bool(of_rows[row] >= 0)
        sure: set[int] = set()
        for batch in self.imports.batches():
            runs = [run for run in batch.tolist() if of_runs[run] >= 0 and run not in sure]
            wanted = Counter(keys[run] for run in runs)
            if all(len(rows_with[key]) >= count for key, count in wanted.items()):
                rows = [rows_with[keys[run]].pop(0) for run in runs]
                if not self._reseeded(np.array(rows, int), np.array(runs, int)).any():
                    self.found[rows] = runs
                    sure.update(runs)
        return sure

    def _pair(self, rows: list[int], runs: list[int]) -> None:
        """Rows and finished runs at one point: first those with the same gaps, then the rest."""
        if not (rows and runs):
            return
        if len(rows) * len(runs) > MOST_PAIRS:
            runs_with = defaultdict(list)
            for run, key in zip(runs, _keys(self.runs.outputs[runs]), strict=True):
                runs_with[key].append(run)
            for row, key in zip(rows, _keys(self.rows.outputs[rows]), strict=True):
                if runs_with[key] and not self._reseeded(row, runs_with[key][-1]):
                    self.found[row] = runs_with[key].pop()
            return
        left = np.array(sorted(runs, key=lambda run: not self.counts[run]))
        for strict in (True, False) if len(rows) + len(runs) > 2 else (False,):
            for row in (row for row in rows if self.found[row] == NEW):
                good = self._same_values(row, left) & ~self._reseeded(row, left)
                if strict:
                    blank = np.isnan(self.runs.outputs[left]).all(axis=1)
                    good &= blank == np.isnan(self.rows.outputs[row]).all()
                if good.any():
                    self.found[row], left = left[good.argmax()], np.delete(left, good.argmax())

    def _undo_chance(
        self, rows_at: dict[int, list[int]], runs_at: dict[int, list[int]], sure: set[int]
    ) -> None:
        """Where counts scatter, a row of a new table may equal a stored run and still be new."""
        imported = set(np.concatenate([np.empty(0, int), *self.imports.batches()]).tolist()) - sure
        for place, rows in rows_at.items():
            doubtful = [row for row in rows if self.found[row] in imported]
            values = np.vstack([self.rows.outputs[rows], self.runs.outputs[runs_at[place]]])
            if doubtful and np.any(np.fmax.reduce(values) > np.fmin.reduce(values)):
                unseeded = [row for row in doubtful if not self._same_seed(row, self.found[row])]
                self.found[unseeded] = NEW

    def _same_seed(self, row: int, run: int) -> bool:
        return bool(self.rows.seeds[row] == self.runs.seed[run] != 0)

    def _answer(self, rows: list[int], runs: list[int], correcting: bool) -> None:
        """Rows with other values at a stored point: they answer a pending run, or correct one."""
        seeded = {int(self.runs.seed[run]): run for run in runs if self.counts[run]}
        for row in rows:
            if (run := seeded.pop(self.rows.seeds[row], None)) is not None and self.runs.seed[run]:
                self.found[row] = run
        taken = set(self.found[rows].tolist())
        runs = sorted((run for run in runs if run not in taken), key=lambda r: not self.counts[r])
        open_runs = [r for r in runs if self.waiting[r] or (correcting and self.counts[r])]
        for row, run in zip((r for r in rows if self.found[r] == NEW), open_runs, strict=False):
            if self.waiting[run] or not self._reseeded(row, run):
                self.found[row] = run


def _grouped(places: Array) -> dict[int, list[int]]:
    groups = defaultdict(list)
    for at, place in enumerate(places.tolist()):
        if place >= 0:
            groups[place].append(at)
    return groups

"""Finding the stored runs that a table repeats, answers or corrects, by their parameters."""

from collections import Counter, defaultdict

import numpy as np

from hmwave.arrays import Array
from hmwave.wave.row_comparison import NEW, Comparison, row_keys

MOST_PAIRS = 1_000_000  # of replicates at one point that are compared digit by digit


def by_point(seen: Comparison, points: Array) -> None:
    """Each stored run takes at most one row, so further equal rows are replicates."""
    free = seen.finished | (seen.waiting & (seen.rows.labels is None))
    free[seen.found[seen.found >= 0]] = False
    if not free.any():
        return
    of_runs, of_rows = _places(seen, points, np.flatnonzero(free))
    of_rows[seen.found != NEW] = -1
    seen.revisits = np.isin(of_rows, of_runs[seen.counts & free & seen.finished])
    rows_at, runs_at = _grouped(of_rows), _grouped(of_runs)
    sure = _whole_imports(seen, of_runs, of_rows) if seen.rows.labels is None else set()
    taken = set(seen.found.tolist())
    for place, rows in rows_at.items():
        runs = [run for run in runs_at[place] if seen.finished[run] and run not in taken]
        _pair(seen, [row for row in rows if seen.found[row] == NEW], runs)
    matched = (of_rows >= 0) & (seen.found >= 0)
    repeats = bool(np.any(~seen.discrete[matched]))  # of an earlier table, beyond doubt
    if np.any(seen.found == NEW) and not repeats:
        _undo_chance(seen, rows_at, runs_at, sure)
    taken = set(seen.found.tolist())
    for place, rows in rows_at.items():
        if left := [row for row in rows if seen.found[row] == NEW]:
            runs = [run for run in runs_at[place] if run not in taken]
            alone = len(rows) == len(runs_at[place]) == 1 and seen.rows.labels is None
            _answer(seen, left, runs, alone and (repeats or seen.replacing))


def _places(seen: Comparison, points: Array, free: Array) -> tuple[Array, Array]:
    """A number for each stored point, and for each row that of its point; or -1."""
    from scipy.spatial import KDTree

    priors = seen.study.config.space.priors.values()
    distinct, first, place = np.unique(
        seen.runs.parameters[free], axis=0, return_index=True, return_inverse=True
    )

    def scaled(values: Array) -> Array:
        return np.column_stack([p.scaled(c) for p, c in zip(priors, values.T, strict=True)])

    spread = np.ptp(scaled(np.vstack([distinct, points])), axis=0) + 1e-300
    stored, given = (scaled(each) / spread for each in (distinct, points))
    reach = max(
        np.max((scaled(values + own) - scaled(values)) / spread)
        for values, own in zip((points, seen.runs.parameters), seen.point_slacks, strict=True)
    )
    nearest = KDTree(stored).query(given, p=np.inf, distance_upper_bound=2 * reach + 1e-12)[1]
    rows = np.flatnonzero(nearest < len(distinct))
    rows = rows[~seen.moved(rows, free[first[nearest[rows]]]).any(axis=1)]
    of_runs, of_rows = np.full(len(seen.runs), -1), np.full(len(points), -1)
    of_runs[free], of_rows[rows] = place.ravel(), nearest[rows]
    return of_runs, of_rows


def _whole_imports(seen: Comparison, of_runs: Array, of_rows: Array) -> set[int]:
    """Pair off each earlier table that this one contains, as one does that has grown."""
    given = np.isfinite(seen.rows.outputs).any(axis=0)
    keys = row_keys(np.column_stack([of_runs, seen.runs.outputs[:, given]]))
    rows_with: dict[bytes, list[int]] = defaultdict(list)
    for row, key in enumerate(row_keys(np.column_stack([of_rows, seen.rows.outputs[:, given]]))):
        rows_with[key] += [row] * bool(of_rows[row] >= 0)
    sure: set[int] = set()
    for batch in seen.imports.batches():
        runs = [run for run in batch.tolist() if of_runs[run] >= 0 and run not in sure]
        wanted = Counter(keys[run] for run in runs)
        if all(len(rows_with[key]) >= count for key, count in wanted.items()):
            rows = [rows_with[keys[run]].pop(0) for run in runs]
            if not seen.reseeded(np.array(rows, int), np.array(runs, int)).any():
                seen.found[rows] = runs
                sure.update(runs)
    return sure


def _pair(seen: Comparison, rows: list[int], runs: list[int]) -> None:
    """Rows and finished runs at one point: first those with the same gaps, then the rest."""
    if not (rows and runs):
        return
    if len(rows) * len(runs) > MOST_PAIRS:
        runs_with = defaultdict(list)
        for run, key in zip(runs, row_keys(seen.runs.outputs[runs]), strict=True):
            runs_with[key].append(run)
        for row, key in zip(rows, row_keys(seen.rows.outputs[rows]), strict=True):
            if runs_with[key] and not seen.reseeded(row, runs_with[key][-1]):
                seen.found[row] = runs_with[key].pop()
        return
    left = np.array(sorted(runs, key=lambda run: not seen.counts[run]))
    for strict in (True, False) if len(rows) + len(runs) > 2 else (False,):
        for row in (row for row in rows if seen.found[row] == NEW):
            good = seen.same_values(row, left) & ~seen.reseeded(row, left)
            if strict:
                blank = np.isnan(seen.runs.outputs[left]).all(axis=1)
                good &= blank == np.isnan(seen.rows.outputs[row]).all()
            if good.any():
                seen.found[row], left = left[good.argmax()], np.delete(left, good.argmax())


def _undo_chance(
    seen: Comparison, rows_at: dict[int, list[int]], runs_at: dict[int, list[int]], sure: set[int]
) -> None:
    """Where counts scatter, a row of a new table may equal a stored run and still be new."""
    imported = set(np.concatenate([np.empty(0, int), *seen.imports.batches()]).tolist()) - sure
    for place, rows in rows_at.items():
        doubtful = [row for row in rows if seen.found[row] in imported]
        values = np.vstack([seen.rows.outputs[rows], seen.runs.outputs[runs_at[place]]])
        if doubtful and np.any(np.fmax.reduce(values) > np.fmin.reduce(values)):
            unseeded = [row for row in doubtful if not _same_seed(seen, row, seen.found[row])]
            seen.found[unseeded] = NEW


def _same_seed(seen: Comparison, row: int, run: int) -> bool:
    return bool(seen.rows.seeds[row] == seen.runs.seed[run] != 0)


def _answer(seen: Comparison, rows: list[int], runs: list[int], correcting: bool) -> None:
    """Rows with other values at a stored point: they answer a pending run, or correct one."""
    seeded = {int(seen.runs.seed[run]): run for run in runs if seen.counts[run]}
    for row in rows:
        if (run := seeded.pop(seen.rows.seeds[row], None)) is not None and seen.runs.seed[run]:
            seen.found[row] = run
    taken = set(seen.found[rows].tolist())
    runs = sorted((run for run in runs if run not in taken), key=lambda r: not seen.counts[r])
    open_runs = [r for r in runs if seen.waiting[r] or (correcting and seen.counts[r])]
    for row, run in zip((r for r in rows if seen.found[r] == NEW), open_runs, strict=False):
        if seen.waiting[run] or not seen.reseeded(row, run):
            seen.found[row] = run


def _grouped(places: Array) -> dict[int, list[int]]:
    groups = defaultdict(list)
    for at, place in enumerate(places.tolist()):
        if place >= 0:
            groups[place].append(at)
    return groups

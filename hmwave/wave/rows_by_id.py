"""Finding the stored runs that a table names by `run_id`."""

from collections import defaultdict

import numpy as np

from hmwave.arrays import Array
from hmwave.errors import InputError
from hmwave.wave.row_comparison import NEW, TWICE, Comparison, row_keys

ROUNDING = 5e-3  # how far, in prior quantiles, a run's parameters may come back changed


def by_id(seen: Comparison, labels: list[str]) -> None:
    """A `run_id` is the study's own number, or the name under which a run was imported."""
    count, rows = len(seen.runs), seen.rows
    own = np.array([int(c) - 1 if c.isdecimal() and len(c) < 10 else NEW for c in labels], int)
    own[own >= count] = NEW
    _mark_repeats(seen, labels)
    earlier = [(row, run) for row, c in enumerate(labels) for run in seen.imports.named(c)]
    if rows.points is None:
        _by_id_alone(seen, labels, own, earlier)
        return
    _claim(seen, *np.array(earlier, int).reshape(-1, 2).T)
    row = np.flatnonzero((own >= 0) & (seen.found == NEW))
    space, run = seen.study.config.space, own[row]
    gaps = np.abs(space.to_unit(rows.points[row]) - space.to_unit(seen.runs.parameters[run]))
    near = (gaps <= ROUNDING).all(axis=1)
    for at in np.flatnonzero(~near & seen.waiting[run] & seen.counts[run])[:1]:
        column = gaps[at].argmax()
        raise InputError(
            f"{rows.table.place(row[at])}: run_id {run[at] + 1} is pending with "
            f"{space.names[column]} = {seen.runs.parameters[run[at], column]:.6g}, not "
            f"{rows.points[row[at], column]:.6g}. If these are other runs, remove the run_id "
            "column."
        )
    answers = near & seen.waiting[run]
    seen.found[row[answers]] = run[answers]
    inside = space.supports(rows.points[row])
    _claim(seen, row, run, near & inside & (2 * near.sum() > len(near)))
    named = np.flatnonzero(seen.found >= 0)
    first = np.unique(seen.found[named], return_index=True)[1]
    for again in np.delete(named, first)[:1]:
        raise _twice(seen, again)


def _claim(seen: Comparison, row: Array, run: Array, near: Array | bool = False) -> None:
    """Pairs with one id are one run if they have the same point, or the same results."""
    if not len(row):
        return
    same, counts = seen.same_values(row, run), seen.counts[run]
    given = seen.rows.outputs[row] - seen.runs.outputs[run]
    telling = (np.isfinite(given) & ~seen.discrete[row]).any(axis=1)
    placed = near | ~seen.moved(row, run).any(axis=1)
    good = seen.finished[run] & ~seen.reseeded(row, run) & (seen.found[row] == NEW)
    good &= np.where(placed, same | counts, same & telling & counts)
    order = np.lexsort((counts, same, placed))  # so that the best pair is written last
    seen.found[row[order][good[order]]] = run[order][good[order]]


def _by_id_alone(
    seen: Comparison, labels: list[str], own: Array, earlier: list[tuple[int, int]]
) -> None:
    others: dict[int, set[int]] = defaultdict(set)
    for row, run in earlier:
        others[row] |= {run} if seen.counts[run] else set()
    for row in np.flatnonzero(seen.found == NEW).tolist():
        run, place = int(own[row]), seen.rows.table.place(row)
        usable = run >= 0 and seen.runs.holds[run] and (seen.waiting[run] or seen.finished[run])
        named = {run} if usable else set()
        named |= set() if usable and seen.waiting[run] else others[row]
        if len(named) > 1:
            raise InputError(
                f"{place}: '{labels[row]}' could be run {min(named) + 1} or {max(named) + 1}, "
                "as a table has given that id to another; add the parameters' columns"
            )
        if not named:
            absent = f"the study has no run '{labels[row]}'"
            cause = f"run {run + 1} is set aside" if run >= 0 else absent
            raise InputError(f"{place}: {cause}; a new run needs a column for each parameter")
        seen.found[row] = named.pop()


def _mark_repeats(seen: Comparison, labels: list[str]) -> None:
    """One id at one point is one run, however often the table lists it."""
    rows = seen.rows
    first: dict[tuple[str, bytes], int] = {}
    if len(set(labels)) == len(labels):
        return
    points = np.empty((len(rows), 0)) if rows.points is None else rows.points
    keys, values = row_keys(np.column_stack([points, rows.seeds])), row_keys(rows.outputs)
    for row, key in enumerate(zip(labels, keys, strict=True)):
        if key[0] and (other := first.setdefault(key, row)) != row:
            if values[other] != values[row]:
                raise _twice(seen, row)
            seen.found[row] = TWICE


def _twice(seen: Comparison, row: int) -> InputError:
    assert seen.rows.labels
    return InputError(
        f"{seen.rows.table.place(row)}: run_id {seen.rows.labels[row]} is answered twice; "
        "keep one, or if they are replicates, give each an id or a seed of its own"
    )

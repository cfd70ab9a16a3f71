"""Adding runs that were made elsewhere."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hmwave.arrays import Array
from hmwave.errors import InputError, listing
from hmwave.runs import FAILED, OK, PENDING, SET_ASIDE
from hmwave.simulator.readers import screen
from hmwave.study import Study
from hmwave.tables import Table, read_table
from hmwave.wave.long_tables import by_run
from hmwave.wave.planning import add_runs, check_room
from hmwave.wave.points import read_points, require_columns

ROUNDING = 5e-3  # how far, in prior quantiles, a pending run's parameters may come back changed
OWN_COLUMNS = ("run_id", "wave", "seed", "status")


def import_table(study: Study, path: Path) -> Iterator[str]:
    """Change `study.runs`, and say what was done. The caller saves."""
    config, table = study.config, by_run(read_table(path), study.config)
    if not len(table):
        raise InputError(f"{path}: the table has a header, but no runs")
    check_room(study, len(table))
    rows = _rows_named(study, table)
    outputs, status = _read_outputs(study, table)
    answers = rows >= 0
    answers[answers] = study.runs.status[rows[answers]] == PENDING
    values = _read_values(study, table, rows, answers)
    known = {*OWN_COLUMNS, *config.parameters, *config.columns, ""}
    if ignored := [name for name in table.columns if name not in known]:
        yield f"{path}: ignored the columns {listing(ignored, 20)}"

    held = _held_already(study, values, outputs, rows) & ~answers
    used = ~held & (status != PENDING) & (status != SET_ASIDE)
    new = used & ~answers
    rows[new] = len(study.runs) + np.arange(new.sum())
    add_runs(study, values[new], len(study.summaries) + 1)
    seeds = table.numbers("seed") if "seed" in table.columns else np.full(len(table), np.nan)
    seeds = np.where(np.abs(seeds) < 2**53, seeds, np.where(new, 0, study.runs.seed[rows]))
    study.runs = study.runs.changed(
        rows[used], parameters=values[used], outputs=outputs[used], status=status[used],
        seed=seeds[used],
    )  # fmt: skip
    counts = {
        "added": new, "pending runs answered": used & answers, "held already": held,
        "marked set_aside, so left out": ~held & (status == SET_ASIDE),
        "still pending": status == PENDING, "without outputs, so failed": used & (status == FAILED),
        "outside the priors, but used for fitting": used & ~config.space.supports(values),
    }  # fmt: skip
    told = ", ".join(f"{which.sum()} {what}" for what, which in counts.items() if which.any())
    yield f"{path}: {len(table)} runs: {told}"


def _rows_named(study: Study, table: Table) -> Array:
    """For each of the table's rows, the row of the study that its `run_id` names, or -1."""
    if "run_id" not in table.columns:
        return _rows_at(study, read_points(table, study.config.space))
    ids = [
        int(c) if c.isdecimal() else 0 for c in (c.removesuffix(".0") for c in table.text("run_id"))
    ]
    return np.array([each - 1 if each <= len(study.runs) else -1 for each in ids])


def _rows_at(study: Study, values: Array) -> Array:
    """With no `run_id`, a row names a designed run at its point: a pending one, if any."""
    runs, places = study.runs, defaultdict(list)
    designed = np.flatnonzero((runs.seed != 0) & (runs.status != SET_ASIDE))
    for row in sorted(designed.tolist(), key=lambda row: (runs.status[row] == PENDING, -row)):
        places[runs.parameters[row].astype("f4").tobytes()].append(row)  # CSV may drop digits
    return np.array([(places.get(point.tobytes()) or [-1]).pop() for point in values.astype("f4")])


def _read_outputs(study: Study, table: Table) -> tuple[Array, Array]:
    config, present = study.config, set(table.columns)
    matched = np.array(config.columns)[config.targets(1).matched].tolist()
    require_columns(table, matched, "output")
    outputs = np.full((len(table), len(config.columns)), np.nan)
    for column, name in enumerate(config.columns):
        if name in present:
            outputs[:, column] = screen(config.outputs, config.owners[column], table.numbers(name))
    said = np.array(table.text("status") if "status" in present else [""] * len(table))
    outputs[said == "failed"] = np.nan
    blank = np.isnan(outputs).all(axis=1)
    status = np.where(blank, np.where(said == "pending", PENDING, FAILED), OK)
    return outputs, np.where(said == "set_aside", SET_ASIDE, status)


def _read_values(study: Study, table: Table, rows: Array, answers: Array) -> Array:
    """A table that only answers the study's own runs need not repeat their parameters."""
    space, named = study.config.space, rows[answers]
    if len(np.unique(named)) < len(named):
        twice = int(np.flatnonzero(rows == np.bincount(named).argmax())[1])
        raise InputError(f"{table.place(twice)}: run_id {rows[twice] + 1} is answered twice")
    if not set(space.names) & set(table.columns):
        for row in np.flatnonzero(rows < 0)[:1].tolist():
            raise InputError(
                f"{table.place(row)}: the study has no run '{table.text('run_id')[row]}'; "
                "a new run needs a column for each parameter"
            )
        return study.runs.parameters[rows]
    values, designed = read_points(table, space), study.runs.parameters[named]
    gaps = np.abs(space.to_unit(values[answers]) - space.to_unit(designed))
    if (gaps > ROUNDING).any():
        index, column = np.argwhere(gaps > ROUNDING)[0]
        row = int(np.flatnonzero(answers)[index])
        raise InputError(
            f"{table.place(row)}: run_id {rows[row] + 1} is pending with {space.names[column]} = "
            f"{designed[index, column]:.6g}, not {values[row, column]:.6g}. If these are other "
            "runs, remove the run_id column."
        )
    return values


def _held_already(study: Study, values: Array, outputs: Array, rows: Array) -> Array:
    """Equal rows may be true replicates, so only a whole table or a `run_id` marks a repeat."""
    runs = study.runs
    stored = [row.tobytes() for row in np.hstack([runs.parameters, runs.outputs])]
    given = [row.tobytes() for row in np.hstack([values, outputs])]
    if set(given) <= {stored[row] for row in np.flatnonzero(runs.status != SET_ASIDE)}:
        return np.ones(len(given), dtype=bool)
    return np.array([row >= 0 and stored[row] == key for row, key in zip(rows, given, strict=True)])

"""Adding runs that were made elsewhere. Doing so twice changes nothing."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from hmwave.arrays import Array
from hmwave.errors import InputError, counted, listing
from hmwave.runs import FAILED, IMPORTED, OK, PENDING
from hmwave.study import Study
from hmwave.tables import Table
from hmwave.wave.ensembles import ensembles
from hmwave.wave.import_rows import Rows, rows_of
from hmwave.wave.imported_tables import Imports
from hmwave.wave.planning import add_runs, check_room
from hmwave.wave.points import require_columns
from hmwave.wave.recognising import NEW, TWICE, Recognition


def import_files(
    study: Study, paths: Sequence[Path], replacing: bool = False, by: str | None = None
) -> Iterator[str]:
    """Change `study.runs`, and say what was done. The caller saves."""
    with ExitStack() as stack:
        try:
            found = [(own, own.table()) for own in ensembles(paths, study.config, by, stack)]
        except ValueError as error:  # a reader's, which names the file
            raise InputError(str(error)) from None
    for ensemble, table in found:
        yield from ensemble.notes
        yield from _import_table(study, ensemble.path, table, ensemble.used, replacing)


def _import_table(
    study: Study, path: Path, table: Table, used: set[str], replacing: bool
) -> Iterator[str]:
    config = study.config
    rows, imports = rows_of(table, config), Imports(study)
    seen = Recognition(study, rows, imports, replacing)
    stored, before = seen.stored_rows(), study.runs

    def whose(marks: Array) -> Array:
        """The rows whose stored run is marked."""
        return np.append(marks, [False, False])[stored]

    ended = rows.status != PENDING
    new, answers = ended & (stored == NEW), ended & whose(seen.waiting)
    known = ended & whose(seen.finished)
    foreign = known & ~whose(before.holds)
    known &= ~foreign
    if np.any(new | answers):
        matched = np.array(config.columns)[config.targets(1).matched].tolist()
        require_columns(rows.table, matched, "output")
    corrected, filled = _differences(seen, stored, known)
    returning = (known | answers) & ~whose(seen.counts)

    check_room(study, int(new.sum()))
    stored[new] = len(before) + np.arange(new.sum())
    if rows.points is not None:
        add_runs(study, rows.points[new], len(study.summaries) + 1)
        study.runs = study.runs.changed(stored[new], seed=0)
    _store_results(study, rows, stored, new | answers)
    _amend(study, seen, stored, corrected, filled)
    _bring_back(study, stored[returning])
    study.reopen(stored[corrected | filled])
    imports.keep(path, rows, np.where(new | answers | known, stored, NEW), new | answers, corrected)

    if ignored := [name for name in rows.ignored if name not in used]:
        yield f"{path}: ignored the columns {listing(ignored, 20)}"
    outside = np.zeros(len(rows), dtype=bool)
    outside[new] = ~config.space.supports(study.runs.parameters[stored[new]])
    counts = {
        "added": new, "pending runs answered": answers, "replaced": corrected,
        "given values that they lacked": filled & ~corrected,
        "brought back from being set aside": returning & known,
        "held already": (stored == TWICE) | (known & ~(corrected | filled | returning)),
        "held as runs of an earlier simulator, so left out": foreign,
        "still pending": ~ended,
        "without outputs, so failed": (new | answers) & (rows.status == FAILED),
        "outside the priors, but used for fitting": outside,
        "at the point of an earlier run, so replicates": new & seen.revisits,
    }  # fmt: skip
    told = [f"{which.sum()} {what}" for what, which in counts.items() if which.any()]
    told += [f"{count} {what}, so left out" for what, count in rows.left_out.items() if count]
    yield f"{path}: {counted(len(table), 'row')}: {', '.join(told)}"


def _differences(seen: Recognition, stored: Array, known: Array) -> tuple[Array, Array]:
    """Among rows of finished runs, those that say otherwise, and those that say more."""
    rows, runs, config = seen.rows, seen.runs, seen.study.config
    row, run = np.flatnonzero(known), stored[known]
    corrected, filled = np.zeros((2, len(rows)), dtype=bool)
    if not len(row):
        return corrected, filled
    given, had = (np.isfinite(each) for each in (rows.outputs[row], runs.outputs[run]))
    cells = np.hstack([seen.conflicts(row, run), seen.moved(row, run)])
    corrected[row] = cells.any(axis=1) | (rows.failing[row] & had.any(axis=1))
    filled[row] = (given & ~had).any(axis=1)
    for at in () if seen.replacing else np.flatnonzero(corrected[row])[:1]:
        change = "as a good run, not as a failed one"
        if cells[at].any():
            column, names = cells[at].argmax(), [*config.columns, *config.space.names]
            old = np.append(runs.outputs[run[at]], runs.parameters[run[at]])[column]
            new = np.append(
                rows.outputs[row[at]], [] if rows.points is None else rows.points[row[at]]
            )
            change = f"with {names[column]} = {old:.7g}, not {new[column]:.7g}"
        raise InputError(
            f"{rows.table.place(row[at])}: run {run[at] + 1} is stored {change}; "
            f"{counted(corrected.sum(), 'row')} would change a stored run. To correct the study, "
            "add --replace. If these are other runs, give each a run_id or a seed of its own."
        )
    return corrected, filled


def _store_results(study: Study, rows: Rows, stored: Array, which: Array) -> None:
    runs, at = study.runs, stored[which]
    study.runs = runs.changed(
        at, outputs=rows.outputs[which], status=rows.status[which], origin=IMPORTED,
        parameters=runs.parameters[at] if rows.points is None else rows.points[which],
        seed=np.where(np.isnan(rows.seeds[which]), runs.seed[at], rows.seeds[which]),
    )  # fmt: skip


def _amend(study: Study, seen: Recognition, stored: Array, corrected: Array, filled: Array) -> None:
    """A blank cell takes no value away, and nor does one that is only rounded."""
    if not len(row := np.flatnonzero(corrected | filled)):
        return
    rows, runs, run = seen.rows, study.runs, stored[row]
    outputs, points = runs.outputs[run], runs.parameters[run]
    outputs = np.where(np.isnan(outputs) | seen.conflicts(row, run), rows.outputs[row], outputs)
    outputs[rows.failing[row]] = np.nan
    if rows.points is not None:
        points = np.where(seen.moved(row, run), rows.points[row], points)
    study.runs = runs.changed(
        run, outputs=outputs, parameters=points, status=np.where(rows.failing[row], FAILED, OK),
        message=np.where(np.isnan(outputs).any(axis=1) & ~corrected[row], runs.message[run], ""),
        origin=np.where(corrected[row], IMPORTED, runs.origin[run]),
    )  # fmt: skip


def _bring_back(study: Study, rows: Array) -> None:
    """Runs that were set aside on request join the open wave, in place of copies of them."""
    blank, wave = np.isnan(study.runs.outputs[rows]).all(axis=1), len(study.summaries) + 1
    status = np.where(blank, FAILED, OK)
    study.runs = study.runs.changed(rows, status=status, wave=wave, designed=wave)

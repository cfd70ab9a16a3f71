"""Filling in outputs that finished runs have not been read for, from their folders or tables."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from hmwave.arrays import Array
from hmwave.config.schema import Config
from hmwave.errors import listing
from hmwave.runs import IMPORTED
from hmwave.simulator.readers import screen
from hmwave.simulator.requests import Request
from hmwave.study import Study
from hmwave.study.recording import any_by_output, reading_of
from hmwave.wave.import_formulas import applied, headings_for, is_row_by_row
from hmwave.wave.imported_tables import Imports
from hmwave.wave.simulating import output_rows, simulation, simulation_of


def changed_readings(old: Config, new: Config) -> list[str]:
    """The outputs that are new, or that are taken from a run in a new way."""
    return [
        name
        for name, output in new.outputs.items()
        if name not in old.outputs or reading_of(old.outputs[name]) != reading_of(output)
    ]


def read_again(study: Study, old: Config) -> Iterator[str]:
    """Every update tries each gap again, as a folder that was away may be back."""
    config, record = study.config, study.sync()
    book, blocks = record.book, record.adoption.blocks
    unread = ~book.read[:, blocks] & (book.finished & study.runs.holds)[:, None]
    if not unread.any():
        return
    tried = unread[study.runs.finished].any(axis=0)
    if config.simulator:
        _from_folders(study, old, unread & (book.origin != IMPORTED)[:, None])
    if record.archive.names("tables"):
        _from_tables(study, unread & ~book.read[:, blocks])
    study.runs = runs = record.look()
    found = any_by_output(config, np.isfinite(runs.outputs[runs.finished])).sum(axis=0)
    names, total = np.array(list(config.outputs)), runs.finished.sum()
    for count in np.unique(found[tried]):
        group = listing(names[tried & (found == count)])
        yield f"{group}: found for {count} of {total} finished runs.{'' if count else _hint(study)}"


def _hint(study: Study) -> str:
    if not study.config.simulator:
        return " Import the runs again, from a table that has such a column."
    if not study.folder.is_dir():
        return f" There is no folder {study.folder}; put it back, and update again."
    return " Try the reader with `hmwave check`, and see `simulator.keep`."


def _from_tables(study: Study, unread: Array) -> None:
    config, book, blocks = study.config, study.record.book, study.record.adoption.blocks
    imports = Imports(study)
    written = imports.columns(config.columns)
    for at, (name, span) in enumerate(config.spans.items()):
        if unread[:, at].any():
            given, made = written[:, span], _by_formula(study, imports, name)
            written[:, span] = np.where(np.isnan(given), made, given)
        if len(rows := np.flatnonzero(unread[:, at] & ~np.isnan(written[:, span]).all(axis=1))):
            values = screen(config.outputs, name, written[rows, span])
            book.put("outputs", (rows, book.blocks[blocks[at]].span), values)
            book.put("read", (rows, blocks[at]), True)


def _by_formula(study: Study, imports: Imports, name: str) -> Array:
    config, read = study.config, study.config.outputs[name].read
    found: dict[str, Array] = {}
    if read is None or is_row_by_row(read):
        columns = imports.as_written(sorted(headings_for(config, name)))
        with suppress(ValueError):  # such as a formula of words, which are not kept
            found = applied(config, name, columns, lambda: study.parameters_of(study.runs))
    blank = np.full(len(study.runs), np.nan)
    return np.column_stack([found.get(cell, blank) for cell in config.columns[config.spans[name]]])


def _from_folders(study: Study, old: Config, unread: Array) -> None:
    config, book, source = study.config, study.record.book, simulation_of(study)
    blocks = dict(zip(config.outputs, study.record.adoption.blocks, strict=True))
    as_before = config.model_copy(update={"outputs": old.outputs})
    former = simulation(as_before, study.config_path, study.folder, study.identity)
    rows, outputs = np.flatnonzero(unread.any(axis=1)), list(config.outputs)
    for row, request in zip(rows, _as_made(study, rows), strict=True):
        names = [outputs[at] for at in np.flatnonzero(unread[row])]
        if not (result := source.reread(request, names, book.simulator[row])):
            continue
        # A value that the old reader still finds was refused by the new one, not tidied away.
        lacking = [name for name in names if name in old.outputs and name not in result.outputs]
        before = former.reread(request, lacking, book.simulator[row]) if lacking else None
        values = output_rows(config, [result])[0]
        for name in (*result.outputs, *(before.outputs if before else ())):
            book.put("outputs", (row, book.blocks[blocks[name]].span), values[config.spans[name]])
            book.put("read", (row, blocks[name]), True)


def _as_made(study: Study, rows: Array) -> Iterator[Request]:
    """With each run's own parameters, which a reader's formula may use."""
    runs = study.runs[rows]
    columns = {name: column.tolist() for name, column in study.parameters_of(runs).items()}
    stamps = zip(runs.run_id.tolist(), runs.attempt.tolist(), runs.seed.tolist(), strict=True)
    for at, stamp in enumerate(stamps):
        yield Request(*stamp, {name: column[at] for name, column in columns.items()})

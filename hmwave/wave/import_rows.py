"""A table of runs made elsewhere, as arrays: what it says, before that is held against a study."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from hmwave.arrays import Array
from hmwave.config.schema import Config
from hmwave.errors import InputError
from hmwave.runs import FAILED, OK, PENDING, SET_ASIDE
from hmwave.simulator.readers import screen
from hmwave.tables import Table
from hmwave.wave.ensemble_files import some_rows
from hmwave.wave.long_tables import Wide
from hmwave.wave.points import read_points

OWN_COLUMNS = ("run_id", "wave", "seed", "status", "run_seconds", "run_message")
UNSAID, UNFINISHED = -1, -2
_WORDS = {
    UNSAID: "na n/a nan none null",
    OK: "ok success succeeded successful complete completed done finished pass passed good",
    FAILED: "failed fail failure error crash crashed timeout timed_out killed aborted diverged",
    PENDING: "pending",  # as `export` left it, so values beside it are the answer
    # What a scheduler did to a run is not the parameters' fault.
    UNFINISHED: "running queued submitted waiting cancelled canceled preempted node_fail",
    SET_ASIDE: "set_aside",
}
STATUSES = {"": UNSAID} | {word: code for code, words in _WORDS.items() for word in words.split()}
_TOTAL = re.compile(r"((grand |sub ?)?totals?|sum):?")
_STATISTIC = re.compile(r"(mean|average|avg|median|min|max|minimum|maximum|sd|std|stdev|count):?")


@dataclass(frozen=True)
class Rows:
    """The rows that are runs. Arrays have one entry for each."""

    table: Table
    labels: list[str] | None  # their `run_id`s
    seeds: Array  # NaN where none is given
    status: Array  # OK, FAILED or PENDING
    failing: Array  # whether the table says so, and has not merely left them blank
    points: Array | None  # as `Space` values, unless it has no parameters
    outputs: Array  # screened; NaN also in the columns that it lacks
    numbers: dict[str, Array]  # every column of numbers but the parameters, as it was written
    ignored: list[str]
    left_out: dict[str, int]  # other rows, by what they are

    def __len__(self) -> int:
        return len(self.table)


def _plain(text: str) -> str:
    return re.sub(r"[\s-]+", "_", text.strip().casefold())


def rows_of(whole: Table, config: Config) -> Rows:
    used = {*config.parameters, *config.columns}
    spare = [name for name in whole.columns if name not in used]
    own = {_plain(name): name for name in spare if _plain(name) in OWN_COLUMNS}
    own |= {name: name for name in spare if name in OWN_COLUMNS}
    unique = {name for name, count in Counter(whole.columns).items() if count == 1}
    others = [name for name in spare if name in unique and name not in own.values()]
    numbers = _numbers(whole, others)
    texts = [name for name in others if name not in numbers]
    totals = _totals(whole, texts + [own[key] for key in ("run_id", "status") if key in own])
    said = _statuses(whole, own.get("status"), totals)
    left_out = {"labelled as a total": totals, "marked set_aside": said == SET_ASIDE}
    kept = np.flatnonzero(~totals & (said != SET_ASIDE))
    table, said = some_rows(whole, kept), said[kept]

    outputs = np.full((len(table), len(config.columns)), np.nan)
    numbers = {name: values[kept] for name, values in numbers.items()}
    present = set(table.columns)
    for at, (name, owner) in enumerate(zip(config.columns, config.owners, strict=True)):
        if name in present:
            numbers[name] = table.numbers(name)
            outputs[:, at] = screen(config.outputs, owner, numbers[name])
    void = np.isin(said, (FAILED, UNFINISHED))
    outputs[void] = np.nan
    status = np.where(np.isin(said, (PENDING, UNFINISHED)), PENDING, FAILED)
    status[~np.isnan(outputs).all(axis=1)] = OK
    has_points = present & set(config.space.names) or "run_id" not in own
    points = read_points(table, config.space) if has_points else None
    if points is not None:
        _refuse_sums(table, config, points, outputs)
    seeds = table.numbers(own["seed"]) if "seed" in own else np.full(len(table), np.nan)
    ids = table.text(own["run_id"]) if "run_id" in own else None
    return Rows(
        table, None if ids is None else [cell.removesuffix(".0") for cell in ids],
        np.where(np.abs(seeds) < 2**53, seeds, np.nan), status, said == FAILED, points, outputs,
        {name: np.where(void, np.nan, values) for name, values in numbers.items()},
        [name for name in spare if name and name not in own.values()],
        {what: int(rows.sum()) for what, rows in left_out.items()},
    )  # fmt: skip


def _numbers(table: Table, names: list[str]) -> dict[str, Array]:
    found: dict[str, Array] = {}
    for name in names:
        with suppress(InputError):
            found[name] = table.numbers(name)
        if isinstance(table, Wide):
            found |= table.cells(name)
    return found


def _statuses(table: Table, column: str | None, skipped: Array) -> Array:
    cells = table.text(column) if column else [""] * len(table)
    codes = {cell: STATUSES.get(_plain(cell)) for cell in set(cells)}
    for row, cell in enumerate(cells):
        if codes[cell] is None and not skipped[row]:
            raise InputError(
                f"{table.place(row)}: the status '{cell[:60]}' could mean anything; write ok, "
                f"failed or pending, or rename the column '{column}' to have it ignored"
            )
    return np.array([UNSAID if (code := codes[cell]) is None else code for cell in cells], int)


def _totals(table: Table, labelling: list[str]) -> Array:
    """Marks the rows that sum others up. A last row called `mean` is refused: it may be a run."""
    totals = np.zeros(len(table), dtype=bool)
    for name in labelling:
        cells = [cell.casefold() for cell in table.text(name)]
        summing = np.array([_TOTAL.fullmatch(cell) is not None for cell in cells])
        if 3 * summing.sum() <= len(table):  # or else it is a word in a column of words
            totals |= summing
        last = int(np.flatnonzero(~totals)[-1])
        if last and _STATISTIC.fullmatch(cells[last]) and cells.count(cells[last]) == 1:
            raise InputError(
                f"{table.place(last)}: '{table.text(name)[last]}' looks like a summary of the "
                "other rows. Remove it; or if it is a run, give it another label"
            )
    return totals


def _refuse_sums(table: Table, config: Config, points: Array, outputs: Array) -> None:
    """A row of totals need not have a label."""
    values = np.hstack([points, np.nan_to_num(outputs)])
    outside = len(table) > 3 and not config.space.supports(points[-1:])[0]
    if outside and np.allclose(values[:-1].sum(axis=0), values[-1], rtol=1e-4, atol=0):
        raise InputError(f"{table.place(len(table) - 1)}: the sum of the other rows; remove it")

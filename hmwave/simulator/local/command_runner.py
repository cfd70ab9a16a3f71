"""Simulators that are programs: one call a run, or one call a batch of runs."""

import errno
import json
import os
import shlex
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from hmwave.errors import InputError
from hmwave.simulator.inputs.copies import Leftovers
from hmwave.simulator.inputs.run_inputs import Inputs, Run, Values
from hmwave.simulator.local.processes import Children, ending
from hmwave.simulator.local.runner import Runner
from hmwave.simulator.results.array_json import encode
from hmwave.simulator.results.inspector import Inspector
from hmwave.simulator.results.journal import Outcome
from hmwave.simulator.results.kept_runs import Remains
from hmwave.tables import Table, read_table, write_table

# The machine's trouble, not the run's.
_EXHAUSTED = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE)


class _Call(NamedTuple):
    """How a run's or a batch's commands went."""

    trouble: str  # empty if they ended well
    seconds: float
    status: int
    leftovers: Leftovers


class CommandRunner(Runner):
    def make(self, runs: list[Run]) -> Iterator[list[Outcome]]:
        for run in runs:
            folder = self.new_folder(run.request.run_id)
            (folder / "parameters.json").write_bytes(json.dumps(run.parameters).encode())
            call = self.execute(folder, self.inputs.values(run))
            if call.trouble:
                yield [self.failed(run, call, call.trouble, call.seconds)]
            else:
                result = self.inspector.result(run, folder, None, call.seconds, call.leftovers)
                yield [Outcome(run.request, result, Remains(folder.name, "null", call.leftovers))]

    def failed(self, run: Run, call: _Call, message: str, seconds: float) -> Outcome:
        return Outcome(
            run.request, self.inspector.failure(run, message, seconds), None, call.status
        )

    def describe(self, run: Run) -> str:
        return "\n".join(map(shlex.join, self.inputs.commands(self.values_shown(run))))

    def values_shown(self, run: Run) -> Values:
        return self.inputs.values(run)

    def execute(self, folder: Path, values: Values) -> _Call:
        copies = self.inputs.furnish(folder, values)
        environment = {**self.inputs.inherited, "PWD": str(folder)}
        environment.update(self.inputs.environment(values))
        commands = self.inputs.commands(values)
        cause, status, start = "", 0, self.children.clock()
        with open(folder / "stdout", "ab", 0) as out, open(folder / "stderr", "ab", 0) as err:
            for number, command in enumerate(commands, start=1):
                options = {"env": environment, "stdout": out, "stderr": err}
                cause, status = self._step(command, folder, start, **options)
                if cause:
                    step = f" in command {number} ({os.path.basename(command[0])})"
                    cause += step if len(commands) > 1 else ""
                    break
        seconds = self.children.clock() - start
        leftovers = {} if cause else copies.leftovers()
        cause = cause or self.inspector.objection(folder, seconds, leftovers)
        return _Call(cause and self.inspector.explained(cause, folder), seconds, status, leftovers)

    def _step(
        self, command: list[str], folder: Path, start: float, **options: Any
    ) -> tuple[str, int]:
        source = folder / self.settings.stdin if self.settings.stdin else os.devnull
        with ExitStack() as stack:
            try:
                stdin = stack.enter_context(open(source, "rb", 0))
                child = self.children.start(command, cwd=folder, stdin=stdin, **options)
            except OSError as error:
                if error.errno in _EXHAUSTED:
                    raise
                hint = "; a script needs a #! line" if error.errno == errno.ENOEXEC else ""
                return f"cannot start {command[0]}: {error.strerror}: {error.filename}{hint}", 0
        timeout = self.settings.timeout
        child.allow(timeout and timeout - (self.children.clock() - start))
        status = self.children.wait(child)
        self.children.check()  # a program that was told to stop may well exit with 0
        seconds = self.children.clock() - start
        if child.ended_at is not None:
            return ending(status, True, seconds), 0
        return ending(status, False, seconds) if status else "", status


class BatchRunner(CommandRunner):
    def __init__(self, inputs: Inputs, inspector: Inspector, children: Children) -> None:
        super().__init__(inputs, inspector, children)
        self.appetite = inputs.settings.batch or 1

    def values_shown(self, run: Run) -> Values:
        return self._values(Path())

    def _values(self, folder: Path) -> Values:
        files = {name: str(folder / f"{name}.csv") for name in ("design", "results")}
        return {**self.inputs.constants, **files}

    def make(self, runs: list[Run]) -> Iterator[list[Outcome]]:
        folder = self.new_folder(f"batch-{runs[0].request.run_id}")
        design: dict[str, list[Any]] = {
            "run_id": [run.request.run_id for run in runs],
            "seed": [run.request.seed for run in runs],
            **{name: [run.parameters[name] for run in runs] for name in runs[0].parameters},
        }
        try:
            write_table(folder / "design.csv", design, for_people=False)
        except InputError as error:  # it is the disk that failed
            raise error.__cause__ or error from None
        call = self.execute(folder, self._values(folder))
        trouble, seconds = call.trouble, call.seconds
        if not trouble:
            try:
                rows = _Rows(read_table(folder / "results.csv"))
            except InputError as error:
                cause = f"no results could be read after {seconds:.1f} s ({error})"
                trouble = self.inspector.explained(cause, folder)
        each = seconds / len(runs)
        if trouble:
            yield [self.failed(run, call, trouble, each) for run in runs]
            return
        absent = self.inspector.explained(f"{folder.name}/results.csv has no row for it", folder)
        outcomes = []
        for run in runs:
            if (row := rows.of(run.request.run_id)) is None:
                outcomes.append(self.failed(run, call, absent, each))
            else:
                result = self.inspector.result(run, folder, row, each, call.leftovers)
                remains = Remains(folder.name, encode(row), call.leftovers)
                outcomes.append(Outcome(run.request, result, remains))
        yield outcomes


class _Rows:
    """A batch's results by run. Several rows of one run make a table for the readers."""

    def __init__(self, table: Table) -> None:
        self._rows: dict[float, list[int]] = {}
        for row, run_id in enumerate(table.numbers("run_id").tolist()):
            self._rows.setdefault(run_id, []).append(row)
        self._columns = {name: _cells(table, name) for name in table.columns if name}

    def of(self, run_id: int) -> dict[str, Any] | None:
        if (rows := self._rows.get(run_id)) is None:
            return None
        if len(rows) == 1:
            return {name: cells[rows[0]] for name, cells in self._columns.items()}
        return {name: [cells[row] for row in rows] for name, cells in self._columns.items()}


def _cells(table: Table, name: str) -> list[Any]:
    """Numbers where they can be read, so that one bad cell spoils one value."""

    def cell(row: int, text: str) -> float | str:
        try:
            return table.number(name, row)
        except InputError:
            return text

    try:
        return list(table.numbers(name).tolist())
    except InputError:
        return [cell(row, text) for row, text in enumerate(table.text(name))]

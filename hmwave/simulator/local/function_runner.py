"""Simulators that are Python functions, called in a long-lived worker process."""

import json
import os
import select
import signal
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from hmwave.errors import HmwaveError
from hmwave.simulator import function_worker
from hmwave.simulator.inputs.copies import Copies
from hmwave.simulator.inputs.run_inputs import Run
from hmwave.simulator.local.processes import Child, ending
from hmwave.simulator.local.runner import Runner
from hmwave.simulator.results.array_json import decode
from hmwave.simulator.results.journal import Outcome
from hmwave.simulator.results.kept_runs import Remains

_SECONDS_A_MESSAGE = 0.05  # quick calls are sent several at a time, to last about this long
_MOST_A_MESSAGE = 500
_SECONDS_TO_LOAD = 300.0  # or the timeout, if that is longer
_SECONDS_TO_EXIT = 2.0
_MILLISECONDS_A_LOOK = 200
_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS")


class FunctionRunner(Runner):
    _child: Child | None = None
    _copies: Copies | None = None  # of the run under way: runs with files are sent one at a time

    def describe(self, run: Run) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in run.parameters.items())
        return f"{self.settings.function}({arguments})"

    def make(self, runs: list[Run]) -> Iterator[list[Outcome]]:
        waiting = deque(runs)
        while waiting:
            self.children.check()
            child = self._child or self._start()
            began = heard = time.monotonic()
            self._send(child, [self._call(run) for run in waiting])
            while waiting and (lines := self._receive(child)):
                heard = time.monotonic()
                child.allow(self.settings.timeout if len(lines) < len(waiting) else None)
                if child.ended_at is not None:  # the function may have caught the signal
                    break
                answers = list(takewhile(lambda line: not line.startswith("!"), lines))
                yield [self._outcome(waiting.popleft(), line) for line in answers]
                for line in lines[len(answers) :]:
                    raise OSError(int(line[1:]), os.strerror(int(line[1:])))
            if waiting:
                yield [self._crash(waiting.popleft(), child, heard)]
            elif not self.settings.placed:
                fitting = int(_SECONDS_A_MESSAGE * len(runs) / max(heard - began, 1e-6))
                self.appetite = max(1, min(fitting, 4 * len(runs), _MOST_A_MESSAGE))

    def close(self) -> None:
        if self._child:
            self._finish(self._child)

    def _start(self) -> Child:
        programs, root = self.inputs.programs, self.inspector.root
        module, _, name = (self.settings.function or "").rpartition(":")
        module = str(programs.source(module)) if module.endswith(".py") else module
        handle, log = tempfile.mkstemp(".log", "worker-", root)
        try:
            child = self.children.start(
                [programs.python(), function_worker.__file__, module, name],
                cwd=self.inputs.config_dir,
                env=self._environment(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=handle,
            )
        except (FileNotFoundError, PermissionError) as error:
            raise HmwaveError(f"cannot start {programs.python()}: {error.strerror}") from None
        finally:
            os.close(handle)
        self._child, self._unread, start = child, bytearray(), time.monotonic()
        child.allow(self.settings.timeout and max(self.settings.timeout, _SECONDS_TO_LOAD))
        if not (lines := self._receive(child)):
            how = self._ending(child, start)
            self.inspector.check_space(suspicious=True)
            tail = self.inspector.tail(Path(log))
            raise HmwaveError(f"cannot load {self.settings.function}: {how}.{tail}")
        os.unlink(log)
        self._arguments = set(json.loads(lines[0]))
        optional = {*self.settings.derived, *self.inputs.used}
        self._hidden = set() if "**" in self._arguments else optional - self._arguments
        return child

    def _environment(self) -> dict[str, str]:
        """Workers fill the cores already, so BLAS gets one thread unless the user chose."""
        inputs = self.inputs
        chosen = dict(inputs.inherited)
        for name, template in inputs.variables.items():
            if all(each.name in inputs.constants for each in template.placeholders):
                chosen[name] = template.fill(inputs.constants)
        return chosen if chosen.keys() & _THREADS else chosen | dict.fromkeys(_THREADS[:2], "1")

    def _call(self, run: Run) -> list[Any]:
        request, ready = run.request, bool(self.settings.placed)
        path = f"{self.inspector.root}/{request.run_id}"
        values = self.inputs.values(run) if ready or self.settings.environment else {}
        if ready:
            self._copies = self.inputs.furnish(folder := self.new_folder(request.run_id), values)
            path = str(folder)
        extra = {key: getattr(request, key) for key in ("seed", "run_id") if key in self._arguments}
        hidden = [name for name in self._hidden if name in run.parameters]
        environment = self.inputs.environment(values)
        return [path, ready, request.seed, run.parameters, hidden, extra, environment]

    def _send(self, child: Child, calls: list[Any]) -> None:
        assert child.process.stdin
        child.allow(self.settings.timeout)
        with suppress(BrokenPipeError):  # the silence that follows tells of its death
            child.process.stdin.write(json.dumps(calls).encode() + b"\n")
            child.process.stdin.flush()

    def _receive(self, child: Child) -> list[str]:
        """All the whole lines that have come, after waiting for one. None if the worker died."""
        assert child.process.stdout
        pipe, events = child.process.stdout.fileno(), select.poll()
        events.register(pipe, select.POLLIN)
        while True:
            # A process that the function forked may hold the pipe open after the worker's death.
            while not events.poll(_MILLISECONDS_A_LOOK):
                if child.process.poll() is not None and not events.poll(0):
                    return []
            if not (data := os.read(pipe, 1 << 16)):
                return []
            self._unread += data
            if b"\n" in data:
                whole, _, self._unread = self._unread.rpartition(b"\n")
                return whole.decode().split("\n")

    def _outcome(self, run: Run, line: str) -> Outcome:
        name, error, time_taken, returned = line.split("\t")
        seconds = float(time_taken)
        folder = self.inspector.folder(name)
        cause = "" if error == '""' else f"{json.loads(error)} (after {seconds:.1f} s)"
        leftovers = self._copies.leftovers() if self._copies else {}
        if cause := cause or self.inspector.objection(folder, seconds, leftovers):
            message = self.inspector.explained(cause, folder)
            return Outcome(run.request, self.inspector.failure(run, message, seconds))
        result = self.inspector.result(run, folder, decode(returned), seconds, leftovers)
        return Outcome(run.request, result, Remains(name, returned, leftovers))

    def _crash(self, run: Run, child: Child, start: float) -> Outcome:
        timed_out = child.ended_at is not None
        cause = self._ending(child, start)
        stem = f"{self.inspector.root}/{run.request.run_id}"
        folders = [stem, *takewhile(os.path.exists, function_worker.folder_names(stem))]
        message = self.inspector.explained(cause, Path(folders[-1]))
        result = self.inspector.failure(run, message, time.monotonic() - start)
        return Outcome(run.request, result, None, 0 if timed_out else child.process.returncode)

    def _ending(self, child: Child, start: float) -> str:
        timed_out = child.ended_at is not None
        status = self._finish(child)
        self.children.check()
        return ending(status, timed_out, time.monotonic() - start)

    def _finish(self, child: Child) -> int:
        self._child = None
        child.allow(_SECONDS_TO_EXIT)
        for stream in filter(None, (child.process.stdin, child.process.stdout)):
            with suppress(BrokenPipeError):
                stream.close()
        status = self.children.wait(child)
        child.send(signal.SIGKILL)  # such as a process pool that the function left open
        return status

"""Deciding whether a finished run is good, and saying why if it is not."""

import errno
import mmap
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hmwave.errors import HmwaveError
from hmwave.simulator.inputs.copies import Leftovers
from hmwave.simulator.inputs.run_inputs import Run
from hmwave.simulator.readers import Reading, read_outputs
from hmwave.simulator.requests import Result
from hmwave.simulator.results.foreign_files import ForeignFiles
from hmwave.simulator.simulator_settings import Pattern, SimulatorSettings

_TAIL_LINES, _TAIL_BYTES, _LINE_WIDTH = 8, 4096, 200
_MOST_REASONS = 5
_PROBE_BYTES = 1 << 16
_DISK_FULL = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))
_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")


class Inspector:
    def __init__(
        self, settings: SimulatorSettings, readings: Mapping[str, Reading], root: Path
    ) -> None:
        self._settings = settings
        self._readings = readings
        self.root = root

    def folder(self, name: str) -> Path:
        """A run that left nothing has no name, and reads as an empty folder."""
        return self.root / (name or "nothing")

    def result(
        self, run: Run, folder: Path, returned: Any, seconds: float, leftovers: Leftovers
    ) -> Result:
        """A run that ended well. It still fails if it has no output at all."""
        readings, refused = self._readings, {}
        if leftovers or self._settings.links:
            refused = ForeignFiles(self._settings, folder, leftovers).refusals(readings)
            readings = {name: each for name, each in readings.items() if name not in refused}
        values, reasons = read_outputs(readings, folder, run.parameters, returned)
        reasons |= refused
        if not reasons:
            return Result(run.request.run_id, values, run.written, False, "", seconds)
        if not values:
            cause = f"no output could be read after {seconds:.1f} s ({_listed(reasons)})"
            return self.failure(run, self.explained(cause, folder), seconds)
        message = f"missing {_listed(reasons)}"
        return Result(run.request.run_id, values, run.written, False, message, seconds)

    def failure(self, run: Run, message: str, seconds: float) -> Result:
        return Result(run.request.run_id, {}, run.written, True, message, seconds)

    def explained(self, cause: str, folder: Path) -> str:
        """The cause and the end of the run's log. Raises if the real cause is a full disk."""
        tails = (self.tail(folder / name) for name in ("stderr", "stdout"))
        message = f"{cause}.{next(filter(None, tails), '')}"
        if any(words in message for words in _DISK_FULL):
            raise HmwaveError(
                f"the simulator ran out of disk space: {message}\n"
                "The finished runs are saved. Free some space, then repeat the command."
            )
        return message

    def tail(self, log: Path) -> str:
        try:
            with log.open("rb") as stream:
                stream.seek(max(0, stream.seek(0, os.SEEK_END) - _TAIL_BYTES))
                text = stream.read(_TAIL_BYTES).decode(errors="replace")
        except OSError:
            return ""
        lines = [_CONTROL.sub("", line)[:_LINE_WIDTH] for line in text.splitlines() if line.strip()]
        shown = "".join(f"\n  {line}" for line in lines[-_TAIL_LINES:])
        return shown and f" Last lines of {log.relative_to(self.root.parent)}:{shown}"

    def check_space(self, suspicious: bool) -> None:
        """Raises OSError on a full disk, which can fail a run or cut its numbers short."""
        if suspicious or os.statvfs(self.root).f_bavail == 0:
            with tempfile.TemporaryFile(dir=self.root) as probe:
                probe.write(bytes(_PROBE_BYTES))

    def objection(self, folder: Path, seconds: float, leftovers: Leftovers) -> str:
        """Why the required and forbidden patterns fail this run, if they do."""
        own = ForeignFiles(self._settings, folder, leftovers).own
        for rule in self._settings.forbid:
            for line in _matching_lines(rule, own):
                return f"found the forbidden /{rule.pattern}/ after {seconds:.1f} s, in '{line}'"
        for rule in self._settings.require:
            if not list(_matching_lines(rule, own)):
                where = rule.file or "the log"
                return f"{where} lacks the required /{rule.pattern}/ after {seconds:.1f} s"
        return ""


def _matching_lines(rule: Pattern, files: Callable[[str], list[Path]]) -> Iterator[str]:
    """The first in each file. Files are mapped, since a log can be larger than memory."""
    regex = re.compile(rule.pattern.encode(), re.MULTILINE)
    for name in [rule.file] if rule.file else ["stdout", "stderr"]:
        for file in files(name):
            with (
                suppress(OSError, ValueError),  # missing or empty
                file.open("rb") as stream,
                mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data,
            ):
                if (at := next((found.start() for found in regex.finditer(data)), -1)) >= 0:
                    start = max(data.rfind(b"\n", 0, at) + 1, at - _LINE_WIDTH // 2)
                    line = data[start : start + _LINE_WIDTH].partition(b"\n")[0]
                    yield _CONTROL.sub("", line.decode(errors="replace")).strip()


def _listed(reasons: Mapping[str, str]) -> str:
    names: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        names.setdefault(reason, []).append(name)
    parts = [
        f"{group[0]}{f' and {len(group) - 1} more' if group[1:] else ''}: {reason}"
        for reason, group in names.items()
    ]
    return "; ".join(parts[:_MOST_REASONS] + ["and others"] * (len(parts) > _MOST_REASONS))

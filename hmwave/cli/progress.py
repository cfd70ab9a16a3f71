"""A wave's progress: a bar on a terminal, plain lines elsewhere, and a file for `status`."""

import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from hmwave.cli.common import say
from hmwave.simulator.cluster.pace import obstacles
from hmwave.summary import Summary, describe

LINE_SECONDS = 60
NOTE_SECONDS = 1
OBSTACLE_SECONDS = 10


def note_path(run: Path) -> Path:
    return run.with_name(f".{run.name}.progress")


def read_note(run: Path) -> dict[str, Any] | None:
    """What a running hmwave last said of itself. Testing its lock could make another one fail."""
    with suppress(OSError, ValueError, KeyError):
        note = json.loads(note_path(run).read_text())
        if note["host"] == os.uname().nodename:
            os.kill(note["pid"], 0)  # raises if it was killed
        return note
    return None


def duration(seconds: float) -> str:
    size, unit = next(
        p for p in ((3600, "h"), (60, "min"), (1, "s")) if seconds > 2 * p[0] or p[0] == 1
    )
    return f"{seconds / size:.0f} {unit}"


def progress_line(note: dict[str, Any]) -> str:
    line = f"Wave {note['wave']}: {note['doing']}"
    if note.get("total"):
        line += f", {note['done']} of {note['total']} runs done"
    if note.get("ends"):
        line += f", about {duration(max(note['ends'] - time.time(), 0))} left"
    return line


class Progress:
    """A `Listener` of the wave loop."""

    def __init__(self, run: Path) -> None:
        from hmwave.store import runs_folder

        self._path, self._bar, self._folder = note_path(run), None, runs_folder(run)
        self._obstacles: set[str] = set()
        self._note: dict[str, Any] = {}
        self._began: tuple[float, int] | None = None
        self._printed = self._noted = 0.0
        self._looked = time.time()  # the books may be out of date until the queue has been read
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import Progress as Bar

            self._bar = Bar(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._task = self._bar.add_task("", visible=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._hide()
        if self._began:
            self._name_obstacles()
        with suppress(OSError):
            self._path.unlink()

    def stage(self, wave: int, doing: str) -> None:
        self._note, self._began, self._printed = {"wave": wave, "doing": doing}, None, time.time()
        self._write()
        if self._bar:
            self._bar.remove_task(self._task)
            self._task = self._bar.add_task(progress_line(self._note), total=None)
            self._bar.start()
        else:
            say(progress_line(self._note))

    def progress(self, done: int, total: int) -> None:
        now = time.time()
        began, before = self._began = self._began or (now, done)
        ends = now + (total - done) * (now - began) / (done - before) if done > before else None
        self._note |= {"done": done, "total": total, "ends": ends}
        if now > self._noted + NOTE_SECONDS:
            self._write()
        if now > self._looked + OBSTACLE_SECONDS:
            self._looked = now
            self._name_obstacles()
        if self._bar:
            self._bar.update(self._task, completed=done, total=total)
        elif now > self._printed + LINE_SECONDS:
            self._printed = now
            say(progress_line(self._note))

    def judged(self, summary: Summary) -> None:
        self._hide()
        say("\n  ".join(line.replace("\n", "\n  ") for line in describe(summary)))

    def _name_obstacles(self) -> None:
        """Each reason once, however the counts before it change."""
        for line in obstacles(self._folder):
            if (reason := line.partition(": ")[2]) not in self._obstacles:
                self._obstacles.add(reason)
                say(line)

    def _hide(self) -> None:
        if self._bar:
            self._bar.stop()

    def _write(self) -> None:
        self._noted = time.time()
        with suppress(OSError):  # a full disk is reported by the steps that matter
            own = {"host": os.uname().nodename, "pid": os.getpid()}
            self._path.write_text(json.dumps(self._note | own))

"""Child processes with deadlines, and stopping them when hmwave is asked to stop."""

import math
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SECONDS_TO_OBEY = 2.0  # between SIGTERM and SIGKILL


class Stopped(Exception):
    """hmwave is stopping, so this run stays pending."""


class Child:
    """A process that leads its own session, so that its descendants can be found."""

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        self.process = subprocess.Popen(command, start_new_session=True, **options)
        self.deadline = math.inf
        self.ended_at: float | None = None  # when it was told to end
        self._family: set[int] = set()

    def allow(self, seconds: float | None) -> None:
        self.deadline = math.inf if seconds is None else time.monotonic() + seconds

    def end(self) -> None:
        """Asks the first time, and insists when called again after a while."""
        if self.ended_at is None:
            self.ended_at = time.monotonic()
            self.send(signal.SIGTERM)
        elif time.monotonic() - self.ended_at > _SECONDS_TO_OBEY:
            self.send(signal.SIGKILL)

    def send(self, number: int) -> None:
        self._family = _family(self.process.pid, self._family)
        for pid in (-self.process.pid, *self._family):
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)


def _family(leader: int, known: set[int]) -> set[int]:
    """Descendants, even in another process group or session. Empty where there is no /proc."""
    parents, family = {}, set()
    for file in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):
            _, parent, _, session = (file / "stat").read_bytes().rpartition(b")")[2].split()[:4]
            pid = int(file.name)
            parents[pid] = int(parent)
            if int(session) == leader or pid in known:
                family.add(pid)
    while more := {pid for pid, parent in parents.items() if parent in family} - family:
        family |= more
    return family


class Children:
    """The running children. Threads start and wait for them; one thread calls `patrol`."""

    def __init__(self) -> None:
        self.stopping = False  # a plain flag, since a signal handler sets it
        self._running: set[Child] = set()
        self._patrolled = -math.inf

    def start(self, command: Sequence[str], **options: Any) -> Child:
        self.check()
        child = Child(command, **options)
        self._running.add(child)
        return child

    def wait(self, child: Child) -> int:
        status = child.process.wait()
        self._running.discard(child)
        if child.ended_at is not None:
            child.send(signal.SIGKILL)
        elif not self.stopping and (-status in _STOP_SIGNALS or status - 128 in _STOP_SIGNALS):
            time.sleep(0.5)  # a scheduler or a shutdown signals everyone, maybe the child first
        return status

    def check(self) -> None:
        if self.stopping:
            raise Stopped

    def patrol(self) -> None:
        # Judged by the last patrol's clock: after Ctrl-Z, a finished child is first let go.
        then, self._patrolled = self._patrolled, time.monotonic()
        for child in self._running.copy():
            if self.stopping or child.ended_at is not None or then > child.deadline:
                child.end()

    @contextmanager
    def stopped_by_signals(self) -> Iterator[None]:
        """Holds back Ctrl-C and SIGTERM until the block has ended the children."""
        caught: list[int] = []

        def stop(number: int, _: object) -> None:
            caught.append(number)
            self.stopping = True

        previous = {}
        if threading.current_thread() is threading.main_thread():
            heeded = [each for each in _STOP_SIGNALS if signal.getsignal(each) != signal.SIG_IGN]
            previous = {number: signal.signal(number, stop) for number in heeded}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
            if caught:
                signal.raise_signal(caught[0])


def ending(status: int, timed_out: bool, seconds: float) -> str:
    """How a process ended, for a message."""
    if timed_out:
        return f"timed out after {seconds:.1f} s"
    if status < 0:
        return f"killed by signal {-status} ({signal.strsignal(-status)}) after {seconds:.1f} s"
    return f"exit status {status} after {seconds:.1f} s"

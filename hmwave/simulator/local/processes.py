"""Child processes with deadlines, and stopping them when hmwave is asked to stop."""

import math
import os
import secrets
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from hmwave.simulator.local import process_tree

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_LONGEST_TICK = 0.5  # a longer gap between patrols means that we were suspended


class Stopped(Exception):
    """hmwave is stopping, so this run stays pending."""


class Child:
    """A process that leads its own session, so that its descendants can be found."""

    def __init__(self, process: subprocess.Popen[bytes], clock: Callable[[], float]) -> None:
        self.process = process
        self.deadline = math.inf
        self.ended_at: float | None = None  # when it was told to end
        self._clock = clock
        self._family: set[int] = set()

    def allow(self, seconds: float | None) -> None:
        self.deadline = math.inf if seconds is None else self._clock() + seconds

    def end(self) -> None:
        """Asks the first time, and insists when called again after a while."""
        if self.ended_at is None:
            self.ended_at = time.monotonic()
            self.send(signal.SIGTERM)
        elif time.monotonic() - self.ended_at > process_tree.SECONDS_TO_OBEY:
            self.send(signal.SIGKILL)

    def send(self, number: int) -> None:
        self._family = process_tree.descendants([self.process.pid], self._family)
        process_tree.send(number, [self.process.pid], self._family)


class Children:
    """The running children. Threads start and wait for them; one thread calls `patrol`."""

    def __init__(self) -> None:
        self.stopping = False  # a plain flag, since a signal handler sets it
        self._running: set[Child] = set()
        self._ticks = (0.0, time.monotonic())  # the clock, and when it showed that
        self._programs: dict[tuple[str, str], str | None] = {}
        self._mark = secrets.token_hex(8)
        self._watchdog: subprocess.Popen[bytes] | None = None

    def clock(self) -> float:
        """Seconds, without those that hmwave spent suspended."""
        shown, then = self._ticks
        return shown + min(time.monotonic() - then, _LONGEST_TICK)

    def post_watchdog(self) -> None:
        """From now on no child outlives this process, even if it is killed."""
        self._watchdog = subprocess.Popen(
            [sys.executable, "-I", "-S", process_tree.__file__, self._mark],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def dismiss_watchdog(self) -> None:
        """After a stop it first ends the descendants that had detached themselves."""
        if watchdog := self._watchdog:
            self._watchdog = None
            if not self.stopping:
                watchdog.kill()
            watchdog.communicate()

    def _tell(self, line: str) -> None:
        if self._watchdog and self._watchdog.stdin:
            with suppress(BrokenPipeError):
                self._watchdog.stdin.write(f"{line}\n".encode())

    def start(self, command: Sequence[str], env: Mapping[str, str], **options: Any) -> Child:
        self.check()
        marked = {**env, process_tree.MARK: self._mark}
        program = self._locate(command[0], env.get("PATH", ""))
        process = subprocess.Popen(
            command, executable=program, start_new_session=True, env=marked, **options
        )
        self._tell(f"+{process.pid}")
        self._running.add(child := Child(process, self.clock))
        return child

    def _locate(self, name: str, path: str) -> str | None:
        """Searching PATH anew is a tenth of a quick run's cost. But `.` differs by run."""
        if (name, path) not in self._programs:
            fixed = "/" not in name and all(map(os.path.isabs, path.split(os.pathsep)))
            self._programs[name, path] = shutil.which(name, path=path) if fixed else None
        return self._programs[name, path]

    def wait(self, child: Child) -> int:
        """A child that ends badly takes its descendants with it."""
        status = child.process.wait()
        self._running.discard(child)
        if child.ended_at is not None or status < 0:
            child.send(signal.SIGKILL)
        elif status:
            process_tree.send(signal.SIGKILL, [child.process.pid], ())
        self._tell(f"-{child.process.pid}")
        signalled = -status in _STOP_SIGNALS or status - 128 in _STOP_SIGNALS
        if signalled and child.ended_at is None and not self.stopping:
            time.sleep(0.5)  # a scheduler or a shutdown signals everyone, maybe the child first
        return status

    def check(self) -> None:
        if self.stopping:
            raise Stopped

    def patrol(self) -> None:
        # Judged by the last patrol's clock: after a pause, a finished child is first let go.
        then, self._ticks = self._ticks[0], (self.clock(), time.monotonic())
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

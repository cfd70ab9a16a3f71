"""Finding and ending all that a simulator started.

Run as a script, this is the watchdog: it reads `+PID` and `-PID` lines, and when its input ends,
as it does however hmwave dies, it ends the simulators that are left. So it imports nothing of ours.
"""

import os
import signal
import sys
import time
from collections.abc import Collection, Iterable
from contextlib import suppress

MARK = "HMWAVE_WATCHDOG"  # a variable that descendants inherit, even ones that detach themselves
_PIPE_BYTES = 1 << 20  # more than a pipe holds
SECONDS_TO_OBEY = 2.0  # between SIGTERM and SIGKILL


def descendants(leaders: Collection[int], known: Collection[int], mark: str = "") -> set[int]:
    """Living ones, even in another process group or session. Empty where there is no /proc."""
    parents, family = {}, set()
    for name in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        with suppress(OSError, ValueError):
            state, parent, _, session = _read(name, "stat").rpartition(b")")[2].split()[:4]
            if state == b"Z":
                continue
            parents[pid := int(name)] = int(parent)
            related = int(session) in leaders or pid in known
            if related or (mark and f"{MARK}={mark}\0".encode() in _read(name, "environ")):
                family.add(pid)
    while more := {pid for pid, parent in parents.items() if parent in family} - family:
        family |= more
    return family


def _read(pid: str, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read()


def send(number: int, groups: Iterable[int], pids: Iterable[int]) -> None:
    for pid in (*(-group for group in groups), *pids):
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _watch(mark: str) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    leaders: set[int] = set()
    while news := os.read(0, _PIPE_BYTES):  # whole lines, since each is written in one piece
        for line in news.split():
            (leaders.add if line.startswith(b"+") else leaders.discard)(int(line[1:]))
        time.sleep(0.05)  # waking for every line would slow quick runs
    family, end = descendants(leaders, (), mark), time.monotonic() + SECONDS_TO_OBEY
    send(signal.SIGTERM, leaders, family)
    while time.monotonic() < end:
        time.sleep(0.02)
        if not (family := descendants(leaders, family, mark)):
            break
    send(signal.SIGKILL, leaders, family)


if __name__ == "__main__":
    _watch(sys.argv[1])

"""Noticing that the simulator's files are edited while runs are under way."""

import os
import threading
import time

from hmwave.errors import InputError, listing
from hmwave.simulator.inputs.fingerprint import Fingerprint, SimulatorFiles, changed_files

_FILES_A_PAUSE = 100
_State = tuple[int, ...] | None


class EditWatch:
    """Files are asked only for their times and sizes, and read again when one of those moves."""

    def __init__(
        self, files: SimulatorFiles, expected: Fingerprint | None, pause: float = 1.0
    ) -> None:
        self._least_pause = pause
        self._files = files
        self._lock = threading.Lock()
        self._touches = self._looked = 0
        self._touched: set[str] = set()  # once, with no change to their content
        self._restless: set[str] = set()  # more often: the simulator itself must be doing it
        self._watched: list[str] = []
        self._homes: dict[str, _State] = {}  # the folders of those
        self._states: dict[str, _State] = {}
        self._survey(expected or {})
        now = files.fingerprint(expected or {})
        self.fingerprint = now
        _compare(now if expected is None else expected, now)

    def check(self) -> int:
        """Raises after an edit. A run is sound if this gives one number before and after it:
        a file that was touched meanwhile may have been edited and put back."""
        asked = time.monotonic_ns()
        with self._lock:
            if self._looked > asked:  # another thread's look began while this one waited
                return self._touches
            began = time.monotonic_ns()
            moved = {path for path, state in self._states.items() if _state(path) != state}
            if moved or self._has_new_matches():
                stale = self._states, self._watched, self._homes
                self._survey(self.fingerprint)
                try:
                    _compare(self.fingerprint, self._files.fingerprint(self.fingerprint))
                except InputError:
                    self._states, self._watched, self._homes = stale  # so all threads hear of it
                    self._touches += 1
                    raise
                moved = set(filter(os.path.isfile, moved))
                self._touches += bool(moved - self._restless)
                self._restless |= moved & self._touched
                self._touched |= moved
            self._looked = began
            return self._touches

    @property
    def pause(self) -> float:
        """Seconds between looks, besides the one after each run."""
        return self._least_pause * max(1, len(self._states) / _FILES_A_PAUSE)

    def _has_new_matches(self) -> bool:
        """A pattern with ** would search every run's folder, so it is not tried each time."""
        homes = {home: _state(home) for home in self._homes}
        if homes != self._homes and self._files.watched() != self._watched:
            return True
        self._homes = homes
        return False

    def _survey(self, stored: Fingerprint) -> None:
        """Before the files are read, so that no edit can fall between the two."""
        self._watched = self._files.watched()
        self._homes = {home: _state(home) for home in self._files.folders_of(self._watched)}
        self._states = {path: _state(path) for path in self._files.paths(stored)}


def _state(path: str) -> _State:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _compare(expected: Fingerprint, now: Fingerprint) -> None:
    if changed := changed_files(expected, now):
        raise InputError(
            f"The simulator has changed: {listing(changed)}. No run was kept that may have seen "
            "the change, and the earlier ones are saved.\n"
            "Undo it and repeat the command, or adopt it with `hmwave update`. If the simulator "
            "itself writes there, list that under `simulator.unwatched`."
        )

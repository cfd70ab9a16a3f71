"""Noticing that the simulator's files are edited while runs are under way."""

import os
import threading

from hmwave.errors import InputError, listing
from hmwave.simulator.inputs.fingerprint import Fingerprint, SimulatorFiles, changed_files

_State = tuple[int, ...] | None


class EditWatch:
    """Files are asked only for their times and sizes, and read again when one of those moves."""

    def __init__(self, files: SimulatorFiles, expected: Fingerprint | None) -> None:
        self._files = files
        self._lock = threading.Lock()
        self._touches = 0
        self._touched: set[str] = set()  # once, with no change to their content
        self._restless: set[str] = set()  # more often: the simulator itself must be doing it
        self._watched: list[str] = []
        self._states: dict[str, _State] = {}
        self._survey(expected or {})
        now = files.fingerprint(expected or {})
        self.fingerprint = now
        _compare(now if expected is None else expected, now)

    def check(self) -> int:
        """Raises after an edit. A run is sound if this gives one number before and after it:
        a file that was touched meanwhile may have been edited and put back."""
        with self._lock:
            moved = {path for path, state in self._states.items() if _state(path) != state}
            if moved or self._files.watched() != self._watched:
                stale = self._states, self._watched
                self._survey(self.fingerprint)
                try:
                    _compare(self.fingerprint, self._files.fingerprint(self.fingerprint))
                except InputError:
                    self._states, self._watched = stale  # so that every thread hears of it
                    self._touches += 1
                    raise
                moved = set(filter(os.path.isfile, moved))
                self._touches += bool(moved - self._restless)
                self._restless |= moved & self._touched
                self._touched |= moved
            return self._touches

    def _survey(self, stored: Fingerprint) -> None:
        """Before the files are read, so that no edit can fall between the two."""
        self._watched = self._files.watched()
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

"""Keeping a repeated check from taking more than a small share of the time."""

import time
from collections.abc import Callable

_IDLE_PER_BUSY = 20


def throttled(check: Callable[[], object], pause: float = 0.0) -> Callable[[], bool]:
    """Calls that come too soon are skipped, and give False."""
    due = 0.0

    def call() -> bool:
        nonlocal due
        if (start := time.monotonic()) < due:
            return False
        answer = bool(check())
        end = time.monotonic()
        due = end + max(pause, _IDLE_PER_BUSY * (end - start))
        return answer

    return call

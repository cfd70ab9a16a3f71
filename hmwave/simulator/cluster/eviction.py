"""Keeping what the cluster did to a run out of its result."""

import math
import re
import signal
import threading
import time
from collections.abc import Iterable

from hmwave.errors import HmwaveError
from hmwave.simulator.cluster.slurm import in_slurm_job, own_job_is_ending
from hmwave.simulator.results.journal import Journal, Outcome, Writer

_SECONDS_BETWEEN_QUERIES = 30.0
_LIMITS = (signal.SIGTERM, signal.SIGKILL, signal.SIGXCPU)
_STATUSES = {*(-n for n in (*_LIMITS, signal.SIGUSR1, signal.SIGUSR2)), *(128 + n for n in _LIMITS)}
_SAID_BY_SLURM = re.compile(
    r"srun: error: (Unable to (create step|confirm allocation)|.*(Out Of Memory|Node failure))"
    r"|\*\*\* STEP \S+ ON \S+ CANCELLED AT .* DUE TO "
)


class Evicted(HmwaveError):
    """The task must end, and leave its unfinished runs to be submitted again."""


class ConfirmingWriter(Writer):
    """Writes an outcome only once the job is known to have outlasted it.

    A program that is told to stop may exit with 0 and leave half a result. Quick runs share one
    query, so as to spare the scheduler.
    """

    def __init__(self, journal: Journal, name: str) -> None:
        super().__init__(journal, name)
        self._held: list[Outcome] = []
        self._asked = -math.inf
        self._lock = threading.Lock()

    def add(self, outcomes: Iterable[Outcome]) -> None:
        for each in (outcomes := list(outcomes)):
            if each.status in _STATUSES or _SAID_BY_SLURM.search(each.result.message):
                raise Evicted(f"run {each.request.run_id} was cut short: {each.result.message}")
        with self._lock:
            self._held += outcomes
        self.release_if_due()

    def release_if_due(self) -> bool:
        if time.monotonic() - self._asked > _SECONDS_BETWEEN_QUERIES:
            self._release()
        return False

    def _release(self) -> None:
        with self._lock:
            held, self._held = self._held, []
            if not held:
                return
            if own_job_is_ending():
                raise Evicted("the job was pre-empted, cancelled or out of time during a run")
            self._asked = time.monotonic() if in_slurm_job() else -math.inf
            super().add(held)
            if in_slurm_job():
                self.seal()

    def close(self) -> None:
        try:
            self._release()
        finally:
            super().close()

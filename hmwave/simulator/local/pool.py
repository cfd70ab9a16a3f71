"""Making runs on this machine, several at a time."""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress

from hmwave.simulator.inputs.run_inputs import Inputs
from hmwave.simulator.local.command_runner import BatchRunner, CommandRunner
from hmwave.simulator.local.function_runner import FunctionRunner
from hmwave.simulator.local.processes import Children, Stopped
from hmwave.simulator.local.runner import Runner
from hmwave.simulator.local.tidying import tidy
from hmwave.simulator.requests import Request
from hmwave.simulator.results.inspector import Inspector
from hmwave.simulator.results.journal import Outcome, Writer

# If the first so many points all fail, the simulator is broken. One that fails on 30% of the
# prior raises this alarm in 6 studies of a million.
TRIALS = 10
_PATROL_SECONDS = 0.05


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def new_runner(inputs: Inputs, inspector: Inspector, children: Children) -> Runner:
    settings = inputs.settings
    kind = FunctionRunner if settings.function else BatchRunner if settings.batch else CommandRunner
    return kind(inputs, inspector, children)


def trials(requests: Sequence[Request], batch: int) -> list[Request]:
    """The runs whose failure condemns the simulator, or none if there are too few to tell.

    Replicates of a point fail together, and so may the runs of a batch, so each counts once.
    """
    if batch > 1:
        return list(requests[: TRIALS * batch]) if len(requests) >= TRIALS * batch else []
    points: dict[tuple[object, ...], Request] = {}
    for request in requests:
        points.setdefault(tuple(request.parameters.values()), request)
        if len(points) == TRIALS:
            return list(points.values())
    return []


class _Work:
    """Hands out requests and records outcomes, for all threads."""

    def __init__(
        self, requests: Sequence[Request], first: list[Request], writer: Writer, children: Children
    ) -> None:
        self._trials = {request.run_id for request in first}  # empty once a run has succeeded
        self._waiting = deque([*first, *(r for r in requests if r.run_id not in self._trials)])
        self._suspicious = len(first)  # failures after which no run starts until one succeeds
        self._writer = writer
        self._children = children
        self._changed = threading.Condition()
        self._started = self.done = 0

    def take(self, count: int) -> list[Request]:
        with self._changed:
            while self._trials and self.done >= self._suspicious and self._waiting:
                self._children.check()
                if self._started == self.done:
                    return []
                self._changed.wait(_PATROL_SECONDS)
            self._children.check()
            taken = [self._waiting.popleft() for _ in range(min(count, len(self._waiting)))]
            self._started += len(taken)
            return taken

    def abandon(self) -> None:
        """Start no more runs, but let those under way finish: they may have taken hours."""
        with self._changed:
            self._waiting.clear()

    def record(self, outcomes: list[Outcome]) -> None:
        with self._changed:
            self._writer.add(outcomes)
            self.done += len(outcomes)
            if self._trials and not all(each.result.failed for each in outcomes):
                self._trials.clear()
            self._changed.notify_all()


def _good_folders(outcomes: list[Outcome], shared: bool) -> set[str]:
    good = [each for each in outcomes if not each.result.failed]
    return set() if shared and len(good) < len(outcomes) else {each.folder for each in good} - {""}


def run_here(
    inputs: Inputs,
    inspector: Inspector,
    requests: Sequence[Request],
    writer: Writer,
    *,
    jobs: int,
    progress: Callable[[int], None],
    patient: bool,
) -> bool:
    """False if it gave up. Every finished run is written before it ends, and no child is left."""
    settings, children = inputs.settings, Children()
    first = [] if patient else trials(requests, settings.batch or 1)
    work = _Work(requests, first, writer, children)
    count = min(jobs, -(-len(requests) // (settings.batch or 1)))

    def lane() -> None:
        with suppress(Stopped), closing(new_runner(inputs, inspector, children)) as runner:
            try:
                while taken := work.take(runner.appetite):
                    for outcomes in runner.outcomes(taken):
                        work.record(outcomes)
                        for name in _good_folders(outcomes, bool(settings.batch)):
                            tidy(settings, inspector.root / name)
            except Exception:
                work.abandon()
                raise

    with children.stopped_by_signals(), closing(writer), ThreadPoolExecutor(count) as pool:
        lanes = [pool.submit(lane) for _ in range(count)]
        try:
            while wait(lanes, _PATROL_SECONDS).not_done:
                children.patrol()
                progress(work.done)
        except BaseException:
            children.stopping = True
            while wait(lanes, _PATROL_SECONDS).not_done:
                children.patrol()
            raise
        for each in lanes:
            each.result()
    progress(work.done)
    return work.done == len(requests)

"""Making runs on this machine, several at a time and in the background."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager

from hmwave.simulator.inputs.edit_watch import EditWatch
from hmwave.simulator.inputs.run_inputs import Inputs
from hmwave.simulator.local.command_runner import BatchRunner, CommandRunner
from hmwave.simulator.local.function_runner import FunctionRunner
from hmwave.simulator.local.processes import Children, Stopped
from hmwave.simulator.local.runner import Runner
from hmwave.simulator.local.tidying import tidy
from hmwave.simulator.requests import Ending, Request
from hmwave.simulator.results.inspector import Inspector
from hmwave.simulator.results.journal import Outcome, Writer
from hmwave.simulator.trials import trials

_PATROL_SECONDS = 0.05


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def new_runner(inputs: Inputs, inspector: Inspector, children: Children) -> Runner:
    settings = inputs.settings
    kind = FunctionRunner if settings.function else BatchRunner if settings.batch else CommandRunner
    return kind(inputs, inspector, children)


class Pool:
    """Each lane is a thread that makes runs in turn. Once it is closed, no child is left."""

    def __init__(
        self, inputs: Inputs, inspector: Inspector, writer: Writer, watch: EditWatch, jobs: int
    ) -> None:
        self._inputs = inputs
        self._inspector = inspector
        self._writer = writer
        self._watch = watch
        self._jobs = jobs
        self._children = Children()
        self._changed = threading.Condition()
        self._waiting: deque[Request] = deque()
        self._under_way: set[int] = set()
        self._failures_allowed: int | None = None  # after which no run starts until one succeeds
        self._lanes = 0
        self._errors: list[BaseException] = []
        self.endings: dict[int, Ending] = {}  # by run_id, since the last `assign`
        self._closed = threading.Event()
        self._children.post_watchdog()
        self._threads = [_start(self._patrol), _start(self._look)]

    @contextmanager
    def paused(self) -> Iterator[None]:
        """All finished runs are in sealed files, and no more are recorded until the block ends."""
        with self._changed:
            self._writer.seal()
            yield

    def assign(self, requests: Sequence[Request], patient: bool) -> None:
        """Replace the runs that wait. Those under way go on, and are not made twice."""
        batch = self._inputs.settings.batch or 1
        first = [] if patient else trials(requests, batch)
        ahead = {request.run_id for request in first}
        with self._children.stopped_by_signals(), self._changed:
            ordered = [*first, *(r for r in requests if r.run_id not in ahead)]
            self._waiting = deque(r for r in ordered if r.run_id not in self._under_way)
            self._failures_allowed, self.endings = len(first) or None, {}
            for _ in range(min(self._jobs - self._lanes, -(-len(self._waiting) // batch))):
                self._lanes += 1
                _start(self._lane)

    def wait(self, enough: Callable[[], bool]) -> None:
        """Until no more can be done, or `enough`. A signal closes the pool before it acts."""
        with self._children.stopped_by_signals():
            try:
                while not self._is_idle(_PATROL_SECONDS):
                    if not (self._children.stopping or self._errors) and enough():
                        return
            finally:
                if self._children.stopping:
                    self.close()
        for error in self._errors:
            raise error

    def close(self) -> None:
        """Runs that are under way are ended, and stay pending."""
        with self._children.stopped_by_signals():
            self._children.stopping |= bool(self._lanes)
            self._is_idle(None)
            self._closed.set()
            for thread in self._threads:
                thread.join()
            self._children.dismiss_watchdog()
            self._writer.close()

    @property
    def is_busy(self) -> bool:
        return bool(self._under_way)

    def _is_idle(self, seconds: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._lanes, seconds)

    def _patrol(self) -> None:
        while not self._closed.wait(_PATROL_SECONDS):
            self._children.patrol()

    def _look(self) -> None:
        """So that a long run is not left to finish in vain."""
        with self._noting_errors():
            while not self._closed.wait(self._watch.pause):
                self._touches()

    def _touches(self) -> int:
        try:
            return self._watch.check()
        except Exception:
            self._children.stopping = True
            raise

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        """Start no more runs, but let those under way finish: they may have taken hours."""
        try:
            yield
        except Stopped:
            pass
        except BaseException as error:
            self._errors.append(error)

    def _lane(self) -> None:
        try:
            with self._noting_errors():
                while not self._work():
                    pass
        finally:
            with self._changed:
                self._lanes -= 1
                if self._waiting and self._may_start():  # assigned while this lane was ending
                    self._lanes += 1
                    _start(self._lane)
                self._changed.notify_all()

    def _work(self) -> bool:
        """False if the simulator's files were touched, so that some runs must be made again."""
        touches, settings = self._touches(), self._inputs.settings
        with closing(new_runner(self._inputs, self._inspector, self._children)) as runner:
            while taken := self._take(runner.appetite):
                try:
                    for outcomes in runner.outcomes(list(taken)):
                        if self._touches() != touches:
                            return False
                        self._record(outcomes, taken)
                        for name in _good_folders(outcomes, bool(settings.batch)):
                            tidy(settings, self._inspector.root / name)
                finally:
                    with self._changed:
                        self._under_way.difference_update(request.run_id for request in taken)
                        self._waiting.extendleft(reversed(taken))
        return True

    def _may_start(self) -> bool:
        allowed = self._failures_allowed
        condemned = allowed is not None and len(self.endings) >= allowed
        return not (condemned or self._errors or self._children.stopping)

    def _take(self, count: int) -> list[Request]:
        with self._changed:
            while self._waiting and not self._may_start():
                if self._errors or self._children.stopping or not self._under_way:
                    return []
                self._changed.wait(_PATROL_SECONDS)
            taken = [self._waiting.popleft() for _ in range(min(count, len(self._waiting)))]
            self._under_way.update(request.run_id for request in taken)
            return taken

    def _record(self, outcomes: list[Outcome], taken: list[Request]) -> None:
        with self._changed:
            self._writer.add(outcomes)
            done = {each.request.run_id: each.result.ending for each in outcomes}
            self.endings |= done
            self._under_way.difference_update(done)
            taken[:] = [request for request in taken if request.run_id not in done]
            if not all(each.result.failed for each in outcomes):
                self._failures_allowed = None


def _start(work: Callable[[], None]) -> threading.Thread:
    """A daemon: if Ctrl-C lands where it skips `close`, hmwave ends, and the watchdog acts."""
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def _good_folders(outcomes: list[Outcome], shared: bool) -> set[str]:
    good = [each for each in outcomes if not each.result.failed]
    if shared and len(good) < len(outcomes):
        return set()
    return {each.remains.folder for each in good if each.remains} - {""}

"""Carrying runs through a scheduler. All state is on disk, so any later process can go on."""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import closing, suppress

from hmwave.errors import HmwaveError, TryLater
from hmwave.simulator.cluster.ledger import Ledger
from hmwave.simulator.cluster.queues import MOST_TASKS, Queue, Refused, Task
from hmwave.simulator.cluster.task import Orders
from hmwave.simulator.execution_settings import ExecutionSettings
from hmwave.simulator.local.pool import trials
from hmwave.simulator.requests import Request, Result
from hmwave.simulator.results.inspector import Inspector
from hmwave.simulator.results.journal import LOCAL, Journal, Outcome, Writer

_QUICKEST_POLL, _SLOWEST_POLL = 0.3, 30.0
_LONGEST_SILENCE = 1800.0  # how long a waiting hmwave bears with a scheduler that is down


class Cluster:
    def __init__(
        self, queue: Queue, ledger: Ledger, journal: Journal, inspector: Inspector
    ) -> None:
        self._queue = queue
        self._ledger = ledger
        self._journal = journal
        self._inspector = inspector

    def advance(
        self,
        requests: Sequence[Request],
        orders: Orders,
        execution: ExecutionSettings,
        *,
        wait: bool,
        progress: Callable[[int, int], None],
        patient: bool,
    ) -> bool:
        """False if it gave up because the trial runs all failed."""
        wanted = {self._journal.stamp(request): request for request in requests}
        batch = orders.settings.batch or 1
        books, last = self._ledger.contents, max(request.run_id for request in requests)
        if not patient and last > books.last_tried:
            books.trials, books.last_tried = [r.run_id for r in trials(requests, batch)], last
        began = answered = time.monotonic()
        while True:
            # The queue comes first: a task that has left it wrote its results before we look.
            try:
                alive, answered = self.alive(), time.monotonic()
            except Refused as refusal:
                if not wait or time.monotonic() - answered > _LONGEST_SILENCE:
                    raise TryLater(f"the state of the queue is unknown: {refusal}") from None
                alive = None
            left = self._unfinished(wanted)
            if alive is not None:
                self._stop_stragglers(left, execution.deadline)
                self._reckon(alive, left, execution, batch)
                if not patient and self._all_failed(wanted):
                    if wait:  # a person may try the next few runs, but cron must not
                        books.last_tried = 0
                    self.cancel()
                    return False
                self._submit(left, orders, execution, len(alive))
            progress(len(wanted) - len(left), len(wanted))
            if not (left and wait):
                return True
            time.sleep(min(max((time.monotonic() - began) / 20, _QUICKEST_POLL), _SLOWEST_POLL))

    def alive(self) -> dict[Task, str]:
        jobs = self._ledger.contents.jobs
        alive = self._queue.alive(jobs) if jobs else {}
        self._journal.seal({task.name for task, _ in self._ledger.entries() if task not in alive})
        return alive

    def cancel(self) -> int:
        """The runs stay pending, with their losses and deadline forgiven."""
        self._ledger.contents.unsent = 0
        for task, entry in self._ledger.entries():
            self._ledger.clear(entry.stamps)
            self._ledger.withdraw(task, entry)
        with suppress(OSError):  # a full disk is a good reason to cancel
            self._ledger.save()
        if alive := self.alive():
            try:
                self._queue.cancel(list(alive.values()))
            except Refused:
                if self.alive():
                    raise
        self._journal.seal({task.name for task in alive})
        return len(alive)

    def _unfinished(self, wanted: dict[str, Request]) -> dict[str, Request]:
        finished = self._journal.failures()
        return {stamp: request for stamp, request in wanted.items() if stamp not in finished}

    def _all_failed(self, wanted: dict[str, Request]) -> bool:
        """A trial run that is no longer asked for was stored, and as a failure: none is good."""
        failed, first = self._journal.failures(), set(self._ledger.contents.trials)
        return bool(first) and all(
            failed.get(stamp, request.run_id not in first) for stamp, request in wanted.items()
        )

    def _stop_stragglers(self, left: dict[str, Request], deadline: float | None) -> None:
        if deadline is None:
            return
        now, since = time.time(), self._ledger.contents.first_submitted
        late = {stamp for stamp in left if now - since.get(stamp, now) > deadline}
        message = f"stopped at the deadline, {deadline:g} s after it was first submitted."
        self._fail(late, left, message, deadline)
        for task, entry in self._ledger.entries():
            if not late.isdisjoint(entry.stamps):
                self._ledger.withdraw(task, entry)
                self._journal.seal({task.name})  # a result in there outranks our failure

    def _reckon(
        self,
        alive: dict[Task, str],
        left: dict[str, Request],
        execution: ExecutionSettings,
        batch: int,
    ) -> None:
        """Close the books on tasks that have left the queue, and stop the withdrawn ones."""
        now, unwanted = time.time(), []
        for task, entry in self._ledger.entries():
            owed = [stamp for stamp in entry.stamps if stamp in left]
            if task in alive:
                entry.accepted, entry.absent_since = True, None
                unwanted += [] if entry.stamps else [alive[task]]
                continue
            entry.absent_since = entry.absent_since or now
            if (entry.accepted and not owed) or now - entry.absent_since > execution.grace:
                if entry.accepted and owed:
                    self._count_loss(task, owed, left, execution.resubmit, batch)
                self._ledger.drop(task)
        self._ledger.save()
        if unwanted:
            with suppress(Refused):  # they may just have ended; if not, we ask again next time
                self._queue.cancel(unwanted)

    def _count_loss(
        self, task: Task, owed: list[str], left: dict[str, Request], allowed: int, batch: int
    ) -> None:
        self._inspector.check_space(suspicious=True)
        # A run that kills its task must not take those packed behind it down too.
        blamed = owed[:batch] if self._ledger.file(task, ".started").exists() else owed
        losses = self._ledger.contents.losses
        losses.update({stamp: losses.get(stamp, 0) + 1 for stamp in blamed})
        message = (
            f"its task left the queue without a result {allowed + 1} time(s): it was cancelled,"
            " pre-empted, out of time or memory, or could not start."
        ) + self._inspector.tail(self._ledger.file(task, ".log"))
        self._fail([stamp for stamp in blamed if losses[stamp] > allowed], left, message, 0.0)

    def _fail(
        self, stamps: Collection[str], left: dict[str, Request], message: str, seconds: float
    ) -> None:
        if requests := [left.pop(stamp) for stamp in stamps]:
            with closing(Writer(self._journal, LOCAL)) as writer:
                writer.add(
                    Outcome(each, Result(each.run_id, {}, {}, True, message, seconds))
                    for each in requests
                )

    def _submit(
        self, left: dict[str, Request], orders: Orders, execution: ExecutionSettings, alive: int
    ) -> None:
        held = {stamp for _, entry in self._ledger.entries() for stamp in entry.stamps}
        new = [(stamp, request) for stamp, request in left.items() if stamp not in held]
        batch = orders.settings.batch or 1
        size = batch * -(-max(execution.runs_per_task, -(-len(new) // MOST_TASKS)) // batch)
        starts = range(0, len(new), size)[: max(self._queue.room(alive), 0)]
        if not starts:
            return
        books = self._ledger.contents
        if left.keys().isdisjoint(books.first_submitted) and books.unsent != len(left):
            books.began, books.total = time.time(), len(left)
        later = new[starts[-1] + size :]
        books.unsent = sum(stamp not in books.first_submitted for stamp, _ in later)
        books.total, books.execution = max(books.total, len(left)), execution
        job = self._ledger.open_job(
            orders.model_dump_json(exclude_defaults=True),
            [dict(new[start : start + size]) for start in starts],
        )
        entries = books.jobs[job]
        try:
            for number in self._queue.submit(self._ledger.folder / job, len(starts)):
                entries[number].accepted = True
        except HmwaveError:
            for number, entry in entries.items():
                if not entry.accepted:  # it may have got in all the same, so it stays on the books
                    self._ledger.clear(set(entry.stamps) - self._ledger.contents.losses.keys())
                    self._ledger.withdraw(Task(job, number), entry)
            raise
        finally:
            self._ledger.save()

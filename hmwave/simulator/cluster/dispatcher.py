"""Carrying runs through a scheduler. All state is on disk, so any later process can go on."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from hmwave.errors import HmwaveError, TryLater, counted, listing
from hmwave.simulator.cluster.custom import Custom
from hmwave.simulator.cluster.grid_engine import GridEngine
from hmwave.simulator.cluster.ledger import Entry, Ledger
from hmwave.simulator.cluster.queue import Listed, Queue, Refused, Task
from hmwave.simulator.cluster.slurm import Slurm
from hmwave.simulator.cluster.submission import Pack, submit
from hmwave.simulator.cluster.task import Orders
from hmwave.simulator.execution_settings import ExecutionSettings
from hmwave.simulator.requests import Ending, Endings, Request, Result
from hmwave.simulator.results.inspector import Inspector
from hmwave.simulator.results.journal import LOCAL, Journal, Outcome, Writer
from hmwave.simulator.trials import trials

# Both pauses grow with the time already waited. Results come by disk, which costs a site little.
_BETWEEN_READS = (0.3, 10.0)
_BETWEEN_QUERIES = (10.0, 120.0)
_WAITED_PER_PAUSE = 20
_LONGEST_SILENCE = 1800.0  # how long a waiting hmwave bears with a scheduler that is down


def open_queue(execution: ExecutionSettings, config_dir: Path) -> Queue:
    if execution.scheduler == "custom" and execution.commands:
        return Custom(execution, execution.commands, config_dir)
    return (GridEngine if execution.scheduler == "sge" else Slurm)(execution, config_dir)


def _pause(limits: tuple[float, float], began: float) -> float:
    return min(max((time.monotonic() - began) / _WAITED_PER_PAUSE, limits[0]), limits[1])


class Dispatcher:
    def __init__(
        self,
        execution: ExecutionSettings,
        config_dir: Path,
        ledger: Ledger,
        journal: Journal,
        inspector: Inspector,
    ) -> None:
        self._execution = execution
        self._queue = open_queue(execution, config_dir)
        self._ledger = ledger
        self._journal = journal
        self._inspector = inspector

    def advance(
        self,
        requests: Sequence[Request],
        orders: Orders,
        *,
        wait: bool,
        patient: bool,
        enough: Callable[[Endings], bool],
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
            alive, since = None, abs(time.time() - books.asked_at)
            if not wait or since > _pause(_BETWEEN_QUERIES, began):
                books.asked_at = time.time()
                try:
                    alive, answered = self.alive(), time.monotonic()
                except Refused as refusal:
                    if not wait or time.monotonic() - answered > _LONGEST_SILENCE:
                        raise TryLater(f"the state of the queue is unknown: {refusal}") from None
                    books.no_room = str(refusal)  # so that nothing is submitted meanwhile
            endings = self._journal.endings()
            left = {stamp: request for stamp, request in wanted.items() if stamp not in endings}
            if self._abandon_late(left):
                continue
            if alive is not None:
                self._reckon(alive, left, batch)
            if not patient and self._all_failed(wanted, endings):
                if wait:  # a person may try the next few runs, but cron must not
                    books.last_tried = 0
                self.cancel()
                return False
            stop = enough({r.run_id: endings[s] for s, r in wanted.items() if s in endings})
            if not stop and (alive is not None or not books.no_room):
                submit(self._queue, self._ledger, self._hopeful(left), orders, self._execution)
            if stop or not (left and wait):
                return True
            time.sleep(_pause(_BETWEEN_READS, began))

    def alive(self) -> dict[Task, Listed]:
        jobs = self._ledger.contents.jobs
        alive = self._queue.alive(jobs) if jobs else {}
        self._journal.seal({task.name for task, _ in self._ledger.entries() if task not in alive})
        return alive

    def cancel(self, started: bool = True) -> int:
        """The runs stay pending, with their losses and deadline forgiven.

        Unless `started`, the tasks that have begun their runs are left to go on.
        """
        books = self._ledger.contents
        books.unsent, books.no_room, books.obstacles = 0, "", {}
        chosen = set()
        for task, entry in self._ledger.entries():
            if started or not self._ledger.file(task, ".started").exists():
                chosen.add(task)
                self._ledger.clear(entry.stamps)
                self._ledger.withdraw(task, entry)
        with suppress(OSError):  # a full disk is a good reason to cancel
            self._ledger.save()
        if alive := {task: listed for task, listed in self.alive().items() if task in chosen}:
            try:
                self._queue.cancel([each.id for each in alive.values()])
            except Refused:
                if not chosen.isdisjoint(self.alive()):
                    raise
        self._journal.seal({task.name for task in alive})
        return len(alive)

    def _all_failed(self, wanted: Pack, endings: Mapping[str, Ending]) -> bool:
        """A trial run that is no longer asked for was stored, and as a failure: none is good."""
        first = set(self._ledger.contents.trials)
        return bool(first) and all(
            endings[stamp] >= Ending.FAILED if stamp in endings else request.run_id not in first
            for stamp, request in wanted.items()
        )

    def _abandon_late(self, left: Pack) -> bool:
        """A deadline counts the time in the queue too, so it says nothing of a run's parameters."""
        deadline, books, now = self._execution.deadline, self._ledger.contents, time.time()
        late = {s for s in left if deadline and now - books.first_submitted.get(s, now) > deadline}
        if not late:
            return False
        message = f"stopped at the deadline, {deadline:g} s after it was first submitted."
        with closing(Writer(self._journal, LOCAL)) as writer:
            writer.add(Outcome(left[s], Result.abandoning(left[s], message)) for s in late)
        for task, entry in self._ledger.entries():
            if not late.isdisjoint(entry.stamps):
                self._ledger.withdraw(task, entry)
                self._journal.seal({task.name})  # a result in there outranks ours
        books.asked_at = 0.0  # so that those tasks are stopped now
        return True

    def _reckon(self, alive: dict[Task, Listed], left: Pack, batch: int) -> None:
        """Close the books on tasks that have left the queue, and stop the withdrawn ones."""
        books, now, unwanted = self._ledger.contents, time.time(), []
        books.obstacles = {}
        for task, entry in self._ledger.entries():
            owed = [stamp for stamp in entry.stamps if stamp in left]
            if listed := alive.get(task):
                entry.accepted, entry.absent_since = True, None
                if not (entry.stamps or entry.delivered):
                    unwanted.append(listed.id)
                elif listed.obstacle:
                    books.obstacles.setdefault(listed.obstacle, []).append(listed.id)
                continue
            entry.absent_since = entry.absent_since or now
            if (entry.accepted and not owed) or now - entry.absent_since > self._execution.grace:
                if entry.accepted and owed:
                    self._count_loss(task, entry, owed, batch)
                self._ledger.drop(task)
        self._ledger.save()
        if unwanted:
            with suppress(Refused):  # they may just have ended; if not, we ask again next time
                self._queue.cancel(unwanted)

    def _count_loss(self, task: Task, entry: Entry, owed: list[str], batch: int) -> None:
        """A task that finished some runs may just have been given too many for its time."""
        self._inspector.check_space(suspicious=True)
        if entry.delivered or len(owed) < len(entry.stamps):
            return
        books, started = self._ledger.contents, self._ledger.file(task, ".started").exists()
        for stamp in owed[:batch] if started else owed:  # not those packed behind the one to blame
            books.losses[stamp] = books.losses.get(stamp, 0) + 1
            if books.losses[stamp] > self._execution.resubmit:
                books.lost_log = self._inspector.tail(self._ledger.file(task, ".log"))
                books.lost_in_setup = not started

    def _hopeful(self, left: Pack) -> Pack:
        """The runs that may be submitted. Raises once it is no use going on without the rest."""
        books, allowed = self._ledger.contents, self._execution.resubmit
        lost = {s: left[s] for s, count in books.losses.items() if count > allowed and s in left}
        if not (lost and (books.lost_in_setup or len(lost) == len(left))):
            return {stamp: request for stamp, request in left.items() if stamp not in lost}
        self._ledger.clear(lost)
        self._ledger.save()
        cause = (
            "never started the simulator"
            if books.lost_in_setup
            else "was cancelled, pre-empted, or out of time or memory"
        )
        raise HmwaveError(
            f"The task of run {listing(r.run_id for r in lost.values())} was lost "
            f"{counted(allowed + 1, 'time')}: it {cause}.{books.lost_log}\n"
            "No run has failed by this. Mend `execution`, and repeat the command; or go on without "
            "the pending runs by `hmwave cancel --drop`."
        )

"""What was handed to a scheduler. It is saved before each submission, so that none is forgotten."""

import json
import secrets
import string
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from hmwave.errors import HmwaveError
from hmwave.simulator.cluster.queue import MOST_TASKS, Task
from hmwave.simulator.execution_settings import ExecutionSettings
from hmwave.simulator.requests import Request
from hmwave.simulator.results.journal import write_atomically


class Entry(BaseModel):
    """One task."""

    model_config = ConfigDict(defer_build=True)

    stamps: list[str]  # its runs that are not yet stored, in order; none once it is withdrawn
    delivered: bool = False  # it has finished some
    accepted: bool = False  # the scheduler is known to have taken it
    absent_since: float | None = None


class Contents(BaseModel):
    model_config = ConfigDict(defer_build=True)

    execution: ExecutionSettings | None = None  # under which the jobs were submitted
    jobs: dict[str, dict[int, Entry]] = Field(default_factory=dict)
    losses: dict[str, int] = Field(default_factory=dict)  # by stamp
    first_submitted: dict[str, float] = Field(default_factory=dict)
    trials: list[int] = Field(default_factory=list)  # the runs whose failure condemns the rest
    last_tried: int = 0  # the last run of the wave that they stand for
    began: float = 0.0  # when the runs that are out were first handed over; for `pace`, like these:
    total: int = 0
    unsent: int = 0  # held back by a limit on jobs
    obstacles: dict[str, list[str]] = Field(default_factory=dict)  # tasks' ids, by the reason
    no_room: str = ""  # the scheduler's words, if it refused the last submission for that
    largest_array: int = MOST_TASKS
    asked_at: float = 0.0  # when the queue was last listed
    lost_log: str = ""  # of the last task that used up a run's resubmissions
    lost_in_setup: bool = False


class Ledger:
    def __init__(self, root: Path) -> None:
        self.folder = root / "jobs"
        self._file = self.folder / "ledger.json"
        self._saved = self._file.read_bytes() if self._file.exists() else b"{}"
        try:
            self.contents = Contents.model_validate_json(self._saved)
        except ValidationError:
            advice = "cancel this study's jobs by hand, then remove the file"
            raise HmwaveError(f"{self._file} is damaged; {advice}") from None

    def save(self) -> None:
        data = self.contents.model_dump_json(exclude_defaults=True).encode()
        if data != self._saved:
            self.folder.mkdir(parents=True, exist_ok=True)
            write_atomically(self._file, data)
            self._saved = data

    def entries(self) -> Iterator[tuple[Task, Entry]]:
        for job, entries in list(self.contents.jobs.items()):
            yield from ((Task(job, number), entry) for number, entry in list(entries.items()))

    def file(self, task: Task, suffix: str) -> Path:
        return self.folder / task.job / f"{task.number}{suffix}"

    def open_job(self, orders: str, packs: Sequence[dict[str, Request]]) -> str:
        """Write a job's files and record it. Each pack is a task's requests by stamp."""
        job = "h" + "".join(secrets.choice(string.ascii_lowercase) for _ in range(6))
        (self.folder / job).mkdir(parents=True)
        (self.folder / job / "orders.json").write_text(orders, "utf-8")
        for number, pack in enumerate(packs):
            rows = [[r.run_id, r.attempt, r.seed, r.parameters] for r in pack.values()]
            self.file(Task(job, number), ".json").write_text(json.dumps(rows))
            for stamp in pack:
                self.contents.first_submitted.setdefault(stamp, time.time())
        self.contents.jobs[job] = {n: Entry(stamps=list(pack)) for n, pack in enumerate(packs)}
        self.save()
        return job

    def withdraw(self, task: Task, entry: Entry) -> None:
        """If the task starts after all, it will find nothing to do."""
        self.file(task, ".json").unlink(missing_ok=True)
        entry.stamps, entry.delivered = [], False

    def settle(self, stamps: set[str]) -> None:
        """No task owes these runs any more. If one is asked for again, it is submitted anew."""
        self.clear(stamps)
        for _, entry in self.entries():
            rest = [stamp for stamp in entry.stamps if stamp not in stamps]
            entry.stamps, entry.delivered = rest, entry.delivered or len(rest) < len(entry.stamps)

    def clear(self, stamps: Iterable[str]) -> None:
        for stamp in stamps:
            self.contents.losses.pop(stamp, None)
            self.contents.first_submitted.pop(stamp, None)

    def drop(self, task: Task) -> None:
        """Only a log with something in it stays."""
        for suffix in (".json", ".started", ".sh"):
            self.file(task, suffix).unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            if not (log := self.file(task, ".log")).stat().st_size:
                log.unlink()
        del self.contents.jobs[task.job][task.number]
        if not self.contents.jobs[task.job]:
            del self.contents.jobs[task.job]
            for name in ("orders.json", "task.sh"):
                (self.folder / task.job / name).unlink(missing_ok=True)
            with suppress(OSError):
                (self.folder / task.job).rmdir()

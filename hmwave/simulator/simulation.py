"""The one door to the simulator: requests go in, and durable results come out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from hmwave.errors import HmwaveError, InputError, TryLater
from hmwave.simulator.cluster.dispatcher import Cluster
from hmwave.simulator.cluster.ledger import Contents, Ledger
from hmwave.simulator.cluster.queues import Refused, open_queue
from hmwave.simulator.cluster.task import Orders
from hmwave.simulator.execution_settings import ExecutionSettings
from hmwave.simulator.inputs.fingerprint import fingerprint, installed_programs
from hmwave.simulator.inputs.run_inputs import Inputs
from hmwave.simulator.local.pool import new_runner, run_here, usable_cores
from hmwave.simulator.local.processes import Children
from hmwave.simulator.readers import Reading
from hmwave.simulator.requests import Request, Result
from hmwave.simulator.results.inspector import Inspector
from hmwave.simulator.results.journal import LOCAL, Journal, Writer
from hmwave.simulator.simulator_settings import SimulatorSettings


class Simulation:
    """Only one may work on a folder at a time; the run file's lock sees to that."""

    def __init__(
        self,
        settings: SimulatorSettings,
        execution: ExecutionSettings,
        readings: Mapping[str, Reading],
        config_dir: Path,
        folder: Path,
        study_id: str,
    ) -> None:
        self._settings = settings
        self._execution = execution
        self._readings = readings
        # Without `..`: a compute node may not have the folder that hmwave was called from.
        self._config_dir = config_dir.resolve()
        self._folder = folder.parent.resolve() / folder.name
        self._study_id = study_id
        self._journal = Journal(self._folder, study_id)
        self._inspector = Inspector(settings, readings, self._folder)

    @cached_property
    def _inputs(self) -> Inputs:
        return Inputs(self._settings, self._config_dir)

    def advance(
        self,
        requests: Sequence[Request],
        *,
        jobs: int | None,
        wait: bool,
        progress: Callable[[int, int], None],
        patient: bool,
    ) -> bool:
        """See to it that each request has a durable result, or is being worked on.

        Unless `patient`, this gives up once the first `local.TRIALS` points have all failed.
        Only then does it return False.
        """
        execution = self._execution.model_copy(update={"jobs": jobs or self._execution.jobs})
        with self._on_disk():
            self._folder.mkdir(parents=True, exist_ok=True)
            ledger = Ledger(self._folder)
            self._leave_other_scheduler(ledger)
            failed = self._journal.failures()
            flags = [failed.get(self._journal.stamp(r)) if failed else None for r in requests]
            left = [request for request, flag in zip(requests, flags, strict=True) if flag is None]
            progress(before := len(requests) - len(left), len(requests))
            if not left:
                return True
            if execution.scheduler == "local":
                return run_here(
                    self._inputs,
                    self._inspector,
                    left,
                    Writer(self._journal, LOCAL),
                    jobs=execution.jobs or usable_cores(),
                    progress=lambda done: progress(before + done, len(requests)),
                    patient=patient or False in flags,
                )
            orders = Orders(
                settings=self._settings,
                readings=dict(self._readings),
                config_dir=self._config_dir,
                root=self._folder,
                study_id=self._study_id,
                files=fingerprint(self._settings, self._config_dir, self._folder),
            )
            return self._cluster(ledger, execution).advance(
                requests, orders, execution, wait=wait, progress=progress, patient=patient
            )

    def collect(self, requests: Sequence[Request]) -> list[Result]:
        """The results that exist so far."""
        with self._on_disk():
            return self._journal.collect(requests)

    def forget(self, requests: Sequence[Request]) -> None:
        """Drop the results of these requests, which are now stored elsewhere."""
        with self._on_disk():
            self._journal.forget(requests)
            if (ledger := Ledger(self._folder)).contents.first_submitted:
                ledger.clear(map(self._journal.stamp, requests))
                ledger.save()

    def cancel(self) -> int:
        """Stop this study's queued and running jobs, and count them."""
        with self._on_disk():
            ledger = Ledger(self._folder)
            used = ledger.contents.execution or self._execution
            current = used.scheduler == self._execution.scheduler
            return self._cluster(ledger, self._execution if current else used).cancel()

    def busy(self) -> int:
        """How many tasks with runs to make are queued or running."""
        with self._on_disk():
            ledger = Ledger(self._folder)
            used, unstored = ledger.contents.execution, ledger.contents.first_submitted
            if not (used and unstored):
                return 0
            try:
                alive = self._cluster(ledger, used).alive()
            except Refused as refusal:
                raise TryLater(f"the state of the queue is unknown: {refusal}") from None
            except HmwaveError:  # the study has moved to a machine without this scheduler
                return 0
            return sum(task in alive and bool(entry.stamps) for task, entry in ledger.entries())

    def fingerprint(self, stored: Mapping[str, str] | None = None) -> dict[str, str]:
        """By name: the text of each template, and a digest of the simulator's other files.

        A program that is not on PATH now, as under cron, keeps its digest from `stored`.
        """
        installed = installed_programs(self._settings, self._config_dir, stored or {})
        return fingerprint(self._settings, self._config_dir, self._folder) | installed

    def reread(self, request: Request, names: Sequence[str]) -> Result | None:
        """Read outputs again from what is kept of a run that ended well, if anything is."""
        with self._on_disk():
            name, returned = self._journal.remains(request) or ("", None)
            if returned is None and not self._inspector.folder(name).is_dir():
                return None
            readings = {each: self._readings[each] for each in names}
            inspector = Inspector(self._settings, readings, self._folder)
            try:
                run = self._inputs.resolve(request)
            except ValueError:  # a derived value that was added since
                return None
            return inspector.result(run, inspector.folder(name), returned, 0.0)

    def describe(self, request: Request) -> str:
        """The commands or the function call of a run."""
        runner = new_runner(self._inputs, self._inspector, Children())
        try:
            return runner.describe(self._inputs.resolve(request))
        except ValueError as error:
            raise InputError(str(error)) from None

    def _cluster(self, ledger: Ledger, execution: ExecutionSettings) -> Cluster:
        return Cluster(
            open_queue(execution, self._config_dir), ledger, self._journal, self._inspector
        )

    def _leave_other_scheduler(self, ledger: Ledger) -> None:
        """The config's scheduler may have been changed while jobs were out."""
        used = ledger.contents.execution
        if used is None or used.scheduler == self._execution.scheduler:
            return
        if busy := self.busy():
            raise TryLater(
                f"{busy} task(s) of this study are still with the scheduler '{used.scheduler}'. "
                "Wait for them, or stop them with: hmwave cancel"
            )
        self._journal.seal({task.name for task, _ in ledger.entries()})
        for task, _ in ledger.entries():
            ledger.drop(task)
        ledger.contents = Contents()
        ledger.save()

    @contextmanager
    def _on_disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise HmwaveError(
                f"cannot go on in {self._folder}: {error.strerror or error}.\n"
                "The finished runs are saved. Fix the cause, then repeat the command."
            ) from error

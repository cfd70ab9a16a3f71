"""The one door to the simulator: requests go in, and durable results come out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path

from hmwave.errors import HmwaveError, InputError, TryLater
from hmwave.simulator.cluster.dispatcher import Dispatcher
from hmwave.simulator.cluster.ledger import Contents, Ledger
from hmwave.simulator.cluster.queue import Refused
from hmwave.simulator.cluster.task import Orders
from hmwave.simulator.execution_settings import ExecutionSettings
from hmwave.simulator.inputs.edit_watch import EditWatch
from hmwave.simulator.inputs.fingerprint import Fingerprint, SimulatorFiles, digest_of
from hmwave.simulator.inputs.formats_check import screen, try_ends
from hmwave.simulator.inputs.run_inputs import Inputs
from hmwave.simulator.local.pool import Pool, new_runner, usable_cores
from hmwave.simulator.local.processes import Children
from hmwave.simulator.readers import Reading
from hmwave.simulator.requests import Ending, Endings, Request, Result
from hmwave.simulator.results.inspector import Inspector
from hmwave.simulator.results.journal import LOCAL, Journal, Outcome, Writer
from hmwave.simulator.simulator_settings import SimulatorSettings
from hmwave.simulator.throttle import throttled
from hmwave.space import Space


class Simulation:
    """Only one may work on a folder at a time; the run file's lock sees to that.

    Given `files`, it runs only the simulator that has this fingerprint, and takes no other's
    results. Given `space`, it makes no run that a format rounds out of it.
    """

    def __init__(
        self,
        settings: SimulatorSettings,
        execution: ExecutionSettings,
        readings: Mapping[str, Reading],
        config_dir: Path,
        folder: Path,
        study_id: str,
        space: Space | None = None,
        files: Fingerprint | None = None,
    ) -> None:
        self._settings = settings
        self._execution = execution
        self._readings = readings
        # Without `..`: a compute node may not have the folder that hmwave was called from.
        self._config_dir = config_dir.resolve()
        self._folder = folder.parent.resolve() / folder.name
        self._study_id = study_id
        self._space = space
        self._expected = files
        self.digest = "" if files is None else digest_of(settings, files)
        self._journal = Journal(self._folder, study_id, self.digest)
        self._inspector = Inspector(settings, readings, self._folder)
        self._pool: Pool | None = None

    @cached_property
    def _inputs(self) -> Inputs:
        return Inputs(self._settings, self._config_dir)

    @cached_property
    def _files(self) -> SimulatorFiles:
        return SimulatorFiles(self._settings, self._config_dir, self._folder)

    @cached_property
    def _watch(self) -> EditWatch:
        return EditWatch(self._files, self._expected)

    def advance(
        self,
        requests: Sequence[Request],
        *,
        jobs: int | None,
        wait: bool,
        progress: Callable[[int, int], None],
        patient: bool,
        until: Callable[[Endings], bool] | None = None,
    ) -> bool:
        """See to it that each request has a durable result, or is being worked on.

        Unless `patient`, this gives up once the first `trials.TRIALS` points have all failed.
        Only then does it return False. It returns early once `until` says so; runs on this
        machine then go on in the background, until `close`.
        """
        execution = self._execution.model_copy(update={"jobs": jobs or self._execution.jobs})
        with self._on_disk(), self._closed_on_error():
            self._folder.mkdir(parents=True, exist_ok=True)
            ledger = Ledger(self._folder)
            self._leave_other_scheduler(ledger)
            with self._paused():
                done, left = self._sort_out(requests)
                progress(len(done), len(requests))
                if left and execution.scheduler == "local":
                    patient = patient or any(each < Ending.FAILED for each in done.values())
                    self._open_pool(execution.jobs).assign(left, patient)
            if not left:
                return True
            if execution.scheduler == "local":
                return self._wait_here(done, len(requests), progress, until)
            look = throttled(self._watch.check, self._watch.pause)

            def enough(endings: Endings) -> bool:
                look()
                progress(len(endings), len(requests))
                return bool(until and until(endings))

            return self._dispatcher(ledger, execution).advance(
                requests, self._orders(), wait=wait, patient=patient, enough=enough
            )

    def _sort_out(self, requests: Sequence[Request]) -> tuple[dict[int, Ending], list[Request]]:
        """How the finished ones ended, and those that are to be made."""
        known, stamp = self._journal.endings(), self._journal.stamp
        done = {r.run_id: known[s] for r in requests if known and (s := stamp(r)) in known}
        left = {request.run_id: request for request in requests if request.run_id not in done}
        if left:
            self._watch.check()
        if left and (refused := screen(self._inputs, self._space, list(left.values()))):
            with closing(Writer(self._journal, LOCAL)) as writer:
                writer.add([Outcome(left.pop(result.run_id), result) for result in refused])
            done |= {result.run_id: result.ending for result in refused}
        return done, list(left.values())

    def _open_pool(self, jobs: int | None) -> Pool:
        if not self._pool:
            writer, jobs = Writer(self._journal, LOCAL), jobs or usable_cores()
            self._pool = Pool(self._inputs, self._inspector, writer, self._watch, jobs)
        return self._pool

    def _wait_here(
        self,
        done: dict[int, Ending],
        total: int,
        progress: Callable[[int, int], None],
        until: Callable[[Endings], bool] | None,
    ) -> bool:
        pool = self._pool
        assert pool
        test = throttled(lambda: until and until(done | pool.endings.copy()))
        early = False

        def enough() -> bool:
            nonlocal early
            progress(len(done) + len(pool.endings), total)
            return (early := test())

        pool.wait(enough)
        if not early:
            self.close()
        progress(count := len(done) + len(pool.endings), total)
        return early or count >= total

    def _orders(self) -> Orders:
        return Orders(
            settings=self._settings,
            readings=dict(self._readings),
            config_dir=self._config_dir,
            root=self._folder,
            study_id=self._study_id,
            files=self._watch.fingerprint,
            simulator=self.digest,
        )

    @contextmanager
    def _closed_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise

    def _paused(self) -> AbstractContextManager[None]:
        return self._pool.paused() if self._pool else nullcontext()

    def close(self) -> None:
        """End the runs that are going on in the background. They stay pending."""
        pool, self._pool = self._pool, None
        if pool:
            with self._on_disk():
                pool.close()

    def wind_down(self, on_waiting: Callable[[], None]) -> None:
        """Start no more runs. Those under way here are waited for, and a scheduler's go on."""
        with self._on_disk():
            if self._pool:
                self._pool.assign([], patient=True)
                if self._pool.is_busy:
                    on_waiting()
                self._pool.wait(lambda: False)
            elif (ledger := Ledger(self._folder)).contents.execution:
                self._dispatcher(ledger, self._execution).cancel(started=False)

    def collect(self, requests: Sequence[Request]) -> list[Result]:
        """The results that exist so far."""
        with self._on_disk(), self._paused():
            return self._journal.collect(requests)

    def forget(self, requests: Sequence[Request]) -> None:
        """Drop the results of these requests: they are stored elsewhere, or to be made again."""
        with self._on_disk(), self._paused():
            self._journal.forget(requests)
            if (ledger := Ledger(self._folder)).contents.first_submitted:
                ledger.settle(set(map(self._journal.stamp, requests)))
                ledger.save()

    def cancel(self) -> int:
        """Stop this study's queued and running jobs, and count them."""
        self.close()
        with self._on_disk():
            ledger = Ledger(self._folder)
            used = ledger.contents.execution or self._execution
            current = used.destination == self._execution.destination
            return self._dispatcher(ledger, self._execution if current else used).cancel()

    def busy(self) -> int:
        """How many tasks with runs to make are queued or running."""
        with self._on_disk():
            ledger = Ledger(self._folder)
            used, unstored = ledger.contents.execution, ledger.contents.first_submitted
            if not (used and unstored):
                return 0
            try:
                alive = self._dispatcher(ledger, used).alive()
            except Refused as refusal:
                raise TryLater(f"the state of the queue is unknown: {refusal}") from None
            except HmwaveError:  # the study has moved to a machine without this scheduler
                return 0
            return sum(task in alive and bool(entry.stamps) for task, entry in ledger.entries())

    def fingerprint(self, stored: Mapping[str, str] | None = None) -> dict[str, str]:
        """By name: the text of each template, and a digest of the simulator's other files.

        A program that is not on PATH now, as under cron, keeps its digest from `stored`.
        """
        return self._files.fingerprint(stored or {})

    def try_ends(self) -> list[str]:
        """Raises if the placeholders' formats do not suit the priors' ends. May give remarks."""
        return try_ends(self._inputs, self._space) if self._space else []

    def reread(self, request: Request, names: Sequence[str], simulator: str = "") -> Result | None:
        """Read outputs again from what is kept of this very run, if it ended well.

        `simulator` is the digest of the simulator that made it, if that is known.
        """
        try:
            run = self._inputs.resolve(request)
        except ValueError:  # a derived value that was added since
            return None
        source = self._inputs.programs.source
        copies = {name: source(original) for name, original in self._settings.copies.items()}
        with self._on_disk():
            kept = self._journal.kept.find(self._journal.stamp(request), run, simulator, copies)
            folder = self._inspector.folder(kept.folder if kept else "")
            if not kept or (kept.returned is None and not folder.is_dir()):
                return None
            readings = {each: self._readings[each] for each in names}
            inspector = Inspector(self._settings, readings, self._folder)
            return inspector.result(run, folder, kept.returned, 0.0, kept.leftovers)

    def describe(self, request: Request) -> str:
        """The commands or the function call of a run."""
        runner = new_runner(self._inputs, self._inspector, Children())
        try:
            return runner.describe(self._inputs.resolve(request))
        except ValueError as error:
            raise InputError(str(error)) from None

    def _dispatcher(self, ledger: Ledger, execution: ExecutionSettings) -> Dispatcher:
        return Dispatcher(execution, self._config_dir, ledger, self._journal, self._inspector)

    def _leave_other_scheduler(self, ledger: Ledger) -> None:
        """The config's scheduler may have been changed while jobs were out."""
        used = ledger.contents.execution
        if used is None or used.destination == self._execution.destination:
            return
        if busy := self.busy():
            raise TryLater(
                f"{busy} task(s) of this study are still with the scheduler '{used.destination}'. "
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

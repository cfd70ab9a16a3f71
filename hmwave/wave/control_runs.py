"""Two repeated runs that tell a broken environment from bad parameters.

The control is a run that has worked: if it fails now, nothing can be learnt from the others. The
second is one of those that failed: if it works now, the trouble has passed, and was not theirs.
"""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from hmwave.errors import HmwaveError
from hmwave.runs import FAILED, IMPORTED, OK, PENDING, Runs
from hmwave.simulator.requests import Request, Result
from hmwave.simulator.results.journal import write_atomically
from hmwave.simulator.simulation import Simulation
from hmwave.study import Study
from hmwave.wave.failure_streaks import FailureStreaks
from hmwave.wave.simulating import (
    forget_results,
    pending_requests,
    requests_for,
    store_results,
    troubled,
)


@dataclass
class Inquiry:
    """It is kept on disk, since on a cluster another process may hear the answer."""

    subject: str  # the study and its simulator
    control: int = 0  # a run's id; 0 when nothing is being asked
    repeat: int = 0
    repeat_ending: int = 0  # how that run went the first time
    suspects: list[int] = field(default_factory=list)  # the runs that the answer is about
    attempt: int = 0  # negative, and new for each question: no stored run has it
    made_again: list[int] = field(default_factory=list)  # runs that an earlier answer cleared

    @classmethod
    def load(cls, study: Study, simulator: str) -> "Inquiry":
        subject = f"{study.identity} {simulator}"
        with suppress(OSError, ValueError, TypeError):
            found = cls(**json.loads(_path(study).read_bytes()))
            good = study.runs.run_id[study.runs.status == OK]
            fits = (not found.control or found.control in good) and found.repeat <= len(study.runs)
            if found.subject == subject and fits:
                return found
        return cls(subject)

    def ask(self, study: Study, suspects: list[int], repeat: Result | None) -> None:
        self.control, self.suspects, self.attempt = (
            _choose_control(study),
            suspects,
            -time.time_ns(),
        )
        # In one call, the failing run could take the control down with it.
        alone = repeat and study.config.simulator and not study.config.simulator.batch
        self.repeat, self.repeat_ending = (
            (repeat.run_id, repeat.ending) if repeat and alone else (0, 0)
        )
        self._save(study)

    def close(self, study: Study, made_again: list[int]) -> None:
        self.control, self.repeat, self.suspects, self.made_again = 0, 0, [], made_again
        self._save(study)

    def pursue(self, study: Study, source: Simulation, jobs: int | None, wait: bool) -> bool:
        """Make the two runs, and act on what they show. False if they are not in yet."""
        probes = _probes(
            study, [each for each in (self.control, self.repeat) if each], self.attempt
        )
        if len(answers := _answers(source, probes, jobs, wait)) < len(probes):
            return False
        pending, suspects = pending_requests(study), set(self.suspects)
        held = [result for result in source.collect(pending) if result.run_id in suspects]
        trouble = _complaint(study, answers[0])
        passed = any(each.ending < self.repeat_ending for each in answers[1:])
        if not trouble and passed and self.repeat in self.made_again:
            trouble = _rivalry(next((r for r in held if r.run_id == self.repeat), answers[1]))
        if trouble:
            self.ask(study, [], None)  # the next command starts with the control alone
            source.forget(probes)
            _stand_down(study, source, pending)
            _reopen(study, _last_failures(study))
            raise HmwaveError(trouble)
        if passed:
            forget_results(source, pending, self.suspects)
            _reopen(study, self.suspects)
        else:
            store_results(study, source, pending, held)
        self.close(study, [*self.made_again, *self.suspects] if passed else self.made_again)
        source.forget(probes)
        return True

    def _save(self, study: Study) -> None:
        if self.control or self.made_again:
            write_atomically(_path(study), json.dumps(asdict(self)).encode())
        else:
            _path(study).unlink(missing_ok=True)


def require_working(
    study: Study, source: Simulation, runs: Runs, results: Sequence[Result], jobs: int | None
) -> None:
    """For pending runs that are made outside a wave, and whose results are not yet stored."""
    endings = {result.run_id: result.ending for result in results}
    if any(endings.values()) and FailureStreaks(study.runs + runs).suspects(endings, final=True):
        probes = _probes(study, [_choose_control(study)], -time.time_ns())
        (answer,) = _answers(source, probes, jobs, wait=True)
        source.forget(probes)
        if trouble := _complaint(study, answer):
            failed = [result.run_id for result in results if troubled(result)]
            forget_results(source, requests_for(study.config, runs), failed)
            raise HmwaveError(trouble)


def _probes(study: Study, run_ids: list[int], attempt: int) -> list[Request]:
    chosen = study.runs[np.array(run_ids) - 1]
    return requests_for(study.config, chosen.changed(np.arange(len(chosen)), attempt=attempt))


def _answers(
    source: Simulation, probes: list[Request], jobs: int | None, wait: bool
) -> list[Result]:
    """Other runs that are under way are not waited for."""
    ids = {probe.run_id for probe in probes}
    source.advance(
        probes,
        jobs=jobs,
        wait=wait,
        progress=lambda *_: None,
        patient=True,
        until=lambda endings: ids <= endings.keys(),
    )
    return source.collect(probes)


def _stand_down(study: Study, source: Simulation, pending: list[Request]) -> None:
    """A run that is under way may have its licence, and hours of work behind it."""

    def forget_failures() -> None:
        failed = [result.run_id for result in source.collect(pending) if troubled(result)]
        forget_results(source, pending, failed)

    forget_failures()
    source.wind_down(
        lambda: study.tell("The environment is broken; waiting for the runs under way.")
    )
    forget_failures()


def _last_failures(study: Study) -> list[int]:
    """Stored ones that no good run follows. The trouble may have begun with them."""
    runs = study.runs
    last_good = runs.run_id[runs.status == OK].max()
    return runs.run_id[(runs.status == FAILED) & (runs.run_id > last_good)].tolist()


def _reopen(study: Study, run_ids: Sequence[int]) -> None:
    runs = study.runs
    ours = (runs.origin != IMPORTED) & study.config.space.supports(runs.parameters)
    if (rows := (runs.status == FAILED) & ours & np.isin(runs.run_id, run_ids)).any():
        study.runs = runs.changed(rows, status=PENDING, attempt=runs.attempt[rows] + 1, message="")
        study.reopen(rows)
        study.save()


def _rivalry(failure: Result) -> str:
    return (
        f"Run {failure.run_id} works when repeated, but has twice failed among others: "
        f"{failure.message}\nThe runs that failed stay pending, and nothing is learnt from them. "
        "If they compete for licences or memory, lower `execution.jobs`."
    )


def _path(study: Study) -> Path:
    return study.folder / "inquiry.json"


def _choose_control(study: Study) -> int:
    """The quickest of the good runs that gave the most outputs, and that hmwave made itself."""
    runs = study.runs
    rows = np.flatnonzero(runs.status == OK)
    gaps = np.isnan(runs.outputs).sum(axis=1)[rows]
    order = np.lexsort((runs.seconds[rows], gaps, runs.origin[rows] == IMPORTED))
    return int(runs.run_id[rows[order[0]]])


def _complaint(study: Study, again: Result) -> str:
    """How a control run's repeat fell short of the stored run, if it did."""
    row, spans = again.run_id - 1, study.config.spans
    had = (n for n, span in spans.items() if np.isfinite(study.runs.outputs[row, span]).any())
    lacks = study.runs.origin[row] != IMPORTED and not again.outputs.keys() >= set(had)
    if not (again.failed or lacks):
        return ""
    return (
        f"Run {again.run_id} worked before, and fails when repeated: {again.message}\n"
        "So the environment is broken, and the parameters are not to blame. Nothing is learnt "
        "from the runs that failed, and they will be made again. Fix the cause, then repeat the "
        "command."
    )

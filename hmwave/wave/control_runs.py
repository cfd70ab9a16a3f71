"""Two repeated runs that tell a broken environment from bad parameters.

The control is a run that has worked: if it fails now, nothing can be learnt from the others. The
second is one of those that failed: if it works now, the trouble has passed, and was not theirs.
"""

import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from hmwave.runs import IMPORTED, OK, Runs
from hmwave.simulator.requests import Result
from hmwave.simulator.results.journal import write_atomically
from hmwave.study import Study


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
        self.control, self.suspects, self.attempt = choose_control(study), suspects, -time.time_ns()
        # In one call, the failing run could take the control down with it.
        alone = repeat and study.config.simulator and not study.config.simulator.batch
        self.repeat, self.repeat_ending = (
            (repeat.run_id, repeat.ending) if repeat and alone else (0, 0)
        )
        self._save(study)

    def close(self, study: Study, made_again: list[int]) -> None:
        self.control, self.repeat, self.suspects, self.made_again = 0, 0, [], made_again
        self._save(study)

    def runs(self, study: Study) -> Runs:
        chosen = study.runs[np.array([each - 1 for each in (self.control, self.repeat) if each])]
        return chosen.changed(np.arange(len(chosen)), attempt=self.attempt)

    def _save(self, study: Study) -> None:
        if self.control or self.made_again:
            write_atomically(_path(study), json.dumps(asdict(self)).encode())
        else:
            _path(study).unlink(missing_ok=True)


def _path(study: Study) -> Path:
    return study.folder / "inquiry.json"


def choose_control(study: Study) -> int:
    """The quickest of the good runs that gave the most outputs, and that hmwave made itself."""
    runs = study.runs
    rows = np.flatnonzero(runs.status == OK)
    gaps = np.isnan(runs.outputs).sum(axis=1)[rows]
    order = np.lexsort((runs.seconds[rows], gaps, runs.origin[rows] == IMPORTED))
    return int(runs.run_id[rows[order[0]]])


def complaint(study: Study, again: Result) -> str:
    """How a control run's repeat fell short of the stored run, if it did."""
    row, spans = again.run_id - 1, study.config.spans
    had = (n for n, span in spans.items() if np.isfinite(study.runs.outputs[row, span]).any())
    lacks = study.runs.origin[row] != IMPORTED and not again.outputs.keys() >= set(had)
    if not (again.failed or lacks):
        return ""
    return (
        f"Run {again.run_id} worked before, and fails when repeated: {again.message}\n"
        "So the environment is broken, and the parameters are not to blame. The runs that failed "
        "stay pending, and nothing is learnt from them. Fix the cause, then repeat the command."
    )

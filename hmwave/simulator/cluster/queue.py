"""What hmwave needs of a batch system. It says what is alive; result files say what finished."""

import re
import subprocess
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from hmwave.errors import HmwaveError

MOST_TASKS = 1000  # in one job: Slurm's default limit on an array, and three digits of a name
_SECONDS_TO_ANSWER = 300
_SECONDS_A_LOOK = 0.1
# How Slurm, Grid Engine, PBS and LSF say that a limit on queued jobs is reached.
_FULL = re.compile(
    r"sleeping and retrying|(Max|Grp)Submit\w*Limit|jobs are allowed|job threshold reached"
    r"|would exceed .*limit|Maximum number of jobs"
)
_TOO_LARGE = re.compile(r"Invalid job array specification|job with more than \d+ tasks")


class Refused(HmwaveError):
    """A scheduler's command ran and failed. It may have taken effect even so."""


class NoRoom(Refused):
    """The job did not get in, but may once others have left."""


class ArrayTooLarge(Refused):
    """The job did not get in, but one with fewer tasks may."""


class Task(NamedTuple):
    job: str
    number: int

    @property
    def name(self) -> str:
        """Ten characters, since Grid Engine and PBS cut longer names short."""
        return f"{self.job}{self.number:03}"


class Listed(NamedTuple):
    """A queued or running task."""

    id: str  # the scheduler's own
    obstacle: str = ""  # the scheduler's reason, if it will not start until someone acts


class Queue(Protocol):
    has_arrays: bool

    def submit(self, folder: Path, tasks: int, at_once: int | None) -> Iterator[int]:
        """Queue the job named after this folder, and give each task's number once it is in."""

    def alive(self, jobs: Collection[str]) -> dict[Task, Listed]: ...

    def cancel(self, ids: Sequence[str]) -> None: ...


def ask(
    command: Sequence[str],
    folder: Path,
    text: str = "",
    environment: Mapping[str, str] | None = None,
) -> str:
    """What a scheduler's command prints. `text` is its standard input."""
    with tempfile.TemporaryFile() as given:
        given.write(text.encode())
        given.seek(0)
        try:
            pipe = subprocess.PIPE
            process = subprocess.Popen(
                command, stdin=given, cwd=folder, env=environment, stdout=pipe, stderr=pipe
            )
        except OSError as error:
            hint = "Check PATH, which is short under cron."
            raise HmwaveError(f"cannot run {command[0]}: {error.strerror}. {hint}") from None
    with process:
        try:
            out, errors = _answer(process, command[0])
        finally:
            process.kill()
    if process.returncode:
        said = errors or out
        shown = "".join(f"\n  {line}" for line in said.splitlines()[-8:])
        kind = NoRoom if _FULL.search(said) else ArrayTooLarge if _TOO_LARGE.search(said) else None
        status = f"{command[0]} failed with exit status {process.returncode}"
        raise (kind or Refused)(f"{status}{shown and ':'}{shown}")
    return out


def _answer(process: subprocess.Popen[bytes], name: str) -> tuple[str, str]:
    """sbatch and bsub wait minutes for room in the queue. We come back later instead."""
    end = time.monotonic() + _SECONDS_TO_ANSWER
    while time.monotonic() < end:
        try:
            out, errors = process.communicate(timeout=_SECONDS_A_LOOK)
            return out.decode(errors="replace"), errors.decode(errors="replace")
        except subprocess.TimeoutExpired as waiting:
            if _FULL.search(said := (waiting.stderr or b"").decode(errors="replace")):
                raise NoRoom(said.strip()) from None
    raise Refused(f"{name} gave no answer in {_SECONDS_TO_ANSWER} s")

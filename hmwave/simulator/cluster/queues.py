"""Talking to batch systems. They are asked only what is alive; result files say what finished."""

import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

from hmwave.errors import HmwaveError
from hmwave.simulator.execution_settings import ExecutionSettings, SchedulerCommands
from hmwave.simulator.inputs.placeholders import Template

MOST_TASKS = 1000  # in one job: Slurm's default limit on an array, and three digits of a name
_SECONDS_TO_ANSWER = 300
# Filters would hide our jobs, and a surrounding job's variables would leak into them.
_MISLEADING = re.compile(r"SQUEUE_|SCANCEL_|SLURM_(?!CONF|CLUSTERS|JWT)")


class Refused(HmwaveError):
    """A scheduler's command ran and failed. It may have taken effect even so."""


class Task(NamedTuple):
    job: str
    number: int

    @property
    def name(self) -> str:
        """Ten characters, since Grid Engine and PBS cut longer names short."""
        return f"{self.job}{self.number:03}"


class Queue(Protocol):
    def room(self, alive: int) -> int:
        """How many more tasks may be submitted now."""

    def submit(self, folder: Path, tasks: int) -> Iterator[int]:
        """Queue the job named after this folder, and give each task's number once it is in."""

    def alive(self, jobs: Collection[str]) -> dict[Task, str]:
        """The scheduler's id of each queued or running task of these jobs."""

    def cancel(self, ids: Sequence[str]) -> None: ...


def open_queue(execution: ExecutionSettings, config_dir: Path) -> Queue:
    if execution.scheduler == "custom" and execution.commands:
        return Custom(execution, execution.commands, config_dir)
    return Slurm(execution, config_dir)


class Slurm:
    def __init__(self, execution: ExecutionSettings, config_dir: Path) -> None:
        self._execution = execution
        self._config_dir = config_dir

    def room(self, alive: int) -> int:
        return MOST_TASKS

    def submit(self, folder: Path, tasks: int) -> Iterator[int]:
        execution, script = self._execution, folder / "task.sh"
        script.write_text(_script(execution, self._config_dir, folder, '"$SLURM_ARRAY_TASK_ID"'))
        resources = [
            f"--{key.replace('_', '-')}" + (f"={value}" if value else "")
            for key, value in execution.resources.items()
        ]
        array = f"--array=0-{tasks - 1}" + (f"%{execution.jobs}" if execution.jobs else "")
        log = os.path.join(str(folder).replace("%", "%%"), "%a.log")
        ours = [f"--job-name={folder.name}", array, f"--output={log}"]
        self._ask("sbatch", "--no-requeue", *resources, *ours, str(script))
        yield from range(tasks)

    def alive(self, jobs: Collection[str]) -> dict[Task, str]:
        options = ("--all", "--noheader", "--array", "--format=%j %K %i")
        listing = self._ask("squeue", *options, f"--name={','.join(jobs)}")
        found = re.findall(r"^(\w+) (\d+) (\S+)$", listing, re.MULTILINE)
        return {Task(job, int(number)): each for job, number, each in found}

    def cancel(self, ids: Sequence[str]) -> None:
        self._ask("scancel", *ids)

    def _ask(self, *command: str) -> str:
        plain = {name: text for name, text in os.environ.items() if not _MISLEADING.match(name)}
        return _ask(command, self._config_dir, environment=plain)


class Custom:
    """One job a task, since every system spells its arrays differently."""

    def __init__(
        self, execution: ExecutionSettings, commands: SchedulerCommands, config_dir: Path
    ) -> None:
        self._execution = execution
        self._commands = commands
        self._config_dir = config_dir

    def room(self, alive: int) -> int:
        return min((self._execution.jobs or MOST_TASKS) - alive, MOST_TASKS)

    def submit(self, folder: Path, tasks: int) -> Iterator[int]:
        for number in range(tasks):
            script, log = folder / f"{number}.sh", folder / f"{number}.log"
            text = _script(self._execution, self._config_dir, folder, str(number), log)
            script.write_text(text)
            script.chmod(0o755)
            name = Task(folder.name, number).name
            _ask(
                _filled(self._commands.submit, name=name, script=str(script)),
                self._config_dir,
                text,
            )
            yield number

    def alive(self, jobs: Collection[str]) -> dict[Task, str]:
        names = re.compile(rf"\b({'|'.join(jobs)})(\d{{3}})\b")
        return {
            Task(found[1], int(found[2])): line.split()[0]
            for line in _ask(self._commands.list, self._config_dir).splitlines()
            if (found := names.search(line))
        }

    def cancel(self, ids: Sequence[str]) -> None:
        refusals = []
        for each in ids:
            try:
                _ask(_filled(self._commands.cancel, id=each), self._config_dir)
            except Refused as refusal:  # it may just have ended
                refusals.append(refusal)
        if refusals:
            raise refusals[0]


def _filled(command: Sequence[str], **values: str) -> list[str]:
    return [Template(word).fill(values) for word in command]


def _script(
    execution: ExecutionSettings, home: Path, folder: Path, number: str, log: Path | None = None
) -> str:
    program = shlex.join([sys.executable, "-P", "-m", "hmwave.simulator.cluster.task", str(folder)])
    lines = [
        "#!/bin/bash",
        *([f"exec >>{shlex.quote(str(log))} 2>&1"] if log else []),
        f"cd {shlex.quote(str(home))} || exit",
        *_setup(execution),
        f"exec {program} {number}",
    ]
    return "\n".join(lines) + "\n"


def _setup(execution: ExecutionSettings) -> list[str]:
    return [f"{{ {line}\n}} || exit" for line in execution.setup]


@contextmanager
def set_up_here(execution: ExecutionSettings, home: Path) -> Iterator[None]:
    """Take on the environment that a task's set-up lines make, for a trial run on this machine."""
    before = dict(os.environ)
    if execution.setup and execution.scheduler != "local":
        dump = "import json, os; print(); print(json.dumps(dict(os.environ)))"
        script = [*_setup(execution), shlex.join([sys.executable, "-I", "-c", dump])]
        try:
            said = _ask(["bash", "-c", "\n".join(script)], home)
            os.environ.update(json.loads(said.rstrip().rpartition("\n")[2]))
        except (Refused, ValueError) as error:
            raise HmwaveError(f"execution.setup does not work on this machine: {error}") from None
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _ask(
    command: Sequence[str], folder: Path, text: str = "", environment: dict[str, str] | None = None
) -> str:
    try:
        done = subprocess.run(
            command,
            input=text,
            cwd=folder,
            env=environment,
            capture_output=True,
            errors="replace",
            timeout=_SECONDS_TO_ANSWER,
        )
    except subprocess.TimeoutExpired:
        raise Refused(f"{command[0]} gave no answer in {_SECONDS_TO_ANSWER} s") from None
    except OSError as error:
        hint = "Check PATH, which is short under cron."
        raise HmwaveError(f"cannot run {command[0]}: {error.strerror}. {hint}") from None
    if done.returncode:
        said = "".join(f"\n  {line}" for line in (done.stderr or done.stdout).splitlines()[-8:])
        raise Refused(f"{command[0]} failed with exit status {done.returncode}{said and ':'}{said}")
    return done.stdout

"""The shell script that a scheduler runs, and its set-up lines."""

import json
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hmwave.errors import HmwaveError
from hmwave.simulator.cluster.queue import Refused, ask
from hmwave.simulator.execution_settings import ExecutionSettings

# A login shell defines `module` and hands it down to its jobs; cron does not. So its first use
# reads what a login would, and keeps the folder and the PATH that earlier lines have made.
_MODULES = """\
hmwave_log_in() {
    local hmwave_path=$PATH hmwave_folder=$PWD hmwave_file
    unset -f module ml
    [ -r /etc/profile ] && . /etc/profile
    for hmwave_file in ~/.bash_profile ~/.bash_login ~/.profile; do
        [ -r "$hmwave_file" ] && { . "$hmwave_file"; break; }
    done
    export PATH=$hmwave_path:$PATH
    cd "$hmwave_folder"
}
if ! type module >/dev/null 2>&1; then
    module() { hmwave_log_in; module "$@"; }
    ml() { hmwave_log_in; ml "$@"; }
fi"""


def job_script(
    execution: ExecutionSettings, home: Path, folder: Path, number: str, logs: bool
) -> str:
    """`number` is shell text for the task's number. With `logs`, it opens its own log."""
    module = "hmwave.simulator.cluster.task"
    lines = [
        "#!/bin/bash",
        f"hmwave_task={number}",
        *([f'exec >>{shlex.quote(str(folder))}/"$hmwave_task".log 2>&1'] if logs else []),
        f"cd {shlex.quote(str(home))} || exit",
        *_setup(execution),
        f'exec {shlex.join([sys.executable, "-P", "-m", module, str(folder)])} "$hmwave_task"',
    ]
    return "\n".join(lines) + "\n"


def _setup(execution: ExecutionSettings) -> list[str]:
    """Always status 1: to Grid Engine, 99 and 100 are orders."""
    lines = [
        f"{{ {line}\n}} || {{ echo {shlex.quote(f'Set-up line failed: {line}')} >&2; exit 1; }}"
        for line in execution.setup
    ]
    return [_MODULES, *lines] if lines else []


@contextmanager
def set_up_here(execution: ExecutionSettings, home: Path) -> Iterator[None]:
    """Take on the environment that a task's set-up lines make, for a trial run on this machine."""
    before = dict(os.environ)
    if execution.setup and execution.scheduler != "local":
        dump = "import json, os; print(); print(json.dumps(dict(os.environ)))"
        script = [*_setup(execution), shlex.join([sys.executable, "-I", "-c", dump])]
        try:
            said = ask(["bash", "-c", "\n".join(script)], home)
            os.environ.update(json.loads(said.rstrip().rpartition("\n")[2]))
        except (Refused, ValueError) as error:
            raise HmwaveError(f"execution.setup does not work on this machine: {error}") from None
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)

"""Grid Engine, with job arrays."""

import getpass
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from hmwave.simulator.cluster.job_script import job_script
from hmwave.simulator.cluster.queue import Listed, Refused, Task, ask
from hmwave.simulator.execution_settings import ExecutionSettings

_OPTIONS = {"queue": "-q", "project": "-P", "account": "-A", "priority": "-p", "pe": "-pe"}
# qsub -V garbles exported functions, and a surrounding job's variables would leak into the tasks.
_NOT_PASSED = re.compile(r"BASH_FUNC_|SGE_TASK_|(JOB_ID|NSLOTS|NHOSTS|PE|PE_HOSTFILE)$")


class GridEngine:
    has_arrays = True

    def __init__(self, execution: ExecutionSettings, config_dir: Path) -> None:
        self._execution = execution
        self._config_dir = config_dir

    def submit(self, folder: Path, tasks: int, at_once: int | None) -> Iterator[int]:
        script, number = folder / "task.sh", "$((SGE_TASK_ID - 1))"
        script.write_text(job_script(self._execution, self._config_dir, folder, number, logs=True))
        command = ["qsub", "-V", "-S", "/bin/bash", "-r", "n", "-j", "y", "-o", os.devnull]
        for key, value in self._execution.resources.items():
            if key in _OPTIONS:
                command += [_OPTIONS[key], *(value or "").split()]
            else:
                command += ["-l", f"{key}={value}" if value else key]
        command += ["-N", folder.name, "-t", f"1-{tasks}", *(["-tc", str(at_once)] * bool(at_once))]
        self._ask(*command, str(script))
        yield from range(tasks)

    def alive(self, jobs: Collection[str]) -> dict[Task, Listed]:
        try:
            listing = self._ask("qstat", "-xml", "-g", "d", "-u", getpass.getuser())
            root = ElementTree.fromstring(listing)
        except ElementTree.ParseError as error:
            raise Refused(f"qstat's answer cannot be read: {error}") from None
        if root.tag != "job_info":
            raise Refused(f"qstat failed: {' '.join(''.join(root.itertext()).split())}")
        found, errors = {}, dict[str, str]()
        for row in root.iter("job_list"):
            job, each, task, state = (
                row.findtext(key, "") for key in ("JB_name", "JB_job_number", "tasks", "state")
            )
            if job in jobs and task.isdigit():
                if "E" in state and each not in errors:
                    errors[each] = f"{state}{self._error(each)}"
                held = f"{state}: it is held" if state == "hqw" else ""
                obstacle = errors[each] if "E" in state else held
                found[Task(job, int(task) - 1)] = Listed(f"{each}.{task}", obstacle)
        return found

    def cancel(self, ids: Sequence[str]) -> None:
        self._ask("qdel", *ids)

    def _error(self, job: str) -> str:
        with suppress(Refused):
            pattern = r"error reason +\d*: *(?:\S+ [\d:.]+ \[[\d:]+\]: )?(.*)"
            if found := re.search(pattern, self._ask("qstat", "-j", job)):
                return f": {found[1]}"
        return ""

    def _ask(self, *command: str) -> str:
        passed = {name: text for name, text in os.environ.items() if not _NOT_PASSED.match(name)}
        return ask(command, self._config_dir, environment=passed)

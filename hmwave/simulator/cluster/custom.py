"""Any other batch system, through three commands of the user's."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from hmwave.simulator.cluster.job_script import job_script
from hmwave.simulator.cluster.queue import Listed, Refused, Task, ask
from hmwave.simulator.execution_settings import ExecutionSettings, SchedulerCommands
from hmwave.simulator.inputs.placeholders import Template

_EMPTY_QUEUE = re.compile(r"No (unfinished |pending |running )?jobs? found")  # LSF: an error
_HELD = {"Eqw", "hqw", "PSUSP", "H"}  # states of Grid Engine, LSF and PBS


class Custom:
    """One job a task, since every system spells its arrays differently."""

    has_arrays = False

    def __init__(
        self, execution: ExecutionSettings, commands: SchedulerCommands, config_dir: Path
    ) -> None:
        self._execution = execution
        self._commands = commands
        self._config_dir = config_dir

    def submit(self, folder: Path, tasks: int, at_once: int | None) -> Iterator[int]:
        for number in range(tasks):
            script, name = folder / f"{number}.sh", Task(folder.name, number).name
            text = job_script(self._execution, self._config_dir, folder, str(number), logs=True)
            script.write_text(text)
            script.chmod(0o755)
            command = _filled(self._commands.submit, name=name, script=str(script))
            ask(command, self._config_dir, text)
            yield number

    def alive(self, jobs: Collection[str]) -> dict[Task, Listed]:
        try:
            listing = ask(self._commands.list, self._config_dir)
        except Refused as refusal:
            if _EMPTY_QUEUE.search(str(refusal)):
                return {}
            raise
        names, found = re.compile(rf"\b({'|'.join(jobs)})(\d{{3}})\b"), {}
        for line in listing.splitlines():
            if name := names.search(line):
                each, *rest = line.split()
                if each.endswith("*"):  # cut short by PBS, which also knows a job by its number
                    each = each.partition(".")[0]
                held = "".join(f"its state is {state}" for state in _HELD.intersection(rest))
                found[Task(name[1], int(name[2]))] = Listed(each, held)
        return found

    def cancel(self, ids: Sequence[str]) -> None:
        refusals = []
        for each in ids:
            try:
                ask(_filled(self._commands.cancel, id=each), self._config_dir)
            except Refused as refusal:  # it may just have ended
                refusals.append(refusal)
        if refusals:
            raise refusals[0]


def _filled(command: Sequence[str], **values: str) -> list[str]:
    return [Template(word).fill(values) for word in command]

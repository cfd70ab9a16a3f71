"""The config's `execution` section."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from hmwave.settings import Count, Duration, Section
from hmwave.simulator.simulator_settings import Command, Texts


def _one_line(text: str) -> str:
    if "\n" in text:
        raise ValueError("this must be a single line")
    return text


def _share(text: Any) -> Any:
    percentage = isinstance(text, str) and re.fullmatch(r"(\d+\.?\d*) *%", text)
    if isinstance(text, str) and text.isdigit() and int(text) > 1:
        raise ValueError(f"a share is at most 1; did you mean {text}%?")
    return float(percentage[1]) / 100 if percentage else text


Share = Annotated[
    float,
    Field(gt=0, le=1),
    BeforeValidator(_share),
    WithJsonSchema({"anyOf": [{"type": "number"}, {"type": "string", "pattern": "%$"}]}),
]


class SchedulerCommands(Section):
    """How to talk to PBS, LSF or any other batch system."""

    submit: Command
    """Queues {{script}}, also given on standard input, under the job name {{name}}."""
    list: Command
    """Prints a line for each queued or running job: its id first, and its name."""
    cancel: Command
    """Stops the job {{id}}."""

    @model_validator(mode="after")
    def _has_placeholders(self) -> Self:
        allowed = {"submit": {"name", "script"}, "list": set(), "cancel": {"id"}}
        for key, names in allowed.items():
            used = set(re.findall(r"\{\{\s*(.*?)\s*\}\}", " ".join(getattr(self, key))))
            for name in sorted(used - names):
                raise ValueError(f"'{key}' has the unknown placeholder {{{{{name}}}}}")
            for name in sorted(names - used - {"script"}):
                raise ValueError(f"'{key}' must use {{{{{name}}}}}")
        return self


class ExecutionSettings(Section):
    """Where the runs happen. Nothing here changes a run's result, so it may always be edited."""

    jobs: Count | None = None
    """Runs at a time. By default the usable cores, or as many as a scheduler allows."""
    scheduler: Literal["local", "slurm", "sge", "custom"] = "local"
    """`sge` is Grid Engine. `custom` uses the `commands` below."""
    commands: SchedulerCommands | None = None
    """The submit, list and cancel commands of a `custom` scheduler."""
    resources: dict[
        Annotated[str, Field(pattern=r"^[A-Za-z][\w-]+$")],
        Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_one_line)] | None,
    ] = Field(default={})
    """For each task: long options of sbatch, or Grid Engine's resources, such as h_rt."""
    setup: Texts = Field(default=[])
    """Shell lines that start each task, such as `module load netcdf`."""
    runs_per_task: Count = 1
    """Runs that one task makes in turn. Raised if a wave would need over 1,000 tasks."""
    resubmit: Annotated[int, Field(ge=0)] = 2
    """How often a run whose task was lost or pre-empted is submitted again, before hmwave stops."""
    deadline: Duration | None = None
    """Runs still unfinished this long after their first submission are stopped, and set aside."""
    grace: Duration = 60.0
    """How long results may take to appear after a task has left the queue."""
    wait_for: Share = 1.0
    """The share of a wave's runs that it is judged on, such as 75%. The rest join a later wave."""

    @property
    def clusters(self) -> str | None:
        return self.resources.get("clusters") or self.resources.get("cluster")

    @property
    def destination(self) -> str:
        """Jobs that were sent to one destination cannot be seen from another."""
        return self.scheduler + (f" ({self.clusters})" if self.clusters else "")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.scheduler == "custom" and self.commands is None:
            raise ValueError("'scheduler: custom' needs 'commands', with submit, list and cancel")
        if self.scheduler == "custom" and self.resources:
            raise ValueError(
                "'resources' are for slurm and sge; put them in the submit command instead"
            )
        for key in self.resources:
            if key.replace("_", "-") in ("array", "job-name", "output", "wait", "wrap"):
                raise ValueError(f"'{key}' cannot be among the resources: hmwave decides it")
        return self

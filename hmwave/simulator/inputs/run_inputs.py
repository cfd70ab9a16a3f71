"""Getting parameters in: the values of a run, and its files, commands and environment."""

import math
import os
import stat
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from hmwave.arrays import Value
from hmwave.errors import InputError
from hmwave.expressions import Expression
from hmwave.simulator.inputs.copies import Copies
from hmwave.simulator.inputs.placeholders import Placeholder, Template
from hmwave.simulator.inputs.programs import Programs
from hmwave.simulator.requests import Request
from hmwave.simulator.simulator_settings import SimulatorSettings

Values = Mapping[str, Value]


@dataclass(frozen=True)
class Run:
    """A request as the simulator will see it."""

    request: Request
    parameters: dict[str, Value]  # after rounding, and with the derived values
    written: dict[str, float]  # the parameters that rounding changed


class Inputs:
    def __init__(self, settings: SimulatorSettings, config_dir: Path) -> None:
        self.settings = settings
        self.config_dir = config_dir
        self.programs = Programs(settings, config_dir)
        self.constants: Values = {"config_dir": str(config_dir), "python": self.programs.python()}
        self.inherited = dict(os.environ)
        self.variables = {name: Template(text) for name, text in settings.environment.items()}
        self._derived = {name: Expression(text) for name, text in settings.derived.items()}
        self._templates = {name: self._read(source) for name, source in settings.templates.items()}
        self._steps = [
            [self.programs.locate(word, at == 0) or Template(word) for at, word in enumerate(step)]
            for step in settings.steps
        ]
        words = [word for step in self._steps for word in step if isinstance(word, Template)]
        self._rounding: dict[str, list[Placeholder]] = {}
        self._formats: set[Placeholder] = set()
        self.used = {name for each in self._derived.values() for name in each.names}
        for template in (*words, *self._templates.values(), *self.variables.values()):
            for each in template.placeholders:
                self.used.add(each.name)
                if each.format:
                    self._formats.add(replace(each, line=0))
                if each.is_numeric:
                    self._rounding.setdefault(each.name, []).append(each)
        # In a command or a variable a width only pads, but in a file it may be a fixed column.
        self._fields = {
            replace(each, line=0): f"{settings.templates[name]}:{each.line}"
            for name, template in self._templates.items()
            for each in reversed(template.placeholders)
            if each.width
        }

    @property
    def has_formats(self) -> bool:
        return bool(self._formats)

    def overflows(self, run: Run) -> dict[Placeholder, str]:
        """The template fields that are too narrow for this run, each with a message."""
        values = self.values(run)
        texts = {each: each.write(values[each.name]) for each in self._fields}
        return {
            each: f"{self._fields[each]}: {each} has {each.width} columns, but {text} takes "
            f"{len(text)}, which would shift the rest of the line"
            for each, text in texts.items()
            if len(text) > each.width
        }

    def _read(self, source: str) -> Template:
        try:
            return Template.read(self.programs.source(source))
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read the template {source}: {error}") from None

    def resolve(self, request: Request) -> Run:
        """Raises ValueError if a value cannot be derived or written."""
        given = request.parameters
        if not (self._formats or self._derived):
            return Run(request, given, {})
        values = {name: self._rounded(name, value) for name, value in given.items()}
        written = {name: float(value) for name, value in values.items() if value != given[name]}
        for name, expression in self._derived.items():
            values[name] = self._rounded(name, _derive(name, expression, values))
        for each in self._formats:
            if each.name in values:
                each.write(values[each.name])
        return Run(request, values, written)

    def _rounded(self, name: str, value: Value) -> Value:
        """The coarsest format decides, so that the simulator sees one value everywhere."""
        if name not in self._rounding or isinstance(value, str | bool):
            return value
        seen = [float(each.write(value)) for each in self._rounding[name]]
        return type(value)(max(seen, key=lambda number: abs(number - value)))

    def values(self, run: Run) -> Values:
        """What each placeholder stands for."""
        request = run.request
        return {**self.constants, "seed": request.seed, "run_id": request.run_id, **run.parameters}

    def commands(self, values: Values) -> list[list[str]]:
        return [
            [word if isinstance(word, str) else word.fill(values) for word in step]
            for step in self._steps
        ]

    def environment(self, values: Values) -> dict[str, str]:
        return {name: template.fill(values) for name, template in self.variables.items()}

    def furnish(self, folder: Path, values: Values) -> Copies:
        """Put the templates, links and copies in a run's folder."""
        settings, copies = self.settings, Copies(folder)
        for name, source in settings.copies.items():
            copies.add(self._existing(source), _place(folder, name))
        for name, template in self._templates.items():
            target = _place(folder, name)
            target.write_bytes(template.fill(values).encode("utf-8", "surrogateescape"))
            if os.access(self.programs.source(settings.templates[name]), os.X_OK):
                target.chmod(target.stat().st_mode | stat.S_IXUSR)
        for name, source in settings.links.items():  # last, so that nothing is written through one
            _place(folder, name).symlink_to(self._existing(source))
        return copies

    def _existing(self, source: str) -> Path:
        path = self.programs.source(source)
        if not path.exists():
            raise InputError(f"the simulator's input {path} does not exist")
        return path


def _derive(name: str, expression: Expression, values: Values) -> Value:
    try:
        value = expression.evaluate(values)
    except (ArithmeticError, TypeError, ValueError) as error:
        raise ValueError(f"cannot derive '{name}': {error}") from None
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"the derived value '{name}' is {value}")
    return value


def _place(folder: Path, name: str) -> Path:
    if "/" in name:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    return folder / name

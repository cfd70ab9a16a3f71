"""Checks of the `simulator` section against the disk and the parameters' names."""

import glob
import os
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from hmwave.errors import suggestion
from hmwave.expressions import Expression
from hmwave.simulator.inputs.placeholders import Template
from hmwave.simulator.inputs.programs import Programs
from hmwave.simulator.simulator_settings import SimulatorSettings

_Key = tuple[str | int, ...]
Problem = tuple[_Key, str]  # a key path inside the section, and what is wrong
_MOST_PER_TEMPLATE = 20


def find_problems(
    settings: SimulatorSettings,
    parameters: Collection[str],
    config_dir: Path,
    has_setup: bool = False,
) -> Iterator[Problem]:
    """With `has_setup`, a task's set-up lines may yet put the program on PATH."""
    programs = Programs(settings, config_dir.absolute())
    yield from _derived(settings, parameters)
    yield from _placeholders(settings, [*parameters, *settings.derived], programs)
    yield from _files(settings, programs)
    yield from _programs(settings, programs, has_setup)


def _steps(settings: SimulatorSettings) -> Iterator[tuple[_Key, list[str]]]:
    for at, step in enumerate(settings.steps):
        yield (("command",) if settings.command else ("commands", at)), step


def _derived(settings: SimulatorSettings, parameters: Collection[str]) -> Iterator[Problem]:
    known = list(parameters)
    for name, text in settings.derived.items():
        key = ("derived", name)
        if name in (*known, "seed", "run_id", "config_dir", "python", "design", "results"):
            yield key, f"the name '{name}' is already taken"
        try:
            for unknown in sorted(set(Expression(text).names) - set(known)):
                yield key, f"unknown name '{unknown}'; {suggestion(unknown, known)}"
        except ValueError as error:
            yield key, str(error)
        known.append(name)


def _placeholders(
    settings: SimulatorSettings, names: list[str], programs: Programs
) -> Iterator[Problem]:
    per_run = [*names, "seed", "run_id"]
    known = [*(["design", "results"] if settings.batch else per_run), "config_dir", "python"]

    def faults(template: Template) -> Iterator[tuple[int, str]]:
        for each in template.placeholders:
            shown = f"{{{{{each.name}}}}}"
            if each.name in per_run and each.name not in known:
                yield each.line, f"{shown} has no single value in a batch; it is in {{{{design}}}}"
            elif each.name in ("design", "results") and each.name not in known:
                yield each.line, f"{shown} needs 'batch', the number of runs that one call serves"
            elif each.name not in known:
                yield each.line, f"unknown placeholder {shown}; {suggestion(each.name, known)}"
            elif not each.has_valid_format:
                hint = "write one such as .3f, 12.5e, d or fortran"
                yield each.line, f"{shown} has the unknown format '{each.format}'; {hint}"

    texts = [(key, word) for key, step in _steps(settings) for word in step]
    texts += [(("environment", name), text) for name, text in settings.environment.items()]
    for key, text in texts:
        yield from ((key, fault) for _, fault in faults(Template(text)))
    for name, source in settings.templates.items():
        key = ("templates", name)
        try:
            template = Template.read(programs.source(source))
        except (OSError, ValueError) as error:
            yield key, f"cannot read {source}: {getattr(error, 'strerror', error)}"
            continue
        for _, (line, fault) in zip(range(_MOST_PER_TEMPLATE), faults(template), strict=False):
            yield key, f"{source}:{line}: {fault}"


def _files(settings: SimulatorSettings, programs: Programs) -> Iterator[Problem]:
    placed = settings.placed
    for key, files in (("links", settings.links), ("copies", settings.copies)):
        for name, source in files.items():
            if not os.path.exists(programs.source(source)):
                yield (key, name), f"{source} does not exist (paths are relative to the config)"
            if placed.count(name) > 1:
                yield (key, name), f"two files would be called '{name}' in the run's folder"
    for link in settings.links:
        for name in placed:
            if PurePosixPath(link) in PurePosixPath(name).parents:
                yield ("links", link), f"'{name}' would be written through this link; use 'copies'"
    for at, pattern in enumerate(settings.watch):
        if not glob.glob(os.path.expanduser(pattern), root_dir=programs.source(""), recursive=True):
            yield ("watch", at), f"no file matches {pattern} (paths are relative to the config)"


def _programs(
    settings: SimulatorSettings, programs: Programs, has_setup: bool
) -> Iterator[Problem]:
    python = programs.python()
    if not programs.on_path(python) and ("/" in python or not has_setup):
        yield ("python",), f"cannot find the interpreter {settings.python}"
    if (file := programs.function_file()) and not os.path.isfile(file):
        yield ("function",), f"{file} does not exist (paths are relative to the config)"
    for number, (key, step) in enumerate(_steps(settings)):
        program = programs.named_file(step[0], is_program=True)
        may_appear = number > 0 if "/" in step[0] else has_setup  # built by a step, or loaded
        if program and os.path.isfile(program):
            if not os.access(program, os.X_OK):
                yield key, f"{step[0]} is not executable; run: chmod +x {program}"
        elif program and not may_appear and not programs.locate(step[0], is_program=True):
            where = f"at {program}" if "/" in step[0] else "on PATH or beside the config"
            yield key, f"cannot find the program {step[0]} {where}"
        if number == 0 and len(step) > 1 and not step[1].startswith("-"):
            script = programs.named_file(step[1], is_program=False)
            if script and not os.path.isfile(script):
                yield key, f"cannot find the script {step[1]} (paths are relative to the config)"

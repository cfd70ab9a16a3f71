"""From a YAML file to a `Config`, or to all of its errors at once."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import numpy as np
from pydantic import BaseModel, ValidationError

from hmwave.config.document import Document, Key, Problem
from hmwave.config.observations import expand_outputs
from hmwave.config.schema import FIELD, Config, FieldOutput
from hmwave.errors import suggestion
from hmwave.expressions import Expression
from hmwave.simulator.inputs.config_problems import find_problems
from hmwave.simulator.results.foreign_files import shared_outputs
from hmwave.simulator.simulator_settings import SimulatorSettings

# Columns of hmwave's own tables, and placeholders.
RESERVED = {"run_id", "wave", "seed", "status"}
RESERVED_FOR_PARAMETERS = RESERVED | {
    "config_dir",
    "nroy",
    "implausibility",
    "probability",
    "ruled_out_by",
}
# What users of other tools type, which spelling alone would not suggest.
SYNONYMS = {
    "sigma": "sd", "std": "sd", "stdev": "sd", "error": "sd", "value": "observed",
    "val": "observed", "target": "observed", "targets": "outputs", "inputs": "parameters",
    "priors": "parameters", "cutoff": "implausibility", "mu": "mean", "low": "min", "high": "max",
}  # fmt: skip
EXPECTED = {
    "float": "a number", "finite": "a finite number", "int": "a whole number",
    "bool": "true or false", "string": "text", "list": "a list", "tuple": "a list",
    "dict": "`key: value` pairs", "model": "`key: value` pairs",
}  # fmt: skip


def load_config(path: Path, check_files: bool = True) -> tuple[Config, str]:
    """The config and its text."""
    document = Document.load(path)
    data, problems, declared_by = document.data, document.problems, {}
    if isinstance(data.get("outputs"), dict):
        expanded, faults = expand_outputs(data["outputs"], path.parent)
        problems += [(("outputs", key), fault) for key, fault in faults.items()]
        data["outputs"] = {name: entry for name, (_, entry) in expanded.items()}
        declared_by = {name: key for name, (key, _) in expanded.items() if key != name}
    problems += _across_sections(data, path.parent if check_files else None)
    try:
        config = Config.model_validate(data)
    except ValidationError as error:
        problems += [_reworded(detail, data) for detail in error.errors()]
    else:
        problems += [] if problems else _of_the_whole(config)
    for name, key in declared_by.items():
        document.lines.setdefault(("outputs", name), document.lines["outputs", key])
    document.fail_on(problems)
    return config, document.text


def _across_sections(data: dict[str, Any], folder: Path | None) -> Iterator[Problem]:
    """Checks on names, made on the raw data so that they are reported beside other errors."""
    sections = {key: value for key, value in data.items() if isinstance(value, dict)}
    parameters, outputs = sections.get("parameters", {}), sections.get("outputs", {})
    for section, reserved in (("parameters", RESERVED_FOR_PARAMETERS), ("outputs", RESERVED)):
        for name in parameters if section == "parameters" else outputs:
            if name in reserved:
                yield (section, name), "hmwave's own tables use this name; choose another"
            elif not name or name != name.strip() or not name.isprintable():
                yield (section, name), "a name is one line of text, with no space at either end"
    for name in outputs.keys() & parameters.keys():
        yield ("outputs", name), "a parameter has this name too"
    for name in outputs:
        for clash in {f"{name}_mean", f"{name}_sd"} & parameters.keys():
            yield ("parameters", clash), f"`predict` uses this name for the output '{name}'"
    constraints = data.get("constraints") or []
    for index, text in enumerate(constraints if isinstance(constraints, list) else [constraints]):
        try:
            unknown = Expression(str(text)).names - parameters.keys()
        except ValueError:
            continue  # the schema reports it
        for name in sorted(unknown):
            yield ("constraints", index), f"no parameter '{name}'; {suggestion(name, parameters)}"
    if folder is not None and data.get("simulator"):
        try:
            simulator = SimulatorSettings.model_validate(data["simulator"])
        except ValidationError:
            return
        execution = sections.get("execution", {})
        has_setup = bool(execution.get("setup")) and execution.get("scheduler", "local") != "local"
        for key, message in find_problems(simulator, list(parameters), folder, has_setup):
            yield ("simulator", *key), message


def _of_the_whole(config: Config) -> Iterator[Problem]:
    space = config.space
    if not space.size:
        yield ("parameters",), "every parameter is fixed; at least one must vary"
        return
    if config.simulator:
        shared = shared_outputs(config.simulator, config.outputs)
        yield from ((("outputs", name), reason) for name, reason in shared)
    matched = int(config.targets(1).matched.sum())
    if config.thresholds.rank > max(matched, 1):
        yield ("thresholds", "rank"), f"only {matched} outputs have a target"
    replicates = config.replicates if config.simulator else None
    yield from config.criterion.problems(config.columns, matched, replicates)
    if (kind := config.criterion.kind) not in ("implausibility", "probability"):
        # A joint cut could rule out what a discrepancy of unknown correlation allows.
        for name in (field.name for field in config.fields if field.learned):
            message = f"`learn` needs a criterion that judges cells one by one, not {kind}"
            yield ("outputs", name, "discrepancy"), message
    columns = space.columns(space.from_unit(np.full((2, space.size), 0.5)))
    for index, constraint in enumerate(space.constraints):
        try:
            if np.asarray(constraint.evaluate(columns)).dtype != bool:
                yield ("constraints", index), "expected a comparison, such as a < 2 * b"
        except (TypeError, ValueError) as error:
            yield ("constraints", index), str(error)


def _reworded(error: Any, data: Any) -> Problem:
    """A pydantic error in the config's own terms."""
    location, kind, given = error["loc"], error["type"], error["input"]
    key = _existing(location, data)
    if kind == "extra_forbidden":
        name, known = location[-1], _keys_at(location[:-1])
        if given is None and re.fullmatch(r"[\d.%]+|[^(\[]*[)\]].*", name):
            return key, "a comma ends a value inside {...}; use a decimal point, or quote the text"
        hint = SYNONYMS[name] if SYNONYMS.get(name) in known else name
        return key, f"unknown key '{name}'; {suggestion(hint, known)}"
    if kind == "missing":
        item = isinstance(location[-1], int)
        return key, "too few values in the list" if item else f"'{location[-1]}' is missing"
    if kind == "value_error":
        return key, str(error["ctx"]["error"])
    if kind == "literal_error" and isinstance(given, str):
        options = re.findall(r"'([^']*)'", error["ctx"]["expected"])
        return key, f"unknown value '{given}'; {suggestion(given, options)}"
    shown = "nothing" if given is None else f"'{given}'" if isinstance(given, str) else ""
    expected = EXPECTED.get(kind.split("_")[0])
    message = f"expected {expected}" if expected else error["msg"].replace("Input should", "must")
    message = re.sub(r"^(Dictionary|List|Tuple) should| after validation", "", message).strip()
    message = f"must {message}" if message.startswith("have") else message
    return key, f"{message}, not {shown}" if shown else message


def _existing(location: Key, data: Any) -> Key:
    """The parts of an error's location that the user wrote: short forms and unions add others."""
    key: list[str | int] = []
    for part in location:
        members = dict(enumerate(data)) if isinstance(data, list) else data
        if isinstance(members, dict) and part in members:
            key.append(part)
            data = members[part]
    return tuple(key)


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models(argument)


def _keys_at(location: Key) -> list[str]:
    """The keys that the section at `location` takes."""
    model: type[BaseModel] = Config
    user_named = False  # the next part is a key of a dict, such as an output's name
    for part in location:
        field = None if user_named else model.model_fields.get(str(part))
        user_named = field is not None and "dict[" in str(field.annotation)
        if field is not None:
            model = next(_models(field.annotation), model)
        model = FieldOutput if part == FIELD else model
    return [field.alias or name for name, field in model.model_fields.items()]

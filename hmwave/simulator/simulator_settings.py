"""The config's `simulator` section."""

import re
import shlex
from pathlib import PurePosixPath
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from hmwave.settings import Count, Duration, OneOrMore, Section

_OWN_FILES = ("parameters.json", "stdout", "stderr")
# Keys that do not change what a finished run gave.
HARMLESS_TO_RUNS = {"timeout", "replicates", "keep", "discard", "batch", "watch", "unwatched"}
_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
_TEXT_MAP = {"type": "object", "additionalProperties": _TEXT}


def _words(command: Any) -> Any:
    if not isinstance(command, str):
        return command
    unquoted = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|\{\{[^{}]*\}\}""", "_", command.strip())
    if operator := re.search(r"[|<>;`\n]|&&|\$[({A-Za-z]", unquoted):
        raise ValueError(
            f"{operator[0]!r} needs a shell, and none is run; use the keys 'commands' and "
            "'stdin', or write: sh -c '...'"
        )
    # A placeholder stays in one word, whatever spaces it holds.
    guarded = re.sub(r"\{\{[^{}]*\}\}", lambda found: found[0].replace(" ", "\0"), command)
    try:
        return [word.replace("\0", " ") for word in shlex.split(guarded)]
    except ValueError as error:
        raise ValueError(f"cannot split the command: {str(error).lower()}") from None


def _by_name(files: Any) -> Any:
    """A list of sources means each under its own name, as with `ln -s SOURCE .`."""
    files = [files] if isinstance(files, str) else files
    if not isinstance(files, list) or not all(isinstance(source, str) for source in files):
        return files
    named = {PurePosixPath(source).name: source for source in files}
    if len(named) < len(files):
        raise ValueError("two of these files have the same name; write {name: source, ...}")
    return named


def _inside(files: dict[str, str]) -> dict[str, str]:
    for name in files:
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or not path.parts:
            raise ValueError(f"'{name}' is not a name inside the run's folder")
        if str(path) in _OWN_FILES:
            raise ValueError(f"hmwave writes '{name}' itself; choose another name")
    return files


def _regex(pattern: str) -> str:
    try:
        re.compile(pattern.encode())  # logs are searched as bytes
    except re.error as error:
        raise ValueError(f"'{pattern}' is not a regular expression: {error}") from None
    return pattern


def _function(text: str) -> str:
    if not re.fullmatch(r".+:[^\W\d][\w.]*", text):
        raise ValueError(f"'{text}' should be FILE.py:FUNCTION or MODULE:FUNCTION")
    return text


def _kept(value: Any) -> Any:
    if isinstance(value, str):
        return {"all": ["*"], "failed": [], "none": []}.get(value, [value])
    return value


Command = Annotated[
    list[str],
    Field(min_length=1),
    BeforeValidator(_words),
    WithJsonSchema({"anyOf": [_TEXT, _TEXTS]}),
]
Files = Annotated[
    dict[str, str],
    BeforeValidator(_by_name),
    AfterValidator(_inside),
    WithJsonSchema({"anyOf": [_TEXT, _TEXTS, _TEXT_MAP]}),
]
Texts = Annotated[list[str], OneOrMore, WithJsonSchema({"anyOf": [_TEXT, _TEXTS]})]
Variable = Annotated[str, Field(pattern=r"^[^=\s]+$")]


class Pattern(Section):
    """A regular expression that judges a run. Plain text stands for `{pattern: TEXT}`."""

    pattern: Annotated[str, AfterValidator(_regex)]
    """Searched for anywhere; ^ and $ match at each line."""
    file: str | None = None
    """A file in the run's folder. By default, standard output and standard error."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return {"pattern": value} if isinstance(value, str) else value


class SimulatorSettings(Section):
    """How to run the simulator once."""

    command: Command | None = None
    """A list of words, or a string split as a shell would. No shell is run."""
    commands: list[Command] = Field(default=[])
    """Several commands, run in turn until one fails."""
    function: Annotated[str, AfterValidator(_function)] | None = None
    """FILE.py:FUNCTION or MODULE:FUNCTION, called with the parameters as keywords."""
    python: str | None = None
    """The interpreter for `function` and {{python}}. By default, hmwave's own."""
    stdin: str | None = None
    """A file in the run's folder that each command reads as standard input."""
    templates: Files = Field(default={})
    """Name in the run's folder: a source whose placeholders are filled in."""
    links: Files = Field(default={})
    """Files or folders linked into the run's folder."""
    copies: Files = Field(default={})
    """Files or folders copied into the run's folder, for inputs that the program edits."""
    derived: dict[str, str] = Field(default={})
    """Name: arithmetic on the parameters and earlier derived values. Each is a placeholder."""
    environment: dict[Variable, str] = Field(default={})
    """Environment variables, which may hold placeholders."""
    timeout: Duration | None = None
    """The longest that a run, or one batch call, may take."""
    replicates: Count = 1
    """Runs of each design point, with different seeds."""
    batch: Count | None = None
    """One call serves up to this many runs, through {{design}} and {{results}}."""
    require: Annotated[list[Pattern], OneOrMore] = Field(default=[])
    """A run fails unless each of these patterns is found."""
    forbid: Annotated[list[Pattern], OneOrMore] = Field(default=[])
    """A run fails if any of these patterns is found."""
    watch: Texts = Field(default=[])
    """More files, folders or glob patterns whose change makes this a different simulator."""
    unwatched: Texts = Field(default=[])
    """Glob patterns of files whose change does not, such as a log that all runs write to."""
    keep: Annotated[Texts, BeforeValidator(_kept)] = Field(default=["*"])
    """What stays of a good run's folder: all, none, or glob patterns. Failed runs stay whole."""
    discard: Texts = Field(default=[])
    """Glob patterns removed from a good run's folder, even if `keep` matches them."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(map(bool, (self.command, self.commands, self.function))) != 1:
            raise ValueError("give exactly one of 'command', 'commands' and 'function'")
        for key in ("batch", "stdin"):
            if self.function and getattr(self, key):
                raise ValueError(f"'{key}' goes with a command, not with 'function'")
        if self.batch and (taken := {"design.csv", "results.csv"}.intersection(self.placed)):
            raise ValueError(f"a batch has its own '{taken.pop()}'; choose another name")
        return self

    @property
    def steps(self) -> list[list[str]]:
        """The commands of one run, in order."""
        return [self.command] if self.command else self.commands

    @property
    def placed(self) -> list[str]:
        """The names that the config puts in each run's folder."""
        return [*self.templates, *self.links, *self.copies]

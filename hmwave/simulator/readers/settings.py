"""The keys of an output that say where its value comes from and which values to believe."""

import re
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from hmwave.settings import OneOrMore, Section
from hmwave.simulator.readers.axes import Coordinate
from hmwave.simulator.readers.functions import formula

Format = Literal["table", "json", "netcdf", "hdf5", "text"]
_SUFFIXES: dict[str, Format] = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".dat"], "table"),
    **dict.fromkeys([".nc", ".nc4", ".cdf"], "netcdf"),
    **dict.fromkeys([".h5", ".hdf5", ".he5"], "hdf5"),
    ".json": "json",
}


def _formula(text: str) -> str:
    return formula(text).text


def _regex(text: str) -> str:
    try:
        groups = re.compile(text).groups
    except re.error as error:
        raise ValueError(f"'{text}' is not a regular expression: {error}") from None
    if not groups:
        raise ValueError(f"'{text}' needs brackets round the number, as in: Total +(\\S+)")
    return text


def _inside(file: str) -> str:
    if PurePath(file).is_absolute() or ".." in PurePath(file).parts:
        raise ValueError(f"'{file}' is outside the run's folder, so runs would share it")
    return file


Formula = Annotated[str, AfterValidator(_formula)]
Text = Annotated[str, Field(min_length=1)]


class Read(Section):
    """Where an output is: a source of named columns, the rows to keep, and a formula of them."""

    file: Annotated[Text, AfterValidator(_inside)] | None = None
    """A file in the run's folder; `*` matches any part of a name. By default, what the function
    returned, or else standard output."""
    format: Format | None = None
    """By default the file's suffix decides, and an unknown suffix means text."""
    after: Text | None = None
    """Read only what follows the first line that contains this text."""
    until: Text | None = None
    """Stop at the next line that contains this text."""
    pattern: Annotated[str, AfterValidator(_regex)] | None = None
    """A regular expression. Each match is a row, its first group is the column `match`, and named
    groups are columns too."""
    columns: list[Text] | None = None
    """Names for the columns of a table that has no header."""
    where: Formula | None = None
    """The rows to keep, such as `date(time) == 2015-07-20`."""
    value: Formula | None = None
    """A formula of the columns, such as `100 * mean(depth)`. By default the output's own name."""
    let: dict[str, "Read"] = Field(default_factory=dict)
    """Other reads, whose results the formulas can use by name. They share this one's source unless
    they name a file."""

    @model_validator(mode="before")
    @classmethod
    def _lone_formula(cls, data: Any) -> Any:
        if isinstance(data, str) and PurePath(data).suffix.lower() in {*_SUFFIXES, ".txt"}:
            raise ValueError(f"to read a file, write: {{file: {data}}}")
        return {"value": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _keys_suit_the_format(self) -> Self:
        if self.pattern and self.kind != "text":
            raise ValueError(f"'pattern' reads text, not the format '{self.kind}'")
        if self.columns and self.kind != "table":
            raise ValueError(f"'columns' is for tables, not the format '{self.kind}'")
        if self.kind in ("netcdf", "hdf5") and (self.after or self.until or not self.file):
            raise ValueError(f"the format '{self.kind}' needs a 'file', and no 'after' or 'until'")
        return self

    @property
    def kind(self) -> Format:
        """The format, given or implied."""
        if self.format or self.pattern or self.columns:
            return self.format or ("text" if self.pattern else "table")
        return _SUFFIXES.get(PurePath(self.file or "").suffix.lower(), "text")

    @property
    def origin(self) -> tuple[Any, ...]:
        """Equal for reads that share a source, and all None for the default one."""
        columns = self.columns and tuple(self.columns)
        return self.file, self.format, self.after, self.until, self.pattern, columns


def _ordered(limits: tuple[float | None, float | None]) -> tuple[float | None, float | None]:
    low, high = limits
    if low is not None and high is not None and low > high:
        raise ValueError(f"the lower limit {low:g} is above the upper limit {high:g}")
    return limits


class Reading(Section):
    """How one output is taken from a run."""

    read: Read | None = None
    """Where the value is. By default it has the output's name, in what the function or batch
    returned, or else in a `name = value` line of standard output."""
    valid: Annotated[tuple[float | None, float | None], AfterValidator(_ordered)] | None = None
    """[low, high]: a value outside counts as missing. null leaves a side open."""
    missing: Annotated[list[float], OneOrMore] = Field(default_factory=list)
    """Codes that stand for no value, such as -999."""
    coordinates: dict[str, Coordinate] = Field(default_factory=dict)
    """Makes the output a series or a field: the axes of its grid, the last varying fastest."""

    def source(self, name: str) -> str:
        """A few words on where the output `name` comes from."""
        read = self.read or Read()
        words = [read.value or (f"/{read.pattern}/" if read.pattern else name)]
        words.append(f"in {read.file or 'the simulator output'}")
        if read.after:
            words.append(f"after '{read.after}'")
        if read.where:
            words.append(f"where {read.where}")
        return " ".join(words)

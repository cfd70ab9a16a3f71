"""The keys of an output that say where its value comes from and which values to believe."""

import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from hmwave.errors import suggestion
from hmwave.settings import Count, OneOrMore, Section
from hmwave.simulator.readers.axes import Coordinate, Label, Step, lone_place
from hmwave.simulator.readers.functions import formula
from hmwave.simulator.readers.lines import is_measured
from hmwave.simulator.readers.times.values import zone_named

Format = Literal["table", "json", "netcdf", "hdf5", "text"]
Method = Literal["exact", "nearest", "linear", "mean", "sum"]
_SUFFIXES: dict[str, Format] = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".dat", ".xvg", ".rdb", ".xlsx", ".xlsm"], "table"),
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


def _zone(name: str) -> str:
    zone_named(name)
    return name


Formula = Annotated[str, AfterValidator(_formula)]
Text = Annotated[str, Field(min_length=1)]


class Origin(Section):
    """A source of named columns: a file, or a part of one."""

    file: Text | None = None
    """A file in the run's folder; `*` matches any part of a name. By default, what the function
    returned, or else standard output."""
    format: Format | None = None
    """By default the file's suffix decides, and an unknown suffix means text."""
    sheet: Text | None = None
    """Of a workbook. By default, the one that has the columns."""
    after: Text | None = None
    """Read only what follows the line that contains this text."""
    until: Text | None = None
    """Stop at the next line that contains this text."""
    block: Literal["first", "last", "all"] | Count | None = None
    """Which to read, if `after`, `file` or a table's header is found several times."""
    skip: Annotated[list[Text], OneOrMore] | None = None
    """Pass over the lines of a table that contain any of these texts."""
    pattern: Annotated[str, AfterValidator(_regex)] | None = None
    """A regular expression. Each match is a row, its first group is the column `match`, and named
    groups are columns too."""
    columns: list[Text] | None = None
    """Names for the columns of a table, in place of any header."""
    widths: list[Count] | None = None
    """The characters in each column of a table, if nothing else divides them."""

    @model_validator(mode="after")
    def _keys_suit_the_format(self) -> Self:
        if self.pattern and self.kind != "text":
            raise ValueError(f"'pattern' reads text, not the format '{self.kind}'")
        for key in ("columns", "widths", "skip", "sheet"):
            if getattr(self, key) and self.kind != "table":
                raise ValueError(f"'{key}' is for tables, not the format '{self.kind}'")
        if self.columns and self.widths and len(self.columns) != len(self.widths):
            raise ValueError("'columns' and 'widths' differ in length")
        if self.kind in ("netcdf", "hdf5") and (self.after or self.until or not self.file):
            raise ValueError(f"the format '{self.kind}' needs a 'file', and no 'after' or 'until'")
        return self

    @property
    def kind(self) -> Format:
        """The format, given or implied."""
        if self.format or self.pattern or self.columns or self.widths or self.skip or self.sheet:
            return self.format or ("text" if self.pattern else "table")
        return _SUFFIXES.get(PurePath(self.file or "").suffix.lower(), "text")

    @property
    def origin(self) -> tuple[Any, ...]:
        """Equal for reads that share a source, and all None for the default one."""
        keys = (getattr(self, key) for key in _ORIGIN)
        return tuple(tuple(key) if isinstance(key, list) else key for key in keys)


_ORIGIN = tuple(Origin.__annotations__)


class Read(Origin):
    """Where an output is: a source of named columns, the rows to keep, and a formula of them."""

    where: Formula | None = None
    """The rows to keep, such as `date(time) == 2015-07-20`."""
    value: Formula | None = None
    """A formula of the columns, such as `100 * mean(depth)`. By default the output's own name."""
    let: dict[str, "Read"] = Field(default_factory=dict)
    """Other reads, whose results the formulas can use by name. They share this one's source unless
    they name a file."""
    at: dict[str, Label] = Field(default_factory=dict)
    """For one value, where it was observed: {time: 2015-07-20 14:30, depth: 2}."""
    axes: dict[str, Text] = Field(default_factory=dict)
    """The column, or a formula, for each axis that the source calls something else."""
    align: Method | dict[str, Method] | None = None
    """How the rows meet the observations' places. One word is for time, or else for the only axis
    of numbers."""
    span: Step | None = None
    """For `mean` and `sum`, the length of an observation's period."""
    stamp: Literal["start", "middle", "end"] = "start"
    """For `mean` and `sum`, where in its period an observation's time is."""
    zone: Annotated[str, AfterValidator(_zone)] | None = None
    """The zone of the times that name none, such as -06:00 or Europe/Paris."""

    @model_validator(mode="before")
    @classmethod
    def _lone_formula(cls, data: Any) -> Any:
        if isinstance(data, str) and PurePath(data).suffix.lower() in {*_SUFFIXES, ".txt"}:
            raise ValueError(f"to read a file, write: {{file: {data}}}")
        word = data.get("align") if isinstance(data, dict) else None
        if isinstance(word, str) and word not in get_args(Method):
            raise ValueError(f"unknown align '{word}'; {suggestion(word, get_args(Method))}")
        return {"value": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if (path := PurePath(self.file or "")).is_absolute() or ".." in path.parts:
            raise ValueError(f"'{self.file}' is outside the run's folder, so runs would share it")
        methods = self.align.values() if isinstance(self.align, dict) else [self.align]
        if (self.span or self.stamp != "start") and not {"mean", "sum"} & set(methods):
            raise ValueError("'span' and 'stamp' go with align: mean, or align: sum")
        for inner in self.let.values():
            inner.check_axes({})
        return self

    @property
    def point(self) -> dict[str, Coordinate]:
        """`at`, as a grid of one cell."""
        return {name: lone_place(label) for name, label in self.at.items()}

    def methods(self, axes: Mapping[str, Coordinate]) -> Mapping[str, Method]:
        if not isinstance(self.align, str):
            return self.align or {}
        ordered = [name for name, axis in axes.items() if axis.times]
        ordered = ordered or [name for name, axis in axes.items() if is_measured(name, axis)]
        ordered = ordered or list(axes)
        if len(ordered) != 1 and self.align != "exact":
            raise ValueError(f"say which axis is meant: align: {{{list(axes)[-1]}: {self.align}}}")
        return dict.fromkeys(axes if self.align == "exact" else ordered, self.align)

    def check_axes(self, coordinates: Mapping[str, Coordinate]) -> None:
        if coordinates and self.at:
            raise ValueError("'at' is for one value; give a field an axis with that one place")
        axes = coordinates or self.point
        if not axes and (self.align or self.axes or self.zone):
            raise ValueError("'align', 'axes' and 'zone' need 'at', or the output's 'coordinates'")
        methods = self.methods(axes)
        for name in sorted({*self.axes, *methods} - axes.keys()):
            raise ValueError(f"no axis '{name}'; {suggestion(name, axes)}")
        for name, method in methods.items():
            if method != "exact":
                if not axes[name].times and not is_measured(name, axes[name]):
                    raise ValueError(f"'{name}' has labels, which only match exactly")
                if method in ("mean", "sum"):
                    axes[name].period_length(self.span)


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

    @model_validator(mode="after")
    def _reader_suits_the_axes(self) -> Self:
        if self.read:
            self.read.check_axes(self.coordinates)
        return self

    def source(self, name: str) -> str:
        """A few words on where the output `name` comes from."""
        read = self.read or Read()
        words = [read.value or (f"/{read.pattern}/" if read.pattern else name)]
        words.append(f"in {read.file or 'the simulator output'}")
        if read.after:
            words.append(f"after '{read.after}'")
        if read.where:
            words.append(f"where {read.where}")
        if read.at:
            words.append("at " + ", ".join(f"{axis} {place}" for axis, place in read.at.items()))
        return " ".join(words)

"""One entry of `outputs` that declares a target for each row of an observation file."""

import math
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from hmwave.config.field_files import is_field, with_files
from hmwave.config.measurements import (
    LIMIT,
    Measured,
    code_hint,
    codes_of,
    combined,
    grouping,
    undeclared_code,
)
from hmwave.config.outputs import absolute
from hmwave.config.sheets import File, observed_files, settings_of
from hmwave.errors import InputError, suggestion
from hmwave.settings import OneOrMore
from hmwave.simulator.readers import formula
from hmwave.simulator.readers.rows import Rows
from hmwave.simulator.readers.sources.variables import Variable
from hmwave.simulator.readers.times import stamps
from hmwave.tables import Table, to_number
from hmwave.tables.cells import is_figure

MAX_TARGETS = 100_000
_PLACEHOLDER = re.compile(r"\{\{\s*([^{}]+?)\s*\}\}")
_ISO_DAY = re.compile(r"\d{4}-\d\d?-\d\d?")
_NUMBERS = {"observed", "sd", "discrepancy", "missing"}
_TEXTS = {
    "file",
    "after",
    "until",
    "pattern",
    "sheet",
    "skip",
}  # the keys of `read` that are not formulas
_LIMITS = {"range", "valid"}  # numbers too, but an empty cell leaves that side open


class Observations(File):
    """A table with a row for each target, which fills the entry's {{column}} placeholders."""

    dates: dict[str, str] = Field(default={})
    """Columns to rewrite as 2015-07-20 or 2015-07-20 14:30, by their forms: `day: "%d/%m/%Y"`."""
    match: dict[str, str] = Field(default={})
    """Keeps the rows whose cell has this shape, and names its parts: `name: T{{depth}}_{{day}}`."""
    missing: Annotated[list[Any], OneOrMore] = Field(default=[])
    """Numbers or words that mark a row as having no observation."""
    name: str | None = None
    """The outputs' names, if the entry's own key is only a label."""
    transpose: Annotated[list[str], OneOrMore] | None = None
    """For a table with a column for each target: names for its rows. The header becomes `name`."""


def expand_outputs(
    outputs: dict[str, Any], folder: Path
) -> tuple[dict[str, tuple[str, Any]], dict[str, str]]:
    """Each output's name, with the key that declared it and its entry; and each key's fault."""
    expanded: dict[str, tuple[str, Any]] = {}
    faults: dict[str, str] = {}
    places = {key: "the config" for key, entry in outputs.items() if not _is_rule(entry)}
    for key, entry in outputs.items():
        if not _is_rule(entry):
            try:
                expanded[key] = key, with_files(key, entry, folder) if is_field(entry) else entry
            except (InputError, ValueError) as error:
                faults[key], expanded[key] = str(error), (key, {})
            continue
        try:
            for name, target, place in _targets(key, entry, folder):
                if name in places:
                    raise InputError(
                        f"{place}: '{name}' is already declared by {places[name]}; remove one,"
                        " or put a {{column}} that tells them apart in the name"
                    )
                expanded[name], places[name] = (key, target), place
        except (InputError, ValueError) as error:
            faults[key] = str(error)
            expanded.setdefault(key, (key, {}))  # so that `outputs` is not also called empty
    return expanded, faults


def _is_rule(entry: Any) -> bool:
    return isinstance(entry, dict) and "observations" in entry


@dataclass(frozen=True)
class _Row:
    """One target's cells, by name, and the parts that `match` found in them."""

    sheet: "_Sheet"
    index: int
    parts: dict[str, str] = field(default_factory=dict)

    @property
    def place(self) -> str:
        return self.sheet.place(self.index)

    def text(self, name: str) -> str:
        if name in self.parts:
            return self.parts[name]
        cell = self.sheet.text(name, self.index)
        decimal_comma = "," in cell and to_number(cell.replace(",", ".")) is not None
        return repr(self.number(name)) if decimal_comma else cell

    def number(self, name: str) -> float:
        if name not in self.parts:
            return self.sheet.number(name, self.index)
        if (number := to_number(self.parts[name])) is None:
            raise InputError(f"{self.place}: {name} '{self.parts[name]}' is not a number")
        return number

    def fill(self, template: str, into_formula: bool = False) -> str:
        def cell(found: re.Match[str]) -> str:
            if not (text := self.text(found[1])):
                raise self.gap(found[1])
            quoted = template[: found.start()].endswith(("'", '"'))
            if (
                into_formula
                and not quoted
                and stamps.DATE_LIKE.match(text)
                and not _ISO_DAY.match(text)
            ):
                raise InputError(
                    f"{self.place}: the date '{text}' would be taken for arithmetic; give its form"
                    f' under observations, as in dates: {{{found[1]}: "%d/%m/%Y"}}'
                )
            return text

        return _PLACEHOLDER.sub(cell, template)

    def gap(self, name: str) -> InputError:
        hint = "fill it in, or leave such rows out with 'where'"
        return InputError(f"{self.place}: '{name}' has no value; {hint}")


class _Sheet:
    """A table as targets by fields, whichever way round it was written."""

    def __init__(self, table: Table, rows: list[str] | None) -> None:
        self.table = table
        self._rows = rows
        self.turned = bool(rows)
        if rows and len(rows) != len(table):
            count = f"'transpose' names {len(rows)} rows, but there are {len(table)}"
            raise InputError(f"{table.source}: {count}")

    def __len__(self) -> int:
        return len(self._headings if self._rows else self.table)

    @cached_property
    def _headings(self) -> list[str]:
        return [name for name in self.table.columns if name]

    def place(self, index: int) -> str:
        if self._rows:
            return f"{self.table.place(0)}: column {index + 1}"
        return self.table.place(index)

    def text(self, name: str, index: int) -> str:
        if self._rows and name == "name":
            return self._headings[index]
        column, row = self._cell(name, index)
        return self.table.text_array(column)[row]

    def number(self, name: str, index: int) -> float:
        return self.table.number(*self._cell(name, index))

    def _cell(self, name: str, index: int) -> tuple[str, int]:
        if not self._rows:
            nameless = name == "row_name" and name not in self.table.columns
            return "" if nameless else name, index
        if name not in self._rows:
            hint = suggestion(name, ["name", *self._rows])
            raise InputError(f"{self.table.source}: no row '{name}'; {hint}")
        return self._headings[index], self._rows.index(name)


def _targets(
    key: str, entry: dict[str, Any], folder: Path
) -> Iterator[tuple[str, dict[str, Any], str]]:
    settings = settings_of(Observations, "observations", entry["observations"])
    template = {name: value for name, value in entry.items() if name != "observations"}
    rows = _rows(settings, set(_PLACEHOLDER.findall(f"{key} {entry}")), folder)
    codes = codes_of(template.get("missing"), settings.missing)
    columns = _PLACEHOLDER.findall(str(template.get("observed")))
    for column in columns:
        rows = [r for r in rows if not {r.text(column), to_number(r.text(column))} & codes]
        values = np.array([to_number(row.text(column)) for row in rows], dtype=float)
        if (odd := undeclared_code(values)) is not None:
            raise InputError(f"{rows[odd].place}: {code_hint(values[odd])}")
    named: dict[str, list[_Row]] = {}
    for row in rows:
        named.setdefault(row.fill(settings.name or key), []).append(row)
    if not named:
        raise InputError(f"{folder / str(settings.file)}: every observation is missing")
    for name, group in named.items():
        targets = [_target(template, row) for row in group]
        if len(group) > 1 and columns and name != (settings.name or key) and _alike(group, targets):
            group, targets = group[:1], [_pooled(targets)]
        yield from ((name, target, row.place) for target, row in zip(targets, group, strict=True))


def _rows(settings: Observations, wanted: set[str], folder: Path) -> list[_Row]:
    if settings.kind not in ("table", "text") or not settings.file:
        raise InputError("observations: expected the `file` of a table or a workbook")
    with observed_files(folder) as sources:
        table = sources.table(settings, () if settings.transpose else wanted)
    sheet, path = _Sheet(table, settings.transpose), table.source
    if len(sheet) > MAX_TARGETS:
        raise InputError(f"{path}: {len(sheet):,} observations; at most {MAX_TARGETS:,} are read")
    rows = [_Row(sheet, index) for index in range(len(sheet))]
    for column, shape in settings.match.items():
        rows = list(_matching(rows, column, shape))
    for column, form in settings.dates.items() if rows else ():
        with _placing(rows, [column], f"column '{column}'"):
            cells = np.array([row.text(column) for row in rows], dtype=object)
            written = replace(stamps.as_times(cells, form), text=None).written()
        rows = [replace(r, parts=r.parts | {column: t}) for r, t in zip(rows, written, strict=True)]
    if settings.where and rows:
        rows = _holding(rows, settings.where)
    if not rows:
        cause = "no row passes 'match' and 'where'" if len(sheet) else "there are no rows"
        raise InputError(f"{path}: {cause}")
    # Among names, `total` may well be an output's. Under dates or numbers, it is a sum.
    summed = not sheet.turned and table.ends_in_total and rows[-1].index == len(table) - 1
    if summed and len(rows) > 1 and is_figure(table.text(next(filter(None, table.columns)))[0]):
        raise InputError(f"{rows[-1].place}: this row sums up the others; use 'where'")
    return rows


def _target(template: dict[str, Any], row: _Row) -> dict[str, Any]:
    """A detection limit stands as it is, and needs no sd."""
    column = _PLACEHOLDER.fullmatch(str(template.get("observed")))
    if column and (limit := LIMIT.fullmatch(row.text(column[1]))):
        value = row.sheet.table.parse(limit[2], 0 if row.sheet.turned else row.index, column[1])
        blank = not all(map(row.text, _PLACEHOLDER.findall(str(template.get("sd")))))
        template = template | {"observed": f"{limit[1]}{value!r}"} | ({"sd": None} if blank else {})
    return {name: _filled(value, row, name) for name, value in template.items()}


def _alike(rows: list[_Row], targets: list[dict[str, Any]]) -> bool:
    """Whether rows of one name differ in nothing but what was measured, as replicates do."""
    rest = [{k: v for k, v in each.items() if k not in ("observed", "sd")} for each in targets]
    groups = grouping(rows[0].sheet.table.columns)
    same = all(len({row.text(name) for row in rows}) == 1 for name in groups)
    return same and rest.count(rest[0]) == len(rest)


def _pooled(targets: list[dict[str, Any]]) -> dict[str, Any]:
    measured = [Measured.of(each["observed"]) or Measured(math.nan) for each in targets]
    mean = float(np.mean([each.value for each in measured]))
    spreads = [str(each.get("sd") or 0) for each in targets]
    own, sd = combined(measured, [absolute(s if "%" in s else float(s), mean) for s in spreads])
    return targets[0] | {"observed": own.entry, "sd": sd or None}


@contextmanager
def _placing(rows: list[_Row], names: Collection[str], what: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        culprits = (row for row in rows for name in names if f"'{row.text(name)}'" in str(error))
        raise InputError(f"{next(culprits, rows[0]).place}: {what}: {error}") from None


def _matching(rows: list[_Row], column: str, shape: str) -> Iterator[_Row]:
    pieces = _PLACEHOLDER.split(shape)
    regex = re.compile("(.+?)".join(map(re.escape, pieces[::2])))
    for row in rows:
        if found := regex.fullmatch(row.text(column)):
            parts = dict(zip(pieces[1::2], found.groups(), strict=True))
            yield _Row(row.sheet, row.index, row.parts | parts)


def _holding(rows: list[_Row], condition: str) -> list[_Row]:
    where = formula(condition)
    columns = {}
    for name in where.names:
        try:
            columns[name] = Variable.of(np.array([row.number(name) for row in rows]))
        except InputError:
            cells = np.array([row.text(name) for row in rows], dtype=object)
            columns[name] = Variable.of(stamps.typed(cells))
    with _placing(rows, columns, condition):
        kept = np.broadcast_to(Rows(columns).condition(where) == 1, len(rows))
    return [row for row, keep in zip(rows, kept, strict=True) if keep]


def _filled(value: Any, row: _Row, key: str) -> Any:
    """`value`, which is under the entry's `key`, with the row's cells for its placeholders."""
    if isinstance(value, dict):
        return {
            name: _filled(item, row, name if key == "read" and name in _TEXTS else key)
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [_filled(item, row, key) for item in value]
    if not (isinstance(value, str) and _PLACEHOLDER.search(value)):
        return value
    if key not in _NUMBERS | _LIMITS:
        return row.fill(value, into_formula=key == "read")
    if key in ("sd", "discrepancy") and (text := row.fill(value)).endswith("%"):
        return text
    arithmetic = formula(_PLACEHOLDER.sub(r"`\1`", value))
    cells = {name: row.number(name) for name in sorted(arithmetic.names)}
    for name, cell in cells.items():
        if math.isnan(cell):
            if key in _LIMITS:
                return None
            raise row.gap(name)
    number = float(arithmetic.evaluate(cells))
    if math.isinf(number) and key in _LIMITS:
        return None
    if not math.isfinite(number) or (number < 0 and key in ("sd", "discrepancy")):
        raise InputError(f"{row.place}: {key} cannot be {number:g}")
    return repr(number)

"""One entry of `outputs` that declares a target for each row of an observation file."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, ValidationError

from hmwave.config.field_files import is_field, with_files
from hmwave.errors import InputError, suggestion
from hmwave.expressions import truth
from hmwave.settings import OneOrMore, Section
from hmwave.simulator.readers import formula
from hmwave.tables import Table, read_table, to_number

MAX_TARGETS = 100_000
_PLACEHOLDER = re.compile(r"\{\{\s*([^{}]+?)\s*\}\}")
_OTHER_DATE = re.compile(r"\d+[/.]\d+[/.]\d+|\d\d?[- ](\d\d?|[A-Za-z]{3,9})[- ]\d+")
_NUMBERS = {"observed", "sd", "discrepancy", "missing"}
_TEXTS = {"file", "after", "until", "pattern"}  # the keys of `read` that are not formulas
_LIMITS = {"range", "valid"}  # numbers too, but an empty cell leaves that side open


class Observations(Section):
    """A table with a row for each target, which fills the entry's {{column}} placeholders."""

    file: str
    """The table, relative to the config."""
    dates: dict[str, str] = Field(default={})
    """Columns to rewrite as 2015-07-20, with the form that each has: `day: "%d/%m/%Y"`."""
    match: dict[str, str] = Field(default={})
    """Keeps the rows whose cell has this shape, and names its parts: `name: T{{depth}}_{{day}}`."""
    where: str | None = None
    """Keeps the rows for which this formula holds."""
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


def _settings(given: Any) -> Observations:
    try:
        return Observations.model_validate(given if isinstance(given, dict) else {"file": given})
    except ValidationError as error:
        detail = error.errors()[0]
        key, cause = str(detail["loc"][0]), detail["msg"].lower()
        if detail["type"] == "extra_forbidden":
            cause = f"unknown key; {suggestion(key, Observations.model_fields)}"
        raise InputError(f"observations.{key}: {cause}") from None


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

    def with_date(self, name: str, form: str) -> "_Row":
        day = formula("date(cell, form)")
        try:
            text = day.evaluate({"cell": self.text(name), "form": form})
        except ValueError as error:
            raise InputError(f"{self.place}: column '{name}': {error}") from None
        return _Row(self.sheet, self.index, self.parts | {name: text})

    def fill(self, template: str, into_formula: bool = False) -> str:
        def cell(found: re.Match[str]) -> str:
            if not (text := self.text(found[1])):
                raise self.gap(found[1])
            quoted = template[: found.start()].endswith(("'", '"'))
            if into_formula and not quoted and _OTHER_DATE.fullmatch(text):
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
        self._table = table
        self._rows = rows
        self._texts: dict[str, list[str]] = {}
        if rows and len(rows) != len(table):
            count = f"'transpose' names {len(rows)} rows, but there are {len(table)}"
            raise InputError(f"{table.source}: {count}")

    def __len__(self) -> int:
        return len(self._headings if self._rows else self._table)

    @cached_property
    def _headings(self) -> list[str]:
        return [name for name in self._table.columns if name]

    def place(self, index: int) -> str:
        if self._rows:
            return f"{self._table.place(0)}: column {index + 1}"
        return self._table.place(index)

    def text(self, name: str, index: int) -> str:
        if self._rows and name == "name":
            return self._headings[index]
        column, row = self._cell(name, index)
        if column not in self._texts:
            self._texts[column] = self._table.text(column)
        return self._texts[column][row]

    def number(self, name: str, index: int) -> float:
        return self._table.number(*self._cell(name, index))

    def _cell(self, name: str, index: int) -> tuple[str, int]:
        if not self._rows:
            nameless = name == "row_name" and name not in self._table.columns
            return "" if nameless else name, index
        if name not in self._rows:
            hint = suggestion(name, ["name", *self._rows])
            raise InputError(f"{self._table.source}: no row '{name}'; {hint}")
        return self._headings[index], self._rows.index(name)


def _targets(
    key: str, entry: dict[str, Any], folder: Path
) -> Iterator[tuple[str, dict[str, Any], str]]:
    settings = _settings(entry["observations"])
    template = {name: value for name, value in entry.items() if name != "observations"}
    path = folder / settings.file
    sheet = _Sheet(read_table(path), settings.transpose)
    if len(sheet) > MAX_TARGETS:
        raise InputError(f"{path}: {len(sheet):,} observations; at most {MAX_TARGETS:,} are read")
    rows = [_Row(sheet, index) for index in range(len(sheet))]
    for column, shape in settings.match.items():
        rows = list(_matching(rows, column, shape))
    for column, form in settings.dates.items():
        rows = [row.with_date(column, form) for row in rows]
    if settings.where and rows:
        rows = _holding(rows, settings.where)
    if not rows:
        cause = "no row passes 'match' and 'where'" if len(sheet) else "there are no rows"
        raise InputError(f"{path}: {cause}")
    for row in rows:
        target = {name: _filled(value, row, name) for name, value in template.items()}
        yield row.fill(settings.name or key), target, row.place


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
            columns[name] = np.array([row.number(name) for row in rows])
        except InputError:
            columns[name] = np.array([row.text(name) for row in rows])
    try:
        kept = np.broadcast_to(truth(where.evaluate(columns)), len(rows))
    except ValueError as error:
        culprits = (row for row in rows for name in columns if f"'{row.text(name)}'" in str(error))
        raise InputError(f"{next(culprits, rows[0]).place}: {condition}: {error}") from None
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

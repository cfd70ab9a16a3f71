"""A file of observations, coordinates or forcing: its rows, and the cells that they belong to."""

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import Field, ValidationError

from hmwave.arrays import Array
from hmwave.config.measurements import Measured, code_hint, grouping, undeclared_code
from hmwave.errors import InputError, suggestion
from hmwave.expressions import is_text
from hmwave.settings import OneOrMore
from hmwave.simulator.readers import formula
from hmwave.simulator.readers.axes import Coordinate, shape_of
from hmwave.simulator.readers.colocation import Key, evident_key, key_of, names_in
from hmwave.simulator.readers.lines import line_of
from hmwave.simulator.readers.rows import Rows, is_code, variables_of, without
from hmwave.simulator.readers.settings import Formula, Origin, Text
from hmwave.simulator.readers.sources.opening import Sources
from hmwave.simulator.readers.sources.variables import Data, Source, mapped
from hmwave.simulator.readers.times import stamps
from hmwave.simulator.readers.times.values import Times
from hmwave.tables import to_number


class File(Origin):
    """A table, a workbook or a NetCDF file, relative to the config."""

    where: Formula | None = None


class AxisFile(File):
    column: Text | None = None
    location: list[Text] = Field(default_factory=list)
    period: Any = None
    calendar: Any = None


class ValuesFile(File):
    value: Text | None = None
    axes: dict[str, Text] = Field(default_factory=dict)
    missing: Annotated[list[Any], OneOrMore] = Field(default_factory=list)


class ForcingFile(ValuesFile):
    sd: Any = 0.0


_F = TypeVar("_F", bound=File)


def settings_of(model: type[_F], place: str, given: Any) -> _F:
    try:
        return model.model_validate(given if isinstance(given, dict) else {"file": given})
    except ValidationError as error:
        detail = error.errors()[0]
        cause = str(detail.get("ctx", {}).get("error", detail["msg"].lower()))
        if detail["type"] == "extra_forbidden":
            cause = f"unknown key; {suggestion(str(detail['loc'][0]), model.model_fields)}"
        raise InputError(".".join([place, *map(str, detail["loc"][:1])]) + f": {cause}") from None


@contextmanager
def observed_files(folder: Path) -> Iterator[Sources]:
    with ExitStack() as stack:
        yield Sources(folder, stack, observed=True)


class Sheet:
    """The rows of a file that its `where` keeps."""

    def __init__(
        self,
        sources: Sources,
        settings: File,
        axes: Mapping[str, str | None],
        columns: Collection[str] = (),
        grid: Mapping[str, Coordinate] | None = None,
    ) -> None:
        """`axes` has the column or formula of each, unless that is its name."""
        where = formula(settings.where) if settings.where else None
        named = {given or axis for axis, given in axes.items()}
        self.source: Source = sources.open(settings, {*columns, *named, *names_in(where)})
        self.values = {column: self.key(column) for column in columns}
        taken = names_in(*self.values.values())
        self.keys: dict[str, Key] = {}
        for axis, given in axes.items():
            key = key_of(self.source, axis, given, taken)
            if not key and grid:
                lengths = Rows(variables_of(self.source, taken, {}, {})).lengths
                key = evident_key(self.source, grid[axis], lengths)
            if not key:
                how = f"axes: {{{axis}: NAME}}" if grid else "column: NAME"
                raise InputError(f"{self.source.lacks(axis)}. Name its column with {how}")
            self.keys[axis] = key
        names = names_in(where, *self.keys.values()) | taken
        rows = Rows(variables_of(self.source, names, {}, {}), self.source)
        with rows.placing_errors():
            held = rows.condition(where) == 1 if where else np.array(True)
        if not held.any():
            raise InputError(f"{self.source.label}: no row has {settings.where}")
        self.rows = rows.keeping(held)
        self.rows.refuse_total()

    def key(self, text: str) -> Key:
        """A column's name need not be a formula: 1_00060_00003 is none."""
        try:
            return text if self.source.get(text) or not formula(text).names else formula(text)
        except ValueError:
            return text

    def column(self, key: Key, codes: Collection[float] = ()) -> Data:
        variables = variables_of(self.source, names_in(key), self.rows.variables, {})
        variables |= {name: without(variables[name], list(codes)) for name in names_in(key)}
        rows = replace(self.rows, variables=variables)
        with rows.placing_errors():
            return rows.flat(rows.evaluate(key))

    def places(self, axis: str) -> Data:
        """Along an axis. Dates in any form that leaves no doubt are times."""
        found = self.column(self.keys[axis])
        with self.rows.placing_errors():
            if not isinstance(found, Times) and is_text(found):
                dated = [bool(stamps.DATE_LIKE.match(cell)) for cell in found[:100]]
                found = stamps.as_times(found) if 2 * sum(dated) > len(dated) else found
        if not isinstance(found, Times):
            return found
        if found.offset is not None and np.isnan(found.offset).any():
            found = replace(found, offset=None, text=None)  # such as CST: the reader's `zone` says
        return found.whole_days() if found.grain == "day" else found

    def measured(self, column: str, codes: Collection[float | str] = ()) -> list[Measured]:
        numbers = [code for code in codes if not isinstance(code, str)]
        found = self.column(self.values.get(column) or self.key(column), numbers)
        if isinstance(found, Times) or not is_text(found):
            values = np.asarray(found, dtype=float)
            return list(map(Measured, np.where(is_code(values, numbers), np.nan, values).tolist()))
        return [
            Measured(math.nan) if cell in codes else self._measured(cell, row, column)
            for row, cell in enumerate(found.tolist())
        ]

    def _measured(self, cell: str, row: int, column: str) -> Measured:
        def number(text: str) -> float | None:
            known = to_number(text)
            if known is None and self.source.parse:
                return self.source.parse(text, self.rows.row(row), column)
            return known

        try:
            if found := Measured.of(cell, number):
                return found
            raise InputError(f"{self.rows.place(row)}: '{cell[:60]}' is not a number")
        except InputError as error:
            hint = f"; if it marks a gap, add missing: {cell} beside 'file'" * cell.isalpha()
            raise InputError(f"{error}{hint}") from None

    def numbers(self, column: str, codes: Collection[float | str] = ()) -> Array:
        measured = self.measured(column, codes)
        for row in (row for row, each in enumerate(measured) if each.side):
            raise InputError(f"{self.rows.place(row)}: '{column}' cannot be a limit")
        return np.array([each.value for each in measured])


class GridSheet(Sheet):
    """A file with rows for some of a field's cells."""

    def __init__(
        self,
        sources: Sources,
        settings: ValuesFile,
        name: str,
        grid: Mapping[str, Coordinate],
        known: Mapping[str, str | None],
        spare: bool = False,
    ) -> None:
        """`known` are the axes' columns so far. `spare` rows, off the grid, may be passed over."""
        for axis in settings.axes.keys() - grid.keys():
            raise InputError(f"axes: no axis '{axis}'; {suggestion(axis, grid)}")
        self.name, self.size = settings.value or name, math.prod(shape_of(grid))
        axes = {axis: settings.axes.get(axis) or known.get(axis) for axis in grid}
        super().__init__(sources, settings, axes, [self.name], grid)
        found = {axis: self.places(axis) for axis in grid}
        with self.rows.placing_errors():
            indices = np.array([line_of(a, grid[a], found[a]).cells() for a in grid])
        on_grid = (indices >= 0).all(axis=0)
        self.cells = np.where(
            on_grid, np.ravel_multi_index(tuple(indices), shape_of(grid), "clip"), -1
        )
        for row in np.flatnonzero(~on_grid)[: not spare]:
            own = {a: stamps.as_text(mapped(found[a], lambda x: x[[row]]))[0] for a in grid}  # noqa: B023
            at = ", ".join(f"{axis} = {place}" for axis, place in own.items())
            raise InputError(
                f"{self.rows.place(row)}: {at} is not among the coordinates; "
                "add it to them, or leave such rows out with 'where'"
            )

    def observations(self, codes: Collection[float | str]) -> list[Measured]:
        measured = self.measured(self.name, codes)
        values = np.array([each.value for each in measured])
        if (row := undeclared_code(values)) is not None:
            raise InputError(f"{self.rows.place(row)}: {code_hint(values[row])}")
        for row in np.flatnonzero(np.isinf(values))[:1]:
            raise InputError(f"{self.rows.place(row)}: an observation cannot be {values[row]}")
        return measured

    def by_cell(self, known: Array) -> dict[int, list[int]]:
        """The rows of each cell, of those that are `known`. Several must be true replicates."""
        groups: dict[int, list[int]] = {}
        for row in np.flatnonzero(known & (self.cells >= 0)).tolist():
            groups.setdefault(int(self.cells[row]), []).append(row)
        for rows in (rows for rows in groups.values() if len(rows) > 1):
            if not self.source.place:
                raise InputError(f"{self.source.label}: a cell has several values; use 'where'")
            for name, cells in self._groupings.items():
                if len(set(cells[rows])) > 1:
                    raise InputError(
                        f"{self.rows.place(rows[1])}: an earlier row has the same coordinates, but"
                        f" another {name}; make that an axis, or choose one with 'where'"
                    )
        return groups

    @cached_property
    def _groupings(self) -> dict[str, Array]:
        names = set(grouping(self.source.names())) - names_in(*self.keys.values(), self.name)
        return {name: stamps.as_text(self.column(name)) for name in sorted(names)}

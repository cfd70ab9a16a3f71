"""Published ensembles as they are saved: a design and its outputs, joined into one table."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from hmwave.arrays import Array
from hmwave.config.schema import Config
from hmwave.errors import InputError, counted, listing
from hmwave.simulator.readers import Read
from hmwave.simulator.readers.reader import Reader, one
from hmwave.simulator.readers.settings import Origin
from hmwave.simulator.readers.sources.variables import Source
from hmwave.tables import Table, to_number
from hmwave.wave.ensemble_files import ID, EnsembleFile, FileRuns, Gathered
from hmwave.wave.import_formulas import WRITTEN, applied, columns_for, headings_for, is_row_by_row
from hmwave.wave.points import read_points

ORDER = "order"
_EXPORTED = {"run_id", "wave", "status"}  # so its outputs have been through their formulas


@dataclass
class Ensemble:
    """A file of runs; or a design, with the files of outputs that belong to it."""

    path: Path
    config: Config
    parts: list[tuple[FileRuns, Array]]  # each with its row for each run
    notes: list[str] = field(default_factory=list)
    used: set[str] = field(default_factory=set)  # columns that were of use, under other names
    _made: list[str] = field(default_factory=list)

    @cached_property
    def _joined(self) -> Table:
        if len(self.parts) == 1:
            return self.parts[0][0].table
        return self._gathered({})

    def _gathered(self, more: dict[str, Array]) -> Table:
        (first, rows), columns = self.parts[0], dict[str, Array | tuple[Table, Array]]()
        for part, own in reversed(self.parts):
            columns |= dict.fromkeys(part.table.columns, (part.table, own))
        label = " + ".join(part.table.source for part, _ in self.parts)
        return Gathered(label, len(rows), lambda row: first.table.place(rows[row]), columns | more)

    def table(self) -> Table:
        """With a row a run, and each output as its `read` makes it."""
        table, made = self._joined, dict[str, Array]()
        for name in self.config.outputs:
            made |= self._by_formula(name) or self._by_reader(name)
        self.used |= made.keys()
        if self._made:
            self.notes.append(f"{self.path}: applied {listing(self._made)}")
        return self._gathered(made) if made else table

    @cached_property
    def _present(self) -> set[str]:
        return set(self._joined.columns)

    @cached_property
    def _parameters(self) -> dict[str, Array]:
        space = self.config.space
        known = self._present >= set(space.names)
        return space.columns(read_points(self._joined, space)) if known else {}

    def _is_given(self, name: str) -> bool:
        """Whether a column of the output's own name holds its values."""
        for cell in filter(
            self._present.__contains__, self.config.columns[self.config.spans[name]]
        ):
            with suppress(InputError):  # in a long table, it may have several a run
                if not np.isnan(self._joined.numbers(cell)).all():
                    return True
        return False

    def _by_formula(self, name: str) -> dict[str, Array]:
        output = self.config.outputs[name]
        if not (output.read and is_row_by_row(output.read)):
            return {}
        own = name in columns_for(self.config, name)
        if self._present >= _EXPORTED if own else self._is_given(name):
            return {}
        if output.coordinates and self._holder(name):
            return {}
        headings = self._present & headings_for(self.config, name)
        columns = {heading: self._joined.numbers(heading) for heading in headings}
        try:
            cells = applied(self.config, name, columns, lambda: self._parameters)
        except ValueError as error:
            raise InputError(f"{self.path}: {name}: {error}") from None
        if cells:
            self.used |= headings
            self._made.append(f"{name} = {output.read.value}")
            cells |= {cell + WRITTEN: columns[cell] for cell in headings & cells.keys()}
        return cells

    def _holder(self, name: str) -> tuple[FileRuns, Array] | None:
        """The long table or NetCDF file that has what the output is made from."""
        for part, rows in self.parts:
            needed = columns_for(self.config, name) if part.source_of else ()
            if part.source_of and needed and all(map(part.source_of(0).get, needed)):
                return part, rows
        return None

    def _by_reader(self, name: str) -> dict[str, Array]:
        """From the several values that a file has of each run, as from a run's own output."""
        if not (holder := self._holder(name)) or self._is_given(name):
            return {}
        (part, rows), output, span = holder, self.config.outputs[name], self.config.spans[name]
        assert part.source_of
        read = (output.read or Read()).model_copy(update=dict.fromkeys(Origin.model_fields))
        values, reasons = np.full((len(rows), span.stop - span.start), np.nan), []
        for run, row in enumerate(rows):
            own = {key: column[run] for key, column in self._parameters.items()}
            reader = Reader(name, read, _Only(part.source_of(row)), own, output.missing)
            try:
                grid = output.coordinates
                values[run] = reader.grid(grid) if grid else one(reader.selection())
                self.used.update(reader.used.variables if reader.used else ())
            except ValueError as error:
                reasons.append(f"{part.table.place(row)}: {name}: {error}")
        if len(reasons) == len(rows):
            raise InputError(reasons[0])
        if reasons:
            self.notes.append(f"{reasons[0]} ({counted(len(reasons), 'run')} gave no value)")
        self._made += [f"{name} = {read.value}"] * bool(read.value)
        return dict(zip(self.config.columns[span], values.T, strict=True))


@dataclass(frozen=True)
class _Only:
    """One run's part of a file, whatever file a reader names."""

    source: Source

    def open(self, read: Origin, wanted: Collection[str] = ()) -> Source:
        return self.source


def ensembles(
    paths: Sequence[Path], config: Config, by: str | None, stack: ExitStack
) -> Iterator[Ensemble]:
    """A file with parameters takes the files without any that follow it, if it lacks outputs."""
    files = [EnsembleFile(path, config, stack) for path in paths]
    if len(files) > 1 and sum(file.has_parameters for file in files) == 1:
        files.sort(key=lambda file: not (file.has_parameters and file.lacks_outputs))
    groups: list[list[EnsembleFile]] = []
    for file in files:
        design = groups[-1][0] if groups else None
        if design and design.has_parameters and not file.has_parameters and design.lacks_outputs:
            groups[-1].append(file)
        else:
            groups.append([file])
    for design, *others in groups:
        yield _joined(design, others, by)


def _joined(design: EnsembleFile, others: Sequence[EnsembleFile], by: str | None) -> Ensemble:
    config, runs = design.config, design.runs(None if by == ORDER else by)
    parts = [(runs, np.arange(len(runs.table)))]
    ensemble, seen = Ensemble(design.path, config, parts), set(runs.table.columns)
    for file in others:
        shared = [name for name in _identifiers(runs.table, config) if name in file.names]
        shared.sort(key=lambda name: (name != "run_id", not ID.fullmatch(name)))
        other = file.runs(by if by and by != ORDER else next(iter(shared), None))
        keys = (
            None
            if by == ORDER
            else _keys(runs.table, other.table, config, by or next(iter(shared), None))
        )
        for name in seen & set(other.table.columns) & set(config.columns):
            raise InputError(f"{file.path}: an earlier file has {name} too; import them one by one")
        seen |= set(other.table.columns)
        parts.append((other, _rows(runs.table, other.table, keys)))
        ensemble.used |= set(keys or ())
        how = f"by {keys[1] or 'row names'}" if keys else "in the order of their rows"
        ensemble.notes.append(f"{file.path}: joined to {design.path} {how}")
    if others:
        kept = np.any([rows >= 0 for _, rows in parts[1:]], axis=0)
        for part, rows in parts[1:]:
            for row in np.flatnonzero(kept & (rows < 0))[:1]:
                raise InputError(f"{runs.table.place(row)}: {part.table.source} lacks this run")
        parts[:] = [(part, rows[kept]) for part, rows in parts]
        if not kept.all():
            ensemble.notes.append(
                f"{design.path}: left out {counted((~kept).sum(), 'row')} without outputs"
            )
    return ensemble


def _ids(table: Table, name: str) -> list[float | str]:
    """7, 7.0 and 007 are one id."""
    return [
        cell if (number := to_number(cell)) is None or number != number else number
        for cell in table.text(name)
    ]


def _identifiers(table: Table, config: Config) -> list[str]:
    """The columns that could name runs: words or whole numbers, each of them once."""
    found, taken = [], {*config.parameters, *config.columns, *config.outputs, "status"}
    for name in [
        name for name, n in Counter(table.columns).items() if n == 1 and name not in taken
    ][:20]:
        ids = _ids(table, name)
        whole = all(isinstance(each, str) or each % 1 == 0 for each in ids)
        if whole and (len(set(ids)) == len(ids) or ID.fullmatch(name)):
            found.append(name)
    return found


def _keys(design: Table, other: Table, config: Config, name: str | None) -> tuple[str, str] | None:
    """The id's column in each, if they have one."""
    if name is not None:
        for table in (each for each in (design, other) if name not in each.columns):
            raise InputError(f"{table.source}: no '{name}'; it has {listing(table.columns)}")
        return name, name
    ours, theirs = (
        [n for n in _identifiers(table, config) if ID.fullmatch(n) or n == table.columns[0]]
        for table in (design, other)
    )
    pairs = [(a, b) for a in ours for b in theirs if set(_ids(other, b)) <= set(_ids(design, a))]
    if pairs:
        return pairs[0]
    if ours and theirs:
        raise InputError(
            f"{other.source}: its '{theirs[0]}' does not match '{ours[0]}' in {design.source}."
            " If their rows are in the same order, add --by order"
        )
    for own, names in ((design, ours), (other, theirs)):
        numbers = (
            [each for each in _ids(own, names[0]) if not isinstance(each, str)] if names else []
        )
        if names and ID.fullmatch(names[0]) and numbers != sorted(numbers):
            raise InputError(
                f"{own.source}: its '{names[0]}' is out of order, and the other file has no ids."
                " If their rows are in the same order, add --by order"
            )
    return None


def _rows(design: Table, other: Table, keys: tuple[str, str] | None) -> Array:
    """For each run of the design, the other's row, or -1."""
    if keys is None:
        if len(design) != len(other):
            raise InputError(
                f"{other.source} has {counted(len(other), 'run')}, but {design.source} has"
                f" {len(design):,}; to join them, give both a column of ids, and name it with --by"
            )
        return np.arange(len(other))
    places: list[dict[float | str, int]] = [{}, {}]
    for table, key, known in zip((design, other), keys, places, strict=True):
        for row, each in enumerate(_ids(table, key)):
            if known.setdefault(each, row) != row:
                raise InputError(f"{table.place(row)}: {key} '{table.text(key)[row]}' comes twice")
    for each, row in places[1].items():
        if each not in places[0]:
            label = other.text(keys[1])[row]
            raise InputError(f"{other.place(row)}: {design.source} has no {keys[0]} '{label}'")
    return np.array([places[1].get(each, -1) for each in places[0]])

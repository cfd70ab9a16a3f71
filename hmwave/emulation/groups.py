"""Which outputs are emulated together, by what, and on which scale."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hmwave.arrays import Array
from hmwave.emulation.automatic import MOST_CELLS, MOST_PLAIN
from hmwave.emulation.training import TrainingSet
from hmwave.errors import listing
from hmwave.fields import Field


@dataclass(frozen=True)
class Group:
    name: str
    kind: str
    columns: Array  # that it is fitted to ...
    wanted: Array  # ... and a mask of those that it is there for
    fields: tuple[Field, ...] = ()  # if the columns are just their cells


def special_groups(training: TrainingSet) -> Iterator[Group]:
    """Those whose kind the config names, or that only one kind can predict."""
    systems: dict[tuple[str, ...], list[Field]] = {}
    plain = is_plain(training)
    for field in training.fields:
        beyond = ~training.covered[field.columns]
        if field.dynamic:
            systems.setdefault(tuple(field.axes[0].labels), []).append(field)
        elif field.emulator != "auto":
            yield Group(field.name, field.emulator, field.columns, np.ones_like(beyond), (field,))
        elif beyond.any():
            yield Group(field.name, "outer_product", field.columns, beyond, (field,))
    for states in systems.values():
        columns = np.concatenate([field.columns for field in states])
        beyond = ~training.covered[columns]
        last = np.max(np.flatnonzero(~beyond) % len(states[0].columns), initial=0)
        unsure = any(own.sd[1 : last + 1].any() for field in states for own in field.forcing or ())
        wanted = beyond | unsure | any(field.emulator == "recursive" for field in states)
        if wanted.any():
            yield Group(
                listing([f.name for f in states], 4), "recursive", columns, wanted, (*states,)
            )
    if training.settings.fields not in ("auto", "recursive") and plain.sum() > 1:
        columns = np.flatnonzero(plain)
        yield Group(f"{len(columns):,} outputs", training.settings.fields, columns, plain[columns])


def automatic_groups(training: TrainingSet, left: Array) -> Iterator[tuple[Array, bool]]:
    """The columns of the mask `left`, and whether they are pooled. A few are emulated one by one:
    plain outputs first, then those that most runs lack, then a field's targets."""
    left = left & training.covered
    plain, matched = is_plain(training), np.isfinite(training.sd)
    counts = np.isfinite(training.y).sum(axis=0)
    few = np.zeros_like(left)
    for more in (plain & matched, plain, counts < counts.max() / 2, matched, left):
        trial = few | (more & left)
        if trial.sum() <= MOST_PLAIN and np.sum(trial & ~plain) <= MOST_CELLS:
            few = trial
    for columns in (few, left & ~few & matched, left & ~few & ~matched):
        for part in (columns & training.exact, columns & ~training.exact):
            if part.any():
                yield np.flatnonzero(part), columns is not few


def scales(training: TrainingSet, groups: list[Group]) -> Iterator[tuple[Array, tuple[Field, ...]]]:
    """Sets of columns that share a transform, with the field that each is, if it is a whole one."""
    left = np.ones(training.size, dtype=bool)
    for field in (field for group in groups for field in group.fields):
        left[field.columns] = False
        yield field.columns, (field,)
    for columns, pooled in automatic_groups(training, left):
        left[columns] = False
        if not pooled:
            yield from ((column, ()) for column in columns[:, None])
            continue
        owners = np.full(training.size, -1)
        for index, field in enumerate(training.fields if len(training.fields) <= 8 else ()):
            owners[field.columns] = index
        for owner in np.unique(owners[columns]):
            yield columns[owners[columns] == owner], (training.fields[owner],) if owner >= 0 else ()
    if left.any():
        yield np.flatnonzero(left), ()


def is_plain(training: TrainingSet) -> Array:
    plain = np.ones(training.size, dtype=bool)
    for field in training.fields:
        plain[field.columns] = False
    return plain

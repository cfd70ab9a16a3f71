"""Which outputs are emulated together, and from which runs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.wild import wild
from hmwave.errors import listing
from hmwave.fields import Field, Forcing
from hmwave.targets import implausibility

MOST_SCALARS = 64  # plain outputs that still get a GP each
FEW_CELLS = 24  # matched cells of a field that still get a GP each
MOST_GROUPS = 4  # more fields than this are pooled, since each group costs several GPs
FEWEST_RUNS = 4
MOST_RUNS = 600


@dataclass(frozen=True)
class Group:
    """Outputs that one emulator may cover. Its cells index `columns`."""

    name: str
    columns: Array
    kind: str
    fields: tuple[Field, ...] = ()
    dynamic: bool = False  # whether the fields are the state of a dynamic model

    @classmethod
    def of(cls, fields: list[Field], dynamic: bool = False) -> "Group":
        kinds = {field.emulator for field in fields}
        kind = "recursive" if dynamic and "recursive" in kinds else fields[0].emulator
        columns = np.concatenate([field.columns for field in fields])
        return cls(listing([f.name for f in fields], 4), columns, kind, tuple(fields), dynamic)

    @property
    def correlated(self) -> bool:
        return any(field.correlated for field in self.fields)

    @property
    def forcing(self) -> list[Forcing]:
        named = {own.name: own for field in self.fields[::-1] for own in field.forcing or ()}
        return list(named.values())


def _is_state(field: Field) -> bool:
    marked = field.emulator == "recursive" or (
        field.emulator == "auto" and field.forcing is not None
    )
    return marked and len(field.axes) == 1 and field.axes[0].even


def groups_of(evidence: Evidence, columns: Array) -> Iterator[Group]:
    offered = np.zeros(len(evidence.names), dtype=bool)
    offered[columns] = True
    systems: dict[tuple[str, ...], list[Field]] = {}
    static, kind = [], evidence.emulator.fields
    for field in evidence.fields:
        if offered[field.columns].all():
            if _is_state(field):
                systems.setdefault(tuple(field.axes[0].labels), []).append(field)
            else:
                static.append(field)
            offered[field.columns] = False
    yield from (Group.of(states, dynamic=True) for states in systems.values())
    whole = np.isfinite(evidence.y).sum(axis=0) > 0
    pool = [f for f in static if f.emulator in ("auto", "components") and whole[f.columns].all()]
    pool = pool if len(pool) > MOST_GROUPS else []
    yield from ([Group.of(pool)] if pool else [])
    yield from (Group.of([f]) for f in static if not any(f is other for other in pool))
    rest = np.flatnonzero(offered)
    tied = tuple(f for f in evidence.fields if f.correlated and offered[f.columns].any())
    asked = kind in ("components", "outer_product", "separable")
    if tied or len(rest) > (1 if asked else MOST_SCALARS):
        yield Group(f"{len(rest):,} outputs", rest, kind if kind != "recursive" else "auto", tied)


def left_to_scalars(evidence: Evidence, group: Group, room: int) -> Array:
    """The cells that are better served by a GP each; `room` is how many can be afforded."""
    none = np.zeros(len(group.columns), dtype=bool)
    if group.correlated or group.dynamic or group.kind not in ("auto", "independent"):
        return none
    if group.kind == "independent":
        return ~none
    counts = np.isfinite(evidence.y).sum(axis=0)[group.columns]
    known, matched = (
        counts >= min(FEWEST_RUNS, counts.max()),
        evidence.targets.matched[group.columns],
    )
    sparse = (counts >= FEWEST_RUNS) & (counts < counts.max() / 2)
    for cells in (~none, matched, sparse):
        if known[cells].all() and cells.sum() <= min(FEW_CELLS, room):
            return cells
    return none


@dataclass(frozen=True)
class Sample:
    """A group's runs, the nearest to the targets first."""

    evidence: Evidence
    group: Group
    rows: Array
    remoteness: Array  # the log of a run's misfit, relative to that of the better runs

    @classmethod
    def of(cls, evidence: Evidence, group: Group) -> "Sample":
        counts = np.isfinite(evidence.y)[:, group.columns].sum(axis=1)
        usual = np.median(counts[counts > 0]) if counts.any() else 1
        rows = np.flatnonzero(counts >= (least := 2 if group.dynamic else usual / 2))
        # A repeated point would be its own perfect validation.
        rows = rows[np.sort(np.unique(evidence.x[rows], axis=0, return_index=True)[1])]
        misfit = _misfit(evidence, rows)
        order = np.argsort(misfit, kind="stable")[:MOST_RUNS]
        reference = max(evidence.targets.cutoff, np.quantile(misfit, 0.1) if len(rows) else 0)
        remoteness = np.log(np.clip(misfit[order] / reference, 0.3, 30))
        sample = cls(evidence, group, rows[order], remoteness)
        return sample.only(np.isfinite(sample.y).sum(axis=1) >= least)

    def only(self, kept: Array) -> "Sample":
        if kept.all():
            return self
        return replace(self, rows=self.rows[kept], remoteness=self.remoteness[kept])

    @cached_property
    def x(self) -> Array:
        return self.evidence.x[self.rows]

    @cached_property
    def y(self) -> Array:
        """With gaps for undeclared codes, such as -999, that several cells of a run share."""
        y = self.evidence.y[np.ix_(self.rows, self.group.columns)]
        centre = np.where(self.matched, self.centre, np.nan)
        for extremes in (np.fmin.reduce(y, initial=np.inf), np.fmax.reduce(y, initial=-np.inf)):
            values, counts = np.unique(extremes, return_counts=True)
            for cell in np.flatnonzero(np.isin(extremes, values[counts >= 3])):
                own = y[:, cell]
                own[wild(own, centre[cell]) & (own == extremes[cell])] = np.nan
        return y

    @cached_property
    def known(self) -> Array:
        """The cells that enough runs have."""
        return np.isfinite(self.y).sum(axis=0) >= max(FEWEST_RUNS, len(self.rows) / 2)

    @property
    def weights(self) -> Array:
        """How much each run counts in averages: those near the region matter most."""
        return np.exp(-np.maximum(self.remoteness, 0) / 2)

    @cached_property
    def matched(self) -> Array:
        return self.evidence.targets.matched[self.group.columns]

    @cached_property
    def centre(self) -> Array:
        return self.evidence.targets.centre[self.group.columns]

    @cached_property
    def sd(self) -> Array:
        """Of each cell's target; infinite if it has none."""
        targets, columns = self.evidence.targets, self.group.columns
        return np.minimum(targets.below[columns], targets.above[columns])


def _misfit(evidence: Evidence, rows: Array) -> Array:
    targets = evidence.targets
    columns = thinned(np.flatnonzero(targets.matched), 2000)
    ends = (own[columns] for own in (targets.centre, targets.below, targets.above))
    misses = implausibility(evidence.y[np.ix_(rows, columns)], 0.0, *ends)
    return np.nan_to_num(misses, posinf=1e6).max(axis=1, initial=0)


def thinned(items: Array, most: int) -> Array:
    """At most `most` of them, spread evenly but not in step with any grid."""
    if len(items) <= most:
        return items
    places = np.arange(most) + np.arange(most) * 0.6180339887 % 1
    return items[np.unique((places * len(items) / most).astype(int))]

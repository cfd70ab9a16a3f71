"""A field at control inputs that are not among its coordinates.

The simulator is interpolated there by a GP over the coordinates, whose error counts as the
emulator's. The discrepancy is a process over all coordinates, and needs no interpolation.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hmwave.arrays import Array
from hmwave.config.fields import FieldOutput
from hmwave.config.schema import Config
from hmwave.emulation.hyperparameters import emulate
from hmwave.emulation.linalg import squared_distances, standardised
from hmwave.emulation.prediction import Prediction
from hmwave.emulation.settings import EmulatorSettings
from hmwave.errors import InputError, listing
from hmwave.fields import Axis, Field
from hmwave.inference.discrepancy import Learned, directions
from hmwave.inference.model import Process
from hmwave.simulator.readers.axes import Coordinate
from hmwave.tables import Table

MOST_ROWS = 5000
MOST_CELLS = 1400  # that the interpolation rests on
FEWEST_CELLS = 4


@dataclass(frozen=True)
class Places:
    """`wider` has each axis extended, so that a row of the table is one more index along it."""

    field: Field
    output: FieldOutput
    wider: tuple[Axis, ...]
    indices: Array  # (axes, cells + rows)

    @property
    def cells(self) -> int:
        return len(self.field.columns)

    @cached_property
    def _points(self) -> Array:
        pieces = zip(self.wider, self.indices, strict=True)
        return np.hstack([
            axis.points[at] if axis.positions.size else 1.0 * (at[:, None] == np.arange(len(axis)))
            for axis, at in pieces
        ])  # fmt: skip

    @cached_property
    def _nearest(self) -> tuple[Array, Array]:
        """Each row's nearest cell, and each cell's squared distance from its nearest row."""
        origin, width = standardised(self._points[: self.cells])
        own, new = np.split((self._points - origin) / width, [self.cells])
        nearest, gaps = [], np.full(self.cells, np.inf)
        for row in new:
            distances = squared_distances(row[None], own)[0]
            nearest.append(distances.argmin())
            gaps = np.minimum(gaps, distances)
        return np.array(nearest), gaps

    @property
    def nearest(self) -> Array:
        return self._nearest[0]

    def interpolated(self, outputs: Prediction) -> Prediction:
        own, new = np.split(self._points, [self.cells])
        values = outputs.mean[:, self.field.columns]
        cells = np.argsort(self._nearest[1], kind="stable")
        cells = cells[np.isfinite(values[0, cells])][:MOST_CELLS]
        if len(cells) < FEWEST_CELLS:
            raise InputError(f"--at: {self.field.name} has too few emulated cells to interpolate")
        cells = np.random.default_rng(0).permutation(cells)  # the search favours the first ones
        gp = emulate(
            own[cells], values[:, cells].mean(axis=0), own[cells], EmulatorSettings(kernel="matern")
        )
        weights = gp.correlation(new, gp.x) @ gp.whitener.T @ gp.whitener
        level = values[:, cells].mean(axis=1, keepdims=True)
        near = self.field.columns[self.nearest]
        variance = outputs.variance[:, near] + gp.predict(new)[1][:, 0]
        mean = level + (values[:, cells] - level) @ weights.T
        return Prediction(mean, variance, outputs.noise[:, near])

    def given(
        self, process: Process, hyper: Array, known: tuple[Array, Array]
    ) -> tuple[Array, Array]:
        """As the process's own `given`, at the rows."""
        most = np.append(process.most, process.most[self.nearest])
        rows = np.arange(self.cells, len(most))
        if isinstance(process, Learned):
            lines = tuple(directions(self.output, self.wider, self.indices))
            return replace(process, most=most, directions=lines).given(hyper, *known, rows)
        own, shape, seen = self.field.discrepancy, tuple(map(len, self.wider)), self.field.seen
        flat = np.ravel_multi_index(tuple(self.indices), shape)
        # A matrix from a file says nothing of new places, so it is left out.
        unit = replace(own, sd=np.broadcast_to(1.0, math.prod(shape)), axes=self.wider, given=None)
        cross = most[seen, None] * unit.matrix(flat[seen], flat[rows]) * most[rows]
        mean, explained = process.spectral.given(cross, hyper[:, 0], *known)
        return mean, np.maximum(most[rows] ** 2 - explained, 0)


def headings(output: FieldOutput) -> list[str]:
    """The columns that say where a row is: each axis's name, or else its location's."""
    return [c for name, axis in output.coordinates.items() for c in axis.location or [name]]


def read_places(table: Table, config: Config, only: tuple[str, ...]) -> list[Places]:
    """For each field whose coordinates the table has."""
    if not 0 < len(table) <= MOST_ROWS:
        raise InputError(f"{table.source}: {len(table):,} rows; --at takes 1 to {MOST_ROWS:,}")
    fields = [field for field in config.fields if field.name in (only or config.outputs)]
    outputs = {name: o for name, o in config.outputs.items() if isinstance(o, FieldOutput)}
    if not fields:
        raise InputError("--at is for outputs that have `coordinates`")
    usable = [f for f in fields if set(headings(outputs[f.name])) <= set(table.columns)]
    if not usable:
        name = fields[0].name
        raise InputError(
            f"{table.source}: {name} needs the columns {listing(headings(outputs[name]))}"
        )
    return [_places(table, field, outputs[field.name]) for field in usable]


def _places(table: Table, field: Field, output: FieldOutput) -> Places:
    extended = [_extended(table, axis, output.coordinates[axis.name]) for axis in field.axes]
    wider, indices = zip(*extended, strict=True)
    own = np.indices(field.shape).reshape(len(wider), -1)
    return Places(field, output, wider, np.hstack([own, np.array(indices)]))


def _extended(table: Table, axis: Axis, coordinate: Coordinate) -> tuple[Axis, Array]:
    """The axis with the table's new places added, and each row's index along it."""
    if coordinate.location:
        positions = np.column_stack([table.numbers(name) for name in coordinate.location])
    elif axis.positions.size:
        positions = np.array([[_position(text)] for text in table.text(axis.name)])
    else:
        indices = coordinate.index(np.array(table.text(axis.name)))
        if (indices < 0).any():
            place = table.place(int(indices.argmin()))
            raise InputError(f"{place}: {axis.name} must be one of {listing(axis.labels)}")
        return axis, indices
    if len(bad := np.flatnonzero(~np.isfinite(positions).all(axis=1))):
        names = listing(coordinate.location or [axis.name])
        raise InputError(f"{table.place(int(bad[0]))}: no number or date for {names}")
    joined = np.vstack([axis.positions, positions])
    _, first, inverse = np.unique(joined, axis=0, return_index=True, return_inverse=True)
    wider = replace(axis, labels=np.arange(len(joined)), positions=joined)
    return wider, first[inverse][len(axis) :]


def _position(text: str) -> float:
    try:
        return float(Coordinate(values=[text]).places[1][0, 0])
    except (ValueError, IndexError):
        return np.nan

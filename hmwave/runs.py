"""The table of simulator runs as the present config sees them, with every replicate kept."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from hmwave.arrays import Array

PENDING, OK, FAILED, SET_ASIDE = range(4)
STATUS_NAMES = ("pending", "ok", "failed", "set_aside")
DESIGNED, IMPORTED, EXPLORING = range(3)  # the last are designed for what a wider prior adds
ORIGIN_NAMES = ("designed", "imported", "exploring")


@dataclass(frozen=True)
class Runs:
    """One row a run. A run's id is its row number, from 1; rows are never removed."""

    run_id: Array
    wave: Array  # the first wave that sees it
    seed: Array
    attempt: Array
    status: Array
    seconds: Array
    message: Array  # why it failed, or why outputs are missing
    parameters: Array  # (runs, free parameters), as `Space` values
    outputs: Array  # (runs, outputs); NaN marks a missing value
    designed: Array  # the wave that asked for it, which a late run has missed
    origin: Array
    simulator: Array  # a digest of its files when the run was made, if that is known
    holds: Array  # whether it is true of the present simulator and fixed values

    @classmethod
    def pending(cls, parameters: Array, seed: Array, wave: int, first: int, outputs: int) -> "Runs":
        count = len(parameters)
        return cls(
            run_id=np.arange(first, first + count),
            wave=np.full(count, wave),
            seed=seed,
            attempt=np.ones(count, dtype=np.int64),
            status=np.full(count, PENDING, dtype=np.int8),
            seconds=np.full(count, np.nan),
            message=np.full(count, "", dtype=object),
            parameters=parameters,
            outputs=np.full((count, outputs), np.nan),
            designed=np.full(count, wave),
            origin=np.full(count, DESIGNED, dtype=np.int8),
            simulator=np.full(count, "", dtype=object),
            holds=np.ones(count, dtype=bool),
        )

    @classmethod
    def none(cls, parameters: int, outputs: int) -> "Runs":
        return cls.pending(np.empty((0, parameters)), np.empty(0, np.int64), 1, 1, outputs)

    def __len__(self) -> int:
        return len(self.run_id)

    def __getitem__(self, rows: Array | slice) -> "Runs":
        return Runs(*(getattr(self, f.name)[rows] for f in fields(self)))

    def __add__(self, other: "Runs") -> "Runs":
        pairs = ((getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        return Runs(*map(np.concatenate, pairs))

    def changed(self, rows: Array, **columns: Any) -> "Runs":
        """A copy with new values in some rows."""
        copies = {name: getattr(self, name).copy() for name in columns}
        for name, column in copies.items():
            column[rows] = columns[name]
        return replace(self, **copies)

    @property
    def finished(self) -> Array:
        return (self.status == OK) | (self.status == FAILED)

    @property
    def listed(self) -> Array:
        """All but the designs for a wider prior that was given up before they were run."""
        return ~((self.origin == EXPLORING) & (self.status == SET_ASIDE) & np.isnan(self.seconds))

"""Several files or blocks, seen as one source."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from hmwave.arrays import Array
from hmwave.simulator.readers.sources.variables import Data, Source, Variable, mapped
from hmwave.simulator.readers.times.stamps import as_text
from hmwave.simulator.readers.times.values import Times
from hmwave.simulator.readers.weights import TIME


def restarted(parts: Sequence[Source], label: str) -> Source | None:
    """If the files carry on from one another. Where they overlap, the later one counts."""
    if len({re.sub(r"[-\d.e+_]*\d", "", part.label) for part in parts}) > 1:
        return None
    axis, clocks, names = _axis(parts[0]), [], set[str]()
    for part in parts:
        if not (found := part.clock(axis)) or len(names := names | {found[0]}) > 1:
            return None
        clock = found[1].values
        clocks.append(clock.utc if isinstance(clock, Times) else clock)
        if not len(clocks[-1]) or not np.all(np.diff(clocks[-1]) >= 0):
            return None
    order = sorted(range(len(parts)), key=lambda index: clocks[index][0])
    clocks = [clocks[index] for index in order]
    if not all(a[0] < b[0] and a[-1] < b[-1] for a, b in pairwise(clocks)):
        return None
    kept = [np.flatnonzero(a < b[0]) for a, b in pairwise(clocks)] + [np.arange(len(clocks[-1]))]
    return joined([parts[index] for index in order], label, kept)


def joined(parts: Sequence[Source], label: str, kept: Sequence[Array] | None = None) -> Source:
    """One after another, along their rows or their time."""
    axis = _axis(parts[0])

    def find(name: str) -> Variable | None:
        found = [part.get(name) for part in parts]
        if not any(found):
            return None
        own = []
        for part, each in zip(parts, found, strict=True):
            if each is None:
                raise ValueError(part.lacks(name))
            lone = axis == "row" and not each.axes
            own.append(Variable.of(mapped(each.values, np.ravel)) if lone else each)
        if axis not in own[0].axes:
            return own[0]
        at = own[0].axes.index(axis)
        rows = kept or [np.arange(each.shape[at]) for each in own]
        edges = np.cumsum([0, *map(len, rows)])

        def load(index: tuple[Array | None, ...]) -> Data:
            wanted = np.arange(edges[-1]) if (given := index[at]) is None else given
            split = np.split(wanted, np.searchsorted(wanted, edges[1:-1]))
            pieces = [
                each.load((*index[:at], places[some - edge], *index[at + 1 :]))
                for each, places, some, edge in zip(own, rows, split, edges, strict=False)
                if len(some)
            ]
            return _concatenated(pieces, at)

        shape = (*own[0].shape[:at], int(edges[-1]), *own[0].shape[at + 1 :])
        return Variable(own[0].axes, shape, load, "".join(each.fault for each in own))

    count = sum(map(len, kept)) if kept else sum(part.rows for part in parts)
    return Source(label, find, parts[0].names, count * bool(parts[0].rows), hint=parts[0].hint)


def _axis(source: Source) -> str:
    for name in () if source.rows else source.names():
        if TIME.fullmatch(name) and (own := source.get(name)) and own.axes == (name,):
            return name
    return "row"


def _concatenated(pieces: Sequence[Data], axis: int) -> Data:
    if not all(isinstance(piece, Times) for piece in pieces):
        mixed = len({isinstance(piece, Times) or piece.dtype == object for piece in pieces}) > 1
        timed = any(isinstance(piece, Times) for piece in pieces)
        return np.concatenate([*map(as_text, pieces)] if mixed or timed else pieces, axis)
    arrays: dict[str, Any] = {}
    pieces = [replace(piece, text=piece.spelling()) for piece in pieces]
    for name in Times.ARRAYS:
        own = [getattr(piece, name) for piece in pieces]
        arrays[name] = None if any(each is None for each in own) else np.concatenate(own, axis)
    return replace(pieces[0], **arrays)

"""Telling when runs fail more than the study's other runs give reason to expect."""

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.runs import FAILED, OK, PENDING, SET_ASIDE, Runs
from hmwave.simulator.requests import Ending, Endings

# A false alarm costs two runs, and a missed one rules out good parameters.
_STREAK_CHANCE = 0.05
_COUNT_CHANCE = 0.01
_FEWEST_TO_INTERRUPT = 5  # points in a row, before a wave is held up for them
_FEWEST_TO_COUNT = 3
_MOST_EXPECTED = 0.7  # so that a wave that fails whole is always looked into
_UNKNOWN = -1


class FailureStreaks:
    """Runs are taken in the order that they were started, and replicates count as one point."""

    def __init__(self, runs: Runs) -> None:
        rows = runs.status != SET_ASIDE
        status, x = runs.status[rows], runs.parameters[rows]
        self._ids = runs.run_id[rows]
        self._starts = np.flatnonzero(np.append(True, (x[1:] != x[:-1]).any(axis=1)))
        self._new = np.logical_or.reduceat(status == PENDING, self._starts)
        incomplete = (status == OK) & (runs.message[rows] != "")
        kinds = [status == PENDING, status == FAILED, incomplete]
        self._stored = np.select(kinds, [_UNKNOWN, Ending.FAILED, Ending.INCOMPLETE], Ending.GOOD)

    def suspects(self, endings: Endings, final: bool) -> list[int]:
        """The ids of those pending runs that ended badly against the odds.

        `final` says that no more runs will be waited for.
        """
        if not any(endings.values()):
            return []
        ends, ids = self._stored.copy(), np.array(list(endings))
        known = np.isin(ids, self._ids)
        ends[np.searchsorted(self._ids, ids[known])] = np.array(list(endings.values()))[known]
        points = np.minimum.reduceat(ends, self._starts)
        among = points != Ending.ABANDONED
        if final:
            among &= points != _UNKNOWN
        for level, most in ((Ending.FAILED, _MOST_EXPECTED), (Ending.INCOMPLETE, 1.0)):
            odd = _unlikely(points[among], self._new[among], level, most, final)
            if len(odd):
                point = np.searchsorted(self._starts, np.arange(len(ends)), side="right") - 1
                rows = np.isin(point, np.flatnonzero(among)[odd]) & (self._stored == _UNKNOWN)
                return self._ids[rows & (ends != Ending.ABANDONED)].tolist()
        return []


def _unlikely(points: Array, new: Array, level: Ending, most: float, final: bool) -> Array:
    """The places of a streak of bad points, or else of all new ones, if they are too many."""
    known, bad = points != _UNKNOWN, points >= level

    def rate(bad_ones: int, among: int) -> float:
        return min((bad_ones + 0.5) / (among + 1), most)

    edges = np.flatnonzero(np.diff(np.concatenate([[0], bad & new, [0]]))).reshape(-1, 2)
    lengths = edges[:, 1] - edges[:, 0]
    if not len(edges):
        return lengths
    for at in (len(edges) - 1, int(lengths.argmax())):
        length = int(lengths[at])
        last = final and edges[at, 1] == len(points)  # no good run has come after it
        chance = rate(bad.sum() - length, known.sum() - length) ** length
        fewest = 1 if last else 2 if final else _FEWEST_TO_INTERRUPT
        if length >= fewest and chance * (1 if last else new.sum()) < _STREAK_CHANCE:
            return np.arange(*edges[at])
    count, earlier = int(lengths.sum()), known & ~new
    if final and count >= _FEWEST_TO_COUNT:
        expected = rate(bad[earlier].sum(), earlier.sum())
        if earlier.any() and special.bdtrc(count - 1, new.sum(), expected) < _COUNT_CHANCE:
            return np.flatnonzero(bad & new)
    return lengths[:0]

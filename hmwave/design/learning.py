"""Designs that put runs where they teach most about which points match."""

from functools import partial

import numpy as np

from hmwave.arrays import Array
from hmwave.design.base import Design, Situation, unrun
from hmwave.design.filling import completed, maximin
from hmwave.design.news import News

POOL = 600  # candidate points, which also stand for the region
MOST_PICKS = 400  # a larger batch is completed by spreading points
POWERS = (0.5, 1, 3)  # of the chance of a match, by which the default design draws candidates
TEMPER = 0.5  # flattens doubts, so that it neglects no part of the region
CHECKED, AUDITED = 0.15, 0.1  # shares of a wave
SCEPTICISM = 0.3  # the power by which audits are drawn


def _greedy(situation: Situation, unit: Array, count: int, power: float, average: bool) -> Array:
    """One pick at a time, each allowing for what those before it will teach."""
    unit, picks = unrun(situation.space, unit, situation.runs.parameters), list[int]()
    if len(unit) <= count:
        return unit
    news = News(situation.fit, situation.features(unit), power)
    for _ in range(min(count, MOST_PICKS)):
        gains = (news.gains() if average else news.left) * news.works
        gains[picks] = -1
        picks.append(int(gains.argmax()))
        news.add(picks[-1])
    return unit[picks]


def _by_entropy(situation: Situation, average: bool) -> Array:
    if not situation.fit.pilot:
        return maximin(situation)
    return completed(
        situation, _greedy(situation, situation.candidates(POOL), situation.count, 1, average)
    )


def automatic(situation: Situation) -> Array:
    """Expected entropy over the region and its likely matches. But an emulator's false confidence
    is never found where it has doubts, so some runs check likely matches that are far from all
    others, and some audit points that would match if it were overconfident."""
    if not situation.fit.pilot:
        return maximin(situation)
    count, each = (
        situation.count,
        max(POOL // (len(POWERS) + 1), min(situation.count, MOST_PICKS) // 2),
    )
    audits = situation.likely(4 * int(AUDITED * count), SCEPTICISM, outside=True)
    tests = np.vstack([
        situation.apart(audits, int(AUDITED * count)),
        situation.apart(situation.likely(max(200, count), 1), int(CHECKED * count)),
    ])  # fmt: skip
    pool = np.vstack([situation.candidates(each), *(situation.likely(each, p) for p in POWERS)])
    return completed(situation, tests, _greedy(situation, pool, count - len(tests), TEMPER, True))


AUTOMATIC = Design(automatic, "where the emulators expected to learn most, or to test their claims")
ENTROPY = Design(
    partial(_by_entropy, average=False), "where the chance of a match had most entropy"
)
EXPECTED_ENTROPY = Design(
    partial(_by_entropy, average=True), "to lower the expected entropy of the chance of a match"
)

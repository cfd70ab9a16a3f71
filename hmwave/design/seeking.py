"""A design that follows the chance of a match, without weighing what each run would teach."""

import numpy as np

from hmwave.arrays import Array
from hmwave.design.base import Design, Situation
from hmwave.design.filling import completed


def matches(situation: Situation) -> Array:
    unit = situation.likely(max(400, 2 * situation.count), 3)
    likeliest = np.argsort(-situation.fit.probability(situation.features(unit)), kind="stable")
    unit = unit[likeliest[: max(len(unit) // 2, situation.count)]]
    return completed(situation, situation.apart(unit, situation.count))


MATCHES = Design(matches, "among the points likeliest to match")

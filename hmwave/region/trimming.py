"""Dropping the part of a region that is expected to hold almost none of its matches."""

from dataclasses import replace

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.base import Cut, Fit
from hmwave.criteria.unlikely import Unlikely
from hmwave.region.region import Region
from hmwave.region.sampling import SURVIVAL, Cloud, sample_region
from hmwave.space import Space

LOSS = 0.01
ROUNDS = 3
WORTHWHILE = 0.1


def trim(
    space: Space, fit: Fit, inherited: tuple[Cut, ...], cloud: Cloud, matches: Array,
    rng: np.random.Generator,
) -> tuple[Fit, Cloud]:
    ceiling = fit.judge.log_probability(matches).min(initial=0) - 1e-6
    trimmed, dropped = fit, -np.inf
    for _ in range(ROUNDS):
        logs = np.sort(fit.judge.log_probability(space.features(space.from_unit(cloud.unit))))
        sums = np.logaddexp.accumulate(np.append(dropped, fit.faith * logs + np.log(cloud.volume)))
        count = min(np.sum(sums[1:] < sums[-1] + np.log(LOSS)), np.sum(logs < ceiling))
        most = int((1 - SURVIVAL) * len(logs)) - 1
        if count < WORTHWHILE * len(logs):
            break
        cut, dropped = Unlikely(fit.judge, float(logs[min(count, most)])), sums[min(count, most)]
        trimmed = replace(fit, emulation=replace(fit.emulation, cuts=(*fit.emulation.cuts, cut)))
        cloud = sample_region(Region(space, trimmed.cuts + inherited), rng, start=cloud)
        if count < most:
            break
    return trimmed, cloud

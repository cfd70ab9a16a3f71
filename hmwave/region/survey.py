"""From a fit to its region: found, trimmed of what is too unlikely, and measured."""

from dataclasses import replace

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.base import Cut, Fit
from hmwave.criteria.unlikely import Unlikely
from hmwave.region.measuring import measured
from hmwave.region.region import Region
from hmwave.region.sampling import PARTICLES, SURVIVAL, Cloud, sample_region
from hmwave.space import Space

LOSS = 0.01  # the share of the tempered expected matches that trimming may drop
TRIMS = 3
WORTHWHILE = 0.1  # the least share of the region that is worth trimming
SCOUTS = 1000  # particles that find the region


def survey(
    space: Space, fit: Fit, inherited: tuple[Cut, ...], matches: Array, rng: np.random.Generator
) -> tuple[Fit, Cloud, float]:
    """Also the prior mass that is left out only because runs fail there."""

    def within(cuts: tuple[Cut, ...], start: Cloud | None) -> Cloud:
        return sample_region(Region(space, cuts + inherited), rng, SCOUTS, start)

    cloud = within(fit.ruling_cuts, None)
    ceiling = fit.judge.log_probability(space.features(matches)).min(initial=0) - 1e-6
    dropped, more = -np.inf, bool(fit.faith)
    for _ in range(TRIMS):
        if more and cloud.volume:
            logs = np.sort(fit.judge.log_probability(space.features(space.from_unit(cloud.unit))))
            # Powers below 1 fatten the tails, which is where a normal emulator is least right.
            sums = np.logaddexp.accumulate(np.append(dropped, fit.faith * logs + np.log(cloud.volume)))
            count = min(np.sum(sums[1:] < sums[-1] + np.log(LOSS)), np.sum(logs < ceiling))
            most = int((1 - SURVIVAL) * len(logs)) - 1  # the next trim needs particles to see by
            count, more = min(count, most), count > most
            if count >= WORTHWHILE * len(logs):
                fit, dropped = replace(fit, trim=Unlikely(fit.judge, float(logs[count]))), sums[count]
                cloud = within(fit.ruling_cuts, cloud)
    plausible = cloud.volume
    if fit.failures and plausible:
        cloud = within(fit.cuts, cloud)
    failing = max(plausible - cloud.volume, 0.0)
    return fit, measured(Region(space, fit.cuts + inherited), cloud, matches, PARTICLES, rng), failing

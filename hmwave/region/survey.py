"""From a fit to its region: found, trimmed of what is too unlikely, and measured."""

from dataclasses import dataclass, replace

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.base import Cut, Fit
from hmwave.criteria.unlikely import Unlikely
from hmwave.region.measuring import grown, measured, proposed
from hmwave.region.region import Region
from hmwave.region.sampling import PARTICLES, SURVIVAL, Cloud, sample_region
from hmwave.space import Space

LOSS = 0.01  # the share of the tempered expected matches that trimming may drop
TRIMS = 5
WORTHWHILE = 0.1  # the least share of the region that is worth trimming
FUNNEL = 0.02  # the share of the cloud that must hold its expected matches, or it may miss some
MANY_INPUTS = 12  # past which emulators are costly, and half of the particles must do


@dataclass(frozen=True)
class Survey:
    space: Space
    inherited: tuple[Cut, ...]  # from earlier waves
    matches: Array  # the values of matching runs
    rng: np.random.Generator

    def of(self, fit: Fit) -> tuple[Fit, Cloud, float]:
        """Also the prior mass that is left out only because runs fail there."""
        cloud = self._sample((fit.screen,) if fit.screen else fit.ruling_cuts, None)
        if fit.screen and cloud.volume:
            cloud = self._sample(fit.ruling_cuts, cloud)
        if fit.faith and cloud.volume:
            fit, cloud = self._trim(fit, cloud)
        plausible = cloud.volume
        if fit.failures and plausible:
            cloud = self._sample(fit.cuts, cloud)
        failing = max(plausible - cloud.volume, 0.0)
        return fit, measured(self._region(fit.cuts), cloud, self.matches, self.rng), failing

    def _region(self, cuts: tuple[Cut, ...]) -> Region:
        return Region(self.space, cuts + self.inherited)

    def _sample(self, cuts: tuple[Cut, ...], start: Cloud | None) -> Cloud:
        size = PARTICLES // (1 + (self.space.size > MANY_INPUTS))
        return sample_region(self._region(cuts), self.rng, size, start)

    def _trim(self, fit: Fit, cloud: Cloud) -> tuple[Fit, Cloud]:
        """Drop the least likely points, while they hold next to none of the expected matches.

        Probabilities are raised to a power below 1, which fattens their tails: that is where a
        normal emulator is least right.
        """

        def tempered(values: Array) -> Array:
            return fit.faith * fit.judge.log_probability(self.space.features(values))

        ceiling = tempered(self.matches).min(initial=0) - 1e-6
        dropped = core = -np.inf
        for attempt in range(TRIMS):
            logs = np.sort(tempered(self.space.from_unit(cloud.unit)))
            sums = np.logaddexp.accumulate(
                np.append(dropped, logs + np.log(cloud.volume / len(logs)))
            )
            if not attempt and len(self.matches) and np.exp(logs).mean() < FUNNEL:
                region, unit = self._region(fit.ruling_cuts), self.space.to_unit(self.matches)
                proposal, near, rate = proposed(region, grown(region, unit, self.rng, 5), self.rng)
                terms = tempered(self.space.from_unit(near)) - proposal.log_density(near)
                # Without its largest terms the sum errs low, which is the safe side.
                core = np.logaddexp.reduce(np.sort(terms)[:-2]) - np.log(rate + 1e-300)
            count = min(
                np.sum(sums[1:] < max(sums[-1], core) + np.log(LOSS)), np.sum(logs < ceiling)
            )
            if count < WORTHWHILE * len(logs):
                break
            last = min(count, int((1 - SURVIVAL) * len(logs)) - 1)  # the rest must stay in sight
            fit = replace(fit, trim=Unlikely(fit.judge, float(logs[last] / fit.faith)))
            cloud, dropped = self._sample(fit.ruling_cuts, cloud), sums[last]
            if last == count or not cloud.volume:
                break
        return fit, cloud

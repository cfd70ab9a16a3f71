"""From a fit to its region: climbed to the likeliest matches, trimmed, and measured."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.criteria.fit import Fit
from hmwave.sampling.bridge import measured
from hmwave.sampling.metropolis import Density, Walk, Walkers, weighted_size
from hmwave.sampling.region import Cloud, Region
from hmwave.sampling.subset import MOST_LEVELS, PARTICLES, SURVIVAL, Climb, Stage, next_level, shell
from hmwave.space import Space

# The trim may drop this share of the expected matches: the first while the emulators are vague, and
# would lose all or none; the second once they are sharp, and lose only some at the edge.
RISK, LOSS = 1e-4, 0.03
CLEAR, CLEAR_LOSS = 2 / 3, 0.004  # a clear match is within this share of the cutoff
FEWEST_CLEAR = 1e-3  # of the matches; where none is expected, faint hopes must not bind the trim
LIKELY = 0.3  # a point with this chance is never trimmed
RESTING = 0.01  # a level's fall in the log of the predicted misfit
SHELL = 300  # points kept of each level


@dataclass(frozen=True)
class Surveyed:
    fit: Fit  # with its trim
    cloud: Cloud
    precision: float  # the share of the region that is expected to match
    lost: float  # the share of all matches that is expected to lie outside it
    failing: float  # the prior mass that is left out only because runs fail there


@dataclass(frozen=True)
class Survey:
    space: Space
    inherited: tuple[Fit, ...]  # from earlier waves, if those are nested
    seeds: Array  # the unit points of the best runs
    rng: np.random.Generator

    def of(self, fit: Fit) -> Surveyed:
        stages, shells = self._ladder(fit)
        rungs, mass = _joined(shells, stages[0].walkers)
        x = self.space.features(self.space.from_unit(rungs.unit))
        expected = special.softmax(np.log(mass) + np.maximum(rungs.logs, -1e300))
        least = _least(fit, x, rungs.logs, mass, expected) if fit.criterion.trims else -np.inf
        fit = replace(fit, least=least)
        region = Region(self.space, (fit, *self.inherited))
        inside = region.depth(rungs.unit) >= 0
        fit = replace(
            fit, ladder={"unit": rungs.unit, "score": rungs.logs, "mass": mass, "inside": inside}
        )
        # The region lies within every stage that is below its trim.
        below = sum(stage.level <= least for stage in stages) - 1
        seeds = np.vstack([self.seeds, stages[-1].walkers.unit[:: PARTICLES // 100]])
        cloud = self._cloud(region.depth, stages[below], shells[:below], seeds)
        failing = 0.0
        if fit.failures:
            hopeful = Region(self.space, tuple(replace(own, failures=None) for own in region.fits))
            failing = max(
                self._cloud(hopeful.depth, stages[0], [], seeds).volume - cloud.volume, 0.0
            )
        if not cloud.volume:
            return Surveyed(fit, cloud, 0.0, 0.0, failing)
        precision = fit.probability(self.space.features(self.space.from_unit(cloud.unit))).mean()
        return Surveyed(fit, cloud, float(precision), float(expected @ ~inside), failing)

    @cached_property
    def _allowed(self) -> float:
        space = self.space
        if not space.constraints:
            return 1.0
        return float(space.obeys(space.from_unit(self.rng.random((100_000, space.size)))).mean())

    def _measured(self, climb: Climb, stage: Stage, seeds: Array) -> Stage:
        return measured(climb, stage, seeds, self._allowed) if self._allowed > 0.002 else stage

    def _heights(self, fit: Fit, unit: Array) -> Array:
        """(2, points): the score, and how near the emulator's mean is to a match."""
        values = self.space.from_unit(unit)
        found = fit.assess(self.space.features(values))
        near = -np.log1p(found.misfit / fit.criterion.cutoff) + found.log_works
        heights = np.maximum([found.score + found.log_works, near], -1e300)
        return np.where(self.space.obeys(values), heights, -np.inf)

    def _ladder(self, fit: Fit) -> tuple[list[Stage], list[tuple[Walkers, Array]]]:
        """Nested sets up to one that holds the expected matches about evenly, and their shells.

        Each holds a level set of the score. The score alone would lead to where the emulator is
        vaguest, so each also holds the points whose predicted misfit is least.
        """
        levels = np.full(2, -np.inf)

        def above(unit: Array) -> Array:
            return (self._heights(fit, unit) - levels[:, None]).max(axis=0)

        climb, unit = Climb(Walk(above, self.rng)), self.space.draw(4 * PARTICLES, self.rng)
        heights = self._heights(fit, unit)  # direct draws are cheap, and find small separate pieces
        stages, shells = [Stage(Walkers(unit, heights[0]))], []
        while len(stages) < MOST_LEVELS:
            arrived = levels[1] > -np.log(2) or np.ptp(heights[1]) < 0.01
            if _even(heights[0]) and (arrived or heights[0].max() > -1):
                break
            rise = [
                next_level(own, last, SURVIVAL * (1 if arrived else 0.6))
                for own, last in zip(heights, levels, strict=True)
            ]
            if not np.isfinite(rise[0]) or self._hopeless(fit, unit, rise[1] - levels.item(1)):
                break
            levels[:] = rise[0], np.inf if arrived else rise[1]
            walkers = Walkers(unit, (heights - levels[:, None]).max(axis=0))
            shells.append(shell(stages[-1], walkers.logs < 0, SHELL))
            stage = climb.onto(stages[-1], walkers, 0.0)
            heights = self._heights(fit, unit := stage.walkers.unit)
            stages.append(replace(stage, walkers=Walkers(unit, heights[0]), level=levels[0]))
        if shells:
            top = self._measured(climb, stage, self.seeds)
            # What the climb missed of the top, it also missed of every set that holds the top.
            more, unit = max(top.volume - stage.volume, 0), top.walkers.unit
            stages[1:-1] = [replace(own, volume=min(own.volume + more, 1)) for own in stages[1:-1]]
            stages[-1] = replace(
                top, walkers=Walkers(unit, self._heights(fit, unit)[0]), level=levels[0]
            )
        return stages, [*shells, shell(stages[-1], np.ones(len(unit), dtype=bool), len(unit))]

    def _hopeless(self, fit: Fit, unit: Array, gain: float) -> bool:
        """Whether a climb has come to rest short of any plausible point."""
        if gain > RESTING:
            return False
        found = fit.assess(self.space.features(self.space.from_unit(unit)))
        return bool(found.implausibility.min() > fit.criterion.cutoff)

    def _cloud(
        self, depth: Density, start: Stage, shells: list[tuple[Walkers, Array]], seeds: Array
    ) -> Cloud:
        """From a stage that holds the region, and the shells outside that."""
        climb, shells = Climb(Walk(depth, self.rng)), list(shells)
        found = replace(start, walkers=Walkers.at(start.walkers.unit, depth), level=-np.inf)
        for stage in climb.stages(found, 0.0):
            shells.append(shell(found, found.walkers.logs < stage.level, SHELL))
            found = stage
        found = self._measured(
            climb, replace(found, level=0.0, volume=found.volume * (found.level == 0)), seeds
        )
        unit = found.walkers.unit
        if not found.volume:
            unit = unit[np.argsort(-found.walkers.logs)[:PARTICLES]]
        outside, masses = _joined(shells, found.walkers)
        return Cloud(unit, found.volume, found.volume * found.error**0.5, outside.unit, masses)


def _joined(shells: list[tuple[Walkers, Array]], like: Walkers) -> tuple[Walkers, Array]:
    return sum((own for own, _ in shells), like[:0]), np.hstack([[], *(mass for _, mass in shells)])


def _even(logs: Array) -> bool:
    return weighted_size(np.exp(logs - logs.max())) > 0.3 * len(logs)


def _least(fit: Fit, x: Array, scores: Array, mass: Array, expected: Array) -> float:
    """The highest score below which next to no match is expected, and fewer clear ones."""
    order, any_match, clear = np.argsort(scores), fit.assess(x), fit.assess(x, CLEAR)

    def level(weights: Array, share: float) -> float:
        return float(scores[order[np.searchsorted(weights[order].cumsum()[:-1], share)]])

    logs = [own.log_chance + own.log_works for own in (clear, any_match)]
    logs = np.log(mass) + np.maximum(logs, -1e300) + [[0], [np.log(FEWEST_CLEAR)]]
    sharpness = expected @ np.exp(any_match.log_chance)
    share = RISK + LOSS * sharpness**2 * fit.allowances.borne_out
    found = level(expected, share), level(special.softmax(logs)[0], CLEAR_LOSS)
    return float(min(*found, np.log(LIKELY))) - 1e-3  # so that no sampled point is on the edge

"""A wave's first step: choosing its runs."""

import numpy as np

from hmwave.arrays import Array
from hmwave.design.base import Situation, unrun
from hmwave.design.choosing import FIRST, later_design
from hmwave.design.filling import fill_prior
from hmwave.design.replicating import allocate
from hmwave.errors import InputError
from hmwave.runs import SET_ASIDE, Runs
from hmwave.sampling.region import draws
from hmwave.study import Study

MOST_RUNS = 2_000_000
MOST_VALUES = 500_000_000  # runs times outputs


def plan(study: Study, count: int | None) -> None:
    """Add the next wave's runs, as pending ones. A finite space may have none left to add."""
    config, number = study.config, study.judged + 1
    count = count or config.wave_size
    spent = np.sum(study.runs.status != SET_ASIDE)
    if config.stop.runs is not None and (left := config.stop.runs - spent) > 0:
        count = min(count, -(-int(left) // config.replicates))
    check_room(study, count * config.replicates)
    values = _first_values(study, count) if number == 1 else _later_values(study, number, count)
    add_runs(study, values, number)


def check_room(study: Study, more: int) -> None:
    total = len(study.runs) + more
    if total > MOST_RUNS or total * len(study.config.columns) > MOST_VALUES:
        raise InputError(
            f"{more:,} more runs would pass a study's limit of {MOST_RUNS:,} runs, "
            f"or of {MOST_VALUES:,} output values"
        )


def add_runs(study: Study, values: Array, number: int) -> None:
    """Add pending runs at these `Space` values, each with a seed of its own."""
    first = len(study.runs) + 1
    rng = np.random.default_rng([int(study.rng(number, "seeds").integers(2**63)), first])
    seeds = 1 + rng.choice(2**31 - 1, len(values), replace=False)
    study.runs += Runs.pending(values, seeds, number, first, len(study.config.columns))


def _first_values(study: Study, count: int) -> Array:
    config, rng = study.config, study.rng(1, "design")
    space, runs = config.space, study.runs[study.runs.status != SET_ASIDE]
    unit = FIRST[config.waves.first_design](count, space.size, rng)
    values = space.from_unit(fill_prior(space, unit, runs.parameters, rng))
    return np.repeat(values, config.replicates, axis=0)


def _later_values(study: Study, number: int, count: int) -> Array:
    config, rng, wave = study.config, study.rng(number, "design"), study.wave()
    space, runs, region = config.space, study.runs[study.runs.status != SET_ASIDE], study.region()
    situation = Situation(count, runs, config.targets(number), wave.fit, region, wave.cloud, rng)
    unit = later_design(config.waves.design, wave.fit.criterion).pick(situation)
    if len(unit) < count and wave.cloud.volume:  # more than the cloud holds
        more = space.to_unit(draws(region, wave.cloud, count, rng))
        unit = unrun(space, np.vstack([unit, more]), runs.parameters)[:count]
    if config.waves.replication == "equal" or not len(unit) or not wave.fit.pilot:
        return np.repeat(space.from_unit(unit), config.replicates, axis=0)
    needed = config.criterion.fewest_replicates(int(situation.targets.matched.sum()))
    fewest = max(min(2 * needed, config.replicates), 2)  # with room for some to fail
    return np.repeat(*allocate(situation, unit, count * config.replicates, fewest), axis=0)

"""Designing runs in what a widened prior adds.

The emulators can only extrapolate there. If they wrongly rule it out, no later wave would look.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from hmwave.arrays import Array
from hmwave.design.base import unrun
from hmwave.emulation.linalg import farthest
from hmwave.runs import SET_ASIDE
from hmwave.space import Space
from hmwave.study import Study
from hmwave.study.view import held
from hmwave.wave.planning import add_runs

DRAWS = 4000
TAIL = 1e-4  # beyond this quantile, an old prior is taken to have ended
LEAST_SHARE = 0.01
FEWEST_POINTS = 3


def explore_new_ground(study: Study, covered: Sequence[Space]) -> Iterator[str]:
    """Add pending runs to the next wave: a full wave's, times the share that is new."""
    config, number = study.config, len(study.summaries) + 1
    space, runs = config.space, study.runs[study.runs.status != SET_ASIDE]
    if not len(runs) or space in covered:
        return
    unit = space.draw(DRAWS, study.rng(number, "design"))
    for old in covered:
        unit = unit[_is_new(old, space, space.from_unit(unit))]
    if (share := len(unit) / DRAWS) < LEAST_SHARE:
        return
    untried = f"{share:.0%} of the new prior lies outside the old one, where emulators extrapolate"
    if not config.simulator:
        yield f"{untried}. Import runs from there before trusting what they rule out."
        return
    unit = unrun(space, unit, runs.parameters)
    count = max(round(share * config.wave_size), FEWEST_POINTS)
    values = space.from_unit(unit[farthest(unit, space.to_unit(runs.parameters), count)])
    add_runs(study, np.repeat(values, config.replicates, axis=0), number)
    yield f"{untried}. Wave {number} will try {len(values)} points there."


def _is_new(old: Space, space: Space, values: Array) -> Array:
    columns = space.columns(values)
    middle = old.columns(old.from_unit(np.full((len(values), old.size), 0.5)))
    before = np.column_stack([held(p, (middle | columns)[name]) for name, p in old.priors.items()])
    new = np.isnan(before).any(axis=1)
    before[new] = old.from_unit(np.full((1, old.size), 0.5))
    changed = [prior != space.priors.get(name) for name, prior in old.priors.items()]
    new |= (np.abs(old.to_unit(before) - 0.5)[:, changed] > 0.5 - TAIL).any(axis=1)
    for name in old.fixed.keys() & space.priors.keys():
        new |= columns[name] != old.fixed[name]
    return new | ~old.obeys(before)

"""For targets that nothing meets: the discrepancies under which a stored run would match."""

import math
from typing import NamedTuple

import numpy as np

from hmwave.arrays import Array
from hmwave.config.fields import FieldOutput
from hmwave.config.schema import Config
from hmwave.criteria.evidence import Evidence, within_reach
from hmwave.criteria.fitting import KINDS
from hmwave.fields import Field
from hmwave.targets import Targets

CANDIDATES = 200  # of the runs that miss least
MARGINS = 1.05 * 1.15 ** np.arange(30)  # the first does, unless outputs are judged together


class Remedy(NamedTuple):
    row: int  # the run that proves it
    values: Array  # its outputs; of replicates, their mean
    discrepancies: dict[str, float]  # each in place of the output's present one


def remedy(config: Config, number: int, evidence: Evidence) -> Remedy | None:
    """The one that widens the targets least, in the mean square. None if no run has all outputs."""
    targets, points, kind = evidence.targets, evidence.points, KINDS[config.criterion.kind]
    means = points.moments(np.where(evidence.failed[:, None], np.nan, evidence.y))[1]
    whole = np.flatnonzero(np.isfinite(means[:, targets.matched]).all(axis=1))
    if not kind.by_run or not len(whole):
        return None
    near = whole[np.argsort(targets.misfit(means[whole]), kind="stable")[:CANDIDATES]]
    point = near[_needs(config, evidence, means[near], MARGINS[0])[1].argmin()]
    row, values = next(r for r in points.rows[point] if not evidence.failed[r]), means[[point]]
    for margin in MARGINS:
        needs = _needs(config, evidence, values, margin)[0]
        given = {name: _rounded_up(own[0]) for name, own in needs.items() if own[0]}
        if given and kind.matches(*_widened(config, number, evidence, given), values)[0]:
            return Remedy(int(row), values[0], given)
    return None


def _needs(
    config: Config, evidence: Evidence, values: Array, margin: float
) -> tuple[dict[str, Array], Array]:
    """Each output's discrepancy for each row of `values`, zero if it needs no other; and the sum
    of the squared factors by which those widen the sds."""
    targets, needs, cost = evidence.targets, {}, np.zeros(len(values))
    for name, output in config.outputs.items():
        columns = np.arange(config.spans[name].start, config.spans[name].stop)
        if not (used := targets.matched[columns]).any():
            continue
        own, y = targets[columns[used]], values[:, columns[used]]
        gap = y - own.centre
        wanted = np.abs(gap) * margin / own.cutoff
        present = np.where(gap < 0, own.below, own.above)
        if isinstance(output, FieldOutput) and output.range:  # which takes no discrepancy
            cost += np.where(own.misses(y).max(axis=1) > own.cutoff, np.inf, 0)
            continue
        bare = output.model_copy(update={"discrepancy": None}).target(own.cutoff)
        sides: Array = np.array(bare).reshape(3, -1)[:, used]
        below, above = sides[1], sides[2]
        rest = np.where(gap < 0, below, above)
        missed = (wanted > present * MARGINS[0]).any(axis=1)
        needs[name] = missed * np.sqrt(np.maximum(wanted**2 - rest**2, 0).max(axis=1))
        # A hard limit has no sd, so its widening is measured by the runs' spread.
        usual = np.minimum(own.below, own.above)
        usual = np.where(usual > 0, usual, np.nanstd(evidence.y[:, columns[used]], axis=0) / 30)
        factors = np.hypot(np.minimum(below, above), needs[name][:, None]) / (usual + 1e-100)
        cost += np.where(missed[:, None], factors**2, 1).sum(axis=1)
    return needs, cost


def _rounded_up(value: float) -> float:
    """To three figures."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 2)
    return float(f"{math.ceil(value / unit) * unit:.3g}")


def _widened(
    config: Config, number: int, evidence: Evidence, given: dict[str, float]
) -> tuple[Targets, tuple[Field, ...]]:
    """The targets and fields of the config as the user would edit it."""
    edited = config.model_dump(mode="json", exclude_unset=True, by_alias=True)
    for name, discrepancy in given.items():
        edited["outputs"][name]["discrepancy"] = discrepancy
    own = Config.model_validate(edited)
    return within_reach(own.targets(number), own.fields, evidence.y)

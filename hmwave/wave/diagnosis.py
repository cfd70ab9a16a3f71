"""Why no parameters match, from the runs: targets out of reach, or in conflict with each other."""

from collections.abc import Iterator

import numpy as np

from hmwave.arrays import Array
from hmwave.config.schema import Config
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.fit import Fit
from hmwave.errors import listing
from hmwave.wave.remedy import Remedy

MOST_NAMED = 8
FEWEST_RUNS = 10  # before their range says anything about the simulator's
FEWEST_MEETING = 3  # runs that meet a target, before they say what it pulls against


def out_of_reach(
    config: Config, evidence: Evidence, fit: Fit, best: Array, empty: bool
) -> list[str]:
    """Outputs of which the runs and the emulator all fall short on one side. `best` holds points
    of the region or, if it is empty, the least implausible ones."""
    targets, y = evidence.targets, evidence.y
    tried = np.vstack([best[:200], evidence.prior[:200], evidence.x[-200:]])
    seen = np.vstack([y, fit.predict(tried).mean])
    beyond = (np.fmax.reduce(seen) < targets.low) | (np.fmin.reduce(seen) > targets.high)
    beyond &= np.isfinite(y).sum(axis=0) >= (1 if empty else FEWEST_RUNS)
    lines = []
    for name, span in config.spans.items():
        if len(columns := span.start + np.flatnonzero(beyond[span])):
            column = columns[0]
            more = f" So are {len(columns) - 1:,} more cells of {name}." * (len(columns) > 1)
            lines.append(
                f"{evidence.names[column]} {'is' if empty else 'may be'} out of reach: the runs "
                f"give {np.nanmin(y[:, column]):.4g} to {np.nanmax(y[:, column]):.4g}, and the "
                f"target is {_target(evidence, column)}.{more}"
            )
    return lines[:MOST_NAMED] + [f"So are {len(lines) - MOST_NAMED} more outputs."] * (
        len(lines) > MOST_NAMED
    )


def closest_miss(config: Config, evidence: Evidence, found: Remedy, run_id: int) -> Iterator[str]:
    """What the run that needs least allowance misses, and the allowance."""
    targets = evidence.targets
    misses = targets.misses(found.values)
    yield from _conflicts(config, evidence, list(found.discrepancies)[:MOST_NAMED])
    missed = [
        name for name in found.discrepancies if misses[config.spans[name]].max() > targets.cutoff
    ]
    if not missed:
        yield "No single output is at fault: the targets are implausible only in combination."
    for name in missed[:MOST_NAMED]:
        span = config.spans[name]
        column, seen = span.start + misses[span].argmax(), targets.matched[span]
        pattern = ""
        if seen.sum() > 1:
            sides = np.sign(found.values - targets.centre) * (misses > targets.cutoff)
            cells = span.start + np.flatnonzero(seen)
            pattern = " " + _pattern(evidence, name, cells, sides, column)
        yield (
            f"In the closest run, {run_id}, {evidence.names[column]} is "
            f"{found.values[column]:.4g}, against {_target(evidence, column)}.{pattern}"
        )
    edits = listing((f"{name}: {sd:.3g}" for name, sd in found.discrepancies.items()), MOST_NAMED)
    yield f"Remedy: run {run_id} matches if these outputs are given this discrepancy: {edits}."


def _pattern(evidence: Evidence, name: str, columns: Array, sides: Array, worst: int) -> str:
    """How many cells a run misses, and the stretch of misses on one side about the worst."""
    own = sides[columns]
    stretches = np.split(columns, np.flatnonzero(np.diff(own)) + 1)
    stretch = next(each for each in stretches if worst in each)
    count = f"It misses {np.count_nonzero(own):,} of the {len(own):,} cells of {name}"
    if len(stretch) == 1:
        return f"{count}."
    side, names = "high" if sides[stretch[0]] > 0 else "low", evidence.names
    return f"{count}, and is too {side} from {names[stretch[0]]} to {names[stretch[-1]]}."


def _conflicts(config: Config, evidence: Evidence, missed: list[str]) -> Iterator[str]:
    """For each missed output that some run meets, the other whose runs leave it furthest off."""
    targets, names = evidence.targets, list(config.spans)
    misses = np.nan_to_num(targets.misses(evidence.y), nan=np.inf, posinf=np.inf)
    worst = np.maximum.reduceat(misses, [span.start for span in config.spans.values()], axis=1)
    meets, said = worst <= targets.cutoff, set()
    for own in (place for place in map(names.index, missed) if meets[:, place].any()):
        least = np.where(meets, worst[:, [own]], np.inf).min(axis=0)
        least[(meets.sum(axis=0) < FEWEST_MEETING) | ~np.isfinite(least)] = 0
        other = int(least.argmax())
        if least[other] > targets.cutoff and (other, own) not in said:
            said.add((own, other))
            yield (
                f"These targets conflict: some runs meet {names[own]}, but the "
                f"{meets[:, other].sum():,} that meet {names[other]} miss it by "
                f"{least[other]:.3g} sd or more."
            )


def _target(evidence: Evidence, column: int) -> str:
    return f"{evidence.targets.low[column]:.4g} to {evidence.targets.high[column]:.4g}"

"""Observations that the simulator never comes near, though their tolerance may let runs match."""

import numpy as np

from hmwave.arrays import Array
from hmwave.config.schema import Config
from hmwave.targets import Targets

FAR = 2 / 3  # of the cutoff
FEWEST_RUNS = 10
CEILING_RUNS, CEILING_SDS = 4, 0.25  # so many runs this close to the extreme make it a ceiling
MOST_NAMED = 4


def strained_targets(config: Config, targets: Targets, outputs: Array) -> list[str]:
    """Such a target drags the region to an extreme, and is a sign of structural error."""
    lines = []
    for name, output in config.outputs.items():
        if not isinstance(output.observed, float):
            continue
        column = config.spans[name].start
        values, sd = outputs[:, column], targets.above[column]
        values = values[np.isfinite(values)]
        if len(values) < FEWEST_RUNS or values.min() <= output.observed <= values.max():
            continue
        gaps = np.sort(np.abs(values - output.observed)) / sd
        # An output that hardly moves is this far off in one study of twenty, by chance alone.
        moves, levels_off = gaps[-1] - gaps[0] > 1, gaps[CEILING_RUNS - 1] - gaps[0] < CEILING_SDS
        if gaps[0] > FAR * targets.cutoff and moves and levels_off:
            lines.append(
                f"{name} looks out of reach: {output.observed:.4g} was observed, but the runs give "
                f"{values.min():.4g} to {values.max():.4g}, and level off {gaps[0]:.1f} sd from it."
                " Consider a larger discrepancy, or dropping this target."
            )
    return lines[:MOST_NAMED]

"""Which parameters and outputs to draw, when there is no room for all."""

from collections.abc import Sequence

import numpy as np

from hmwave.arrays import Array
from hmwave.errors import InputError, suggestion
from hmwave.study import Study

MOST_CHOSEN = 24
MOST_RANKED, MOST_CANDIDATES = 40, 3000


def chosen(study: Study, wanted: Sequence[str]) -> tuple[list[int], list[int]]:
    """The columns of the parameters, and of the outputs, that the user named."""
    lists = study.config.space.names, study.config.columns
    for name in wanted:
        if not any(name in names for names in lists):
            hint = suggestion(name, [*lists[0], *lists[1][:2000]])
            raise InputError(f"--show: no free parameter or output '{name}'; {hint}")
    parameters, outputs = (
        [own.index(n) for n in dict.fromkeys(wanted) if n in own] for own in lists
    )
    if max(len(parameters), len(outputs)) > MOST_CHOSEN:
        raise InputError(f"--show: a figure holds {MOST_CHOSEN} parameters or outputs at most")
    return parameters, outputs


def parameters(inside: Array, prior: Array) -> list[int]:
    """By how much the region says of each: alone, or together with one other. Takes unit points."""
    alone = np.nan_to_num(1 - inside.var(axis=0) / prior.var(axis=0))
    shared = np.nan_to_num(np.atleast_2d(np.corrcoef(inside.T)) ** 2 - np.eye(len(alone)))
    return np.argsort((1 - alone) * (1 - shared.max(axis=1)), kind="stable").tolist()


def outputs(values: Array, weight: Array, tier: Array) -> list[int]:
    """Highest tier first; within it by weight, of about 1, times the distance from those before.

    A constant makes a dull figure, so it counts only above tier 1, or if nothing varies.
    """
    varying = np.fmax.reduce(values) > np.fmin.reduce(values)
    usable = np.flatnonzero(
        varying | (tier > 1) if varying.any() else np.isfinite(values).any(axis=0)
    )
    usable = usable[np.lexsort((-weight[usable], -tier[usable]))]
    candidates = usable[:MOST_CANDIDATES]
    own = values[:, candidates] / np.fmax.reduce(np.abs(values[:, candidates]))
    own = np.nan_to_num(own - np.nanmean(own, axis=0))
    own /= np.linalg.norm(own, axis=0) + 1e-300
    left, ranked = weight[candidates], []
    for _ in range(min(MOST_RANKED, len(candidates))):
        best = int(np.argmax(left + 10 * tier[candidates]))
        ranked.append(int(candidates[best]))
        left = np.minimum(left, weight[candidates] * np.sqrt(1.0001 - (own[:, best] @ own) ** 2))
        left[best] = -np.inf
    return list(dict.fromkeys([*ranked, *usable.tolist()]))

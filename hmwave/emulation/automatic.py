"""The default emulator: Gaussian processes and networks, blended by their held-out errors."""

from collections.abc import Callable
from functools import partial

import numpy as np

from hmwave.emulation.blend import OUTCLASSED, blend, loss
from hmwave.emulation.chained import fit_chained, fit_unchained
from hmwave.emulation.kind import Kind
from hmwave.emulation.low_rank import fit_low_rank, fit_scores
from hmwave.emulation.network import FOLDS, fit_networks
from hmwave.emulation.prediction import Emulator
from hmwave.emulation.training import TrainingSet

MOST_PLAIN, MOST_CELLS = 64, 24  # outputs, and cells of fields, that still get a GP each
COSTLY = 2.5e7  # points^2 x inputs x outputs, past which GPs must first show that they can compete
FEWEST_SHARING = 4  # noisy outputs, for which one shared GP is tried too


def _blended(training: TrainingSet, first: Callable[[TrainingSet], Emulator]) -> Emulator:
    """Networks cannot tell noise from signal; there, outputs help each other by sharing a GP."""
    columns, exact, networks = np.arange(training.size), training.exact.all(), None
    if exact and len(training) * training.x.size * training.size > COSTLY:
        networks, few = fit_networks(training), training.columns(pilots := training.pilots(4))
        quick = fit_unchained(few, rich=False).held_out(np.arange(few.size))
        if loss(networks.held_out(pilots), few) < loss(quick, few) - OUTCLASSED:
            return networks
    own = first(training)
    errors = np.abs(np.nan_to_num(own.held_out(columns).mean - training.y))
    if len(training) < 3 * FOLDS or (errors <= training.tolerance).all():
        return own
    if exact:
        return blend([own, networks or fit_networks(training)], training)
    if training.size >= FEWEST_SHARING and np.isfinite(training.y).all(axis=1).mean() > 0.5:
        return blend([own, fit_unchained(training, [columns])], training)
    return own


def fit_automatic(training: TrainingSet, separate: int = MOST_CELLS) -> Emulator:
    if training.size <= separate:
        return _blended(training, fit_chained)
    return fit_low_rank(training, partial(_blended, first=fit_scores))


AUTOMATIC = Kind(fit_automatic, "Gaussian processes, blended with small neural networks")

"""Whether the runs' patterns can make up the observations, and what to add when they cannot.

A basis that cannot would rule out every point, however good the simulator is (Salter, Williamson,
Scinocca and Kharin 2019). The pattern that is lacking then joins the basis, with an unknown weight.
"""

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.criteria.fields.errors import Errors, squares
from hmwave.criteria.fields.groups import Sample
from hmwave.emulators.components import Basis
from hmwave.emulators.multivariate import Stretch

FALSE_ALARM = 1e-3
REACH = 10.0  # sds over the runs, that a known pattern's weight may have
STEPS = 3
UNLUCKY = 3.0  # times the mean truncation error, which the best run may well have
PATIENCE = 20  # runs a parameter, before the lack of a pattern is blamed on the simulator


def lacking_pattern(
    sample: Sample, basis: Basis, stretch: Stretch, cells: Array, errors: Errors
) -> Array:
    """At the observed `cells`, on the stretched scale; zero if the basis is good enough."""
    own = (np.cumsum(sample.known) - 1)[cells]
    stretch, level = stretch[cells], basis.level[own]
    vectors = basis.vectors[:, own] * (REACH * basis.scores.std(axis=0)[:, None])
    fitted = target = stretch(errors.observed)
    for _ in range(STEPS if stretch.curved else 1):  # Gauss-Newton, in the outputs' own units
        values = stretch.inverse(fitted)
        slope = stretch.slope(values)
        gap = errors.whiten(((fitted - level) / slope + errors.observed - values)[None])[0]
        axes, strength, turn = np.linalg.svd(errors.whiten(vectors / slope).T, full_matrices=False)
        fitted = level + (gap @ axes * strength / (1 + strength**2)) @ turn @ vectors
    left, pattern = errors.observed - stretch.inverse(fitted), target - fitted
    truncation = UNLUCKY * basis.truncation[own] / slope**2
    allowed = special.chdtri(len(cells), FALSE_ALARM) + truncation @ errors.precision
    worst = np.max(abs(left) / np.sqrt(errors.sd**2 + truncation))
    fits = squares(errors.whiten(left[None]))[0] <= allowed
    if fits and worst <= -special.ndtri(FALSE_ALARM / 2 / len(cells)):
        return np.zeros(len(cells))
    evidence = sample.evidence
    if evidence.previous is None or len(sample.rows) < min(PATIENCE * sample.x.shape[1], 500):
        return pattern
    # By now a new pattern is believed only as far as new runs keep bringing them.
    novelty = np.sqrt(truncation @ errors.sd**-2.0 / np.sum((left / errors.sd) ** 2))
    return pattern * min(1.0, REACH * novelty) * (REACH * novelty > 0.1)

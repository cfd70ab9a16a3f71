"""What validation says about a group's emulator."""

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.criteria.base import Check, Emulation
from hmwave.criteria.fields.groups import thinned
from hmwave.criteria.fields.model import Candidate
from hmwave.emulators.diagnostics import Sequential, one_step_ahead, pivoted_cholesky

MOST_SHOWN = 24  # cells
MOST_GPS = 4
HELD_SHARE = 4  # one run in so many is held out
ALARM = 0.001


def checked(candidate: Candidate) -> Emulation:
    """Leave-one-out for some cells. For the leading GPs, one-step-ahead, and Bastos and O'Hagan's
    pivoted Cholesky errors and Mahalanobis distance for runs that are held out."""
    sample, name = candidate.sample, candidate.sample.group.name
    gps = [gp for gp in candidate.model.emulator.gps[:MOST_GPS] if gp.scale[0] > 0]
    if not gps:
        return Emulation(checks=(_leave_one_out(candidate),))
    names = np.array([f"{name}: GP {index + 1}" for index in range(len(gps))])
    count = len(gps[0].x)
    order = np.argsort(sample.rows) if count == len(sample.rows) else np.arange(count)
    ahead = [one_step_ahead(gp, order) for gp in gps]
    held = [pivoted_cholesky(gp, order[::-HELD_SHARE]) for gp in gps]
    distance, degrees = sum(own.mahalanobis[0] for own in held), len(gps) * len(held[0].rows)
    limit = special.chdtri(degrees, ALARM)
    verdict = "so do not rely on its cuts yet" if distance > limit else "which passes"
    note = (
        f"{name}: held-out runs have a squared Mahalanobis distance of {distance:.3g} on "
        f"{degrees} degrees of freedom, {verdict}."
    )
    checks = _stacked("one-step-ahead", names, ahead), _stacked("pivoted Cholesky", names, held)
    return Emulation(checks=(_leave_one_out(candidate), *checks), notes=(note,))


def _stacked(method: str, names: Array, results: list[Sequential]) -> Check:
    arrays = np.array([[own.value[:, 0], own.mean[:, 0], own.error[:, 0]] for own in results])
    return Check(method, names, *arrays.transpose(1, 2, 0))


def _leave_one_out(candidate: Candidate) -> Check:
    sample, evidence = candidate.sample, candidate.sample.evidence
    judged = sample.known & sample.matched
    cells = thinned(np.flatnonzero(judged if judged.any() else sample.known), MOST_SHOWN)
    values, held = candidate.held_out(cells)
    mean, error = np.full((2, len(evidence.x), len(cells)), np.nan)
    mean[sample.rows] = candidate.model.stretch[cells].inverse(held.mean)
    error[sample.rows] = (values - held.mean) / np.sqrt(
        held.variance + (1e-12 * values) ** 2 + 1e-300
    )
    columns = sample.group.columns[cells]
    names = np.array([evidence.names[column] for column in columns])
    return Check("leave-one-out", names, evidence.y[:, columns], mean, error)

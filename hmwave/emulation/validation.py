"""Predictions of runs that the emulators had not seen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.emulation.diagnostics import Sequential, one_step_ahead, pivoted_cholesky
from hmwave.emulation.fitting import Fitted
from hmwave.emulation.gp import GP
from hmwave.emulation.mixture import Mixture
from hmwave.emulation.replicates import Points
from hmwave.emulation.training import evenly

MOST_OUTPUTS, MOST_POINTS = 64, 2000
HELD_SHARE = 4  # one point in so many is held out of the pilot
HELD_OUT, NEXT_WAVE = "leave-one-out", "next wave"


@dataclass(frozen=True)
class Check:
    """Arrays are (design points, names)."""

    method: str
    names: Array
    value: Array
    mean: Array
    error: Array  # standardised, so that it should be standard normal; NaN where untested


def checked_columns(fitted: Fitted) -> Array:
    training = fitted.training
    few = training.covered.sum() <= MOST_OUTPUTS
    return np.flatnonzero(training.covered) if few else training.pilots(MOST_OUTPUTS // 2)


def held_out(fitted: Fitted, names: Sequence[str]) -> Check:
    """The variances were calibrated on these errors, so only their size is a test."""
    training, columns = fitted.training, checked_columns(fitted)
    rows = evenly(np.arange(len(training)), MOST_POINTS)
    own, transform = fitted.emulator.held_out(columns), fitted.transform[columns]
    value, known = training.y[rows][:, columns], training.known[rows][:, columns]
    error = (value - own.mean[rows]) / np.sqrt(own.variance[rows] + known)
    shown = transform.inverse(value), transform.inverse(own.mean[rows])
    return Check(HELD_OUT, np.array(names)[columns], *shown, error)


def next_wave(model: Mixture, x: Array, y: Array, columns: Array, names: Sequence[str]) -> Check:
    """The last wave's model, on the means of the runs made since."""
    points = Points.of(x)
    rows = evenly(np.arange(len(points)), MOST_POINTS)
    count, value, _ = (own[rows] for own in points.moments(y[:, columns]))
    own = model.predict(points.x[rows], columns)
    sd = np.sqrt(own.variance + own.noise / np.maximum(count, 1) + (1e-12 * value) ** 2 + 1e-300)
    return Check(NEXT_WAVE, np.array(names)[columns], value, own.mean, (value - own.mean) / sd)


def sequential(pilot: GP) -> tuple[list[Check], str]:
    """One-step-ahead errors of a GP that stands for many outputs, and Bastos and O'Hagan's
    pivoted Cholesky errors and Mahalanobis distance for points that are held out of it."""
    order = np.random.default_rng(0).permutation(len(pilot.x))
    ahead, held = one_step_ahead(pilot, order), pivoted_cholesky(pilot, order[::-HELD_SHARE])
    distance, degrees = held.mahalanobis.mean(), len(held.rows)
    verdict = "more than" if distance > special.chdtri(degrees, 0.001) else "no more than"
    note = (
        f"Held-out runs have a squared Mahalanobis distance of {distance:.3g} on {degrees} "
        f"degrees of freedom from the pilot emulator, {verdict} chance explains."
    )
    return list(_checks({"one-step-ahead": ahead, "pivoted Cholesky": held})), note


def _checks(results: dict[str, Sequential]) -> Iterator[Check]:
    for method, own in results.items():
        names = np.array([f"pilot {index + 1}" for index in range(own.error.shape[1])])
        yield Check(method, names, own.value, own.mean, own.error)

"""Making an emulator's variance honest, from its errors on runs that it had not seen."""

from dataclasses import dataclass

import numpy as np

from hmwave.arrays import Array
from hmwave.emulators.fitting import Fitted
from hmwave.emulators.gp import GP

INFLATION = 1.5  # of the sd, for each hyperparameter learned from each run
FLOOR = 45.0  # about 3 mean squared errors after a first wave of 5 runs an input
NEAR = 0.25  # the share of runs, closest to the targets, whose errors count most
LEAST_SKILL = 0.05  # nats a run, over a forecast that ignores the inputs


@dataclass(frozen=True)
class Calibrated:
    """Arrays have an entry for each of the GP's runs."""

    gp: GP
    residual: Array  # leave-one-out
    variance: Array
    error: float  # the root mean square residual near the targets
    skilful: bool


def nearness(rank: Array, least: float) -> Array:
    """Weights of runs, from their places in the order of misfit."""
    weights = np.exp(-((rank / max(NEAR * len(rank), least)) ** 2))
    return weights / weights.sum()


def calibrated(fitted: Fitted, rank: Array, inputs: int, factor: float) -> Calibrated:
    """Leave-one-out errors flatter a GP whose hyperparameters have seen those runs, and few runs
    can miss a feature altogether. Both allowances fade as runs accumulate."""
    gp, count, weights = fitted.gp, len(rank), nearness(rank, 2.5 * inputs)
    mean, variance = (column[:, 0] for column in gp.leave_one_out())
    residual, variance = gp.y[:, 0] - mean, variance + 1e-300
    squares, error = residual**2 / variance, float(weights @ residual**2)
    kurtosis = np.mean(squares**2) / (squares.mean() ** 2 + 1e-300)
    factor *= max(weights @ squares, squares.mean(), 1) * max(kurtosis / 3, 1)
    factor *= (1 + INFLATION * fitted.numbers / count) ** 2
    floor = FLOOR * min((inputs + 3) / count, 0.4) ** 2 * error
    skill = np.log(gp.y.var() + 1e-300) - np.log(variance * squares.mean() + 1e-300).mean()
    return Calibrated(
        gp.scaled(factor, float(floor / (gp.scale[0] * factor + 1e-300))),
        residual, variance * factor + floor, error**0.5,
        bool(skill / 2 > LEAST_SKILL) or not fitted.numbers,
    )  # fmt: skip


def surprise(errors: Array, misfit: Array) -> Array:
    """A variance factor for each output, from the last emulators' errors on the new runs."""
    weights = nearness(np.argsort(np.argsort(misfit)), len(misfit) / 2)
    return np.sqrt(np.maximum(weights @ np.minimum(np.abs(np.nan_to_num(errors)), 5) ** 2, 1))

"""Learning a GP's hyperparameters."""

from dataclasses import dataclass, replace

import numpy as np

from hmwave.arrays import Array
from hmwave.emulators.gp import GP
from hmwave.emulators.linalg import standardised
from hmwave.emulators.marginal import SCALARS, Training
from hmwave.emulators.warps import Warp

STEPS = 80
RUNS_PER_NUMBER = 4  # runs needed for each hyperparameter of the richer forms
MOST_DIRECTIONS = 3
SEARCH_RUNS = 400  # hyperparameters are learned from at most this many runs


@dataclass(frozen=True)
class Fitted:
    gp: GP
    warp: Warp
    theta: Array
    cost: float  # minus the log posterior, on the runs that the search used
    numbers: int  # how many hyperparameters were learned


def is_constant(y: Array) -> Array:
    return np.ptp(y, axis=0) <= 1e-13 * np.abs(y).max(axis=0)


def search(training: Training, theta: Array, steps: int = STEPS) -> tuple[Array, float]:
    from scipy.optimize import minimize  # reading commands are spared its import

    _, _, low, high, step = training.table(len(theta))

    def cost(scaled: Array) -> tuple[float, Array]:
        try:
            value, gradient = training.cost(scaled * step)
        except np.linalg.LinAlgError:
            return 1e10, np.zeros(len(scaled))  # the line search then steps back
        return value, gradient * step

    bounds = np.column_stack([low, high]) / step[:, None]
    options = {"maxiter": steps, "maxfun": 2 * steps, "ftol": 0, "gtol": 0.05, "maxcor": 20}
    found = minimize(
        cost, theta / step, method="L-BFGS-B", jac=True, bounds=bounds, options=options
    )
    return found.x * step, float(found.fun)


def _with_directions(training: Training, theta: Array, count: int) -> Array:
    """Adds the directions along which the present fit is steepest, as a start for learning them."""
    gp, d = training.gp(theta)[0], training.x.shape[1]
    slopes = gp.gradients() / np.sqrt(gp.scale[:, None, None] + 1e-300)
    slopes = (slopes / np.sqrt(1 + 3 * gp.noise / gp.noise.mean())[:, None]).reshape(-1, d)
    strength, axes = (part[..., ::-1][..., :count] for part in np.linalg.eigh(slopes.T @ slopes))
    rates = theta[SCALARS : SCALARS + d]
    lengths = 0.7 * np.exp(rates.max()) * (np.abs(strength) / (strength[0] + 1e-300)) ** 0.25
    return np.concatenate([theta[:SCALARS], rates - 0.4, theta[-d:], (axes * lengths).ravel()])


def fit_gp(training: Training, searched: int = SEARCH_RUNS) -> Fitted:
    """The richest form that the number of runs supports. Put the runs that matter most first."""
    n, d = training.x.shape
    if is_constant(training.y).all():
        theta = training.start()
        gp, warp = replace(training, warp=False, known=None).gp(theta)
        return Fitted(gp, warp, theta, 0.0, 0)
    used = min(n, max(searched, 8 * d))
    sets = used // (RUNS_PER_NUMBER * d)  # of d numbers: rates, then bends, then directions
    training = replace(training, bend=sets >= 3)
    sample = training[np.arange(used)]
    sample = training if is_constant(sample.y).all() else sample
    directions = min(max(sets - 3, 0), MOST_DIRECTIONS, d - 1)
    theta, cost = search(sample, sample.start(), STEPS // 2 if directions else STEPS)
    if directions:
        theta, cost = search(sample, _with_directions(sample, theta, directions))
    return Fitted(*training.gp(theta), theta, cost, d * (1 + training.bend + directions) + 3)


def emulate(
    x: Array,
    y: Array,
    prior: Array,
    kernel: str = "rational_quadratic",
    searched: int = SEARCH_RUNS,
    **form: object,
) -> Fitted:
    """Fit `y`, of shape (n,) or (n, k), on a scale set by `prior` points; see `Training`."""
    origin, width = standardised(prior)
    # The runs say nothing of other values of a constant input, so those are put far from them.
    origin, width = np.where(np.ptp(x, axis=0) > 0, (origin, width), (x[0], width / 10))
    training = Training(x, y.reshape(len(x), -1), origin, width, kernel)
    return fit_gp(replace(training, **form), searched)  # type: ignore[arg-type]

"""GPs for values that are estimates: means, variances and shares among replicates."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.emulators.fitting import emulate
from hmwave.emulators.gp import GP

LEAST_NUGGET = 1e-10
MOST_RATIO = 20  # of a sample variance to its prediction, so that one wild run cannot rule
FULL_SEARCH = 200  # a caller who can afford fewer rows than this gets the log scale alone
AS_GOOD = 3.0  # a difference in held-out log density that may be luck
SWEEPS = 12
_GRID = np.linspace(-7, 7, 281)


def preferred(badness: Array, most: int, share: float = 0.6) -> Array:
    """Up to `most` rows, best first: a `share` of them the very best, and others of every rank."""
    order, best = np.argsort(badness, kind="stable"), int(share * most)
    if len(order) <= most:
        return order
    others = np.linspace(best, len(order) - 1, most - best).round().astype(int)
    return order[np.append(np.arange(best), others)]


def regress(x: Array, y: Array, known: Array, prior: Array, kernel: str, search: int) -> GP:
    """A GP of `y`, whose errors have the variances `known`. Put the best rows first.

    The hyperparameters, which are most of the cost, are learned from `search` of the rows.
    """
    rows = preferred(np.arange(len(x)), search, 0.4)
    rows = rows if np.ptp(y[rows]) else np.arange(len(x))
    gp = emulate(x[rows], y[rows], prior, kernel, known=known[rows] if known.any() else None).gp
    if np.ptp(y) <= 1e-13 * np.abs(y).max():
        gp = replace(gp, scale=np.array([max(known.mean(), 1e-26 * y[0] ** 2, 1e-200)]))
    gp = conditioned(gp, x, y, known)
    # Beside large known errors, only the prior sets the nugget, and that would blur predictions.
    sharp = conditioned(replace(gp, nugget=min(gp.nugget, LEAST_NUGGET)), x, y, known)
    return sharp if known.all() and _log_score(sharp) > _log_score(gp) - 1 else gp


def _log_score(gp: GP) -> float:
    mean, variance = gp.leave_one_out()
    return -float(np.sum((gp.y - mean) ** 2 / variance + np.log(variance))) / 2


def conditioned(gp: GP, x: Array, y: Array, known: Array) -> GP:
    return replace(gp, x=x, y=y[:, None], noise=gp.nugget + known / gp.scale[0])


def planning(gp: GP) -> GP:
    """For designs, which take the nugget as the error of a new run."""
    return replace(gp, nugget=float(np.median(gp.noise[: max(len(gp.x) // 3, 1)])))


def held_out(gp: GP) -> tuple[Array, Array]:
    """Each value's mean given the others, and its standardised error."""
    mean, variance = (column[:, 0] for column in gp.leave_one_out())
    return mean, (gp.y[:, 0] - mean) / np.sqrt(variance + 1e-300)


def mean_of(gp: GP, x: Array) -> Array:
    """Without the cost of the variance."""
    return gp.predict(x, lambda means, _: np.zeros(len(means), dtype=bool))[0][:, 0]


@dataclass(frozen=True)
class Variance:
    """A simulator's variance: the mean of what GPs of its powers say. Power 0 is the logarithm."""

    gps: tuple[GP, ...]
    powers: Array
    floor: float
    doubt: float  # the variance of its own log, where it matters

    def __call__(self, x: Array) -> Array:
        pairs = zip(self.gps, self.powers, strict=True)
        return np.mean([_restored(mean_of(gp, x), p, self.floor) for gp, p in pairs], axis=0)


def _restored(values: Array, power: float, floor: float) -> Array:
    if not power:
        return np.exp(np.clip(values, -600, 600))
    return np.maximum(np.maximum(values, 0) ** (1 / power), floor)


def regress_variance(
    x: Array, variance: Array, count: Array, prior: Array, kernel: str, search: int
) -> Variance:
    """From sample variances of `count` values each. Put the best rows first.

    The log of a normal sample's variance has a known bias and spread. A shift makes the held-out
    variances right on average, which they would not be for heavier tails. The other scales, on
    which independent sources of noise add up, take one scoring step from that fit.
    """
    half = (count - 1) / 2
    logs, known = np.log(variance) - special.digamma(half) + np.log(half), special.zeta(2, half)
    gp = regress(x, logs, known, prior, kernel, search)
    ratios = np.exp(np.minimum(np.log(variance) - held_out(gp)[0], np.log(MOST_RATIO)))
    shift = np.log(np.average(ratios, weights=np.sqrt(half)))
    gps = {0.0: replace(gp, y=gp.y + shift, level=gp.level + shift)}
    first = _restored(mean_of(gps[0], x), 0, 0)
    floor = float(first.min() / 2)
    if search >= FULL_SEARCH and 1e-100 < first.min() <= first.max() / 2:
        for power in (0.5, 1.0):
            values = first**power * (1 + power * (np.minimum(variance / first, MOST_RATIO) - 1))
            gps[power] = regress(x, values, (power * first**power) ** 2 / half, prior, kernel, search)

    def cost(power: float) -> float:
        predicted = _restored(held_out(gps[power])[0], power, floor)
        return float(half @ (variance / predicted + np.log(predicted)))

    least = min(map(cost, gps))
    powers = tuple(power for power in gps if cost(power) <= least + AS_GOOD)
    doubt = np.clip(gp.predict(x[: max(len(x) // 3, 1)])[1].mean(), 1 / half.sum(), None)
    return Variance(tuple(gps[power] for power in powers), np.array(powers), floor, float(min(doubt, 1)))


def regress_share(x: Array, hits: Array, count: Array, prior: Array, kernel: str, search: int) -> GP:
    """A GP for the probit of a probability, from binomial counts.

    Expectation propagation finds a normal stand-in for each count. Unlike the counts' own
    probits, those let neighbours that each had no hit add up to a very small probability.
    """
    share = (hits + 0.25) / (count + 0.5)
    values = special.ndtri(share)
    known = share * (1 - share) / count * 2 * np.pi * np.exp(values**2)
    gp = regress(x, values, known, prior, kernel, search)
    for _ in range(SWEEPS):
        mean, variance = (column[:, 0] for column in gp.leave_one_out())
        variance = np.maximum(variance - known, 1e-8)
        grid = mean[:, None] + np.sqrt(variance)[:, None] * _GRID
        logs = hits[:, None] * special.log_ndtr(grid) - _GRID**2 / 2
        weights = special.softmax(logs + (count - hits)[:, None] * special.log_ndtr(-grid), axis=1)
        centre = weights @ _GRID
        spread = np.clip(weights @ _GRID**2 - centre**2, 1e-3, 0.999)
        precision = (1 / spread - 1) / variance
        new = mean + np.sqrt(variance) * centre / (1 - spread)
        values = (precision * new + values / known) / (precision + 1 / known)  # half a step
        known = 2 / (precision + 1 / known)
        gp = conditioned(gp, x, values, known)
    return gp

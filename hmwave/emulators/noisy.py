"""GPs for values that are estimates: means, variances and shares among replicates."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.emulators.fitting import emulate, is_constant
from hmwave.emulators.gp import GP

LEAST_NUGGET = 1e-10
MOST_RATIO = 20  # of a sample variance to its prediction, so that one wild run cannot rule
FULL_SEARCH = 180  # a caller who can afford fewer rows than this gets the log scale alone
AS_GOOD = 3.0  # a difference in held-out log density that may be luck
FEWEST_SHARING, FEWEST_SHARED = 4, 30  # columns, and rows
SWEEPS = 12
_GRID = np.linspace(-7, 7, 281)


def preferred(badness: Array, most: int, share: float = 0.6) -> Array:
    """Up to `most` rows, best first: a `share` of them the very best, and others of every rank."""
    order, best = np.argsort(badness, kind="stable"), int(share * most)
    if len(order) <= most:
        return order
    others = np.linspace(best, len(order) - 1, most - best).round().astype(int)
    return order[np.append(np.arange(best), others)]


@dataclass(frozen=True)
class Regression:
    """How to fit a GP to values whose errors have known variances."""

    prior: Array
    kernel: str
    search: int  # hyperparameters, which are most of the cost, are learned from this many rows
    rival: GP | None = None  # other hyperparameters, taken if they predict held-out values better

    def __call__(self, x: Array, y: Array, known: Array) -> GP:
        """Put the best rows first."""
        rows = preferred(np.arange(len(x)), self.search, 0.4)
        rows = rows if np.ptp(y[rows]) else np.arange(len(x))
        errors = known[rows] if known.any() else None
        gp = emulate(x[rows], y[rows], self.prior, self.kernel, known=errors).gp
        if np.ptp(y) <= 1e-13 * np.abs(y).max():
            scale = np.array([max(known.mean(), 1e-26 * y[0] ** 2, 1e-200)])
            return conditioned(replace(gp, scale=scale), x, y, known)
        # Beside large known errors only the prior sets the nugget, which would blur predictions.
        forms = [(gp, -1.0)]
        if known.all() and gp.nugget * gp.scale[0] < np.median(known):
            forms.append((replace(gp, nugget=min(gp.nugget, LEAST_NUGGET)), 0.0))
        if rival := self.rival:
            nugget = max(rival.nugget - np.median(known) / rival.scale[0], rival.nugget / 10)
            forms.append((replace(rival, nugget=float(nugget)), 0.0))
        gps = [(conditioned(form, x, y, known), bonus) for form, bonus in forms]
        return max(gps, key=lambda pair: _log_score(pair[0]) + pair[1])[0]

    def sharing(self, x: Array, y: Array) -> list["Regression"]:
        """One for each column of `y`, with a rival that is learned from all of them at once.

        Many outputs usually vary along the same few directions, which one alone hardly shows.
        """
        rows = np.flatnonzero(np.isfinite(y).all(axis=1))
        lively: Array | list[int] = (
            np.flatnonzero(~is_constant(y[rows])) if len(rows) >= FEWEST_SHARED else []
        )
        ways = [self] * y.shape[1]
        if len(lively) >= FEWEST_SHARING:
            gp = emulate(x[rows], y[rows][:, lively], self.prior, self.kernel).gp
            for j, column in enumerate(lively):
                own = replace(gp, y=gp.y[:, [j]], level=gp.level[[j]], scale=gp.scale[[j]])
                ways[column] = replace(self, rival=own)
        return ways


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


def regress_variance(x: Array, variance: Array, count: Array, regress: Regression) -> Variance:
    """From sample variances of `count` values each. Put the best rows first.

    The log of a normal sample's variance has a known bias and spread. A shift makes the held-out
    variances right on average, which they would not be for heavier tails. The other scales, on
    which independent sources of noise add up, take one scoring step from that fit.
    """
    half = (count - 1) / 2
    logs, known = np.log(variance) - special.digamma(half) + np.log(half), special.zeta(2, half)
    gp = regress(x, logs, known)
    ratios = np.exp(np.minimum(np.log(variance) - held_out(gp)[0], np.log(MOST_RATIO)))
    shift = np.log(np.average(ratios, weights=np.sqrt(half)))
    gps = {0.0: replace(gp, y=gp.y + shift, level=gp.level + shift)}
    first = _restored(mean_of(gps[0], x), 0, 0)
    floor = float(first.min() / 2)
    if regress.search >= FULL_SEARCH and 1e-100 < first.min() <= first.max() / 2:
        for power in (0.5, 1.0):
            values = first**power * (1 + power * (np.minimum(variance / first, MOST_RATIO) - 1))
            gps[power] = replace(regress, rival=None)(x, values, (power * first**power) ** 2 / half)

    def cost(power: float) -> float:
        predicted = _restored(held_out(gps[power])[0], power, floor)
        return float(half @ (variance / predicted + np.log(predicted)))

    least = min(map(cost, gps))
    powers = tuple(power for power in gps if cost(power) <= least + AS_GOOD)
    doubt = np.clip(gp.predict(x[: max(len(x) // 3, 1)])[1].mean(), 1 / half.sum(), None)
    return Variance(
        tuple(gps[power] for power in powers), np.array(powers), floor, float(min(doubt, 1))
    )


def regress_share(x: Array, hits: Array, count: Array, regress: Regression) -> GP:
    """A GP for the probit of a probability, from binomial counts.

    Expectation propagation finds a normal stand-in for each count. Unlike the counts' own
    probits, those let neighbours that each had no hit add up to a very small probability.
    """
    share = (hits + 0.25) / (count + 0.5)
    values = special.ndtri(share)
    known = share * (1 - share) / count * 2 * np.pi * np.exp(values**2)
    gp = regress(x, values, known)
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

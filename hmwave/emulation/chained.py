"""A GP for each output, whose inputs may include easier outputs.

The outputs of one simulator share its nonlinearities, so a hard output is often a simple function
of easy ones (Requeima et al. 2019). Their errors pass down the chain by linearisation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hmwave.arrays import Array
from hmwave.emulation.gp import GP
from hmwave.emulation.hyperparameters import fit_gp
from hmwave.emulation.kind import Kind
from hmwave.emulation.linalg import standardised
from hmwave.emulation.prediction import Prediction
from hmwave.emulation.training import REMOTENESS, TrainingSet
from hmwave.parallel import spread

MOST_PARENTS = 4
CHAIN_POINTS = 8  # for each input, before parents are tried
THREADED = 120  # points; smaller fits only queue for the interpreter lock


@dataclass(frozen=True)
class Link:
    gp: GP
    columns: Array  # the outputs that share its correlation
    rows: Array  # the training points that it holds
    parents: Array = field(default_factory=lambda: np.empty(0, dtype=int))  # its last inputs

    def fill(
        self, x: Array, remoteness: Array, mean: Array, variance: Array, held_out: bool
    ) -> None:
        """Write its columns, given its parents'. With `held_out`, `x` is the training points."""
        inputs = np.hstack([x, mean[:, self.parents]])
        own, error, slopes = self.gp.linearise(inputs, x.shape[1])
        if held_out:
            shift, more = self.gp.omissions(inputs[self.rows])
            own[self.rows] += shift
            error[self.rows] += more
        mean[:, self.columns], error = own, error + self.gp.remote_nugget(remoteness)
        variance[:, self.columns] = (
            error + np.sum(slopes**2 * variance[:, self.parents], 1)[:, None]
        )


@dataclass(frozen=True)
class Chained:
    links: tuple[Link, ...]  # parents before their children
    x: Array
    # A GP discounts runs that are far from the targets, so it must not be sure where they were.
    remoteness: Link | None

    def remoteness_at(self, x: Array, held_out: bool) -> Array:
        mean, variance = np.zeros((2, len(x), 1))
        if self.remoteness:
            self.remoteness.fill(x, np.zeros(len(x)), mean, variance, held_out)
        return np.clip(mean[:, 0], *np.log(REMOTENESS))

    def _run(self, x: Array, columns: Array, held_out: bool) -> Prediction:
        size = sum(len(link.columns) for link in self.links)
        needed, (mean, variance) = np.zeros(size, dtype=bool), np.zeros((2, len(x), size))
        needed[columns] = True
        for link in reversed(self.links):
            needed[link.parents] |= needed[link.columns].any()
        remoteness = self.remoteness_at(x, held_out)
        for link in self.links:
            if needed[link.columns].any():
                link.fill(x, remoteness, mean, variance, held_out)
        return Prediction.repeatable(mean[:, columns], variance[:, columns])

    def predict(self, x: Array, columns: Array) -> Prediction:
        return self._run(x, columns, False)

    def held_out(self, columns: Array) -> Prediction:
        return self._run(self.x, columns, True)


def fit_unchained(
    training: TrainingSet, groups: Sequence[Array] = (), rich: bool = True
) -> Chained:
    """A GP for each group of columns; by default, for each column."""

    def link(columns: Array) -> Link:
        gp, rows = fit_gp(training.columns(columns), rich=rich)
        return Link(gp, columns, rows)

    groups = groups or list(np.arange(training.size)[:, None])
    links, remoteness = tuple(spread(link, groups, len(training) > THREADED)), None
    if np.ptp(training.remoteness):
        values = training.with_values(training.remoteness[:, None], None, np.ones(1))
        gp, rows = fit_gp(values.evenly_weighted(), rich=False)
        remoteness = Link(gp, np.zeros(1, dtype=int), rows)
    return Chained(links, training.x, remoteness)


def fit_chained(training: TrainingSet) -> Chained:
    """An output keeps its parents only if they lower its held-out error."""
    plain, (x, y) = fit_unchained(training), (training.x, training.y)
    if len(training) < CHAIN_POINTS * x.shape[1] or training.size == 1:
        return plain
    held, weights = plain.held_out(np.arange(training.size)), training.relevance**2
    mean, variance, remoteness = held.mean, held.variance, plain.remoteness_at(x, True)

    def error(predicted: Array) -> Array:
        return weights @ np.nan_to_num(np.abs(y - predicted)) / (weights @ np.isfinite(y))

    # A parent's noise would leak into its children, and its gaps would cost them their points.
    fit = training.exact & (np.isfinite(y).mean(0) > 0.95)
    curved, errors = _curvature(training), error(mean)
    hard = errors > training.tolerance / 3
    order = np.argsort(hard * errors / (np.linalg.norm(curved, axis=0) + 1e-300), kind="stable")

    def child(place: int) -> Link | None:
        column, earlier = order[place], order[:place][fit[order[:place]]]
        if not hard[column] or not len(parents := _parents(curved, earlier, column)):
            return None
        values = y[:, parents]
        prior = np.resize(
            values[np.isfinite(values).all(axis=1)], (len(training.prior), len(parents))
        )
        gp, rows = fit_gp(training.columns(order[[place]]).with_input(values, prior))
        return Link(gp, order[[place]], rows, parents)

    links = [plain.links[column] for column in order]
    for place, link in enumerate(spread(child, range(len(order)), len(training) > THREADED)):
        if link:
            trial = mean.copy(), variance.copy()
            link.fill(x, remoteness, *trial, True)
            if error(trial[0])[order[place]] < errors[order[place]]:
                links[place], (mean, variance) = link, trial
    return replace(plain, links=tuple(links))


def _curvature(training: TrainingSet) -> Array:
    """What a linear fit to the inputs leaves of each output, near the targets."""
    origin, width = standardised(training.x)
    weights, y = training.relevance[:, None], training.y
    basis = weights * np.column_stack([np.ones(len(y)), (training.x - origin) / width])
    y = weights * np.where(np.isfinite(y), y, np.nanmean(y, axis=0))
    left = y - basis @ np.linalg.lstsq(basis, y)[0]
    return left * (np.linalg.norm(left, axis=0) > 1e-10 * np.linalg.norm(y, axis=0))


def _parents(curved: Array, candidates: Array, column: int) -> Array:
    """Greedy regression of one output's curvature on the others'."""
    left, chosen = curved[:, [*candidates, column]], []
    rounding = 1e-20 * (left[:, :-1] ** 2).sum(axis=0) + 1e-300
    for _ in range(min(MOST_PARENTS, len(candidates))):
        sizes = (left[:, :-1] ** 2).sum(axis=0)
        gains = (sizes > rounding) * (left[:, -1] @ left[:, :-1]) ** 2 / (sizes + rounding)
        if not gains.max():
            break
        chosen.append(int(gains.argmax()))
        unit = left[:, chosen[-1]] / np.sqrt(sizes[chosen[-1]])
        left -= np.outer(unit, unit @ left)
    return candidates[chosen]


INDEPENDENT = Kind(fit_chained, "a Gaussian process for each output")

"""Emulating a dynamic model's single step, and iterating it.

The mean follows the step's mean. Its error is carried along by the step's Jacobian A:

    G <- A G + diag(sd)           each GP's error, as if it were the same at every step
    P <- A P A' + diag(sd^2)      the same, as if it were new at every step
    N <- A N A' + B B'            B is the step's response to one sd of each forcing

The emulator's variance is diag(G G' + P) / 2, and the forcing's is diag(N). No number is random.
"""

from dataclasses import dataclass, replace

import numpy as np

from hmwave.arrays import Array
from hmwave.emulation.basis import correlation_axes
from hmwave.emulation.diagnostics import pivots
from hmwave.emulation.gp import GP
from hmwave.emulation.hyperparameters import emulate
from hmwave.emulation.kind import Kind
from hmwave.emulation.prediction import Prediction
from hmwave.emulation.training import FEWEST_POINTS, TrainingSet
from hmwave.parallel import spread

POOL = 1500  # steps that the training steps are chosen from
PILOT, TRAINING = 100, 240
FOLDS = 6
MOST_STATES = 20
DRAWS = 400  # of uncertain forcing, to learn how its effects are correlated
NUDGE = 1e-3  # of a state's range, for the Jacobian
REACH = 10  # ranges of the training states; beyond that nothing is known


def _without(gp: GP, dropped: Array) -> GP:
    return replace(gp, x=gp.x[~dropped], y=gp.y[~dropped], noise=gp.noise[~dropped])


@dataclass(frozen=True)
class Recursive:
    """An `Emulator`, whose columns are the first state at every time, then the second, ..."""

    starts: tuple[GP, ...]  # of each state at the first time, from the parameters
    steps: tuple[GP, ...]  # of each state's change, from parameters, states and forcing
    sources: Array  # (states, training steps): the run that each came from
    forcing: Array  # (times, inputs)
    forcing_sd: Array
    low: Array  # (states,) the range that the runs cover
    high: Array
    x: Array  # the training points ...
    rows: Array  # ... and those that the GPs of the first state hold
    noise_axes: Array  # of the correlation of the forcing's effects

    def _step(self, x: Array, state: Array, time: int) -> tuple[Array, Array, Array, Array]:
        """The next state, its sd, and its slopes in the state and in the uncertain forcing."""
        (count, size), d = state.shape, x.shape[1]
        inputs = np.hstack([x, state, np.tile(self.forcing[time], (count, 1))])
        nudges = np.concatenate([NUDGE * self._range, self.forcing_sd[time]])
        moves = np.pad(np.diag(nudges), ((0, 0), (d, 0)))[nudges > 0]
        moved = (inputs + moves[:, None]).reshape(-1, inputs.shape[1])
        change, variance = np.concatenate([gp.predict(inputs) for gp in self.steps], axis=2)
        slopes = np.array([gp.mean(moved).reshape(len(moves), count) for gp in self.steps])
        slopes = slopes.transpose(2, 0, 1) - change[:, :, None]
        jacobian = slopes[:, :, :size] / nudges[:size] + np.eye(size)
        return state + change, np.sqrt(variance), jacobian, slopes[:, :, size:]

    @property
    def _range(self) -> Array:
        return np.where(self.high > self.low, self.high - self.low, 1)

    def _bounded(self, state: Array) -> Array:
        return np.clip(state, self.low - REACH * self._range, self.high + REACH * self._range)

    def predict(self, x: Array, cells: Array) -> Prediction:
        states, times = np.divmod(cells, len(self.forcing))
        state, variance = np.concatenate([gp.predict(x) for gp in self.starts], axis=2)
        eye, reach = np.eye(state.shape[1]), REACH * self._range
        kept, fresh = np.sqrt(variance)[:, None] * eye, variance[:, None] * eye
        forced, lost = np.zeros_like(fresh), np.zeros(len(x), dtype=bool)
        path = [(state, variance, np.zeros_like(state))]
        for time in range(1, times.max(initial=0) + 1):
            state, sd, slope, response = self._step(x, state, time)
            state = self._bounded(state)
            kept = slope @ kept + sd[:, None] * eye
            fresh = slope @ fresh @ slope.mT + sd[:, None] ** 2 * eye
            forced = slope @ forced @ slope.mT + response @ response.mT
            variance = (np.sum(kept**2, axis=2) + np.einsum("ijj->ij", fresh)) / 2
            noise = np.einsum("ijj->ij", forced).copy()
            # Once the error outgrows all that was seen, following slopes means nothing.
            lost |= (variance + noise > reach**2).any(axis=1)
            kept[lost], fresh[lost], forced[lost] = 0, 0, 0
            variance[lost], noise[lost] = reach**2, 0
            path.append((state, variance, noise))
        mean, variance, noise = np.array(path)[times, :, :, states].transpose(1, 2, 0)
        return Prediction(mean, variance, noise, noise_axes=self.noise_axes[cells])

    def held_out(self, cells: Array) -> Prediction:
        """Whole trajectories, under the forcing that the runs had, a few runs at a time."""
        x = self.x
        results, fold_of = np.empty((3, len(x), len(cells))), np.arange(len(x)) % FOLDS
        for fold in np.unique(fold_of):
            held = fold_of == fold
            steps = tuple(map(_without, self.steps, held[self.sources]))
            starts = tuple(_without(gp, held[self.rows]) for gp in self.starts)
            rest = replace(self, starts=starts, steps=steps, forcing_sd=0 * self.forcing_sd)
            own = rest.predict(x[held], cells)
            results[:, held] = own.mean, own.variance, own.noise
        return Prediction(*results)

    def forcing_effects(self, x: Array, cells: Array, rng: np.random.Generator) -> Array:
        """For each point, the change in its trajectory from one draw of the forcing's errors."""
        states, times = np.divmod(cells, len(self.forcing))
        x, drawn = np.vstack([x, x]), np.arange(2 * len(x))[:, None] < len(x)
        path = [np.column_stack([gp.mean(x) for gp in self.starts])]
        for time in range(1, times.max() + 1):
            errors = drawn * rng.standard_normal((len(x), self.forcing.shape[1]))
            inputs = np.hstack([x, path[-1], self.forcing[time] + self.forcing_sd[time] * errors])
            change = np.column_stack([gp.mean(inputs) for gp in self.steps])
            path.append(self._bounded(path[-1] + change))
        return np.subtract(*np.split(np.array(path)[times, :, states].T, 2))


def fit_recursive(training: TrainingSet) -> Recursive | None:
    """The fields are together the state of a dynamic model."""
    fields, x, rng = training.fields, training.x, np.random.default_rng(training.seed)
    if not 0 < len(fields) <= MOST_STATES or not all(
        len(f.axes) == 1 and f.axes[0].even for f in fields
    ):
        return None
    paths = training.y.reshape(len(x), len(fields), -1)
    whole = np.isfinite(paths.sum(axis=1))
    rows, weights = np.flatnonzero(whole[:, 0])[:TRAINING], training.relevance**0.5
    runs, times = np.nonzero(whole[:, :-1] & whole[:, 1:])
    if min(len(rows), len(np.unique(runs))) < FEWEST_POINTS:
        return None
    drivers = {own.name: own for field in fields[::-1] for own in field.forcing or ()}.values()
    forcing, forcing_sd = (
        np.reshape([getattr(own, key) for own in drivers], (-1, paths.shape[2])).T
        for key in ("values", "sd")
    )
    # Early steps count for more: states then are far from where they settle.
    urgency = weights[runs] * (1 + 4 / (1 + times))
    pool = np.argsort(rng.exponential(size=len(runs)) / urgency)[:POOL]
    runs, times = runs[pool], times[pool]
    inputs = np.hstack([x[runs], paths[runs, :, times], forcing[times + 1]])
    changes = paths[runs, :, times + 1] - paths[runs, :, times]

    def fit_step(change: Array) -> tuple[GP, Array]:
        pilot = emulate(inputs[:PILOT], change[:PILOT], inputs, training.settings)
        covariance = pilot.correlation(inputs, inputs) + pilot.nugget * np.eye(len(inputs))
        chosen = pivots(covariance * np.outer(weights[runs], weights[runs]))[:TRAINING]
        return emulate(inputs[chosen], change[chosen], inputs, training.settings), runs[chosen]

    steps, sources = zip(*spread(fit_step, changes.T), strict=True)
    starts = (
        emulate(x[rows], own, training.prior, training.settings) for own in paths[rows, :, 0].T
    )
    low, high = np.nanmin(paths, axis=(0, 2)), np.nanmax(paths, axis=(0, 2))
    found = Recursive(
        tuple(starts), steps, np.array(sources), forcing, forcing_sd, low, high, x, rows,
        np.empty((training.size, 0)),
    )  # fmt: skip
    if not forcing_sd.any():
        return found
    effects = found.forcing_effects(x[np.arange(DRAWS) % len(x)], np.arange(training.size), rng)
    return replace(found, noise_axes=correlation_axes(effects, effects))


RECURSIVE = Kind(fit_recursive, "the recursive emulator", reaches=True)

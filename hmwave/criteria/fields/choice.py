"""Fitting each kind of emulator that suits a group, and choosing among them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.fields.groups import FEWEST_RUNS, Sample, thinned
from hmwave.criteria.fields.model import Candidate, validated
from hmwave.emulators.basis import filled
from hmwave.emulators.components import Basis, fit_components, fit_independent
from hmwave.emulators.diagnostics import pivots
from hmwave.emulators.fitting import Fitted, emulate, is_constant
from hmwave.emulators.multivariate import Stretch, overfitting
from hmwave.emulators.outer_fitting import MOST_PLACES, fit_outer_product, known_places
from hmwave.emulators.recursive import fit_recursive, usable_steps
from hmwave.fields import Axis
from hmwave.parallel import spread

PILOT_CELLS = 8
MOST_STATES = 20
MOST_FREE = 500  # outputs for which a free covariance is tried unasked
MOST_INDEPENDENT = 2000
CHEAP = {"independent": 2_000, "outer_product": 2_000_000}  # runs times cells, to be tried unasked
# How much narrower, on the log scale, a kind must be to be worth its cost in sampling the region.
HANDICAP = {"components": 0.0, "independent": 0.02, "outer_product": 0.05, "recursive": 0.5}


@dataclass(frozen=True)
class Pilot:
    """One GP for a few cells that differ from each other: a quick trial of a scale."""

    stretch: Stretch
    cells: Array
    fitted: Fitted
    loss: float  # minus the leave-one-out log density, in the outputs' own units


@dataclass(frozen=True)
class Fitting:
    """What the kinds share, made when first needed. Each kind gives None if it does not apply."""

    sample: Sample

    def fitter(self, values: Array) -> Fitted:
        sample, evidence = self.sample, self.sample.evidence
        kernel = evidence.emulator.kernel
        return emulate(sample.x, values, evidence.prior, kernel, remoteness=sample.remoteness)

    @cached_property
    def _whole(self) -> Array:
        sample = self.sample
        return filled(sample.y if sample.known.all() else sample.y[:, sample.known])

    def _scales(self, blocks: int) -> list[Stretch]:
        """With one knee for each of so many equal blocks of cells; with 0, for each cell."""
        y = self.sample.y
        if self.sample.evidence.emulator.transform == "none":
            return [Stretch.straight(y)]
        if blocks:
            parts = (part[np.isfinite(part)][:, None] for part in np.hsplit(y, blocks))
            knee = np.repeat([Stretch.logarithmic(p).knee[0] for p in parts], y.shape[1] // blocks)
        else:
            knee = np.ones(y.shape[1])
            knee[self.sample.known] = Stretch.logarithmic(self._whole).knee
        # The scale must be nearly straight across an observation's error, and the more so the
        # more observations there are for its bias to add up over.
        sd = self.sample.sd.reshape(blocks or len(knee), -1).min(axis=1)
        least = np.where(np.isfinite(sd), sd, 0) * max(2, self.sample.matched.sum() ** 0.25 / 2)
        knee = np.maximum(knee, np.repeat(least, len(knee) // len(least)))
        return [Stretch.straight(y), Stretch(knee)]

    @cached_property
    def pilot(self) -> Pilot:
        sample, known = self.sample, np.flatnonzero(self.sample.known)
        varied = ~is_constant(self._whole)
        wanted = varied & sample.matched[known]
        own = thinned(np.flatnonzero(wanted if wanted.any() else varied | ~varied.any()), 300)
        trial = self._whole[:, own]
        ranks = np.argsort(np.argsort(trial, axis=0), axis=0) - (len(trial) - 1) / 2
        sd = sample.sd[known[own]]
        if wanted.any():  # a cell counts for little if its target is wider than its range
            ranks *= np.log1p(trial.std(axis=0) / np.maximum(sd, 1e-3 * trial.std(axis=0)))
        chosen = pivots(ranks.T @ ranks + np.eye(len(own)))[:PILOT_CELLS]

        def attempt(stretch: Stretch) -> Pilot:
            values = stretch[known[own]](trial)
            fitted = self.fitter(values[:, chosen])
            mean, variance = replace(fitted.gp, y=values, level=values.mean(axis=0),
                scale=np.ones(len(own))).leave_one_out()  # fmt: skip
            scale = np.mean((values - mean) ** 2 / variance, axis=0) + 1e-300
            logs = np.log(variance * scale) / 2 - np.log(stretch[known[own]].slope(trial))
            return Pilot(stretch, known[own[chosen]], fitted, float(logs.mean()))

        scales = self._scales(0 if sample.known.all() or len(sample.group.fields) != 1 else 1)
        return min(spread(attempt, scales, len(trial) > 120), key=lambda pilot: pilot.loss)

    @cached_property
    def _values(self) -> Array:
        return self.pilot.stretch[self.sample.known](self._whole)

    @cached_property
    def basis(self) -> Basis:
        sample = self.sample
        tolerance = 0.03 * sample.sd * self.pilot.stretch.slope(sample.centre)
        return Basis.of(self._values, sample.weights, tolerance[sample.known])

    def components(self) -> Candidate | None:
        emulator, count = fit_components(self.basis, self.fitter), len(self.basis.vectors)
        name = f"{count} principal component{'s' * (count != 1)}"
        return validated(name, emulator, self.pilot.stretch, self.sample.known, self.sample)

    def independent(self) -> Candidate | None:
        if self.sample.known.sum() > MOST_INDEPENDENT:
            return None
        emulator, sample = fit_independent(self._values, self.fitter), self.sample
        return validated("a GP for each cell", emulator, self.pilot.stretch, sample.known, sample)

    def outer_product(self, free: bool = False) -> Candidate | None:
        sample, fields, covered = self.sample, self.sample.group.fields, self.sample.known
        if len(fields) == 1 and len(fields[0].columns) == len(covered):
            axes, covered = fields[0].axes, np.ones(len(covered), dtype=bool)
            places = known_places(fields[0].shape, sample.known)
        else:
            count = int(covered.sum())
            axes = (Axis("output", np.arange(count), np.empty((count, 0))),)
            places, free = [np.ones(count, dtype=bool)], True
        if places is None or max(map(len, places)) > MOST_PLACES:
            return None
        if any(not (a.positions.size or own.all()) for a, own in zip(axes, places, strict=True)):
            return None  # nothing says where a bare name lies
        emulator = fit_outer_product(self.pilot.fitted, self._values, axes, places, free)
        name = "a separable multi-output GP" if free else "the outer product emulator"
        margin = overfitting(self.pilot.fitted)
        return validated(name, emulator, self.pilot.stretch, covered, sample, margin)

    def recursive(self) -> Candidate | None:
        sample, states = self.sample, len(self.sample.group.fields)
        if not sample.group.dynamic or states > MOST_STATES:
            return None
        paths = sample.y.reshape(len(sample.rows), states, -1)
        usable = usable_steps(paths)[:, 0]
        if usable.sum() < FEWEST_RUNS:
            return None
        sample = sample.only(usable)
        drivers, evidence = sample.group.forcing, sample.evidence
        forcing = [np.reshape([getattr(own, key) for own in drivers], (-1, paths.shape[2])).T
            for key in ("values", "sd")]  # fmt: skip
        covered, seed = np.ones(len(sample.known), dtype=bool), evidence.rng.integers(2**63)

        def attempt(stretch: Stretch) -> Candidate:
            emulator = fit_recursive(
                sample.x, stretch(sample.y).reshape(-1, *paths.shape[1:]), forcing, sample.weights,
                partial(emulate, kernel=evidence.emulator.kernel), np.random.default_rng(seed),
            )  # fmt: skip
            return validated("the recursive emulator", emulator, stretch, covered, sample)

        return min(spread(attempt, self._scales(states)), key=lambda own: own.width)


KINDS: dict[str, Callable[[Fitting], Candidate | None]] = {
    "components": Fitting.components,
    "independent": Fitting.independent,
    "outer_product": Fitting.outer_product,
    "separable": lambda fitting: fitting.outer_product(free=True),
    "recursive": Fitting.recursive,
}


def _worth_trying(sample: Sample) -> list[str]:
    work, group = len(sample.rows) * sample.known.sum(), sample.group
    kinds = ["components"]
    if sample.known.sum() <= 2 * PILOT_CELLS and work <= CHEAP["independent"]:
        kinds.append("independent")
    if group.dynamic:
        kinds.append("recursive")
    gridded, cheap = len(group.fields) == 1, work <= CHEAP["outer_product"]
    if (gridded and not sample.known.all()) or (
        cheap and (gridded or sample.known.sum() <= MOST_FREE)
    ):
        kinds.append("outer_product")
    return kinds


def choose(fitting: Fitting) -> tuple[Candidate, Candidate | None, str]:
    """The emulator for the cells that runs have, one for the others, and why it was chosen."""
    sample, group = fitting.sample, fitting.sample.group
    if group.kind != "auto" and (asked := KINDS[group.kind](fitting)):
        return asked, asked, ""
    tried = {kind: own for kind in _worth_trying(sample) if (own := KINDS[kind](fitting))}
    reaching = next((own for own in tried.values() if (own.model.index >= 0).all()), None)
    if group.kind != "auto":
        return tried["components"], reaching, f"{group.kind} does not suit these outputs"
    if reaching and (sample.matched & ~sample.known).any():
        return reaching, reaching, "some observations are where the runs have no values"
    if "recursive" in tried:
        last = np.flatnonzero(sample.known).max() % len(group.fields[0].columns)
        if any(own.sd[1 : last + 1].any() for own in group.forcing):
            return tried["recursive"], reaching, "the forcing is uncertain"
    best = tried.pop(min(tried, key=lambda kind: tried[kind].width + HANDICAP[kind]))
    rivals = [
        f"{np.exp(o.width - best.width):.3g} times as wide by {o.name}" for o in tried.values()
    ]
    return best, reaching, f"in validation, {' and '.join(rivals)}" if rivals else ""

"""From a training set to one calibrated emulator of all its outputs."""

from dataclasses import dataclass, replace
from pkgutil import resolve_name

import numpy as np

from hmwave.arrays import Array
from hmwave.emulation.automatic import MOST_CELLS, MOST_PLAIN, fit_automatic
from hmwave.emulation.calibration import calibrate
from hmwave.emulation.extension import extended
from hmwave.emulation.groups import Group, automatic_groups, is_plain, scales, special_groups
from hmwave.emulation.hyperparameters import fit_transform
from hmwave.emulation.joined import Joined
from hmwave.emulation.kind import Kind
from hmwave.emulation.prediction import Emulator
from hmwave.emulation.replicated import Replicated, fit_noise, rounding
from hmwave.emulation.settings import EMULATORS
from hmwave.emulation.training import TrainingSet
from hmwave.emulation.transform import Transform
from hmwave.parallel import spread

KINDS: dict[str, Kind] = {name: resolve_name(place) for name, place in EMULATORS.items()}
LEAST_SKILL = 0.05  # nats a point, over a forecast that ignores the inputs


@dataclass(frozen=True)
class Fitted:
    """One emulator of all outputs, and the runs as it sees them."""

    emulator: Emulator
    transform: Transform
    training: TrainingSet
    notes: tuple[str, ...]
    unskilled: Array  # which outputs it predicts no better than their mean does


def fit_transforms(training: TrainingSet, of_means: bool) -> Transform:
    """With `of_means`, noisy outputs keep their own scale, on which alone a mean is a mean.
    So, always, do noisy ones with negative means: their noise has no zero to shrink towards."""
    sets = list(scales(training, list(special_groups(training))))

    def one(own: tuple[Array, tuple]) -> Transform:
        part = training.columns(*own)
        return fit_transform(part, bool(part.noisy.any() and (of_means or np.any(part.y < 0))))

    return Transform.gathered(spread(one, sets, False), [columns for columns, _ in sets])


def fit_emulator(raw: TrainingSet, transform: Transform, observed: Array) -> Fitted:
    """`observed` marks the outputs whose targets are observations."""
    training, noise = raw.transformed(transform), None
    if training.noisy.any():
        noise, errors = fit_noise(training, rounding(raw) * transform.slope(np.nan_to_num(raw.y)))
        training = replace(training, errors=errors)
    joined, notes = _joined(training)
    emulator: Emulator = joined
    unskilled = np.zeros(training.size, dtype=bool)
    if joined.parts:
        calibrated = calibrate(joined, training)
        emulator, tested = (
            calibrated.widened((training.x.shape[1] + 3) / len(training)),
            training.covered & training.exact,
        )
        skill = np.log(training.spread + 1e-300) - calibrated.usual / 2
        unskilled = tested & (training.spread > 0) & (skill < LEAST_SKILL)
        cells = tested & observed & (~is_plain(training) | (training.size > MOST_PLAIN))
        if cells.sum() > MOST_CELLS and (
            wider := extended(emulator, training, np.flatnonzero(cells), np.exp(calibrated.usual))
        ):
            emulator = wider
            notes.append(
                "No mixture of the runs gives the observations, so the basis was extended by the "
                "pattern that it lacks. If that lasts, check the discrepancy."
            )
    emulator = Replicated(emulator, noise, training.x) if noise else emulator
    return Fitted(emulator, transform, training, tuple(notes), unskilled)


def _joined(training: TrainingSet) -> tuple[Joined, list[str]]:
    """An emulator for each group of outputs, and what to say of them."""
    parts, notes, (owner, place) = list[Emulator](), [], np.full((2, training.size), -1)

    def add(emulator: Emulator, columns: Array, wanted: Array | slice) -> None:
        owner[columns[wanted]], place[columns[wanted]] = len(parts), np.arange(len(columns))[wanted]
        parts.append(emulator)

    for group in special_groups(training):
        kind = KINDS[group.kind]
        group = group if kind.reaches else _covered(group, training)
        if len(group.columns) and (own := kind.fit(training.columns(group.columns, group.fields))):
            add(own, group.columns, group.wanted)
            some = f"{group.wanted.sum():,} cells that no run has are " * (not group.wanted.all())
            notes.append(f"{group.name}: {some}emulated by {kind.words}.")
        elif group.wanted.all():
            notes.append(f"{group.name}: {group.kind} does not suit these outputs.")
    for columns, pooled in automatic_groups(training, owner < 0):
        add(
            fit_automatic(training.columns(columns), 0 if pooled else len(columns)),
            columns,
            slice(None),
        )
        if pooled:
            notes.append(f"{len(columns):,} outputs: emulated by their principal components.")
    return Joined(tuple(parts), owner, place, len(training)), notes


def _covered(group: Group, training: TrainingSet) -> Group:
    known = training.covered[group.columns]
    return (
        group
        if known.all()
        else Group(group.name, group.kind, group.columns[known], group.wanted[known])
    )

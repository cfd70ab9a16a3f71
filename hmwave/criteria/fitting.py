"""From the evidence to a fit: emulate the outputs, and set the criterion to read them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pkgutil import resolve_name

import numpy as np

from hmwave.arrays import Array
from hmwave.criteria.allowances import Allowances
from hmwave.criteria.base import Criterion
from hmwave.criteria.estimates import squared_misses
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.fit import Fit, Known
from hmwave.criteria.settings import CRITERIA
from hmwave.emulation import validation
from hmwave.emulation.automatic import MOST_PLAIN
from hmwave.emulation.classifier import Classifier, classify
from hmwave.emulation.model import Emulation, Modeller
from hmwave.emulation.training import TrainingSet
from hmwave.errors import listing

KINDS: dict[str, type[Criterion]] = {name: resolve_name(place) for name, place in CRITERIA.items()}
FEWEST_FAILURES = 3
LEAST_GAIN = 2.0  # log evidence that failures depend on the parameters, and are not bad luck
SURE_FAILURE = 2.2  # the normal score past which a point is taken to fail


@dataclass(frozen=True)
class Learned:
    fit: Fit
    matching: Array  # which runs meet the criterion; of a point's replicates, only the closest
    checks: tuple[validation.Check, ...]
    best: Array  # runs, those nearest a match first


def emulate_outputs(evidence: Evidence) -> Emulation | None:
    def training(runs: Array) -> tuple[TrainingSet, Array]:
        x, y = (evidence.x, evidence.y) if runs.all() else (evidence.x[runs], evidence.y[runs])
        own = evidence.prior, evidence.emulator, evidence.seed, evidence.fields
        return TrainingSet.of(x, y, evidence.targets, *own)

    settings, splits = evidence.criterion, evidence.previous.splits if evidence.previous else ()
    of_means = settings.match == "mean"
    rarest = settings.rarest_mode if settings.modes == "auto" and not of_means else 0.0
    jumps = [split.classifier for split in splits if not split.rarest]
    return Modeller(
        evidence.x,
        evidence.y,
        evidence.names,
        evidence.targets.observations,
        training,
        rarest,
        of_means,
        jumps,
    ).fit()


def learn(evidence: Evidence) -> Learned:
    outputs = emulate_outputs(evidence) if evidence.criterion.emulate_outputs else None
    criterion, read, notes, impossible = KINDS[evidence.criterion.kind].fitted(evidence, outputs)
    points, targets, y = evidence.points, evidence.targets, evidence.y
    wild = outputs.wild if outputs else np.zeros(y.shape, dtype=bool)
    failures, sure = _failures(
        evidence, evidence.failed | impossible | (wild & targets.matched).any(1)
    )
    repeatable = criterion.by_run and not _noisy(evidence, outputs)
    # Where no single run can match or miss, none is asked to bear the emulators out.
    misfit = np.where(evidence.failed, np.inf, criterion.misfit(y) if repeatable else 0.0)
    allowances = Allowances.of(
        len(read.fits[0].training) if read else 0,
        evidence.x.shape[1],
        len(criterion.judged.columns),
        int(np.sum(misfit <= criterion.limit)),
    )
    checks, checked = _checks(evidence, outputs, read)
    fit = Fit(
        outputs.model if outputs else None, read.model if read else None, criterion, y.shape[1],
        allowances, read.pilot if read else None, None, failures, sure,
        unexplained=float(bool(read)),
    )  # fmt: skip
    blind = np.ones(y.shape[1], dtype=bool)
    if outputs and read is outputs:
        blind = np.isnan(fit.predict(points.x[:1]).mean[0]) | outputs.fits[0].unskilled
        fit = replace(fit, unexplained=_share_meeting(evidence, blind))
    notes += (*_notes(evidence, outputs, read, blind), *checked)
    if repeatable:
        judged = np.isfinite(y[:, targets.matched]).all(axis=1) & ~evidence.failed
        once = judged & ((points.counts == 1) | (points.moments(misfit)[2] == 0))[points.index]
        fit = replace(fit, known=Known(evidence.x[once], misfit[once]), notes=notes)
        return Learned(fit, misfit <= criterion.limit, checks, np.argsort(misfit, kind="stable"))
    chance = fit.probability(points.x)
    if len(points) < len(y):
        notes += (
            f"The runs so far are replicates at {len(points):,} design points. A point that is "
            "plausible counts as one match, by its closest run.",
        )
    best = np.argsort(-chance[points.index], kind="stable")
    return Learned(replace(fit, notes=notes), _closest_runs(evidence, chance > 0.5), checks, best)


def _noisy(evidence: Evidence, outputs: Emulation | None) -> bool:
    if not outputs:
        return False
    modes = any(split.rarest for split in outputs.model.splits)
    return modes or bool(outputs.fits[0].training.noisy[evidence.targets.matched].any())


def _failures(evidence: Evidence, failed: Array) -> tuple[Classifier | None, float]:
    """Also the normal score past which a point is left out: beyond every run that worked."""
    points = evidence.points
    x, failed = points.x[::-1], points.total(~failed)[::-1] == 0  # the newest matter most
    if failed.sum() < FEWEST_FAILURES or failed.all():
        return None, np.inf
    classifier = classify(x, failed, evidence.prior)
    if classifier.gain < LEAST_GAIN:
        return None, np.inf
    return classifier, max(SURE_FAILURE, 1.01 * float(classifier.margin(x[~failed]).max()))


def _share_meeting(evidence: Evidence, blind: Array) -> float:
    """Of the runs, those that meet the targets which no emulator judges."""
    columns = np.flatnonzero(blind & evidence.targets.matched)
    targets = evidence.targets[columns]
    return float(np.mean(targets.misfit(evidence.y[:, columns]) <= targets.cutoff))


def _closest_runs(evidence: Evidence, which: Array) -> Array:
    """A mask of runs: for each of these points, its replicate nearest to the observations."""
    points, misses = evidence.points, np.where(evidence.failed, np.inf, 0.0)
    if evidence.targets.matched.any():
        misses += np.nan_to_num(squared_misses(evidence.y, evidence.targets, points), nan=np.inf)
    mask = np.zeros(len(evidence.x), dtype=bool)
    mask[[points.rows[p][misses[points.rows[p]].argmin()] for p in np.flatnonzero(which)]] = True
    return mask & ~evidence.failed


def _notes(
    evidence: Evidence, outputs: Emulation | None, read: Emulation | None, blind: Array
) -> Iterator[str]:
    def named(text: str, columns: Array) -> Iterator[str]:
        if columns.any():
            yield f"{text}: {listing(np.array(evidence.names)[columns].tolist())}."

    if read is outputs and evidence.criterion.emulate_outputs:
        unskilled = outputs.fits[0].unskilled if outputs else ~blind
        yield from named("Too few values to emulate, so ruling nothing out", blind & ~unskilled)
        failed = unskilled & evidence.targets.matched
        yield from named("Failed validation, so ruling nothing out this wave", failed)
    if outputs:
        yield from outputs.notes
        text = "Values far from all others count as failures (declare such codes as `missing`)"
        yield from named(text, np.asarray(outputs.wild.any(axis=0)))


def _checks(
    evidence: Evidence, outputs: Emulation | None, read: Emulation | None
) -> tuple[tuple[validation.Check, ...], list[str]]:
    """Also a sentence on them."""
    checks, notes, fresh = [], [], evidence.fresh
    if read and read is not outputs:
        checks.append(validation.held_out(read.fits[0], ["cost of the criterion"]))
    if outputs:
        checks.append(validation.held_out(outputs.fits[0], evidence.names))
        if evidence.previous and fresh.any():
            y = np.where(outputs.wild[fresh], np.nan, evidence.y[fresh])
            columns = validation.checked_columns(outputs.fits[0])
            checks.append(
                validation.next_wave(
                    evidence.previous, evidence.x[fresh], y, columns, evidence.names
                )
            )
        if (evidence.fields or len(evidence.names) > MOST_PLAIN) and outputs.pilot.scale.all():
            more, note = validation.sequential(outputs.pilot)
            checks, notes = checks + more, [note]
    return tuple(checks), notes

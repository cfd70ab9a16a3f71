"""Which stored runs still hold under an edited config. No run is changed, so nothing is final."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from hmwave.arrays import Array
from hmwave.config.schema import Config
from hmwave.errors import InputError, counted
from hmwave.runs import DESIGNED, FAILED, OK, PENDING, SET_ASIDE, Runs
from hmwave.simulator.simulator_settings import HARMLESS_TO_RUNS
from hmwave.study import Study, view
from hmwave.study.adoption import Adoption
from hmwave.wave.setup import file_changes


def simulator_changes(old: Adoption, config: Config, fingerprint: Mapping[str, str]) -> list[str]:
    if not (old.config.simulator and config.simulator):
        return []
    before, after = (
        each.model_dump(exclude=HARMLESS_TO_RUNS)
        for each in (old.config.simulator, config.simulator)
    )
    keys = [key for key in before if before[key] != after[key]]
    lines = [f"simulator.{key} was {before[key]}, and is now {after[key]}" for key in keys]
    return [*lines, *file_changes(old.fingerprint, fingerprint)]


def changes(history: Sequence[Adoption], new: Adoption) -> list[str]:
    """Why runs that hold under the last config may not under the new one."""
    old, config = history[-1].config, new.config
    simulated = [each for each in history if each.config.simulator]  # even if it was left out since
    lines = simulator_changes(simulated[-1], config, new.fingerprint) if simulated else []
    for name, value in config.space.fixed.items():
        if name in old.space.priors or old.space.fixed.get(name) != value:
            lines.append(f"{name} is now fixed at {value}")
    return lines + [f"{name} is gone" for name in old.parameters if name not in config.parameters]


def _recognised(history: Sequence[Adoption], new: Adoption) -> Adoption:
    """With the digest of an earlier simulator, if it is the same one."""
    for old in reversed(history):
        if not new.config.simulator or (
            old.config.simulator and not simulator_changes(old, new.config, new.fingerprint)
        ):
            return replace(new, digest=old.digest)
    return new


def _said_before(study: Study, history: Sequence[Adoption], new: Adoption) -> tuple[Array, Array]:
    """Marks the runs that the study had when it last had this simulator and these fixed values,
    and those of them that were kept."""

    def model(each: Adoption) -> object:
        return each.digest, each.config.space.fixed, each.config.parameters.keys()

    for number, old in reversed(list(enumerate(history, 1))):
        if model(old) == model(new):
            decided = study.record.book.config <= number
            return decided, decided & np.isin(study.runs.run_id, old.kept)
    return np.zeros(len(study.runs), dtype=bool), np.zeros(len(study.runs), dtype=bool)


def carry(study: Study, new: Adoption, old_runs: str | None) -> Iterator[str]:
    """Adopt a config, and see the runs under it."""
    record, before = study.record, study.runs
    history, book = record.adoptions(), record.book
    lines, new = changes(history, new), _recognised(history, new)
    held, counting = view.holding(book, history), before.status != SET_ASIDE
    decided, kept = _said_before(study, history, new)
    native = view.holding(book, [*history, new])
    kept = kept & ~held if lines and old_runs == "set-aside" else kept
    doubtful, good = held & ~native & ~kept, book.status == OK
    if lines and not old_runs and np.any(doubtful & ~decided & counting & (before.status == OK)):
        raise _mixing(study, lines)
    # With no result at stake, what was designed is run as it is, and what failed is tried again.
    at_stake = ((native | kept) & good & (book.shelf == 0)) | (before.status == OK)
    afresh = not old_runs and not at_stake.any()
    if not lines or old_runs == "keep":
        kept |= doubtful
    elif afresh:
        kept |= doubtful & counting
    record.adopt(replace(new, kept=before.run_id[kept & ~native]))
    study.config, study.text, study.fingerprint = new.config, new.text, new.fingerprint
    study.runs = runs = record.look()
    if old_runs == "set-aside" and not lines and np.any(runs.status != SET_ASIDE):
        book.shelve(np.flatnonzero(held & counting & (runs.status != SET_ASIDE)))
        study.runs = runs = record.look()
    if old_runs != "set-aside":
        _require_values(study, counting & (before.status == OK))
    yield from _moves(before, runs, counting, bool(lines or old_runs))
    if lines and afresh and (count := reopen_failed(study)):
        yield f"Reopened {count} runs that failed with the old simulator."


def _mixing(study: Study, changes: list[str]) -> InputError:
    lines = [
        "The simulator has changed, so the stored runs may no longer be true of it:",
        *(f"  {line}" for line in changes),
        "If that makes no difference to its results, add: --old-runs keep",
        f"  (to find out: hmwave verify {study.path} --rerun 5)",
        "To leave them unused until this edit is undone, add: --old-runs set-aside",
    ]
    return InputError("\n".join(lines))


def _require_values(study: Study, good: Array) -> None:
    """An edit that would leave no run at all is more likely a slip than a wish."""
    if not good.any() or np.any(study.runs.status == OK):
        return
    for name, prior in study.config.space.priors.items():
        given = view.given_values(study.record.book, study.record.adoptions(), name)[good]
        if np.isnan(view.held(prior, given)).all():
            cause = (
                "the stored runs have no value for it. To free a constant, first adopt it as "
                "{fixed: ITS_OLD_VALUE} with --old-runs keep, and then give it a prior"
                if given[0] is None
                else f"the new prior cannot hold the values that the runs had, such as {given[0]}"
            )
            raise InputError(f"parameters.{name}: {cause}. To start again: --old-runs set-aside")


def _moves(before: Runs, after: Runs, counting: Array, asked: bool) -> Iterator[str]:
    left, waiting = counting & (after.status == SET_ASIDE) & after.listed, before.status == PENDING
    if count := int(np.sum(left & ~(waiting & (not asked)))):
        why = "" if asked else " whose values the new priors cannot hold"
        yield f"Set aside {counted(count, 'run')}{why}; `hmwave export` still lists them."
    if not asked and (count := int(np.sum(left & waiting))):
        yield f"Set aside {count} pending runs that lie outside the new priors."
    if count := int(np.sum((before.status == SET_ASIDE) & (after.status != SET_ASIDE))):
        yield f"Brought back {counted(count, 'run')} from under an earlier config."


def reopen_failed(study: Study) -> int:
    """Those that the priors still allow. Their waves are judged again once they have run."""
    runs = study.runs
    failed = (runs.status == FAILED) & study.config.space.supports(runs.parameters)
    study.runs = runs.changed(
        failed, status=PENDING, attempt=runs.attempt[failed] + 1, message="", origin=DESIGNED
    )
    study.reopen(failed)
    return int(failed.sum())

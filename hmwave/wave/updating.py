"""Changing a study's mind: an edited config, another last wave, pending runs given up."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hmwave.arrays import Array
from hmwave.config.loader import load_config
from hmwave.config.schema import Config
from hmwave.errors import InputError, TryLater, counted
from hmwave.runs import EXPLORING, OK, PENDING, SET_ASIDE
from hmwave.study import Study, view
from hmwave.wave.carrying import carry, changes
from hmwave.wave.judging import judge
from hmwave.wave.loop import Listener
from hmwave.wave.rereading import changed_readings, read_again
from hmwave.wave.setup import fingerprint_of
from hmwave.wave.simulating import fold_in, pending_requests, simulation_of
from hmwave.wave.widening import explore_new_ground


@dataclass(frozen=True)
class Update:
    """The options of `hmwave update`."""

    back_to: int | None = None
    old_runs: str | None = None
    restore: bool = False


def adopt(study: Study, path: Path, orders: Update, listener: Listener) -> Iterator[str]:
    """Follow the config at `path`, and say what was done. All of it is saved, or none."""
    back_to, old_runs = orders.back_to, orders.old_runs
    if old_runs == "set-aside" and (back_to or orders.restore):
        raise InputError("--old-runs set-aside leaves no wave to go back to; give one of the two")
    if orders.restore and back_to is not None:
        raise InputError("give --back-to or --restore, not both")
    config, text = load_config(path)
    old, fingerprint = study.config, fingerprint_of(config, path, study.path, study.fingerprint)
    new = study.record.drafted(config, text, path, fingerprint, study.identity)
    redefined = bool(changes(study.record.adoptions(), new) or changed_readings(old, config))
    redefined |= _passed(old) != _passed(config)
    returning = _shelved(study, orders)
    leaving = old_runs == "set-aside" or (back_to is not None and not returning.any())
    if busy := _gather(study, asking=redefined and not leaving):
        raise TryLater(
            f"{busy} task(s) with the scheduler still follow the old config. Give this command "
            f"again when they have ended, or stop them with: hmwave cancel {study.path}"
        )
    lines = list(_move(study, orders, returning))
    source = simulation_of(study) if study.config.simulator else None
    lines += carry(study, new, old_runs)
    study.config_path = path
    if leaving:
        study.goal, study.polishing = (0, 0), 0
        if source:  # only now, since a refused update must leave the jobs alone
            source.cancel()
    yield from lines
    yield from read_again(study, old)
    if redefined:  # a result that turns up late is an answer to the old question
        waiting = study.sync().book.status == PENDING
        study.runs = study.runs.changed(waiting, attempt=study.runs.attempt[waiting] + 1)
    judged = _judge_again(study, listener)
    if config.space != old.space:
        yield from _explore(study)
    study.save()
    if judged:
        listener.judged(study.summaries[-1])


def _passed(config: Config) -> tuple[Any, ...]:
    """What decides how a run's parameters are handed to the simulator, beyond their values."""
    space = config.space
    return space.fixed, {name: (p.whole, p.choices) for name, p in space.priors.items()}


def _gather(study: Study, asking: bool) -> int:
    """Store the results that are waiting, which belong to the old config; count the live tasks."""
    if not study.config.simulator:
        return 0
    source = simulation_of(study)
    busy = source.busy() if asking else 0
    fold_in(study, source, pending_requests(study))
    return busy


def _shelved(study: Study, orders: Update) -> Array:
    """The runs that were set aside on request, and that these orders bring back."""
    book, last = study.sync().book, len(study.summaries)
    shelf = book.shelf * view.holding(book, study.record.adoptions())
    if orders.restore:
        if not shelf.any() and orders.old_runs != "keep":
            raise InputError(
                f"{study.path} has no runs of this simulator that were set aside on request. "
                "Those of another come back when its edit is undone, or with --restore "
                "--old-runs keep"
            )
        return (shelf > 0) & (shelf == shelf.max(initial=0))
    returning = np.zeros(len(book), dtype=bool)
    for number in range(last + 1, (orders.back_to or 0) + 1):
        own = shelf * (book.designed == number)
        if not (own * book.finished).any():
            study.finished(orders.back_to)  # which says that there is no such wave
        returning |= (own > 0) & (own == own[book.finished].max())
    return returning


def _move(study: Study, orders: Update, returning: Array) -> Iterator[str]:
    """Set runs aside or bring them back, under the config that the study has so far."""
    record, before = study.sync(), study.runs
    book, history = record.book, record.adoptions()
    holds = view.holding(book, history)
    if orders.back_to is not None:
        later = holds & (book.designed > orders.back_to) & (book.shelf == 0)
        book.shelve(np.flatnonzero(later & (book.status != SET_ASIDE)))
    elif not orders.restore:
        return
    book.put("shelf", returning, 0)
    if orders.restore and orders.old_runs == "keep":
        _keep_last_simulator(study, holds)
    study.runs = record.look()
    were, are = before.status == SET_ASIDE, study.runs.status == SET_ASIDE
    if count := int(np.sum(were & ~are)):
        yield f"Brought back {counted(count, 'run')}."
    if count := int(np.sum(are & ~were)):
        yield f"Set aside {counted(count, 'run')}. To undo: hmwave update {study.path} --restore"


def _keep_last_simulator(study: Study, holds: Array) -> None:
    """Take back the last `--old-runs set-aside`: the runs that it left out hold after all."""
    record = study.record
    history = record.adoptions()
    for count in range(len(history) - 1, 0, -1):
        earlier = replace(record.book, config=record.book.config * (record.book.config <= count))
        if (lost := view.holding(earlier, history[:count]) & ~holds).any():
            kept = np.union1d(record.adoption.kept, np.flatnonzero(lost) + 1)
            record.adopt(replace(record.adoption, kept=kept))
            return


def _judge_again(study: Study, listener: Listener) -> bool:
    """From the first wave that is out of date. One with reopened runs is judged, but stays open."""
    record, runs = study.sync(), study.runs
    closed = (runs.status != SET_ASIDE) & record.judged()
    last = int(runs.wave[closed].max()) if np.any(closed & (runs.status == OK)) else 0
    first, all_run = 1, study.all_run and last == len(study.summaries)
    study.drop_waves_after(last)
    while first <= len(study.summaries) and _stands(study, first):
        first += 1
    study.drop_waves_after(first - 1)
    for number in range(first, last + 1):
        listener.stage(number, "fitting emulators and sampling the region")
        study.put_wave(number, judge(study, number))
    study.judged, study.all_run = last, all_run and first > last
    study.reopen(runs.status == PENDING)
    if study.status()["state"] == "empty":
        study.goal = (0, 0)
    return first <= last


def _stands(study: Study, number: int) -> bool:
    basis = study.record.basis(study.config, study.runs, number)
    return study.recorded(number)["basis"] == basis and study.is_cached(number)


def _explore(study: Study) -> Iterator[str]:
    """Ground is new only if no config that a counted run was made under has covered it."""
    history, count = study.record.adoptions(), len(study.runs)
    book = study.sync().book
    declined = (book.origin == EXPLORING) & (book.shelf > 0) & study.runs.holds
    numbers = np.unique(book.config[(study.runs.status != SET_ASIDE) | declined])
    yield from explore_new_ground(study, [history[number - 1].config.space for number in numbers])
    study.runs = study.runs.changed(np.arange(count, len(study.runs)), origin=EXPLORING)


def cancel_jobs(study: Study, drop: bool) -> tuple[int, int]:
    """How many tasks were stopped, and how many runs stay pending or, with `drop`, are given up."""
    stopped = simulation_of(study).cancel() if study.config.simulator else 0
    _gather(study, asking=False)
    pending = np.flatnonzero(study.runs.status == PENDING)
    if drop:
        study.sync().book.shelve(pending)
        study.runs = study.record.look()
        study.save()
    return stopped, len(pending)

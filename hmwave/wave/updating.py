"""Changing a study's mind: an edited config, an earlier wave, failed runs tried again."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hmwave.config.loader import load_config
from hmwave.config.schema import Config
from hmwave.errors import InputError, TryLater
from hmwave.runs import FAILED, OK, PENDING, SET_ASIDE
from hmwave.study import Study
from hmwave.wave.carrying import carry_outputs, carry_parameters, changed_readings, read_again
from hmwave.wave.judging import judge
from hmwave.wave.loop import Listener
from hmwave.wave.setup import file_changes, fingerprint_of
from hmwave.wave.simulating import fold_in, pending_requests, simulation_of
from hmwave.wave.widening import explore_new_ground

# Keys that change neither what a finished run gave, nor how it is judged.
HARMLESS_TO_RUNS = {"timeout", "replicates", "keep", "discard", "batch", "watch"}
HARMLESS_TO_WAVES: dict[str, Any] = {
    "simulator": True, "execution": True, "stop": True,
    "waves": {"runs", "design", "first_design", "replication"},
}  # fmt: skip


def adopt(
    study: Study, path: Path, back_to: int | None, old_runs: str | None, listener: Listener
) -> Iterator[str]:
    """Follow the config at `path`, and say what was done. All of it is saved, or none."""
    config, text = load_config(path)
    old, fingerprint = study.config, fingerprint_of(config, path, study.path, study.fingerprint)
    if old_runs == "set-aside" and back_to:
        raise InputError("--old-runs set-aside leaves no wave to go back to; give one of the two")
    back_to = 0 if old_runs == "set-aside" else back_to
    changes = list(_simulator_changes(study, config, fingerprint))
    redefined = bool(changes or changed_readings(old, config) or _passed(old) != _passed(config))
    if back_to:
        study.finished(back_to)
    busy = _gather(study, asking=redefined and back_to is None)
    staying = study.runs.wave <= (study.last_wave if back_to is None else back_to)
    if changes and not old_runs and np.any(staying & (study.runs.status == OK)):
        raise _mixing(study, changes)
    if busy:
        raise TryLater(
            f"{busy} task(s) with the scheduler still follow the old config. Give this command "
            f"again when they have ended, or stop them with: hmwave cancel {study.path}"
        )
    if back_to is not None:
        yield _go_back(study, back_to)

    study.config, study.text, study.config_path = config, text, path
    study.fingerprint = fingerprint
    yield from carry_parameters(study, old)
    retired = carry_outputs(study, old)
    yield from read_again(study, old)
    if redefined:  # a result that turns up late is an answer to the old question
        pending = study.runs.status == PENDING
        study.runs = study.runs.changed(pending, attempt=study.runs.attempt[pending] + 1)
    if changes and not old_runs and (count := reopen_failed(study)):
        yield f"Reopened {count} runs that failed with the old simulator."
    yield from explore_new_ground(study, old.space)
    if _judged_by(config) != _judged_by(old):
        study.judged = 0
    judged = _judge_again(study, listener)
    study.save(retired=retired)
    if judged:
        listener.judged(study.summaries[-1])


def _passed(config: Config) -> tuple[Any, ...]:
    """What decides how a run's parameters are handed to the simulator, beyond their values."""
    space = config.space
    return space.fixed, {name: (p.whole, p.choices) for name, p in space.priors.items()}


def _judged_by(config: Config) -> str:
    return config.model_dump_json(exclude=HARMLESS_TO_WAVES)  # as text, since order matters


def _gather(study: Study, asking: bool) -> int:
    """Store the results that are waiting, which belong to the old config; count the live tasks."""
    if not study.config.simulator:
        return 0
    source = simulation_of(study)
    busy = source.busy() if asking else 0
    fold_in(study, source, pending_requests(study))
    return busy


def _simulator_changes(study: Study, config: Config, fingerprint: dict[str, str]) -> Iterator[str]:
    old, new = study.config, config
    if old.simulator and new.simulator:
        before, after = (
            c.model_dump(exclude=HARMLESS_TO_RUNS) for c in (old.simulator, new.simulator)
        )
        for key in before:
            if before[key] != after[key]:
                yield f"simulator.{key} was {before[key]}, and is now {after[key]}"
        yield from file_changes(study, fingerprint)
    for name, value in new.space.fixed.items():
        if name in old.space.priors or old.space.fixed.get(name) != value:
            yield f"{name} is now fixed at {value}"
    yield from (f"{name} is gone" for name in old.parameters if name not in new.parameters)


def _mixing(study: Study, changes: list[str]) -> InputError:
    lines = [
        "The simulator has changed, so the stored runs may no longer be true of it:",
        *(f"  {line}" for line in changes),
        "If its results are the same, add: --old-runs keep",
        f"  (to find out: hmwave verify {study.path} --rerun 5)",
        "To start again, leaving them unused in the run file, add: --old-runs set-aside",
    ]
    return InputError("\n".join(lines))


def _go_back(study: Study, number: int) -> str:
    """Make wave `number` the last. Later runs stay in the run file, unused."""
    cancel_jobs(study, drop=False)
    later = (study.runs.wave > number) & (study.runs.status != SET_ASIDE)
    study.runs, study.goal = study.runs.changed(later, status=SET_ASIDE), (0, 0)
    study.drop_waves_after(number)
    return f"Set aside {later.sum()} runs; `hmwave export` still lists them."


def _judge_again(study: Study, listener: Listener) -> bool:
    """A wave with reopened runs follows the new config too, but stays open."""
    numbers = range(study.judged + 1, len(study.summaries) + 1)
    for number in numbers:
        listener.stage(number, "fitting emulators and sampling the region")
        study.put_wave(number, judge(study, number))
    _reopen_waves(study)
    if study.status()["state"] == "empty":
        study.goal = (0, 0)
    return bool(numbers)


def _reopen_waves(study: Study) -> None:
    waves = study.runs.wave[study.runs.status == PENDING]
    study.judged = int(waves.min(initial=study.judged + 1)) - 1


def reopen_failed(study: Study) -> int:
    """Those that the priors still allow. Their waves are judged again once they have run."""
    runs = study.runs
    failed = (runs.status == FAILED) & study.config.space.supports(runs.parameters)
    study.runs = runs.changed(failed, status=PENDING, attempt=runs.attempt[failed] + 1, message="")
    _reopen_waves(study)
    return int(failed.sum())


def cancel_jobs(study: Study, drop: bool) -> tuple[int, int]:
    """How many tasks were stopped, and how many runs stay pending or, with `drop`, are given up."""
    stopped = simulation_of(study).cancel() if study.config.simulator else 0
    _gather(study, asking=False)
    pending = study.runs.status == PENDING
    if drop:
        study.runs = study.runs.changed(pending, status=SET_ASIDE)
        study.save()
    return stopped, int(pending.sum())

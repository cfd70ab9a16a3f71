"""Changing a study's mind: an edited config, an earlier wave, failed runs tried again."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from hmwave.arrays import Array
from hmwave.config.loader import load_config
from hmwave.config.schema import Config
from hmwave.errors import InputError, listing
from hmwave.runs import FAILED, OK, PENDING, SET_ASIDE
from hmwave.simulator.readers import Reading, screen
from hmwave.study import Study
from hmwave.wave.setup import file_changes, fingerprint_of
from hmwave.wave.simulating import (
    fold_in,
    output_rows,
    pending_requests,
    requests_for,
    simulation_of,
)

# Keys that change neither what a finished run gave, nor how it is judged.
HARMLESS_TO_RUNS = {"timeout", "replicates", "keep", "discard", "batch", "watch"}
HARMLESS_TO_WAVES = {
    "simulator": True, "execution": True, "stop": True,
    "waves": {"runs", "design", "first_design"},
}  # fmt: skip


def adopt(study: Study, config_path: Path | None, old_runs: str | None) -> Iterator[str]:
    """Change the study to follow a config, and say what was done. The caller judges and saves."""
    path = config_path or study.config_path
    config, text = load_config(path)
    fingerprint, old = fingerprint_of(config, path, study.path), study.config
    if old.simulator:  # results that are waiting belong to the old config
        fold_in(study, simulation_of(study), pending_requests(study))
    changes = list(_simulator_changes(study, config, fingerprint))
    if changes and not old_runs and np.any(study.runs.status == OK):
        raise InputError(
            "\n".join(
                ["The simulator has changed, so the stored runs may no longer be true of it:"]
            )
            + "".join(f"\n{line}" for line in changes)
            + "\nIf its results are the same, add: --old-runs keep\n"
            "To start again, leaving them unused in the run file, add: --old-runs set-aside"
        )
    if old_runs == "set-aside":
        yield from go_back(study, 0)
    parameters = _parameters_under(study, config)
    study.config, study.text, study.config_path = config, text, path
    study.fingerprint = fingerprint
    runs = study.runs = replace(study.runs, parameters=parameters)
    outside = (runs.status == PENDING) & ~config.space.supports(parameters)
    study.runs = runs.changed(outside, status=SET_ASIDE)
    yield from _outputs_under(study, old)
    if config.model_dump(exclude=HARMLESS_TO_WAVES) != old.model_dump(exclude=HARMLESS_TO_WAVES):  # type: ignore[arg-type]
        study.judged = 0


def _simulator_changes(study: Study, config: Config, fingerprint: dict[str, str]) -> Iterator[str]:
    old, new = study.config, config
    if old.simulator and new.simulator:
        before, after = (
            c.model_dump(exclude=HARMLESS_TO_RUNS) for c in (old.simulator, new.simulator)
        )
        yield from (f"simulator.{key} differs" for key in before if before[key] != after[key])
        yield from file_changes(study, fingerprint)
    for name, value in new.space.fixed.items():
        if name in old.space.priors or old.space.fixed.get(name) != value:
            yield f"{name} is now fixed at {value}"
    yield from (f"{name} is gone" for name in old.parameters if name not in new.parameters)


def _parameters_under(study: Study, config: Config) -> Array:
    """The runs' values of the new free parameters. One that was fixed had its fixed value."""
    runs, known = study.runs, study.config.space.columns(study.runs.parameters)
    used, columns = runs.status != SET_ASIDE, []
    for name, prior in config.space.priors.items():
        given = known.get(name, np.full(len(runs), None)).tolist()
        if prior.choices:
            values = np.array(
                [prior.choices.index(v) if v in prior.choices else np.nan for v in given]
            )
        else:
            values = np.array([v if isinstance(v, int | float) else np.nan for v in given], float)
        unusable = np.isnan(values) | (prior.log & (values <= 0))
        unusable |= prior.whole & (values != np.rint(values))
        if (unusable & used).any():
            row = int((unusable & used).argmax())
            had = "no value" if given[row] is None else f"the value {given[row]}"
            raise InputError(
                f"parameters.{name}: run {row + 1} had {had} for it, which the new prior cannot "
                "hold. To free a constant, first add it as {fixed: VALUE}; or else start again "
                "with: --old-runs set-aside"
            )
        columns.append(np.where(unusable, prior.from_unit(np.array([0.5])), values))
    return np.column_stack(columns)


def _outputs_under(study: Study, old: Config) -> Iterator[str]:
    """Carry the values over by name, and read new or differently read outputs from kept folders."""
    config, runs = study.config, study.runs
    outputs = np.full((len(runs), len(config.columns)), np.nan)
    stored = dict(zip(old.columns, runs.outputs.T, strict=True))
    for column, name in enumerate(config.columns):
        if name in stored and old.outputs[name].read == config.outputs[name].read:
            outputs[:, column] = screen(config.outputs, name, stored[name])
    keys, status = set(Reading.model_fields), runs.status.copy()
    names = [
        name
        for name, output in config.outputs.items()
        if name not in old.outputs
        or old.outputs[name].model_dump(include=keys) != output.model_dump(include=keys)
    ]
    if names and config.simulator:
        source, rows = simulation_of(study), np.flatnonzero(runs.finished)
        for row, request in zip(rows, requests_for(config, runs[rows]), strict=True):
            if result := source.reread(request, names):
                values = output_rows(config, [result])[0]
                outputs[row] = np.where(np.isnan(values), outputs[row], values)
                status[row] = OK if np.isfinite(values).any() else status[row]
    study.runs = replace(runs, outputs=outputs, status=status)
    if names and runs.finished.any():
        whole = np.isfinite(outputs[:, np.isin(config.columns, names)]).all(axis=1)
        yield f"{listing(names)}: found for {whole.sum()} of {runs.finished.sum()} finished runs"


def go_back(study: Study, number: int) -> Iterator[str]:
    """Make wave `number` the last. Later runs stay in the run file, unused."""
    if number:
        study.finished(number)
    later = (study.runs.wave > number) & (study.runs.status != SET_ASIDE)
    if study.config.simulator and np.any(study.runs.status == PENDING):
        simulation_of(study).cancel()
    study.runs, study.goal = study.runs.changed(later, status=SET_ASIDE), (0, 0)
    study.drop_waves_after(number)
    yield f"Set aside {later.sum()} runs; `hmwave export` still lists them"


def reopen_failed(study: Study) -> int:
    """Their waves are judged again once they have run."""
    runs, failed = study.runs, study.runs.status == FAILED
    study.runs = runs.changed(failed, status=PENDING, attempt=runs.attempt[failed] + 1, message="")
    study.judged = int(runs.wave[failed].min(initial=study.judged + 1)) - 1
    return int(failed.sum())


def cancel_jobs(study: Study, drop: bool) -> tuple[int, int]:
    """How many jobs were stopped, and how many runs were left pending or, with `drop`, set aside."""
    stopped = 0
    if study.config.simulator:
        source = simulation_of(study)
        stopped = source.cancel()
        fold_in(study, source, pending_requests(study))
    pending = study.runs.status == PENDING
    if drop:
        study.runs = study.runs.changed(pending, status=SET_ASIDE)
        study.save()
    return stopped, int(pending.sum())

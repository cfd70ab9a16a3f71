"""Carrying stored runs over to an edited config, without losing a value."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hmwave import store
from hmwave.arrays import Array
from hmwave.config.schema import Config
from hmwave.errors import InputError, listing
from hmwave.runs import FAILED, OK, PENDING, SET_ASIDE, Runs
from hmwave.simulator.readers import Reading, screen
from hmwave.space import Prior
from hmwave.study import Study
from hmwave.wave.simulating import output_rows, requests_for, simulation, simulation_of

Columns = dict[str, Array]  # stored values, by a column's name and reader


def carry_parameters(study: Study, old: Config) -> Iterator[str]:
    """Line the runs up with the new free parameters. One that was fixed had its fixed value."""
    runs, space = study.runs, study.config.space
    known, columns = old.space.columns(runs.parameters), []
    for name, prior in space.priors.items():
        given = known.get(name, np.full(len(runs), None))
        values = held(prior, given)
        unfit = np.isnan(values)
        leaving = unfit & (runs.status != SET_ASIDE)
        first = (runs.status == OK) & (runs.wave == 1)
        if first.any() and unfit[first].all():
            cause = (
                f"the new prior cannot hold the values that the runs had, such as {given[0]}"
                if name in known
                else "the stored runs have no value for it. To free a constant, first adopt it as "
                "{fixed: ITS_OLD_VALUE} with --old-runs keep, and then give it a prior"
            )
            raise InputError(f"parameters.{name}: {cause}. To start again: --old-runs set-aside")
        # A stand-in fills the table, so the run's message keeps the true value.
        notes = [f"its {name} was {'unset' if v is None else v}" for v in given[unfit].tolist()]
        told = ["; ".join(filter(None, p)) for p in zip(runs.message[unfit], notes, strict=True)]
        runs = runs.changed(unfit, status=SET_ASIDE, message=told)
        columns.append(np.where(unfit, prior.from_unit(np.array([0.5])), values))
        if leaving.any():
            yield f"Set aside {leaving.sum()} runs whose {name} the new prior cannot hold."
    runs = replace(runs, parameters=np.column_stack(columns))
    outside = (runs.status == PENDING) & ~space.supports(runs.parameters)
    study.runs = runs.changed(outside, status=SET_ASIDE)
    if outside.any():
        yield f"Set aside {outside.sum()} pending runs that lie outside the new priors."


def held(prior: Prior, given: Array) -> Array:
    """The values as this prior stores them, or NaN. They need not be within its bounds."""
    if prior.choices:
        index = {choice: at for at, choice in enumerate(prior.choices)}
        return np.array([index.get(value, np.nan) for value in given.tolist()], float)
    values = np.array([v if isinstance(v, int | float) else np.nan for v in given.tolist()], float)
    unfit = (prior.log & (values <= 0)) | (prior.whole & (values != np.rint(values)))
    return np.where(unfit, np.nan, values)


def changed_readings(old: Config, new: Config) -> list[str]:
    """The outputs that are new, or that are taken from a run in a new way."""
    keys = set(Reading.model_fields)
    return [
        name
        for name, output in new.outputs.items()
        if name not in old.outputs
        or old.outputs[name].model_dump(include=keys) != output.model_dump(include=keys)
    ]


def carry_outputs(study: Study, old: Config) -> store.Tree | None:
    """Line the stored values up with the new outputs.

    Returns those that no longer have a place. They stay in the run file, so that undoing an edit
    brings them back.
    """
    config, runs, retired = study.config, study.runs, _retired(study)
    stored = dict(zip(old.columns, runs.outputs.T, strict=True))
    keys = _keys(config)
    outputs = np.full((len(runs), len(keys)), np.nan)
    for at, (column, name) in enumerate(zip(config.columns, config.owners, strict=True)):
        if column in stored and name in old.outputs:
            same = old.outputs[name].read == config.outputs[name].read
            outputs[:, at] = screen(config.outputs, name, stored[column]) if same else np.nan
        if (back := retired.pop(keys[at], None)) is not None:
            outputs[:, at] = np.where(np.isnan(back), outputs[:, at], back)
    study.runs = replace(runs, outputs=outputs)
    pairs, staying = zip(_keys(old), stored.values(), strict=True), set(keys)
    retired |= {key: values for key, values in pairs if key not in staying}
    if not retired or not len(runs):
        return None
    return {"keys": np.array(list(retired)), "values": np.column_stack(list(retired.values()))}


def _keys(config: Config) -> list[str]:
    readers = {
        name: output.model_dump_json(include={"read", "valid", "missing"}, exclude_defaults=True)
        for name, output in config.outputs.items()
    }
    pairs = zip(config.columns, config.owners, strict=True)
    return [f"{column} {readers[name]}" for column, name in pairs]


def _retired(study: Study) -> Columns:
    with store.opened(study.path) as file:
        if "retired" not in file:
            return {}
        tree = store.read(file["retired"])
    later = ((0, len(study.runs) - len(tree["values"])), (0, 0))
    values = np.pad(tree["values"], later, constant_values=np.nan)
    return dict(zip(tree["keys"].tolist(), values.T, strict=True))


def read_again(study: Study, old: Config) -> Iterator[str]:
    """Take the changed outputs from what is kept of each run."""
    config, names = study.config, changed_readings(old, study.config)
    if names and config.simulator:
        study.runs = _reread(study, old, names)
    runs = study.runs
    whole = (runs.status == OK) & np.isfinite(runs.outputs).all(axis=1)
    study.runs = runs.changed(whole, message="")
    counts: dict[int, list[str]] = {}
    for name in names if (total := runs.finished.sum()) else ():
        found = np.isfinite(runs.outputs[runs.finished, config.spans[name]]).any(axis=1)
        counts.setdefault(int(found.sum()), []).append(name)
    for count, group in sorted(counts.items()):
        hint = "" if count else " Try the reader with `hmwave check`, and see `simulator.keep`."
        yield f"{listing(group)}: found for {count} of {total} finished runs.{hint}"


def _reread(study: Study, old: Config, names: list[str]) -> Runs:
    config, runs, source = study.config, study.runs, simulation_of(study)
    as_before = config.model_copy(update={"outputs": old.outputs})
    former = simulation(as_before, study.config_path, study.folder, study.identity)
    outputs, status, message = runs.outputs.copy(), runs.status.copy(), runs.message.copy()
    rows = np.flatnonzero(runs.finished)
    for row, request in zip(rows, requests_for(config, runs[rows]), strict=True):
        if not (result := source.reread(request, names)):
            continue
        # A value that the old reader still finds was refused by the new one, not tidied away.
        lacking = [name for name in names if name in old.outputs and name not in result.outputs]
        before = former.reread(request, lacking) if lacking else None
        refused = list(before.outputs) if before else []
        values = output_rows(config, [result])[0]
        for name in (*result.outputs, *refused):
            outputs[row, config.spans[name]] = values[config.spans[name]]
        if refused or (result.outputs and status[row] == FAILED):
            message[row] = result.message
            status[row] = OK if result.outputs else status[row]
    return replace(runs, outputs=outputs, status=status, message=message)

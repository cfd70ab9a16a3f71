"""A wave's second step: getting its pending runs done, and their results into the run file."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from hmwave.arrays import Array
from hmwave.config.schema import Config
from hmwave.errors import HmwaveError
from hmwave.runs import FAILED, OK, PENDING, Runs
from hmwave.simulator.requests import Request, Result
from hmwave.simulator.simulation import Simulation
from hmwave.study import Study


def simulation(config: Config, config_path: Path, folder: Path, identity: str) -> Simulation:
    assert config.simulator
    return Simulation(
        config.simulator, config.execution, config.outputs, config_path.parent, folder, identity
    )


def simulation_of(study: Study) -> Simulation:
    return simulation(study.config, study.config_path, study.folder, study.identity)


def requests_for(config: Config, runs: Runs) -> list[Request]:
    columns = {name: c.tolist() for name, c in config.space.columns(runs.parameters).items()}
    stamps = zip(runs.run_id.tolist(), runs.attempt.tolist(), runs.seed.tolist(), strict=True)
    return [
        Request(*stamp, dict(zip(columns, values, strict=True)))
        for stamp, values in zip(stamps, zip(*columns.values(), strict=True), strict=True)
    ]


def output_rows(config: Config, results: Sequence[Result]) -> Array:
    rows = np.full((len(results), len(config.columns)), np.nan)
    for name, span in config.spans.items():
        if config.outputs[name].coordinates:
            for row, result in zip(rows, results, strict=True):
                row[span] = result.outputs.get(name, np.nan)
        else:
            rows[:, span.start] = [result.outputs.get(name, np.nan) for result in results]
    return rows


def with_results(config: Config, runs: Runs, results: Sequence[Result]) -> Runs:
    rows = np.searchsorted(runs.run_id, [result.run_id for result in results])
    parameters, names = runs.parameters[rows], config.space.names
    for row, result in zip(parameters, results, strict=True):
        for name in result.written.keys() & names:
            row[names.index(name)] = result.written[name]
    outputs = output_rows(config, results)
    failed = np.array([result.failed for result in results]) | np.isnan(outputs).all(axis=1)
    return runs.changed(
        rows,
        status=np.where(failed, FAILED, OK),
        outputs=np.where(failed[:, None], np.nan, outputs),
        parameters=parameters,
        seconds=[result.seconds for result in results],
        message=[result.message for result in results],
    )


def pending_requests(study: Study) -> list[Request]:
    return requests_for(study.config, study.runs[study.runs.status == PENDING])


def fold_in(study: Study, source: Simulation, requests: Sequence[Request]) -> None:
    """Store the results that exist, and only then let the simulator's records of them go."""
    if results := source.collect(requests):
        study.runs = with_results(study.config, study.runs, results)
        study.save()
        done = {result.run_id for result in results}
        source.forget([request for request in requests if request.run_id in done])


def simulate(
    study: Study, jobs: int | None, wait: bool, progress: Callable[[int, int], None]
) -> None:
    source, requests = simulation_of(study), pending_requests(study)
    patient = bool(np.any(study.runs.status == OK))
    try:
        going = source.advance(requests, jobs=jobs, wait=wait, progress=progress, patient=patient)
    except KeyboardInterrupt:
        fold_in(study, source, requests)
        raise
    fold_in(study, source, requests)
    if (wait or not going) and not np.any(study.runs.status == OK):
        raise nothing_ran(study)


def nothing_ran(study: Study) -> HmwaveError:
    failed = study.runs[study.runs.status == FAILED]
    return HmwaveError(
        f"All {len(failed)} runs so far have failed. {first_failure(failed)}\n"
        f"Fix the cause, then: hmwave retry {study.path}"
    )


def first_failure(failed: Runs) -> str:
    return f"Run {failed.run_id[0]} failed: {failed.message[0] or 'it gave no outputs'}"

"""Between a study and its simulator: runs become requests, and results are stored."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hmwave.arrays import Array
from hmwave.config.schema import Config
from hmwave.errors import HmwaveError
from hmwave.runs import FAILED, OK, PENDING, SET_ASIDE, Runs
from hmwave.simulator.inputs.fingerprint import Fingerprint
from hmwave.simulator.requests import Ending, Request, Result
from hmwave.simulator.simulation import Simulation
from hmwave.study import Study
from hmwave.wave.failure_streaks import FailureStreaks


def simulation(
    config: Config, config_path: Path, folder: Path, identity: str, files: Fingerprint | None = None
) -> Simulation:
    assert config.simulator
    sections = config.simulator, config.execution, config.outputs
    return Simulation(*sections, config_path.parent, folder, identity, config.space, files)


def simulation_of(study: Study) -> Simulation:
    where = study.config_path, study.folder, study.identity
    return simulation(study.config, *where, study.fingerprint)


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
    abandoned = [result.abandoned for result in results]
    return runs.changed(
        rows,
        status=np.select([abandoned, failed], [SET_ASIDE, FAILED], OK),
        outputs=np.where(failed[:, None], np.nan, outputs),
        parameters=parameters,
        seconds=[result.seconds for result in results],
        message=[result.message for result in results],
        simulator=[result.simulator for result in results],
    )


def pending_requests(study: Study) -> list[Request]:
    return requests_for(study.config, study.runs[study.runs.status == PENDING])


def fold_in(study: Study, source: Simulation, requests: Sequence[Request]) -> None:
    """Store the results that exist, but for failures that may be the environment's doing."""
    results = source.collect(requests)
    if doubted_runs(study, results):
        results = [result for result in results if not troubled(result)]
    store_results(study, source, requests, results)


def troubled(result: Result) -> bool:
    return result.ending in (Ending.INCOMPLETE, Ending.FAILED)


def doubted_runs(study: Study, results: Sequence[Result], final: bool = True) -> list[int]:
    if not (
        any(map(troubled, results)) and (has_good_run(study) or any(not r.failed for r in results))
    ):
        return []
    return FailureStreaks(study.runs).suspects({r.run_id: r.ending for r in results}, final)


def has_good_run(study: Study) -> bool:
    return bool(np.any(study.runs.status == OK))


def store_results(
    study: Study, source: Simulation, requests: Sequence[Request], results: Sequence[Result]
) -> None:
    """Only then may the simulator's records of them go."""
    if results:
        study.runs = with_results(study.config, study.runs, results)
        study.save()
        forget_results(source, requests, [result.run_id for result in results])


def forget_results(source: Simulation, requests: Sequence[Request], run_ids: Sequence[int]) -> None:
    chosen = set(run_ids)
    source.forget([request for request in requests if request.run_id in chosen])


def nothing_ran(study: Study) -> HmwaveError:
    failed = study.runs[study.runs.status == FAILED]
    return HmwaveError(
        f"All {len(failed)} runs so far have failed. {first_failure(failed)}\n"
        f"Fix the cause, then: hmwave retry {study.path}"
    )


def first_failure(failed: Runs) -> str:
    return f"Run {failed.run_id[0]} failed: {failed.message[0] or 'it gave no outputs'}"

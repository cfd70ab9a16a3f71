"""Checking that a run file is whole and reproducible, and comparing two."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from hmwave import store
from hmwave.arrays import Array
from hmwave.errors import HmwaveError, InputError
from hmwave.runs import OK, STATUS_NAMES
from hmwave.study import Study, Wave
from hmwave.wave.judging import judge
from hmwave.wave.setup import require_unchanged
from hmwave.wave.simulating import output_rows, requests_for, simulation


def whole(path: Path) -> Study:
    """Read everything, which tests every checksum."""
    if not path.is_file():
        return Study.open(path)  # a wrong call, and not a failed check
    try:
        with store.opened(path) as file:
            store.read(file)
        study = Study.open(path)
        for number in range(1, len(study.summaries) + 1):
            study.wave(number)
    except (InputError, ValueError, TypeError, KeyError) as error:
        raise HmwaveError(f"{path} is not whole: {error}") from error
    return study


def recompute(study: Study, tolerance: float) -> None:
    """Judge each wave again from the stored runs and seed."""
    for number in range(1, study.judged + 1):
        again = replace(
            study, summaries=list(study.summaries), _waves=dict(study._waves), _unsaved={}
        )
        again.put_wave(number, judge(study, number))
        _same_wave(study, again, number, "its recomputation", tolerance)


def rerun(study: Study, count: int, tolerance: float) -> int:
    """Run the simulator again at some stored runs, in a scratch folder; returns how many."""
    if not study.config.simulator:
        raise InputError(f"{study.path} has no simulator to rerun")
    require_unchanged(study)
    good = study.runs[study.runs.status == OK]
    runs = good[np.unique(np.linspace(0, len(good) - 1, min(count, len(good))).astype(int))]
    requests = requests_for(study.config, runs)
    with tempfile.TemporaryDirectory(dir=study.path.parent) as folder:
        source = simulation(study.config, study.config_path, Path(folder), f"v{study.identity}")
        source.advance(requests, jobs=None, wait=True, progress=lambda *_: None, patient=True)
        results = sorted(source.collect(requests), key=lambda result: result.run_id)
    outputs = output_rows(study.config, results)
    _same_values(runs.run_id, study.config.columns, runs.outputs, outputs, "a rerun", tolerance)
    return len(runs)


def compare(study: Study, other: Study, tolerance: float, region_tolerance: float) -> None:
    name, ours, theirs = str(other.path), study.runs, other.runs
    for what, mine, yours in (
        ("parameters", study.config.space.names, other.config.space.names),
        ("outputs", study.config.columns, other.config.columns),
    ):
        if mine != yours:
            raise HmwaveError(f"the {what} differ from those of {name}")
    shared = slice(min(len(ours), len(theirs)))
    a, b = ours[shared], theirs[shared]
    _same_values(a.run_id, study.config.space.names, a.parameters, b.parameters, name, tolerance)
    for row in np.flatnonzero(a.status != b.status):
        here, there = STATUS_NAMES[a.status[row]], STATUS_NAMES[b.status[row]]
        raise HmwaveError(f"run {row + 1} is {here} here, but {there} in {name}")
    _same_values(a.run_id, study.config.columns, a.outputs, b.outputs, name, tolerance)
    for what, here_count, there_count in (
        ("runs", len(ours), len(theirs)),
        ("finished waves", len(study.summaries), len(other.summaries)),
    ):
        if here_count != there_count:
            raise HmwaveError(f"there are {here_count} {what} here, but {there_count} in {name}")
    for number in range(1, len(study.summaries) + 1):
        _same_wave(study, other, number, name, region_tolerance)


def _same_values(
    ids: Array, names: list[str], ours: Array, theirs: Array, other: str, tolerance: float
) -> None:
    apart = ~np.isclose(ours, theirs, rtol=tolerance, atol=0, equal_nan=True)
    for row, column in np.argwhere(apart)[:1]:
        raise HmwaveError(
            f"run {ids[row]}: {names[column]} is {ours[row, column]:.17g} here, but "
            f"{theirs[row, column]:.17g} in {other} (relative tolerance {tolerance:g})"
        )


def _same_wave(study: Study, other: Study, number: int, name: str, tolerance: float) -> None:
    waves: list[Wave] = [study.wave(number), other.wave(number)]
    ours, theirs = (wave.summary for wave in waves)
    error = 4 * np.hypot(ours["nroy_fraction_sd"], theirs["nroy_fraction_sd"])
    for key, slack in (("runs", 0), ("matches", 0), ("nroy_fraction", error)):
        here, there = ours[key], theirs[key]  # type: ignore[literal-required]
        if abs(here - there) > slack + (tolerance * here if slack else 0):
            raise HmwaveError(f"wave {number}: {key} is {here:.4g} here, but {there:.4g} in {name}")
    for wave, owner, judging in zip(waves, (study, other), (other, study), strict=True):
        values = owner.config.space.from_unit(wave.cloud.unit)
        moved = 1 - judging.region(number).contains(values).mean()
        if wave.cloud.volume and moved > tolerance:
            raise HmwaveError(
                f"wave {number}: {moved:.1%} of the region differs from {name} "
                f"(tolerance {tolerance:.1%})"
            )
    if not np.array_equal(*(wave.fit.matching for wave in waves)):
        raise HmwaveError(f"wave {number}: other runs match than in {name}")

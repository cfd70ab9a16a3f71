"""Checking that a run file is whole and reproducible, and comparing two."""

import json
import shutil
import tempfile
from collections.abc import Callable, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hmwave import store
from hmwave.arrays import Array
from hmwave.config.loader import load_config
from hmwave.config.schema import Config
from hmwave.errors import HmwaveError, InputError, listing
from hmwave.method import METHOD
from hmwave.runfile.archive import Altered
from hmwave.runs import OK, STATUS_NAMES
from hmwave.simulator.execution_settings import ExecutionSettings
from hmwave.study import Study, Wave
from hmwave.wave.judging import judge
from hmwave.wave.simulating import output_rows, requests_for, simulation

NEAR_ZERO = 1e-6  # of a column's typical size


def whole(path: Path, tell: Callable[[str], None]) -> Study:
    """Read all but the cache, which tests every checksum of HDF5's own."""
    if not path.is_file():
        return Study.open(path)  # a wrong call, and not a failed check
    try:
        with store.opened(path) as file:
            seen: dict[Any, Any] = {}
            for name in file.keys() - {"cache"}:
                store.read(file[name], seen)
        return Study.open(path, tell)
    except (InputError, ValueError, TypeError, KeyError, IndexError) as error:
        raise HmwaveError(f"{path} is not whole: {error}") from error


def require_unaltered(study: Study) -> None:
    """Each part of the record has its seal, and each name for one leads to it."""
    archive = study.record.archive
    if study.record.altered:
        raise study.record.altered
    if not archive.seals:
        return  # format 1 has none
    for name in archive.seals:
        if not name.startswith("cache/"):
            archive.get(name)
    with store.opened(study.path) as file:
        for group, links in study.record.links(study.entries).items():
            if _targets(file, group) != ({k: v.path for k, v in links.items()}):
                raise Altered(study.path, group)


def _targets(file: Any, group: str) -> dict[str, str | None]:
    links = {name: file[group].get(name, getlink=True) for name in file.get(group, ())}
    return {name: getattr(link, "path", None) for name, link in links.items()}


def recompute(study: Study, tolerance: float) -> str:
    """Judge each wave again from the stored runs and seed, and say what that showed."""
    dated = []
    for number in range(1, study.judged + 1):
        recorded, runs = study.recorded(number), study.runs
        if not np.array_equal(recorded["seen"], runs.run_id[runs.finished & (runs.wave <= number)]):
            raise HmwaveError(f"wave {number} was judged from other runs than it now has")
        if recorded["method"] != METHOD:
            dated.append(number)
            continue
        wave = judge(study, number)
        again = study.with_wave(number, wave)
        stored = Outline(json.loads(recorded["summary"]), recorded["cloud"], recorded["matching"])
        _same_figures(stored, _outline(wave), number, "its recomputation", tolerance)
        _within(stored, again, number, "its recomputation", tolerance)
        if study.is_cached(number):
            _within(_outline(wave), study, number, "its recomputation", tolerance)
        else:
            study = again
    if not dated:
        return f"its {study.judged} waves follow from its runs and seed"
    unsealed = "" if study.record.archive.seals else " Format 1 has no seals to show an edit."
    return (
        f"each wave has the runs that it saw. Wave{'s' * (len(dated) > 1)} {listing(dated)} cannot "
        f"be repeated exactly, being from another version of the method.{unsealed}\n"
        f"{study.agreement(dated[-1])}"
    )


def rerun(study: Study, count: int, tolerance: float) -> int:
    """Repeat some stored runs with the simulator as it is now, in a scratch folder; count them."""
    config = _config_now(study)
    good = study.runs[study.runs.status == OK]
    if not len(good):
        raise InputError(f"{study.path} has no good run to repeat")
    runs = good[np.unique(np.linspace(0, len(good) - 1, min(count, len(good))).astype(int))]
    requests = requests_for(config, runs)
    home = study.path.parent  # which compute nodes can reach
    with tempfile.TemporaryDirectory(".rerun", f"{study.path.stem}.", home) as folder:
        source = simulation(config, study.config_path, Path(folder), study.identity)
        try:
            source.advance(requests, jobs=None, wait=True, progress=lambda *_: None, patient=True)
        finally:
            source.cancel()
        results = source.collect(requests)
    for result in results:
        if result.failed:
            raise HmwaveError(f"run {result.run_id} failed when repeated: {result.message}")
    again = output_rows(config, results)
    again[np.isnan(runs.outputs)] = np.nan  # such as an output that was added after the run
    for row, column in np.argwhere(_apart(runs.outputs, again, tolerance))[:1]:
        pair = runs.outputs[row, column], again[row, column]
        raise _differs(runs.run_id[row], config.columns[column], *pair, "a rerun", tolerance)
    return len(runs)


def _config_now(study: Study) -> Config:
    """The stored config with the simulator that is on disk, so that an edit to it can be tested."""
    now, _ = load_config(study.config_path)
    if not now.simulator:
        raise InputError(f"{study.config_path} has no simulator to rerun")
    if now.space.priors.keys() != study.config.space.priors.keys():
        raise InputError(f"{study.config_path} has other free parameters than {study.path}")
    execution = now.execution
    submit = {"slurm": "sbatch", "sge": "qsub"}.get(execution.scheduler)
    if submit and not shutil.which(submit):  # as on a CI machine
        execution = ExecutionSettings()
    own = {name: getattr(study.config, name) for name in Config.model_fields}
    free = {name: study.config.parameters[name] for name in study.config.space.names}
    parameters = free | {name: now.parameters[name] for name in now.space.fixed}
    own |= {"simulator": now.simulator, "execution": execution, "parameters": parameters}
    return Config.model_construct(None, **own)


def compare(study: Study, other: Study, tolerance: float, region_tolerance: float) -> None:
    """Raise at the earliest difference, since each wave's runs follow from the wave before."""
    name = str(other.path)
    for what, ours, theirs in (
        ("parameter", study.config.space.names, other.config.space.names),
        ("output", study.config.columns, other.config.columns),
    ):
        for at, (here, there) in enumerate(zip_longest(ours, theirs, fillvalue="absent"), 1):
            if here != there:
                raise HmwaveError(f"{what} {at} is {here} here, but {there} in {name}")
    wave, difference = _first_run_apart(study, other, tolerance)
    finished = len(study.summaries), len(other.summaries)
    for number in range(1, min(wave - 1, *finished) + 1):
        _same_wave(study, other, number, name, region_tolerance)
    if difference:
        raise difference
    if finished[0] != finished[1]:
        raise HmwaveError(f"{finished[0]} waves are finished here, but {finished[1]} in {name}")


def _first_run_apart(
    study: Study, other: Study, tolerance: float
) -> tuple[int, HmwaveError | None]:
    """Its wave and how it differs; or a wave beyond the last, if all runs agree."""
    name, shared = str(other.path), slice(min(len(study.runs), len(other.runs)))
    a, b = study.runs[shared], other.runs[shared]
    names = [*study.config.space.names, *study.config.columns]
    ours, theirs = (np.hstack([runs.parameters, runs.outputs]) for runs in (a, b))
    apart = _apart(ours, theirs, tolerance)
    for row in np.flatnonzero(apart.any(axis=1) | (a.status != b.status) | (a.wave != b.wave))[:1]:
        column, run = int(apart[row].argmax()), f"run {row + 1} is"
        pair = ours[row, column], theirs[row, column]
        error = _differs(row + 1, names[column], *pair, name, tolerance)
        if a.wave[row] != b.wave[row]:
            error = HmwaveError(f"{run} in wave {a.wave[row]} here, but {b.wave[row]} in {name}")
        elif a.status[row] != b.status[row] and not apart[row, : study.config.space.size].any():
            here, there = STATUS_NAMES[a.status[row]], STATUS_NAMES[b.status[row]]
            error = HmwaveError(f"{run} {here} here, but {there} in {name}")
        return int(min(a.wave[row], b.wave[row])), error
    if len(study.runs) != len(other.runs):
        wave = int(max(study.runs, other.runs, key=len).wave[len(a)])
        counts = f"{len(study.runs)} runs here, but {len(other.runs)} in {name}"
        return wave, HmwaveError(f"there are {counts}")
    return study.last_wave + 1, None


def _apart(ours: Array, theirs: Array, tolerance: float) -> Array:
    """Relative differences, except for what is only rounding error about zero."""
    sizes = np.nan_to_num(np.abs(ours))
    floor = NEAR_ZERO * np.median(sizes, axis=0) if len(ours) else 0.0
    return ~np.isclose(ours, theirs, rtol=tolerance, atol=tolerance * floor, equal_nan=True)


def _differs(
    run: int, column: str, here: float, there: float, other: str, tolerance: float
) -> HmwaveError:
    return HmwaveError(
        f"run {run}: {column} is {here} here, but {there} in {other} "
        f"(relative tolerance {tolerance:g})"
    )


class Outline(NamedTuple):
    """What can be compared of a wave without its fit."""

    summary: Mapping[str, Any]
    cloud: Mapping[str, Any]
    matching: Array


def _outline(wave: Wave) -> Outline:
    volume = {"nroy_fraction": wave.cloud.volume, "nroy_fraction_sd": wave.cloud.volume_sd}
    return Outline({**wave.summary, **volume}, vars(wave.cloud), wave.matching)


def _same_wave(study: Study, other: Study, number: int, name: str, tolerance: float) -> None:
    ours, theirs = _outline(study.wave(number)), _outline(other.wave(number))
    _same_figures(ours, theirs, number, name, tolerance)
    _within(ours, other, number, name, tolerance)
    _within(theirs, study, number, name, tolerance)


def _same_figures(ours: Outline, theirs: Outline, number: int, name: str, tolerance: float) -> None:
    error = 4 * np.hypot(ours.summary["nroy_fraction_sd"], theirs.summary["nroy_fraction_sd"])
    for key, slack in (("runs", 0), ("nroy_fraction", error)):
        here, there = ours.summary[key], theirs.summary[key]
        if abs(here - there) > slack + (tolerance * here if slack else 0):
            raise HmwaveError(f"wave {number}: {key} is {here:.4g} here, but {there:.4g} in {name}")
    if not np.array_equal(ours.matching, theirs.matching):
        raise HmwaveError(f"wave {number}: other runs match than in {name}")


def _within(wave: Outline, study: Study, number: int, name: str, tolerance: float) -> None:
    """That a sample lies in the region of a study's wave."""
    values = study.config.space.from_unit(wave.cloud["unit"])
    moved = 1 - study.region(number).contains(values).mean()
    if wave.cloud["volume"] and moved > tolerance:
        raise HmwaveError(
            f"wave {number}: {moved:.1%} of the region differs from {name} "
            f"(tolerance {tolerance:.1%})"
        )

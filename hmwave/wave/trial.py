"""One trial run of a config, before any study is made of it."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hmwave.config.loader import load_config
from hmwave.config.schema import Config
from hmwave.criteria.multivariate import distance_cutoff
from hmwave.errors import HmwaveError, listing
from hmwave.runs import Runs
from hmwave.simulator.cluster.job_script import set_up_here
from hmwave.simulator.execution_settings import ExecutionSettings
from hmwave.simulator.readers.evidence import SHOWN, Witnessed
from hmwave.targets import Targets
from hmwave.wave.simulating import output_rows, requests_for, simulation

MOST_SHOWN = 60


def check(config_path: Path) -> Iterator[str]:
    """Lines for the user. The run is made on this machine, whatever the scheduler."""
    config, _ = load_config(config_path)
    targets = config.targets(1)
    cutoff = distance_cutoff(targets) if config.criterion.kind == "multivariate" else targets.cutoff
    yield (
        f"{config_path} is valid: {config.space.size} free parameters, {len(config.columns)} "
        f"outputs ({targets.matched.sum()} matched), cutoff {cutoff:.3g}, "
        f"{config.wave_size} points a wave"
    )
    values = _middle(config)
    if not config.simulator:
        yield "It has no simulator, so its runs come from `hmwave import`"
        return
    folder = config_path.with_suffix(".check")
    shutil.rmtree(folder, ignore_errors=True)
    readings = Witnessed(config.outputs)
    local = config.model_copy(update={"execution": ExecutionSettings(), "outputs": readings})
    source = simulation(local, config_path, folder, "check")
    requests = requests_for(config, Runs.pending(values, np.array([1]), 1, 1, 0))
    with set_up_here(config.execution, config_path.parent):
        yield from source.try_ends()
        yield f"Trial run, in {folder}: {source.describe(requests[0])}"
        source.advance(requests, jobs=1, wait=True, progress=lambda *_: None, patient=True)
    (result,) = source.collect(requests)
    if result.failed:
        raise HmwaveError(f"The trial run failed: {result.message}")
    outputs = output_rows(config, [result])[0]
    rows, misses = [("output", "value", "target", "sds off", "source")], targets.misses(outputs)
    for name, span in list(config.spans.items())[:MOST_SHOWN]:
        output, matched = config.outputs[name], targets.matched[span]
        value, target, miss = f"{outputs[span.start]:.6g}", "none", ""
        if matched.any():
            target = f"{targets.low[span.start]:.5g} to {targets.high[span.start]:.5g}"
            miss = f"{np.fmax.reduce(misses[span][matched]):.1f}"
        if output.coordinates:
            value = _summary(outputs[span])
            if matched.any():
                target, miss = f"at {matched.sum():,} cells", f"up to {miss}"
        rows.append((name, value, target, miss, output.source(name)))
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    for name, span in list(config.spans.items())[:MOST_SHOWN]:
        if words := readings.evidence.get(name):
            yield f"{name}: read from {words}"
        if config.outputs[name].coordinates:
            yield from _first_cells(config, span, outputs, targets)
    yield f"It took {result.seconds:.3g} s"
    # A field may have cells that are only predicted.
    if lacking := [name for name, span in config.spans.items() if np.isnan(outputs[span]).all()]:
        raise HmwaveError(f"The trial run gave no {listing(lacking)}: {result.message}")
    if unseen := np.array(config.columns)[np.isnan(misses)].tolist():
        yield f"It has no value for {listing(unseen)}: does the run cover these observations?"


def _first_cells(
    config: Config, span: slice, outputs: np.ndarray, targets: Targets
) -> Iterator[str]:
    cells = np.arange(span.start, span.stop)
    cells = cells[np.isfinite(outputs[span])]
    for cell in (cells[targets.matched[cells]] if targets.matched[cells].any() else cells)[:SHOWN]:
        beside, centre = "", targets.centre[cell]
        if np.isfinite(targets.below[cell] + targets.above[cell]):
            beside = f", observed {centre:.6g}" * (
                config.outputs[config.owners[cell]].range is None
            )
        elif targets.matched[cell]:
            beside = f", target {'<' if np.isinf(targets.below[cell]) else '>'}{centre:.6g}"
        yield f"  {config.columns[cell]} = {outputs[cell]:.6g}{beside}"


def _summary(values: np.ndarray) -> str:
    known = values[np.isfinite(values)]
    span = f", {known.min():.4g} to {known.max():.4g}" if len(known) else ""
    return f"{len(known):,} of {len(values):,} cells{span}"


def _middle(config: Config) -> np.ndarray:
    """The priors' medians, or the nearest point to them that obeys the constraints."""
    space = config.space
    unit = np.vstack([np.full(space.size, 0.5), space.draw(1000, np.random.default_rng(0))])
    unit = unit[space.obeys(space.from_unit(unit))]
    return space.from_unit(unit[[np.argmin(((unit - 0.5) ** 2).sum(axis=1))]])

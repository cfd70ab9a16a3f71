"""What it takes to describe the study, and to repeat it."""

import json
import platform
import shlex
from importlib.metadata import version

import numpy as np

from hmwave import __version__, store
from hmwave.report.content import Block, Findings, Listing, Section, Table, Text
from hmwave.report.sections.methods import methods
from hmwave.report.view import View
from hmwave.report.words import label, number, series

MOST_TEXT, MOST_FILES = 100_000, 30


def provenance(view: View) -> Section:
    study = view.study
    with store.opened(study.path) as file:
        writer = json.loads(store.read(file["state/status"]))["version"]
    versions = {"hmwave": __version__, "Python": platform.python_version()}
    versions |= {name: version(name) for name in ("numpy", "scipy", "matplotlib", "h5py")}
    digests = {k: v for k, v in study.fingerprint.items() if v.startswith("sha256:")}
    paragraph, seconds = methods(view, writer), float(np.nansum(view.runs.seconds))
    rows = [
        ["Run file", f"{study.path.name}, study {study.identity}, last written by hmwave {writer}"],
        ["Seed", f"{view.config.seed}; each run's own seed is in the run file"],
        ["Simulator", _simulator(view)],
        *([["Simulator time", _duration(seconds)]] if seconds else []),
        *([name, digest] for name, digest in list(digests.items())[:MOST_FILES]),
        ["This report", ", ".join(f"{name} {own}" for name, own in versions.items())],
    ]
    if fixed := view.space.fixed:
        rows.insert(3, ["Fixed", series((f"{k} = {v}" for k, v in fixed.items()), 50)])
    notes = view.fit.notes
    more = f"\n# ... and {len(study.text) - MOST_TEXT:,} more characters, in the run file"
    blocks: list[Block] = [
        Text(paragraph, heading="A paragraph for a paper"),
        *([Findings("Notes", [(None, note) for note in notes])] if notes else []),
        Table("Provenance", ["Item", "Value"], rows, words=2),
        Listing("The config", study.text[:MOST_TEXT] + more * (len(study.text) > MOST_TEXT)),
    ]
    numbers = {
        "methods": paragraph,
        "notes": notes,
        "study": study.identity,
        "seed": view.config.seed,
        "written_by": writer,
        "versions": versions,
        "simulator_seconds": seconds,
        "digests": digests,
        "config": study.text,
    }
    return Section("provenance", "Methods and provenance", blocks, numbers)


def _simulator(view: View) -> str:
    if not (simulator := view.config.simulator):
        return "none: the runs were imported"
    return label(simulator.function or "; ".join(map(shlex.join, simulator.steps)), 1000)


def _duration(seconds: float) -> str:
    size, unit = (3600, "h") if seconds > 7200 else (60, "min") if seconds > 120 else (1, "s")
    return f"{number(seconds / size)} {unit} in all"

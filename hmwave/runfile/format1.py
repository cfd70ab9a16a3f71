"""What a run file of format 1 holds, in the terms of the present format.

Its fits are left behind, but for the validation and the matching runs, which are plain arrays.
"""

import json
import re

import h5py
import numpy as np

from hmwave import store
from hmwave.arrays import Array
from hmwave.runfile.logbook import Logbook
from hmwave.runs import DESIGNED, FAILED, IMPORTED, OK, SET_ASIDE
from hmwave.store import Tree

OBSOLETE = ("retired",)
_RETIRED = re.compile(r'(.*?) (\{(?:"(?:read|valid|missing)":.*)?\})')


def runs(table: Tree) -> Tree:
    """It did not say why a run was set aside, so such a run is not known to hold."""
    finished = np.isin(table["status"], (OK, FAILED))
    origin = np.where(finished & np.isnan(table["seconds"]), IMPORTED, DESIGNED).astype(np.int8)
    holds = table["status"] != SET_ASIDE
    unknown = np.full(len(holds), "", dtype=object)
    added = {"designed": table["wave"], "origin": origin, "holds": holds, "simulator": unknown}
    return table | added


def waves(file: h5py.File, table: Tree) -> list[Tree]:
    found = []
    for number in range(1, len(file.get("waves", ())) + 1):
        group = file[f"waves/{number}"]
        seen = table["run_id"][np.isin(table["status"], (OK, FAILED)) & (table["wave"] <= number)]
        matching = store.read(group["fit/matching"])
        checks = _plain(store.read(group["fit/emulation/checks"]))
        wave = {
            "summary": store.read(group["summary"]),
            "cloud": _plain(store.read(group["cloud"])),
            "validation": {name: _plain(check) for name, check in checks.items()},
            "seen": seen,
            # The lengths differ in a wave that `retry` had reopened.
            "matching": seen[matching] if len(matching) == len(seen) else seen[:0],
            "method": 0,
        }
        found.append(wave)
    return found


def _plain(tree: Tree) -> Tree:
    return {name: part for name, part in tree.items() if name != "kind"}


def results(file: h5py.File) -> dict[str, Tree]:
    """The posterior comes before the forecast that is under it."""
    trees = store.read(file["inference"]) if "inference" in file else {}
    names = sorted(trees, key=lambda name: name != "posterior")
    return {name: trees[name] for name in names if trees[name]["kind"] != "none"}


def add_retired(file: h5py.File, book: Logbook) -> None:
    """The values of outputs that an edit had removed. Each cell was kept by itself."""
    if "retired" not in file:
        return
    tree = store.read(file["retired"])
    values: Array = tree["values"]
    keys = [found.groups() for key in tree["keys"] if (found := _RETIRED.fullmatch(key))]
    blocks, columns = len(book.blocks), len(book.output_names)
    book.add_blocks((cell, json.loads(reading), [cell]) for cell, reading in keys)
    book.put("outputs", np.s_[: len(values), columns:], values)
    book.put("read", np.s_[: len(values), blocks:], np.isfinite(values))

"""Starting a study, and noticing when its config or simulator has changed since."""

import difflib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from hmwave import store
from hmwave.config.loader import load_config
from hmwave.config.schema import Config
from hmwave.errors import InputError, listing
from hmwave.runs import Runs
from hmwave.simulator.inputs.fingerprint import changed_files
from hmwave.study import Study, runs_folder
from hmwave.study.adoption import alike
from hmwave.wave.simulating import simulation

MOST_DIFF_LINES = 40


def fingerprint_of(
    config: Config, config_path: Path, run: Path, stored: Mapping[str, str] | None = None
) -> dict[str, str]:
    if not config.simulator:
        return {}
    return simulation(config, config_path, runs_folder(run), "").fingerprint(stored)


def create(config_path: Path, path: Path | None) -> Study:
    config, text = load_config(config_path)
    path = path or config_path.with_suffix(".h5")
    if path.suffix in (".yaml", ".yml", ".runs", ".html"):
        raise InputError(f"{path}: give the run file another suffix, such as .h5")
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}")
    config.space.draw(100, np.random.default_rng(0))  # refuses constraints that nothing obeys
    runs = Runs.none(config.space.size, len(config.columns))
    study = Study(path, config, text, config_path, fingerprint_of(config, config_path, path), runs)
    with store.locked(path):
        if path.exists() or path.is_symlink():
            raise InputError(
                f"{path} exists already. Go on with: hmwave run-wave {path}; "
                f"adopt an edited config with: hmwave update {path}; or name another file with -o"
            )
        study.save()
    return study


def require_unchanged(study: Study) -> None:
    """Refuse to go on under an edited config. Only its `execution` section is simply adopted."""
    if not study.config_path.is_file():
        if study.config.simulator:
            raise InputError(
                f"{study.config_path}, the config of {study.path}, is not there. "
                f"Say where it is with: hmwave update {study.path} CONFIG"
            )
        return
    config, text = load_config(study.config_path)
    lines, now = [], study.fingerprint
    if not alike(config, study.config):
        lines += _diff(str(study.config_path), study.text, text) or ["An observation file changed."]
    else:
        now = fingerprint_of(config, study.config_path, study.path, study.fingerprint)
        lines += file_changes(study.fingerprint, now)
    if lines:
        raise InputError(
            "\n".join([f"The study differs from the one stored in {study.path}:", *lines])
            + f"\nUndo that, or adopt it with: hmwave update {study.path}"
        )
    study.fingerprint = now  # which may have files that an earlier hmwave did not watch
    # Not the whole config: its entries may be in another order than the stored columns.
    if text != study.text:
        study.config = study.config.model_copy(update={"execution": config.execution})
        study.text = text


def file_changes(old: Mapping[str, str], fingerprint: Mapping[str, str]) -> Iterator[str]:
    changed = changed_files(old, fingerprint)
    if changed:
        yield f"Changed files of the simulator: {listing(changed)}"
    for name in changed:
        before, after = old.get(name, ""), fingerprint.get(name, "")
        if len((before + after).split()) > 2:  # text, and not a pair of digests
            yield from _diff(name, before, after)


def _diff(name: str, old: str, new: str) -> list[str]:
    sides = (old.splitlines(), new.splitlines(), f"{name} (stored)", name)
    return list(difflib.unified_diff(*sides, n=1, lineterm=""))[:MOST_DIFF_LINES]

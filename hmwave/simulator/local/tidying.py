"""Removing what the config does not keep of a good run's folder."""

import os
from contextlib import suppress
from pathlib import Path

from hmwave.simulator.inputs.path_patterns import matches
from hmwave.simulator.simulator_settings import SimulatorSettings


def tidy(settings: SimulatorSettings, folder: Path) -> None:
    """Links are removed, never followed. What cannot be removed stays."""
    if not tidies(settings):
        return
    for place, folders, files in os.walk(folder, topdown=False):
        for path in (Path(place, name) for name in (*files, *folders)):
            if not stays(settings, str(path.relative_to(folder))):
                with suppress(OSError):  # such as a folder that still holds kept files
                    path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()
    with suppress(OSError):
        folder.rmdir()


def tidies(settings: SimulatorSettings) -> bool:
    return "*" not in settings.keep or bool(settings.discard)


def stays(settings: SimulatorSettings, name: str) -> bool:
    return matches(name, settings.keep) and not matches(name, settings.discard)

"""Removing what the config does not keep of a good run's folder."""

import os
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from hmwave.simulator.simulator_settings import SimulatorSettings


def tidy(settings: SimulatorSettings, folder: Path) -> None:
    """Links are removed, never followed. What cannot be removed stays."""
    if "*" in settings.keep and not settings.discard:
        return
    for place, folders, files in os.walk(folder, topdown=False):
        for path in (Path(place, name) for name in (*files, *folders)):
            inner = PurePosixPath(path.relative_to(folder))
            if _matches(inner, settings.discard) or not _matches(inner, settings.keep):
                with suppress(OSError):  # such as a folder that still holds kept files
                    path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()
    with suppress(OSError):
        folder.rmdir()


def _matches(path: PurePosixPath, patterns: Sequence[str]) -> bool:
    """As in .gitignore: a pattern may match the path, a folder above it, or any name in it."""
    names = [*path.parts, *map(str, (path, *path.parents[:-1]))]
    return any(
        fnmatchcase(name, os.path.normpath(pattern).removeprefix("**/"))
        for pattern in patterns
        for name in names
    )

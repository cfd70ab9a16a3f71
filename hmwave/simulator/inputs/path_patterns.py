"""The glob patterns of `keep`, `discard` and `unwatched`."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath


def matches(file: str, patterns: Sequence[str]) -> bool:
    """As in .gitignore: a pattern may match the path, a folder above it, or any name in it."""
    path = PurePosixPath(file)
    names = [*path.parts, *map(str, (path, *path.parents[:-1]))]
    return any(
        fnmatchcase(name, os.path.normpath(pattern).removeprefix("**/"))
        for pattern in patterns
        for name in names
    )

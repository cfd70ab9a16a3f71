"""Copying inputs into a run's folder, and telling afterwards which of them the run wrote."""

import os
import re
import shutil
import stat
import time
from collections.abc import Iterator
from pathlib import Path

# Copies that still hold what they came with, by name: True if the run has added to the end.
Leftovers = dict[str, bool]

_CLOCK_STEP = 2.0  # the coarsest that a file system's times are
_BLOCK = 1 << 16
_NUMBER = re.compile(rb"(?<![\w.])\d")


class Copies:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # By path, and by inode too, since a run may move one.
        self._given: dict[Path | int, tuple[os.stat_result, Path]] = {}

    def add(self, source: Path, target: Path) -> None:
        """A copy that can be edited and removed, even if its source is read-only."""
        original = source.stat()
        if stat.S_ISDIR(original.st_mode):
            target.mkdir(exist_ok=True)
            for child in source.iterdir():
                self.add(child, target / child.name)
            return
        shutil.copyfile(source, target)
        target.chmod(original.st_mode | stat.S_IWUSR)
        dated = min(original.st_mtime, time.time() - _CLOCK_STEP)  # so that any write shows
        os.utime(target, (dated, dated))
        given = target.stat()
        self._given[target] = self._given[given.st_ino] = given, source

    def leftovers(self) -> Leftovers:
        found = {}
        for name in files_in(self._folder) if self._given else ():
            now = (self._folder / name).stat()
            if copy := self._given.get(self._folder / name) or self._given.get(now.st_ino):
                given, source = copy
                if (now.st_mtime_ns, now.st_size) == (given.st_mtime_ns, given.st_size):
                    found[name] = False
                elif now.st_size > given.st_size and _extends(self._folder / name, source):
                    found[name] = True
        return found


def _extends(file: Path, source: Path) -> bool:
    """Whether a file starts with all of another one, and that is more than a header."""
    numbers = False
    with file.open("rb") as new, source.open("rb") as old:
        while block := old.read(_BLOCK):
            if new.read(len(block)) != block:
                return False
            numbers = numbers or _NUMBER.search(block) is not None
    return numbers


def files_in(folder: str | Path, prefix: str = "") -> Iterator[str]:
    """The names of the plain files, at any depth. Links are not followed."""
    try:
        entries = list(os.scandir(folder))
    except (FileNotFoundError, PermissionError):
        return
    yield from (prefix + each.name for each in entries if each.is_file(follow_symlinks=False))
    for each in entries:
        if each.is_dir(follow_symlinks=False):
            yield from files_in(each.path, f"{prefix}{each.name}/")

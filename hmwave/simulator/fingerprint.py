"""What on disk defines the simulator, so that a change to it is noticed."""

import glob
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from hmwave.simulator.programs import Programs
from hmwave.simulator.settings import SimulatorSettings

WHOLE_BYTES = 256 << 20  # more than this, in a file or a folder, is sampled
_BLOCK = 1 << 14
_NOISE = (".git", "__pycache__", ".DS_Store")


def fingerprint(settings: SimulatorSettings, config_dir: Path, runs: Path) -> dict[str, str]:
    """By the name that the config uses: the text of each template, a digest of the other files."""
    programs = Programs(settings, config_dir)
    sources = [*settings.links.values(), *settings.copies.values()]
    for pattern in settings.watch:
        sources += glob.glob(os.path.expanduser(pattern), root_dir=config_dir, recursive=True)
    files = {source: programs.source(source) for source in sorted(sources)}
    for step in settings.steps:
        for at, word in enumerate(step):
            if (file := programs.named_file(word, at == 0)) and os.path.isfile(file):
                files[word] = file
    if settings.function and (file := programs.function_file()):
        files[settings.function.rpartition(":")[0]] = file
    found = {name: _digest(path, runs) for name, path in files.items() if _counts(path, runs)}
    for source in settings.templates.values():
        try:
            data = programs.source(source).read_bytes()
            found[source] = data.decode("utf-8-sig", "backslashreplace")
        except OSError as error:
            found[source] = f"unreadable: {error.strerror}"
    return found


def _counts(path: Path, runs: Path) -> bool:
    return not path.is_relative_to(runs) and path.name not in _NOISE and path.suffix != ".pyc"


def _walk(path: Path, runs: Path, seen: set[Path]) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir() and path.resolve() not in seen:
        seen.add(path.resolve())
        for child in sorted(path.iterdir()):
            if _counts(child, runs):
                yield from _walk(child, runs, seen)


def _digest(path: Path, runs: Path) -> str:
    digest = hashlib.sha256()
    try:
        path.stat()
        sizes = {file: file.stat().st_size for file in _walk(path, runs, {runs.resolve()})}
        whole = sum(sizes.values()) <= WHOLE_BYTES
        blocks = max(2, WHOLE_BYTES // 16 // _BLOCK // max(len(sizes), 1))
        for file, size in sizes.items():
            digest.update(os.fsencode(f"{file.relative_to(path)}\0{size}\0"))
            with file.open("rb") as stream:
                if whole or size <= blocks * _BLOCK:
                    digest.update(hashlib.file_digest(stream, "sha256").digest())
                    continue
                for block in range(blocks):
                    stream.seek((size - _BLOCK) * block // (blocks - 1))
                    digest.update(stream.read(_BLOCK))
    except OSError as error:
        return f"unreadable: {error.strerror}"
    return f"sha256:{digest.hexdigest()}"

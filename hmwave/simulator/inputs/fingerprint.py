"""What on disk defines the simulator, so that a change to it is noticed."""

import ast
import glob
import hashlib
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

from hmwave.simulator.inputs.programs import Programs
from hmwave.simulator.simulator_settings import SimulatorSettings

WHOLE_BYTES = 256 << 20  # more than this, in a file or a folder, is sampled
_BLOCK = 1 << 14
_NOISE = (".git", "__pycache__", ".DS_Store")
# These only run the simulator, and an upgrade to the machine should not stop a study.
_TOOLS = re.compile(
    r"(python|pypy)[\d.]*|(ba|da|z|c|k)?sh|[gm]?awk|Rscript|R|julia|perl|ruby|node|java|octave"
    r"|matlab|env|time|mpirun|mpiexec|srun|echo|cat|cp|mv|mkdir|sed|grep"
)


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
    for script in [path for path in files.values() if path.suffix == ".py"]:
        seen = {Path(os.path.normpath(path)) for path in files.values()}
        for module in sorted(_imported(script, script.parent, seen)):
            files[os.path.relpath(module, config_dir)] = module
    found = {name: _digest(path, runs) for name, path in files.items() if _counts(path, runs)}
    for source in settings.templates.values():
        try:
            data = programs.source(source).read_bytes()
            found[source] = data.decode("utf-8-sig", "backslashreplace")
        except OSError as error:
            found[source] = f"unreadable: {error.strerror}"
    return found


def installed_programs(
    settings: SimulatorSettings, config_dir: Path, stored: Mapping[str, str]
) -> dict[str, str]:
    """Digests of the programs that are found on PATH. Compute nodes may have their own builds."""
    programs, found = Programs(settings, config_dir), {}
    for name, *_ in settings.steps:
        if "/" not in name and name not in settings.placed and not _TOOLS.fullmatch(name):
            label = f"{name} (on PATH)"
            if path := programs.on_path(name):
                found[label] = _digest(Path(path), Path(os.devnull))
            elif label in stored:
                found[label] = stored[label]
    return found


def _imported(script: Path, home: Path, seen: set[Path]) -> Iterator[Path]:
    """The modules in `home` that a script imports, however indirectly."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(script.read_bytes())))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return
    for node in nodes:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level, above = getattr(node, "level", 0), getattr(node, "module", None) or ""
        for alias in node.names:
            stem = script.joinpath(*[".."] * level) if level else home
            for part in filter(None, f"{above}.{alias.name}".split(".")):
                stem = Path(os.path.normpath(stem), part)
                for file in (stem.with_suffix(".py"), stem / "__init__.py"):
                    if file not in seen and file.is_file():
                        seen.add(file)
                        yield file
                        yield from _imported(file, home, seen)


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

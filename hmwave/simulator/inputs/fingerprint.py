"""What on disk defines the simulator, so that a change to it is noticed."""

import ast
import glob
import hashlib
import json
import os
import stat
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from hmwave.simulator.inputs.named_files import HOME, TOOLS, launched_programs, named_paths
from hmwave.simulator.inputs.path_patterns import matches
from hmwave.simulator.inputs.programs import SCRIPTS, Programs
from hmwave.simulator.simulator_settings import HARMLESS_TO_RUNS, SimulatorSettings

# By the name that the config uses: the text of each template, a digest of the other files.
Fingerprint = Mapping[str, str]

WHOLE_BYTES = 256 << 20  # more than this, in a file or a folder, is sampled
_BLOCK = 1 << 14
_NOISE = (".git", "__pycache__", ".DS_Store")
_NAMED, _ON_PATH, _LAUNCHED = " (named)", " (on PATH)", " (named, on PATH)"
_ABSENT = "absent"


def changed_files(stored: Fingerprint, now: Fingerprint) -> list[str]:
    """A file that is only mentioned counts from when it was first stored."""
    names = stored.keys() | {name for name in now if not name.endswith((_NAMED, _LAUNCHED))}
    return sorted(name for name in names if stored.get(name) != now.get(name))


def digest_of(settings: SimulatorSettings, fingerprint: Fingerprint) -> str:
    """Names one version of a simulator: its keys in the config, and its files."""
    keys = settings.model_dump(mode="json", exclude=HARMLESS_TO_RUNS, exclude_defaults=True)
    text = json.dumps([keys, dict(fingerprint)], sort_keys=True)
    return hashlib.sha256(f"text {text}".encode()).hexdigest()[:16]  # run files hold these


class SimulatorFiles:
    """Compute nodes may have their own builds of installed programs, so tasks leave those out."""

    def __init__(
        self, settings: SimulatorSettings, config_dir: Path, runs: Path, installed: bool = True
    ) -> None:
        self._settings = settings
        self._config_dir = config_dir
        self._runs = runs
        self._installed = installed
        self._programs = Programs(settings, config_dir)

    def fingerprint(self, stored: Fingerprint) -> dict[str, str]:
        """A program that is not on PATH now, as under cron, keeps its digest from `stored`."""
        elsewhere = list(self._installed_programs())
        if not self._installed:
            elsewhere += [n for n in stored if n.startswith(("/", "~")) and n.endswith(_NAMED)]
        found = {name: stored[name] for name in elsewhere if name in stored}
        for name, paths in self._parts(stored).items():
            found[name] = self._digest(paths) if paths else _ABSENT
        return found | self._templates()

    def paths(self, stored: Fingerprint) -> list[str]:
        """Every file and folder that the fingerprint depends on."""
        tops = [path for paths in self._parts(stored).values() for path in paths]
        tops += map(self._programs.source, self._settings.templates.values())
        return [str(path) for top in tops for path in self._walk(top, {self._runs.resolve()})]

    def watched(self) -> list[str]:
        """The names that `watch` matches now."""
        patterns, home = map(os.path.expanduser, self._settings.watch), self._config_dir
        names = (n for each in patterns for n in glob.glob(each, root_dir=home, recursive=True))
        return sorted(name for name in names if self._counts(home / name))

    def folders_of(self, names: list[str]) -> set[str]:
        return {str(self._programs.source(name).parent) for name in names}

    def _templates(self) -> dict[str, str]:
        found = {}
        for source in self._settings.templates.values():
            try:
                data = self._programs.source(source).read_bytes()
                found[source] = data.decode("utf-8-sig", "backslashreplace")
            except OSError as error:
                found[source] = f"unreadable: {error.strerror}"
        return found

    def _parts(self, stored: Fingerprint) -> dict[str, list[Path]]:
        """All but the templates."""
        files = self._declared()
        _add_imports(files, self._config_dir, "")
        parts = {name: [path] for name, path in files.items() if self._counts(path)}
        known = {Path(os.path.normpath(path)) for path in files.values()}
        for name, paths in self._named(stored):
            if name in stored or not (paths and known.issuperset(paths)):
                parts[name] = paths
                files |= {str(path): path for path in paths}
        parts |= {name: [files[name]] for name in _add_imports(files, self._config_dir, _NAMED)}
        for name, word in self._installed_programs().items() if self._installed else ():
            if stored.get(name) != _ABSENT and (program := self._programs.on_path(word)):
                parts[name] = [Path(program)]
            elif name.endswith(_LAUNCHED) and name not in stored:
                parts[name] = []
        return parts

    def _declared(self) -> dict[str, Path]:
        settings, programs = self._settings, self._programs
        sources = [*settings.links.values(), *settings.copies.values(), *self.watched()]
        files = {source: programs.source(source) for source in sorted(sources)}
        for step in settings.steps:
            for at, word in enumerate(step):
                if (file := programs.named_file(word, at == 0)) and os.path.isfile(file):
                    files[word] = file
        if settings.function and (file := programs.function_file()):
            files[settings.function.rpartition(":")[0]] = file
        return files

    def _named(self, stored: Fingerprint) -> Iterator[tuple[str, list[Path]]]:
        """What was absent or empty when first stored is taken for something that runs write."""
        for text in sorted(named_paths(self._settings, list(self._templates().values()))):
            name = os.path.normpath(text.replace(HOME, ".")) + _NAMED
            if name == f".{_NAMED}" or not (self._installed or HOME in text):
                continue
            whole = os.path.expanduser(text).replace(HOME, str(self._config_dir))
            pattern = glob.escape(os.path.normpath(whole)).replace("[*]", "*")
            paths = [path for path in map(Path, sorted(glob.glob(pattern))) if self._is_input(path)]
            if stored.get(name) == _ABSENT:
                paths = list(filter(_is_program, paths))
            yield name, paths

    def _is_input(self, path: Path) -> bool:
        if not self._counts(path) or path.is_relative_to("/proc") or path.is_relative_to("/dev"):
            return False
        with suppress(OSError):
            if path.is_dir():  # but not one such as /tmp, or the config's own
                inside = self._config_dir in path.parents and path not in self._runs.parents
                return inside and any(path.iterdir())
            return path.is_file() and path.stat().st_size > 0
        return False

    def _installed_programs(self) -> dict[str, str]:
        """The words that may be programs on PATH, by their name in the fingerprint."""
        settings = self._settings
        words = {f"{w}{_ON_PATH}": w for w, *_ in settings.steps if not TOOLS.fullmatch(w)}
        words |= {f"{w}{_LAUNCHED}": w for w in sorted(launched_programs(settings))}
        return {name: w for name, w in words.items() if "/" not in w and w not in settings.placed}

    def _counts(self, path: Path) -> bool:
        if path.is_relative_to(self._runs) or path.name in _NOISE or path.suffix == ".pyc":
            return False
        unwatched = self._settings.unwatched
        name = path.relative_to(self._config_dir) if self._config_dir in path.parents else path
        return not (unwatched and matches(str(name), unwatched))

    def _walk(self, path: Path, seen: set[Path]) -> Iterator[Path]:
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in seen:
            seen.add(path.resolve())
            yield path
            for child in filter(self._counts, sorted(path.iterdir())):
                yield from self._walk(child, seen)

    def _digest(self, paths: list[Path]) -> str:
        digest, sizes = hashlib.sha256(), {}
        try:
            for number, path in enumerate(paths):
                path.stat()
                for file in self._walk(path, {self._runs.resolve()}):
                    if stat.S_ISREG((status := file.stat()).st_mode):
                        name = f"{file.relative_to(path)}{number or ''}"
                        sizes[file] = name, status.st_size
            whole = sum(size for _, size in sizes.values()) <= WHOLE_BYTES
            blocks = max(2, WHOLE_BYTES // 16 // _BLOCK // max(len(sizes), 1))
            for file, (name, size) in sizes.items():
                digest.update(os.fsencode(f"{name}\0{size}\0"))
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


def _is_program(path: Path) -> bool:
    return path.is_file() and (os.access(path, os.X_OK) or path.suffix.lower() in SCRIPTS)


def _add_imports(files: dict[str, Path], config_dir: Path, suffix: str) -> list[str]:
    """Add the modules that the Python scripts among the files import, and give their names."""
    seen, added = {Path(os.path.normpath(path)) for path in files.values()}, []
    for script in [path for path in files.values() if path.suffix == ".py"]:
        for module in sorted(_imported(script, script.parent, seen)):
            added.append(name := os.path.relpath(module, config_dir) + suffix)
            files[name] = module
    return added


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

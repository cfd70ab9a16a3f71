"""Finding the programs, scripts and function that a config names."""

import os
import shutil
import sys
from pathlib import Path, PurePosixPath

from hmwave.simulator.inputs.placeholders import Template
from hmwave.simulator.simulator_settings import SimulatorSettings

# Other arguments are left alone: a stray out.csv beside the config must not be shared by all runs.
SCRIPTS = frozenset(
    {".awk", ".bash", ".csh", ".jar", ".jl", ".js", ".lua", ".m", ".ncl", ".pl", ".py", ".r"}
    | {".rb", ".sh", ".tcl", ".wls"}
)


class Programs:
    def __init__(self, settings: SimulatorSettings, config_dir: Path) -> None:
        self._settings = settings
        self._config_dir = config_dir

    def source(self, name: str) -> Path:
        """A file named in the config."""
        return self._config_dir / os.path.expanduser(name)

    def python(self) -> str:
        chosen = self._settings.python
        if chosen is None:
            return sys.executable
        return str(self.source(chosen)) if "/" in chosen else chosen

    def function_file(self) -> Path | None:
        """The function's file, unless it comes from an installed module."""
        module = (self._settings.function or "").rpartition(":")[0]
        if module.endswith(".py"):
            return self.source(module)
        stem = self._config_dir / module.replace(".", "/")
        files = [Path(f"{stem}.py"), stem / "__init__.py"] if module else []
        return next((file for file in files if file.is_file()), None)

    def on_path(self, name: str) -> str | None:
        path = self._settings.environment.get("PATH")
        return shutil.which(
            name, path=path and path.replace("{{config_dir}}", str(self._config_dir))
        )

    def named_file(self, word: str, is_program: bool) -> Path | None:
        """The program or script outside the run's folder that a word names, existing or not."""
        if any(each.name != "config_dir" for each in Template(word).placeholders):
            return None
        word = Template(word).fill({"config_dir": str(self._config_dir)})
        if self._is_placed(word):
            return None
        if is_program:
            return None if "/" not in word and self.on_path(word) else self.source(word)
        return self.source(word) if PurePosixPath(word).suffix.lower() in SCRIPTS else None

    def locate(self, word: str, is_program: bool) -> str | None:
        """What stands for this word when the working directory is the run's folder, if not it."""
        file = self.named_file(word, is_program)
        if file and os.path.isfile(file):
            return str(file)
        if is_program and self._is_placed(word):
            return os.path.join(".", os.path.normpath(word))
        if is_program and word in ("python", "python3") and not self.on_path(word):
            return self.python()
        return None

    def _is_placed(self, word: str) -> bool:
        path = PurePosixPath(word)
        return any(path.is_relative_to(name) for name in self._settings.placed)

"""Prints, for pip, the lowest version of each dependency that pyproject.toml allows."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
extras = [each for name in sys.argv[1:] for each in project["optional-dependencies"][name]]
for requirement in (*project["dependencies"], *extras):
    if not (found := re.fullmatch(r"([\w.\[\]-]+) *>= *([^,; ]+)[^;]*(;.*)?", requirement)):
        sys.exit(f"pyproject.toml: '{requirement}' needs a lowest version, as NAME>=VERSION")
    print(f"{found[1]}=={found[2]}{found[3] or ''}")

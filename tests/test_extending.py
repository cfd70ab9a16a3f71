"""The examples in docs/architecture.md, each added to a copy of the package as that page says."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from cli_support import MODEL, PROGRAM, STUDY

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(
    r"Write `(hmwave/\S+)`, and add `(\"(\w+)\": \S+)` to\s+"
    r"`(\w+)` in `(\S+)`:\n\n```python\n(.*?)```",
    re.DOTALL,
)
EXAMPLES = EXAMPLE.findall((ROOT / "docs/architecture.md").read_text("utf-8"))
SECTIONS = {
    "DESIGNS": lambda name: {"waves": {"design": name}},
    "CRITERIA": lambda name: {"criterion": name},
    "EMULATORS": lambda name: {"emulator": {"fields": name}},
}


def test_there_is_an_example_of_each():
    assert sorted(example[3] for example in EXAMPLES) == sorted(SECTIONS)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example[2])
def test_one_file_and_one_line_make_it_usable(example, tmp_path):
    path, line, name, table, settings, code = example
    shutil.copytree(ROOT / "hmwave", tmp_path / "hmwave")
    (tmp_path / path).write_text(code)
    text = (tmp_path / settings).read_text()
    (tmp_path / settings).write_text(
        text.replace(f"{table} = {{\n", f"{table} = {{\n    {line},\n")
    )
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "study.yaml").write_text(json.dumps(STUDY | SECTIONS[table](name)))
    (tmp_path / "points.csv").write_text("a,b\n0.4,0.5\n0.9,0.9\n")

    def hmwave(words):
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        command = [*PROGRAM, *words.split()]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
        )

    hmwave("init study.yaml")
    hmwave("run-wave study.h5 --waves 2")
    judged = hmwave("predict study.h5 points.csv")
    assert [row.split(",")[-1] for row in judged.stdout.split()] == ["nroy", "true", "false"]
    assert "fitting again" not in judged.stderr

"""Slips that must cost nothing: an edit that was not adopted, a wrong `-o`, a protected file."""

import errno
import os
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import pytest
from cli_support import PROGRAM, call, state

from hmwave.inference import posterior

RUN, NOTE = "study.h5", "has been edited"
CONFIG = """
simulator:
  command: sh m.sh {{a}}
  templates: {in.txt: in.tpl}
  copies: [case]
parameters: {a: [0, 1]}  # hmwave sample -o points.csv
outputs:
  "{{name}}": {observations: my obs.csv, observed: "{{value}}", sd: 0.05}
waves: {runs: 8}
"""
FILES = {
    "study.conf": CONFIG,
    "m.sh": "echo y = $1\n",
    "in.tpl": "{{a}}\n",
    "case/soil.txt": "clay\n",
    "my obs.csv": "name,value\ny,0.5\n",
    "points.csv": "a\n0.5\n",
    "ensemble.csv": "a,y\n0.25,0.25\n",
}
ANSWERING = [
    f"status {RUN}",
    f"sample {RUN} -n 5",
    f"predict {RUN} points.csv",
    f"export {RUN}",
    f"calibrate {RUN} -n 5",
    f"forecast {RUN}",
    f"verify {RUN}",
    f"retry {RUN}",
    f"import {RUN} ensemble.csv",
]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("guarded")):
        Path("case").mkdir()
        for name, text in FILES.items():
            Path(name).write_text(text)
        call("init study.conf")
        call(f"import {RUN} ensemble.csv")
        call(f"run-wave {RUN} --waves 2")
    return folder


@pytest.fixture(autouse=True)
def copy(hmwave, original):
    shutil.copytree(original, ".", dirs_exist_ok=True)


def edit(name, old, new):
    assert old in FILES[name]
    Path(name).write_text(FILES[name].replace(old, new))


def test_each_command_says_that_it_answers_for_the_stored_config():
    edit("study.conf", "sd: 0.05", "sd: 0.1")
    assert [command for command in ANSWERING if NOTE not in call(command).stderr] == []
    call("update", RUN)
    assert NOTE not in call("status", RUN).stderr


@pytest.mark.parametrize(
    ("name", "old", "new", "noted"),
    [
        ("my obs.csv", "0.5", "0.6", True),
        ("study.conf", "[0, 1]", "[0, 1", True),
        ("my obs.csv", "0.5", "0.50", False),
        ("study.conf", "waves:", "# a remark\nexecution: {jobs: 2}\nwaves:", False),
    ],
)
def test_only_an_edit_that_matters_is_noted(name, old, new, noted):
    edit(name, old, new)
    assert (NOTE in call("export", RUN).stderr) == noted


@pytest.mark.parametrize("name", [*(name for name in FILES if name != "points.csv"), RUN, "link"])
def test_no_input_is_overwritten(name):
    Path("link").symlink_to("my obs.csv")
    before = Path(name).read_bytes()
    for command in ("export", "sample", "calibrate", "report"):
        assert "would overwrite" in call(command, RUN, "-o", name, status=2).stderr
    assert Path(name).read_bytes() == before


def test_an_earlier_output_is_replaced_unless_it_is_protected():
    call(f"sample {RUN} -n 3 -o points.csv")
    Path("points.csv").chmod(0o444)
    assert "write-protected" in call(f"sample {RUN} -o points.csv", status=1).stderr
    assert len(Path("points.csv").read_text().split()) == 4


def test_a_full_disk_leaves_no_half_of_an_output(monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    before = set(Path().iterdir())
    for name in ("points.csv", "new.csv"):
        assert "No space" in call("export", RUN, "-o", name, status=None).stderr
    assert Path("points.csv").read_text() == FILES["points.csv"]
    assert set(Path().iterdir()) == before


def test_output_can_go_to_a_device():
    with open("caught.csv", "w") as caught:
        subprocess.run([*PROGRAM, "export", RUN, "-o", "/dev/stdout"], stdout=caught, check=True)
        assert os.path.samestat(os.fstat(caught.fileno()), os.stat("caught.csv"))
    assert Path("caught.csv").read_text() == call("export", RUN).stdout


def test_a_protected_run_file_is_read_but_never_replaced():
    Path(RUN).chmod(0o444)
    before = Path(RUN).read_bytes(), sorted(Path("study.runs").iterdir())
    for command in ("run-wave", "update", "retry", "cancel"):
        assert "write-protected" in call(command, RUN, status=1).stderr
    result = call("calibrate", RUN, "-n", 5)
    assert "Not stored" in result.stderr and len(result.stdout.split()) == 6
    assert (Path(RUN).read_bytes(), sorted(Path("study.runs").iterdir())) == before


def test_a_polish_that_is_stopped_after_its_wave_runs_no_other(monkeypatch):
    shutil.copy(RUN, "unbroken.h5")
    expected, real = call("calibrate unbroken.h5 --polish -n 20").stdout, posterior.calibrate

    def stopped(study, *arguments):
        if study.judged == 3:
            raise KeyboardInterrupt
        return real(study, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(posterior, "calibrate", stopped)
        call(f"calibrate {RUN} --polish -n 20", status=130)
    assert call(f"calibrate {RUN} --polish -n 20").stdout == expected
    assert len(state()["waves"]) == 3
    call(f"calibrate {RUN} --polish -n 20")
    assert len(state()["waves"]) == 4

"""`hmwave.open` gives what the commands print."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_support import STUDY, call, rows, state

import hmwave
from hmwave.errors import InputError

MODEL = "def simulate(a, n, way, dt): return {'y': a + n / 10 + (way == 'up'), 'z': a * n}"
PARAMETERS = {"a": [0, 1], "n": {"integer": [1, 5]}, "way": {"choice": ["up", "down"]}}
POINT = {"a": 0.3, "n": 2, "way": "down"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    (folder / "model.py").write_text(MODEL)
    config = STUDY | {"parameters": PARAMETERS | {"dt": {"fixed": 60}}}
    (folder / "study.yaml").write_text(json.dumps(config))
    call("init", folder / "study.yaml")
    call("run-wave", folder / "study.h5", "--waves", 2)
    return folder / "study.h5"


def as_printed(table):
    cells = {name: [str(v) for v in column.tolist()] for name, column in table.items()}
    lowered = {"True": "true", "False": "false"}
    return [
        {name: lowered.get(cell, cell) for name, cell in zip(cells, row, strict=True)}
        for row in zip(*cells.values(), strict=True)
    ]


def test_importing_hmwave_loads_nothing_heavy():
    code = "import sys, hmwave; print('numpy' in sys.modules, callable(hmwave.open))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False True\n"


def test_runs_samples_and_predictions_are_those_of_the_commands(run, tmp_path):
    study, points = hmwave.open(str(run)), tmp_path / "points.csv"
    assert (study.parameters, study.outputs, study.waves) == (["a", "n", "way"], ["y", "z"], 2)
    assert study.status()["waves"] == state(run)["waves"]
    assert as_printed(study.runs()) == rows("export", run)
    assert as_printed(study.runs(matching=True)) == rows("export", run, "--matching") != []
    assert as_printed(study.sample(20, wave=1)) == rows("sample", run, "-n", 20, "--wave", 1)
    call("sample", run, "-n", 20, "-o", points)
    predicted = study.predict(pd.DataFrame(study.sample(20)))
    assert as_printed(predicted) == rows("predict", run, points)
    assert predicted["nroy"].all()


def test_a_lone_value_stands_for_a_column(run):
    found = hmwave.open(run).predict(POINT | {"a": np.array([0.3, 0.4]), "note": object()})
    assert found["y_mean"] == pytest.approx([0.5, 0.6], abs=0.02)
    assert len(hmwave.open(run).predict(POINT)["nroy"]) == 1
    assert len(hmwave.open(run).predict(POINT | {"a": []})["nroy"]) == 0


def test_changing_a_table_does_not_change_the_study(run):
    study = hmwave.open(run)
    study.runs()["y"][:] = 0
    assert study.runs()["y"].min() > 0


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ({"a": 0.3, "n": 2}, "no column for the parameter way"),
        (POINT | {"n": [2, 2.5]}, "points:1: n must be a whole number, not '2.5'"),
        (POINT | {"way": "left"}, "must be one of up, down"),
        (POINT | {"a": float("nan")}, "a must be a number"),
        (POINT | {"dt": 30}, "the config fixes it at 60"),
        (POINT | {"a": [0, 1], "n": [1, 2, 3]}, "differ in length"),
        (POINT | {"a": [[0, 1]]}, "a flat list"),
        (np.zeros((2, 3)), "a dict or a DataFrame"),
    ],
)
def test_bad_points_are_explained(run, points, message):
    with pytest.raises(InputError, match=re.escape(message)):
        hmwave.open(run).predict(points)


def test_bad_requests_are_explained(run):
    study = hmwave.open(run)
    for request, message in (
        (lambda: study.sample(0), "from 1 to 1,000,000"),
        (lambda: study.sample(5, wave=3), "has no wave 3"),
        (study.posterior, "holds no posterior"),
        (lambda: hmwave.open(run.with_name("absent.h5")), "no such run file"),
    ):
        with pytest.raises(InputError, match=message):
            request()


def test_the_manuals_example_runs(new_study):
    new_study()
    call("run-wave study.h5")
    drawn = rows("calibrate study.h5 -n 100")
    page = (Path(__file__).parent.parent / "docs/python.md").read_text("utf-8")
    exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", page)), found := {})
    assert found["line"].nroy.any() and not found["line"].nroy.all()
    assert float(drawn[0]["a"]) in found["study"].posterior()["a"]

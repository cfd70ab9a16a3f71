"""An empty region's remedy, applied as a user would."""

import json
from pathlib import Path

import numpy as np
import pytest
from cli_support import STUDY, call

SERIES = """from math import exp
def simulate(a, b):
    return {"cases": [10 * a * exp(-b * week / 10) for week in range(28)], "z": a + b}
"""
WEEKS = np.arange(28)
# A second wave of cases, which the model has no process for.
CASES = (6 * np.exp(-0.05 * WEEKS) + 4 * np.exp(-(((WEEKS - 18) / 3) ** 2))).tolist()


def cases(**errors):
    return {"cases": {"coordinates": {"week": WEEKS.tolist()}, "observed": CASES, **errors}}


def last_wave():
    return json.loads(call("status study.h5 --json").stdout)["waves"][-1]


@pytest.mark.parametrize(
    ("outputs", "sections"),
    [
        (cases(sd=0.1), {}),
        (cases(sd="2%", discrepancy={"sd": 0.05, "length": 3}), {}),
        (cases(sd={"sd": 0.1, "length": 3}), {"criterion": "multivariate"}),
        ({"z": {"range": [3, None]}}, {}),
        ({"z": {"range": [3, 3.1], "discrepancy": "1%"}}, {}),
    ],
)
def test_the_remedy_makes_its_run_match(new_study, outputs, sections):
    new_study(SERIES, outputs=outputs, **sections)
    call("run-wave study.h5 --until-done", status=3)
    wave = last_wave()
    assert wave["remedy"].keys() == outputs.keys()
    edited = {name: own | {"discrepancy": wave["remedy"][name]} for name, own in outputs.items()}
    Path("study.yaml").write_text(json.dumps(STUDY | sections | {"outputs": edited}))
    call("update study.h5")
    assert last_wave()["nroy_fraction"] > 0 and "remedy" not in last_wave()
    matching = call("export study.h5 --matching").stdout.splitlines()[1:]
    assert wave["remedy_run"] in [int(line.split(",")[0]) for line in matching]


def test_a_missing_process_is_placed_in_time(new_study):
    new_study(SERIES, outputs=cases(sd=0.1))
    call("run-wave study.h5 --until-done", status=3)
    assert "is too low from cases[" in " ".join(last_wave()["diagnosis"])


def test_targets_that_pull_against_each_other_are_named(new_study):
    model = "def simulate(a, b):\n    return {'y': a, 'z': a + b / 100, 'w': b}\n"
    observed = {"y": 0.2, "z": 0.8, "w": 0.5}
    new_study(model, outputs={name: {"observed": v, "sd": 0.04} for name, v in observed.items()})
    call("run-wave study.h5 --runs 40", status=3)
    (conflict,) = (line for line in last_wave()["diagnosis"] if "conflict" in line)
    assert "meet y" in conflict and "meet z" in conflict
    assert "w" not in last_wave()["remedy"]

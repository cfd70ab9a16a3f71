"""Input just past each limit in docs/limits.md is refused, and the message gives the limit."""

import json
from pathlib import Path

import pytest
from cli_support import STUDY, call, state

MANUAL = (Path(__file__).parent.parent / "docs" / "limits.md").read_text("utf-8")
TARGET = {"observed": 1, "sd": 1}


def series(cells, **keys):
    return {"outputs": {"y": {"coordinates": {"t": {"from": 1, "to": cells}}, **keys}}}


def refused(command, limit):
    message = call(command, status=2).stderr
    assert limit in MANUAL
    assert limit.split()[0].replace(",", "") in message.replace(",", "")
    assert len(message) < 1000


CONFIGS = {
    "200": lambda: {"parameters": {f"p{n}": [0, 1] for n in range(201)}},
    "100": lambda: {"parameters": {"a": {"choice": list(range(101))}}},
    "20,000": lambda: {"outputs": {f"y{n}": {} for n in range(20_001)}},
    "250,000": lambda: series(250_001),
    "5,000": lambda: series(5001, observed=[1] * 5001, sd={"sd": 1, "length": 2}),
    "500": lambda: {
        "criterion": "synthetic_likelihood",
        "outputs": {f"y{n}": TARGET for n in range(501)},
    },
    "1,000,000": lambda: {"waves": {"runs": 1_000_001}},
    "1,000,000 |": lambda: {"outputs": {name: series(200_001)["outputs"]["y"] for name in "vwxyz"}},
    "150 deep": lambda: {"constraints": "a < " + "-" * 151 + "b"},
    "10,000 characters": lambda: {"constraints": "a < " + "1" * 9997},
    "30 deep": lambda: {"constraints": json.loads("[" * 31 + "]" * 31)},
    "256 MiB": lambda: {"simulator": {"command": "true", "templates": ["huge"]}},
}


@pytest.fixture(autouse=True)
def huge(hmwave):
    with open("huge", "wb") as file:
        file.truncate(2**30 + 1)  # sparse, so it takes no room


@pytest.mark.parametrize("limit", CONFIGS)
def test_a_config_past_a_limit_makes_no_study(limit):
    Path("study.yaml").write_text(json.dumps(STUDY | {"simulator": None} | CONFIGS[limit]()))
    refused("init study.yaml", limit)
    assert not Path("study.h5").exists()


def test_an_integer_too_large_for_floating_point_is_refused():
    Path("study.yaml").write_text(json.dumps(STUDY | {"parameters": {"a": {"integer": [0, 2e15]}}}))
    assert str(10**15) in call("init study.yaml", status=2).stderr


def test_oversized_files_are_refused_unread(new_study):
    assert "10,000,000 bytes" in call("init huge", status=2).stderr
    refused(f"import {new_study()} huge", "1 GiB")


@pytest.mark.parametrize(
    ("command", "limit", "sections"),
    [
        ("run-wave study.h5 --runs 1000001", "1,000,000", {}),
        ("sample study.h5 -n 1000001", "1,000,000", {}),
        ("calibrate study.h5 -n 1000001", "1,000,000", {}),
        (
            "run-wave study.h5 --runs 1000",
            "2,000,000",
            {"simulator": STUDY["simulator"] | {"replicates": 2001}},
        ),
        ("run-wave study.h5 --runs 500001", "500,000,000", series(1000)),
        ("predict study.h5 points.csv", "100,000,000", series(1000)),
    ],
)
def test_a_call_past_a_limit_does_no_work(new_study, command, limit, sections):
    new_study(**sections)
    Path("points.csv").write_text("a,b\n" + "0,0\n" * 100_001)
    refused(command, limit)
    assert state()["pending"] == 0


def test_a_forecast_at_too_many_places_is_refused(new_study):
    model = "def simulate(a, b):\n    return {'y': [a + b * t for t in range(4)]}\n"
    call("run-wave", new_study(model, **series(4, observed=[0.5, 1, 1.5, 2], sd=0.2)))
    Path("places.csv").write_text("t\n" + "2\n" * 5001)
    refused("forecast study.h5 --at places.csv", "5,000")

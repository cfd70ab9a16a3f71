"""The wave loop: stages, stopping rules, and what a result may depend on."""

import json
import os
from pathlib import Path

import pytest
from cli_support import STUDY, call, rows, state

from hmwave import parallel
from hmwave.config.schema import Config
from hmwave.study.stopping import verdict


def outcome(run="study.h5"):
    return rows("export", run), state(run)["waves"]


def rewrite(**sections):
    Path("study.yaml").write_text(json.dumps(STUDY | sections, indent=1))


def test_a_wave_in_stages_equals_one_in_a_single_call(new_study):
    new_study()
    call("init study.yaml -o whole.h5")
    call("run-wave whole.h5 --runs 12")
    for _ in range(2):  # saying it again changes nothing
        call("run-wave study.h5 --runs 12 --stop-after design")
        assert state().items() >= {"state": "waiting", "pending": 12, "runs": 0}.items()
    for _ in range(2):
        call("run-wave study.h5 --stop-after simulate")
        assert state().items() >= {"state": "ready", "runs": 12, "waves": []}.items()
    call("run-wave study.h5")
    assert outcome() == outcome("whole.h5")


def test_results_depend_on_the_seed_and_not_on_jobs_or_cores(new_study, monkeypatch):
    new_study()
    call("init study.yaml -o parallel.h5")
    monkeypatch.setattr(parallel, "threads", lambda: 1)
    call("run-wave study.h5 --waves 2")
    monkeypatch.setattr(parallel, "threads", lambda: 3)
    call("run-wave parallel.h5 --waves 2 --jobs 3")
    assert outcome() == outcome("parallel.h5")
    rewrite(seed=2)
    call("init study.yaml -o other.h5")
    call("run-wave other.h5 --stop-after design")
    assert not {r["a"] for r in rows("export other.h5")} & {r["a"] for r in outcome()[0]}


def test_until_done_stops_at_convergence_and_a_plain_wave_goes_on(new_study):
    new_study()
    call("run-wave study.h5 --until-done")
    finished, before = state(), Path("study.h5").read_bytes()
    assert finished["state"] == "converged"
    call("run-wave study.h5 --until-done")
    call("run-wave study.h5 --no-wait")
    assert Path("study.h5").read_bytes() == before
    call("run-wave study.h5 --runs 1")
    assert state()["runs"] == finished["runs"] + 1


@pytest.mark.parametrize(
    ("stop", "ending", "sizes"),
    [
        ({"waves": 1}, "exhausted", [15]),
        ({"runs": 18, "matches": 100}, "exhausted", [15, 3]),
        ({"matches": 5}, "converged", [15, 15]),
    ],
)
def test_until_done_obeys_the_config(new_study, stop, ending, sizes):
    call("run-wave", new_study(stop=stop), "--until-done")
    assert (state()["state"], [wave["runs"] for wave in state()["waves"]]) == (ending, sizes)


def wave(**figures):
    return {"nroy_fraction": 0.1, "matches": 3, "readmitted": 0.0, "precision": 0.95} | figures


@pytest.mark.parametrize(
    ("sections", "waves", "expected"),
    [
        ({}, [wave()], "ready"),
        ({}, [wave(), wave()], "converged"),
        ({}, [wave(), wave(precision=0.5)], "ready"),
        ({}, [wave(), wave(readmitted=0.3)], "ready"),
        ({}, [wave(precision=0.5)] * 4, "stalled"),
        ({}, [wave(matches=0)] * 2, "ready"),
        ({}, [wave(precision=0.3, nroy_fraction=v) for v in (0.015, 0.046, 0.44, 0.029)], "ready"),
        ({}, [wave(precision=0.5, matches=0)] * 4, "ready"),
        ({}, [wave(precision=0.5, nroy_fraction=0.5**k) for k in range(4)], "ready"),
        ({}, [wave(), wave(nroy_fraction=0.0)], "empty"),
        ({"stop": {"matches": 7}}, [wave()] * 2, "ready"),
        ({"stop": {"matches": 7}}, [wave()] * 3, "converged"),
        ({"thresholds": {"implausibility": [5, 4, 3]}}, [wave()] * 2, "ready"),
        ({"thresholds": {"implausibility": [5, 4, 3]}}, [wave()] * 3, "converged"),
        ({"thresholds": {"implausibility": [5, 3]}, "stop": {"matches": 4}}, [wave()] * 2, "ready"),
    ],
)
def test_the_stopping_rules(sections, waves, expected):
    assert verdict(Config.model_validate(STUDY | sections), waves, 30, False)[0] == expected


def test_an_unreachable_target_exits_3_with_a_stored_diagnosis(new_study):
    new_study(outputs={"y": {"observed": 50, "sd": 0.1}, "z": {"observed": 0.6, "sd": 0.1}})
    assert "y is out of reach" in call("run-wave study.h5 --waves 3", status=3).stderr
    assert (state()["state"], [w["nroy_fraction"] for w in state()["waves"]]) == ("empty", [0])
    assert "discrepancy" in call("status study.h5").stdout
    assert not call("sample study.h5", status=3).stdout
    call("run-wave study.h5 --until-done", status=3)
    assert state()["runs"] == 15
    call("run-wave study.h5", status=3)  # a second opinion, from runs where it came closest
    assert state()["runs"] == 30


def test_a_few_whole_numbers_are_each_run_once_and_the_study_ends(new_study):
    new_study(
        "def simulate(n, scheme, dt):\n"
        "    assert type(n) is int and dt == 60\n"
        "    return {'y': n + 10 * (scheme == 'NO')}\n",
        parameters={
            "n": {"integer": [1, 4]},
            "scheme": {"choice": ["up", "NO"]},
            "dt": {"fixed": 60},
        },
        outputs={"y": {"range": [11.5, 13.5]}},
    )
    call("run-wave study.h5 --until-done")
    tried = [(row["n"], row["scheme"]) for row in rows("export study.h5")]
    assert sorted(tried) == [(n, scheme) for n in "1234" for scheme in ("NO", "up")]
    assert state()["state"] == "converged"
    assert "has been run" in call("run-wave study.h5").stderr
    found = {tuple(row.values()) for row in rows("sample study.h5 -n 50")}
    assert {("2", "NO", "60"), ("3", "NO", "60")} <= found


def test_waves_of_one_run_work_and_rule_out_no_match(new_study):
    call("run-wave", new_study(), "--runs", 1, "--waves", 3)
    Path("truth.csv").write_text("a,b\n0.4,0.5\n")
    assert state()["runs"] == 3
    assert rows("predict study.h5 truth.csv")[0]["nroy"] == "true"


def test_constraints_hold_in_designs_and_samples(new_study):
    call(
        "run-wave", new_study(constraints=["a < b"], waves={"first_design": "sobol"}), "--waves", 2
    )
    points = rows("export study.h5") + rows("sample study.h5 -n 200")
    assert len(points) == 230
    assert all(float(row["a"]) < float(row["b"]) for row in points)


def test_a_simulator_that_always_fails_exits_1_with_its_message(new_study):
    new_study("def simulate(a, b):\n    raise ValueError('no licence')\n")
    message = call("run-wave study.h5 --runs 200", status=1).stderr
    assert "no licence" in message
    assert "hmwave retry study.h5" in message
    assert state()["failed"] == state()["runs"] < 50


def test_an_edited_config_or_simulator_stops_the_waves(new_study):
    new_study()
    rewrite(seed=2)
    message = call("run-wave study.h5", status=2).stderr
    assert '+ "seed": 2' in message
    assert "hmwave update study.h5" in message
    rewrite()
    Path("model.py").write_text("def simulate(a, b): return {}")
    assert "model.py" in call("run-wave study.h5", status=2).stderr
    assert state()["pending"] == 0


@pytest.mark.parametrize("adopt", ["status", "update"])
def test_reordering_the_config_keeps_each_column_under_its_name(new_study, adopt):
    call("run-wave", new_study())
    turned = {key: dict(reversed(STUDY[key].items())) for key in ("parameters", "outputs")}
    rewrite(execution={"jobs": 2}, **turned)
    call(adopt, "study.h5")
    Path("point.csv").write_text("a,b\n0.2,0.7\n")
    assert float(rows("predict study.h5 point.csv")[0]["z_mean"]) == pytest.approx(0.34, abs=0.05)
    call("run-wave study.h5 --stop-after simulate")
    for row in rows("export study.h5"):
        assert float(row["z"]) == float(row["a"]) * (1 + float(row["b"]))


def test_a_study_may_be_moved_and_reached_through_a_link(new_study):
    new_study()
    os.mkdir("moved")
    for name in ("study.yaml", "study.h5", "model.py"):
        os.rename(name, f"moved/{name}")
    os.symlink("moved/study.h5", "link.h5")
    call("run-wave link.h5 --stop-after simulate")
    assert state("moved/study.h5")["runs"] == 15
    assert os.path.isdir("moved/study.runs")
    assert os.path.islink("link.h5")

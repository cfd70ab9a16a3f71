"""Every `update` can be undone, and none changes what a run was."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import h5py
import pytest
from cli_support import STUDY, call, rows, state

import hmwave as package

RUN = "study.h5"
MODEL = """
def simulate(a, b, kind, c=1):
    return {"y": c * a + b * b + (kind == "wet") / 50, "z": a * (1 + b), "w": a - b}
"""
OTHER = MODEL.replace("b * b", "b * b + 0.1")
PARAMETERS = STUDY["parameters"] | {"kind": {"choice": ["dry", "wet"]}}


def write(model=MODEL, outputs=STUDY["outputs"], **parameters):
    Path("model.py").write_text(model)
    sections = {"parameters": PARAMETERS | parameters, "outputs": outputs}
    Path("study.yaml").write_text(json.dumps(STUDY | sections))


def outcome():
    draws = package.open(RUN).posterior()["a"].tolist()
    return rows("export", RUN, "--messages"), state(), rows("sample", RUN, "-n", 5), draws


def column(name):
    return [row[name] for row in rows("export", RUN)]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("undone")):
        write()
        call("init study.yaml")
        call("run-wave", RUN, "--waves", 2)
        call("calibrate", RUN, "-n", 5)
        return folder, outcome()


@pytest.fixture(autouse=True)
def before(hmwave, original):
    shutil.copytree(original[0], ".", dirs_exist_ok=True)
    return original[1]


@pytest.mark.parametrize(
    ("edit", "options"),
    [
        ({"b": {"fixed": 0.5}}, "--old-runs keep"),
        ({"b": {"fixed": 0.5}}, "--old-runs set-aside"),
        ({"kind": {"choice": ["dry", "wett"]}}, ""),
        ({"a": [0.3, 0.5]}, ""),
        ({"c": [0, 2]}, "--old-runs set-aside"),
        ({"model": OTHER}, "--old-runs set-aside"),
    ],
)
def test_an_edit_changes_no_value_and_undoing_it_restores_all(before, edit, options):
    write(**edit)
    call(f"update {RUN} {options}", status=None)
    assert Path("study.yaml").read_text() == package.open(RUN)._study.text
    for name in ("a", "b", "kind", "y", "z"):
        assert column(name)[:30] == [row[name] for row in before[0]]
    write()
    call("update", RUN)
    assert outcome() == before
    call("verify", RUN)


def test_plain_h5py_sees_no_stand_in_for_a_choice_that_is_gone(before):
    write(kind={"choice": ["dry", "wett"]})
    call("update", RUN)
    with h5py.File(RUN) as file:
        kinds = file["runs/parameters"][:, 2]
    assert [kind != kind for kind in kinds[:30]] == [row["kind"] == "wet" for row in before[0]]


def test_fixing_a_choice_keeps_the_runs_that_had_it(before):
    write(kind={"fixed": "wet"})
    call("update", RUN, "--old-runs", "set-aside")
    assert [status == "ok" for status in column("status")] == [k == "wet" for k in column("kind")]


def test_each_simulator_has_its_own_runs_whichever_is_adopted(before):
    write(OTHER)
    call("update", RUN, "--old-runs", "set-aside")
    call("run-wave", RUN)
    write()
    call("update", RUN, status=2)
    call("update", RUN, "--old-runs", "set-aside")
    assert column("status") == ["ok"] * 30 + ["set_aside"] * 15 and outcome()[2:] == before[2:]
    write(OTHER)
    call("update", RUN, "--old-runs", "set-aside")
    assert column("status") == ["set_aside"] * 30 + ["ok"] * 15 and len(state()["waves"]) == 1


def test_a_design_that_another_simulator_ran_is_that_ones():
    call("run-wave", RUN, "--stop-after", "design", "--runs", 3)
    for model, old_runs in ((OTHER, "keep"), (MODEL, "keep")):
        write(model)
        call("update", RUN, "--old-runs", old_runs)
    call("run-wave", RUN, "--stop-after", "simulate")
    write(OTHER)
    assert "--old-runs" in call("update", RUN, status=2).stderr


def test_leaving_the_simulator_out_for_a_while_hides_no_change_to_it():
    Path("study.yaml").write_text(json.dumps(STUDY | {"parameters": PARAMETERS, "simulator": None}))
    call("update", RUN)
    assert state()["runs"] == 30
    write(OTHER)
    assert "--old-runs" in call("update", RUN, status=2).stderr


def test_a_wrong_answer_about_the_old_runs_can_be_taken_back(before):
    write(MODEL + "# tidied")
    call("update", RUN, "--old-runs", "set-aside")
    call("update", RUN, "--restore", status=2)
    call("update", RUN, "--restore", "--old-runs", "keep")
    assert outcome() == before
    write()
    call("update", RUN)
    write(MODEL + "# tidied")
    call("update", RUN, "--old-runs", "set-aside")
    assert state()["runs"] == 0


def test_a_constant_keeps_the_value_that_the_runs_were_said_to_have():
    for c in ({"fixed": 7}, None, {"fixed": 1}, {"fixed": 2}, [0, 2]):
        write(**{"c": c} if c else {})
        call("update", RUN, "--old-runs", "keep")
    assert set(map(float, column("c")[:30])) == {1}


@pytest.mark.parametrize(
    ("away", "back"),
    [
        ("--back-to 1", "--back-to 2"),
        ("--back-to 0", "--restore"),
        ("--old-runs set-aside", "--restore"),
    ],
)
def test_waves_that_were_set_aside_come_back(before, away, back):
    call(f"update {RUN} {away}")
    assert state()["runs"] < 30
    call(f"update {RUN} {back}")
    assert outcome() == before


def test_going_forward_takes_the_waves_that_were_left_last():
    call("update", RUN, "--back-to", 1)
    call("run-wave", RUN, "--runs", 4)
    call("update", RUN, "--back-to", 1)
    call("update", RUN, "--back-to", 2)
    assert [wave["runs"] for wave in state()["waves"]] == [15, 4]
    call("update", RUN, "--restore")
    assert [wave["runs"] for wave in state()["waves"]] == [15, 19]


def test_what_a_widened_prior_designed_goes_and_comes_with_it(before):
    wide = {"normal": {"mean": 0.5, "sd": 1}}
    tables = []
    for a in (wide, [0, 1], wide):
        write(a=a)
        call("update", RUN)
        tables.append(rows("export", RUN, "--messages"))
    assert tables[1] == before[0] and tables[2] == tables[0] and state()["pending"] >= 3


def test_a_reading_that_found_nothing_is_tried_again():
    Path("study.runs").rename("away")
    write(outputs=STUDY["outputs"] | {"w": {}})
    assert "There is no folder study.runs" in call("update", RUN).stderr
    Path("away").rename("study.runs")
    assert "w: found for 30 of 30" in call("update", RUN).stderr


def test_the_record_has_each_config_with_its_defaults_and_does_not_grow_idly():
    write(a=[0, 0.9])
    for _ in range(2):
        call("update", RUN)
    with h5py.File(RUN) as file:
        configs = [json.loads(each["complete"][()]) for each in file["record/configs"].values()]
        assert len(file["record/waves"]) == 4
    assert [config["parameters"]["a"]["uniform"] for config in configs] == [[0, 1], [0, 0.9]]
    assert configs[0]["stop"]["waves"] == 20


def test_an_answer_about_the_old_runs_stands_when_its_edit_is_made_again():
    write(b={"fixed": 0.5})
    call("update", RUN, "--old-runs", "set-aside")
    before = rows("export", RUN)
    write()
    call("update", RUN)
    write(b={"fixed": 0.5})
    assert "Set aside 30 runs" in call("update", RUN).stderr
    assert rows("export", RUN) == before

"""Changing a study's mind: `update`, `retry` and `cancel`."""

import json
from pathlib import Path

import numpy as np
import pytest
from cli_support import MODEL, STUDY, rows, state
from simulator_support import COMMANDS, FAKE_SCHEDULER, lines, run_queued, write_files

RUN = "study.h5"
Y, Z = STUDY["outputs"]["y"], STUDY["outputs"]["z"]
COUNTED = """
def simulate(a, b):
    print(a, file=open("../../calls", "a"))
    return {"y": a + b * b, "z": a * (1 + b), "w": a - b, "curve": [a, b, -999 if a > 0.5 else 0]}
"""
FRAGILE = """
import os
def simulate(a, b):
    assert a < 0.7 or os.path.exists("../../mended"), "no licence"
    return {"y": a + b * b, "z": a * (1 + b)}
"""
SHELL = 'awk "BEGIN {print \\"y =\\", $1 + $2 * $2; print \\"z =\\", $1 * (1 + $2)}"\n'
QUEUED = {
    "simulator": {"command": "sh m.sh {{a}} {{b}}"},
    "execution": {"scheduler": "custom", "commands": COMMANDS, "runs_per_task": 5},
}


def edit(**sections):
    config = Path("study.yaml")
    config.write_text(json.dumps(json.loads(config.read_text()) | sections, indent=1))


def column(name, status="ok"):
    table = rows("export", RUN)
    return np.array([float(row[name] or "nan") for row in table if row["status"] == status])


def is_nroy(**point):
    Path("point.csv").write_text(f"{','.join(point)}\n{','.join(map(str, point.values()))}\n")
    return rows("predict", RUN, "point.csv")[0]["nroy"] == "true"


@pytest.fixture
def simulated(hmwave, new_study):
    """A study whose first wave has its runs. Most of `update` can be seen without emulators."""

    def create(model=COUNTED, **sections):
        hmwave("run-wave", new_study(model, **sections), "--stop-after", "simulate")

    return create


@pytest.fixture
def queued(hmwave, new_study):
    write_files(Path(), FAKE_SCHEDULER | {"m.sh": SHELL})
    Path("queue").mkdir()
    hmwave("run-wave", new_study(**QUEUED), "--no-wait", status=75)


def test_new_targets_give_the_study_that_would_have_had_them_from_the_start(hmwave, new_study):
    hmwave("run-wave", new_study(COUNTED))
    edit(outputs={"y": {"observed": 1.2, "sd": 0.05}, "z": {}}, thresholds={"implausibility": 2.5})
    assert "hmwave update" in hmwave("run-wave", RUN, status=2).stderr
    hmwave("update", RUN)
    assert len(lines(Path("calls"))) == 15
    assert is_nroy(a=0.56, b=0.8) and not is_nroy(a=0.4, b=0.5)
    hmwave("init study.yaml -o fresh.h5")
    hmwave("run-wave fresh.h5")
    hmwave("verify", RUN, "--against", "fresh.h5", "--tolerance", 0, "--region-tolerance", 0)


def test_an_empty_region_comes_back_when_the_unreachable_target_is_dropped(hmwave, new_study):
    new_study(outputs={"y": Y, "z": {"observed": 50, "sd": 0.1}})
    hmwave("run-wave", RUN, status=3)
    edit(outputs={"y": Y})
    hmwave("update", RUN)
    assert state()["state"] == "ready" and is_nroy(a=0.4, b=0.5)


@pytest.mark.parametrize(("observed", "named"), [(0.76, True), (0.55, False)])
def test_a_target_that_is_met_only_at_the_edge_of_its_tolerance_is_named(
    hmwave, new_study, observed, named
):
    capped = "def simulate(a, b): return {'y': a + b * b, 'z': min(a, 0.5)}"
    new_study(capped, outputs={"y": Y, "z": {"observed": observed, "sd": 0.1}})
    assert ("z looks out of reach" in hmwave("run-wave", RUN).stderr) == named


def test_a_widened_prior_finds_an_answer_outside_the_old_one(hmwave, new_study):
    hmwave("run-wave", new_study(parameters={"a": [0.7, 1], "b": [0, 1]}), status=None)
    edit(parameters={"b": [0, 1], "a": [0, 1]})
    hmwave("update", RUN)
    assert is_nroy(a=0.4, b=0.5)
    assert np.allclose(column("y"), column("a") + column("b") ** 2)


def test_new_ground_is_tried_even_if_the_emulators_rule_it_out(hmwave, new_study):
    bump = "def simulate(a, b): return {'y': a + b + 0.75 * 2 ** -(8 * b - 0.8) ** 2, 'z': a}"
    targets = {"y": Y | {"observed": 1.25}, "z": Z | {"observed": 0.4}}
    hmwave("run-wave", new_study(bump, parameters={"a": [0, 1], "b": [0.7, 1]}, outputs=targets))
    edit(parameters=STUDY["parameters"])
    hmwave("update", RUN)
    assert state()["runs"] == 15 and 0 < column("b", "pending").max() < 0.7
    hmwave("run-wave", RUN, "--waves", 2)
    assert is_nroy(a=0.4, b=0.1) and is_nroy(a=0.4, b=0.85)


@pytest.mark.parametrize(
    ("old", "new", "is_new"),
    [
        ({"choice": [0, 1]}, {"choice": [1, 2, 0]}, lambda b: b == 2),
        ({"integer": [1, 4]}, {"integer": [0, 4]}, lambda b: b == 0),
        ({"normal": {"mean": 0, "sd": 1}}, {"normal": {"mean": 0, "sd": 9}}, lambda b: abs(b) > 3),
        ([0.1, 1], {"log_uniform": [0.1, 1]}, None),
    ],
)
def test_only_what_a_prior_adds_counts_as_new_ground(hmwave, simulated, old, new, is_new):
    simulated(parameters={"a": [0, 1], "b": old})
    edit(parameters={"a": [0, 1], "b": new})
    hmwave("update", RUN)
    added = column("b", "pending")
    assert len(added) and is_new(added).all() if is_new else not len(added)


def test_freeing_a_constant_rules_out_none_of_its_untried_values(hmwave, new_study):
    hmwave("run-wave", new_study(parameters={"a": [0, 1], "b": {"fixed": 0.9}}), status=None)
    edit(parameters={"a": [0, 1], "b": [0, 1]})
    hmwave("update", RUN)
    assert set(column("b")) == {0.9} and is_nroy(a=0.4, b=0.5)


def test_a_narrowed_prior_keeps_finished_runs_and_drops_pending_ones(hmwave, new_study):
    hmwave("run-wave", new_study(), "--stop-after", "design")
    inside = np.sum(column("a", "pending") <= 0.6)
    edit(parameters={"a": [0, 0.6], "b": [0, 1]})
    assert f"Set aside {15 - inside} pending" in hmwave("update", RUN).stderr
    hmwave("run-wave", RUN)
    edit(parameters={"a": [0, 0.45], "b": [0, 1]})
    hmwave("update", RUN)
    assert state()["runs"] == inside and column("a").max() > 0.45
    assert max(float(row["a"]) for row in rows("sample", RUN, "-n", 50)) <= 0.45


def test_removing_a_choice_sets_aside_only_its_runs(hmwave, simulated):
    simulated(parameters={"a": [0, 1], "b": {"choice": [0, 0.5, 1]}})
    before = column("b")
    edit(parameters={"a": [0, 1], "b": {"choice": [1, 0.5]}})
    hmwave("update", RUN)
    assert list(column("b")) == list(before[before != 0])
    aside = [row for row in rows("export", RUN, "--messages") if row["status"] == "set_aside"]
    assert len(aside) == sum(before == 0) and "its b was 0" in aside[0]["run_message"]


def test_a_parameter_that_the_runs_never_had_is_refused_with_a_way_out(hmwave, simulated):
    simulated()
    edit(parameters=STUDY["parameters"] | {"c": [0, 1]})
    stored = Path(RUN).read_bytes()
    assert "parameters.c" in hmwave("update", RUN, status=2).stderr
    assert Path(RUN).read_bytes() == stored
    hmwave("update", RUN, "--old-runs", "set-aside")
    assert state()["runs"] == 0


def test_a_new_output_is_read_from_what_was_kept(hmwave, simulated):
    simulated()
    curve = {"coordinates": {"t": [1, 2, 3]}}
    edit(outputs={"w": {}, "y": Y, "z": Z | {"read": "2 * z"}, "curve": curve})
    assert "found for 15 of 15" in hmwave("update", RUN).stderr
    a, b = column("a"), column("b")
    assert np.array_equal(column("w"), a - b) and np.allclose(column("z"), 2 * a * (1 + b))
    assert np.array_equal(column(list(rows("export", RUN)[0])[-2]), b)
    assert len(lines(Path("calls"))) == 15


def test_kept_folders_are_found_though_a_format_rounded_the_parameters(hmwave, simulated):
    Path("m.sh").write_text(SHELL)
    simulated(simulator={"command": "sh m.sh {{a:.2f}} {{b}}"}, outputs={"y": Y})
    edit(outputs={"y": Y, "z": Z})
    hmwave("update", RUN)
    assert np.allclose(column("z"), column("a") * (1 + column("b")), rtol=1e-5)


def test_undoing_an_edit_brings_back_values_that_no_folder_holds(hmwave, simulated):
    simulated(simulator=STUDY["simulator"] | {"keep": "none"})
    before = rows("export", RUN)
    edit(outputs={"y": Y | {"valid": [0, 1]}, "w": {}})
    assert "w: found for 0 of 15" in hmwave("update", RUN).stderr
    assert list(np.isnan(column("y"))) == [float(row["y"]) > 1 for row in before]
    edit(outputs=STUDY["outputs"])
    hmwave("update", RUN)
    assert rows("export", RUN) == before


def test_a_missing_code_declared_late_spoils_the_means_that_it_went_into(hmwave, simulated):
    simulated(outputs={"y": Y, "m": {"read": "mean(curve)"}})
    edit(outputs={"y": Y, "m": {"read": "mean(curve)", "missing": -999}})
    for _ in range(2):
        hmwave("update", RUN)
        assert list(np.isnan(column("m"))) == list(column("a") > 0.5)


def test_mending_a_reader_revives_runs_without_repeating_them(hmwave, new_study):
    hmwave("run-wave", new_study(COUNTED, outputs={"peak": Y}), status=1)
    edit(outputs={"peak": Y | {"read": "y"}})
    hmwave("update", RUN)
    hmwave("run-wave", RUN, "--stop-after", "simulate")
    assert len(column("peak")) == len(lines(Path("calls"))) == 15


@pytest.mark.parametrize(
    "change",
    [
        lambda: Path("model.py").write_text(MODEL),
        lambda: edit(simulator=STUDY["simulator"] | {"environment": {"FAST": "1"}}),
        lambda: edit(parameters={"a": [0, 1], "b": {"fixed": 0.5}}),
    ],
)
def test_a_changed_simulator_is_not_mixed_with_old_runs_unasked(hmwave, simulated, change):
    simulated()
    change()
    hmwave("run-wave", RUN, status=2)
    assert "--old-runs" in hmwave("update", RUN, status=2).stderr
    hmwave("update", RUN, "--old-runs", "keep")
    hmwave("run-wave", RUN, "--stop-after", "simulate")
    assert state()["runs"] == 15


def test_runs_that_are_set_aside_stay_listed_and_unused(hmwave, simulated):
    simulated()
    before = column("y")
    Path("model.py").write_text(MODEL.replace("a + b * b", "a + b * b + 5"))
    hmwave("update", RUN, "--old-runs", "set-aside")
    hmwave("run-wave", RUN, "--stop-after", "simulate")
    assert np.array_equal(column("y", "set_aside"), before)
    assert np.allclose(column("y"), before + 5)


def test_failures_of_a_broken_simulator_do_not_count_against_the_mended_one(hmwave, new_study):
    hmwave("run-wave", new_study("def simulate(a, b): return 1 / 0"), status=1)
    Path("model.py").write_text(MODEL)
    assert "Reopened" in hmwave("update", RUN).stderr
    hmwave("run-wave", RUN, "--stop-after", "simulate")
    assert (state()["runs"], state()["failed"]) == (15, 0)


def test_going_back_restores_an_earlier_wave(hmwave, new_study):
    hmwave("run-wave", new_study(), "--waves", 2)
    first = state()["waves"][:1]
    hmwave("update", RUN, "--back-to", 3, status=2)
    hmwave("update", RUN, "--back-to", 1)
    assert state()["waves"] == first and len(column("y", "set_aside")) == state()["runs"] == 15
    hmwave("run-wave", RUN, "--runs", 5)
    assert [wave["runs"] for wave in state()["waves"]] == [15, 5]


def test_retried_runs_fill_their_own_wave_even_across_an_update(hmwave, new_study):
    hmwave("run-wave", new_study(FRAGILE))
    failed = state()["failed"]
    Path("mended").touch()
    assert failed and f"Reopened {failed} " in hmwave("retry", RUN).stderr
    edit(thresholds={"implausibility": 4})
    hmwave("update", RUN)
    hmwave("run-wave", RUN)
    assert [(wave["runs"], wave["failed"]) for wave in state()["waves"]] == [(15, 0)]
    assert "Reopened 0 " in hmwave("retry", RUN).stderr and state()["pending"] == 0


def test_cancel_keeps_finished_runs_and_can_give_up_the_rest(hmwave, queued):
    run_queued(Path(), 2)
    assert "Stopped 1 tasks; 5 runs stay pending" in hmwave("cancel", RUN).stderr
    assert not list(Path("queue").iterdir()) and state()["runs"] == 10
    hmwave("cancel", RUN, "--drop")
    hmwave("run-wave", RUN, "--no-wait")
    assert [wave["runs"] for wave in state()["waves"]] == [10]


def test_tasks_that_read_outputs_the_old_way_hold_an_update_back(hmwave, queued):
    edit(outputs={"y": Y | {"sd": 0.1}, "z": Z})
    hmwave("update", RUN)
    edit(outputs={"y": Y | {"read": "-y"}, "z": Z})
    assert "hmwave cancel" in hmwave("update", RUN, status=75).stderr
    Path("down").touch()
    assert "unknown" in hmwave("update", RUN, status=75).stderr
    Path("down").unlink()
    run_queued(Path())
    hmwave("update", RUN)
    assert len(column("y")) == 15 and all(column("y") < 0)


def test_status_follows_a_wave_that_no_process_is_watching(hmwave, queued):
    assert "0 of 15 runs done" in hmwave("status", RUN).stdout
    run_queued(Path(), 1)
    assert "5 of 15 runs done, about" in hmwave("status", RUN).stdout
    hmwave("run-wave", RUN, "--no-wait", status=75)
    run_queued(Path(), 1)
    assert (state()["progress"]["done"], state()["progress"]["total"]) == (10, 15)
    hmwave("cancel", RUN)
    assert state()["progress"] is None


def test_cron_reports_a_simulator_that_always_fails(hmwave, queued):
    hmwave("cancel", RUN)
    Path("m.sh").write_text("echo no licence >&2; exit 1")
    hmwave("update", RUN)
    hmwave("run-wave", RUN, "--no-wait", status=75)
    run_queued(Path(), 2)
    for _ in range(2):
        assert "no licence" in hmwave("run-wave", RUN, "--no-wait", status=1).stderr
        assert not list(Path("queue").iterdir())

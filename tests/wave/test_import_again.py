"""Import is safe to repeat: on tables that grow, are saved again, or are corrected."""

import json
from collections import Counter
from pathlib import Path

import h5py
import numpy as np
import pytest
from cli_support import STUDY, call, rows, state

from hmwave.wave.row_comparison import slack

RUN = "study.h5"
Y = {"y": STUDY["outputs"]["y"]}


def ensemble(count, seed=0):
    points = np.random.default_rng(seed).random((count, 2)).tolist()
    return [{"a": a, "b": b, "y": a + b * b, "z": a * (1 + b)} for a, b in points]


def numbered(table, label="{}", first=1):
    return [{"run_id": label.format(n)} | row for n, row in enumerate(table, first)]


def load(table, *options, form="", status=0, name="runs.csv"):
    def cell(value):
        return format(value, form) if isinstance(value, float) else str(value)

    lines = [",".join(table[0]), *(",".join(map(cell, row.values())) for row in table)]
    Path(name).write_text("\n".join(lines) + "\n")
    return call("import", RUN, name, *options, status=status).stderr


def stored(name="y"):
    return [float(row[name] or "nan") for row in rows("export", RUN) if row["status"] == "ok"]


def adopt(outputs):
    Path("study.yaml").write_text(json.dumps(STUDY | {"simulator": None, "outputs": outputs}))
    return call("update", RUN).stderr


@pytest.fixture(autouse=True)
def study(new_study):
    new_study(simulator=None, outputs=Y)


@pytest.mark.parametrize("label", [None, "{}", "member-{}", "10{}"])
@pytest.mark.parametrize("form", ["", ".9g", ".6g", ".4f", ".5e"])
def test_a_table_that_grows_adds_only_its_new_rows_however_it_is_saved(label, form):
    table = numbered(ensemble(30), label) if label else ensemble(30)
    load(table[:20])
    assert "10 added, 20 held already" in load(table[::-1], form=form)
    assert "25 held already" in load(table[5:], name="other.csv")
    assert stored()[:20] == [row["y"] for row in table[:20]] and len(stored()) == 30


def test_repeating_an_import_makes_no_wave_and_leaves_the_file_alone():
    load(table := ensemble(30))
    call("run-wave", RUN)
    before = state(), Path(RUN).stat().st_size
    for form in ("", ".6g"):
        load(table, form=form)
        assert state() == before[0] and before[0]["state"] == "ready"
    load(table)
    assert "15 runs of wave 2 are pending" in call("run-wave", RUN, status=75).stderr


@pytest.mark.parametrize("label", [None, "{}", "m{}"])
def test_a_corrected_value_is_refused_or_replaced_and_the_old_one_kept(label):
    table = numbered(ensemble(20), label) if label else ensemble(20)
    load([*table[:7], table[7] | {"y": 99.5}, *table[8:]])
    call("run-wave", RUN)
    said = load(table, status=2)
    assert "runs.csv:9: run 8 is stored with y = 99.5" in said and "--replace" in said
    assert "1 replaced, 19 held already" in load(table, "--replace")
    assert stored() == [row["y"] for row in table] and "awaits judging" in state()["reason"]
    call("run-wave", RUN)
    assert len(state()["waves"]) == 1
    call("verify", RUN)
    with h5py.File(RUN) as file:
        assert file["record/superseded/1/outputs"][0, 0] == 99.5


def test_answers_in_the_wrong_units_are_replaced_under_their_ids():
    call("run-wave", RUN, status=75)
    good = [{"run_id": row["run_id"], "y": float(row["a"])} for row in rows("export", RUN)]
    load([row | {"y": 1000 * row["y"]} for row in good])
    assert "15 rows would change" in load(good, status=2)
    load(good, "--replace")
    assert stored() == stored("a") and len(stored()) == 15


@pytest.mark.parametrize("change", [{"a": 0.123}, {"status": "failed"}])
def test_a_corrected_parameter_or_status_is_no_new_run(change):
    load(table := [row | {"status": "ok"} for row in numbered(ensemble(5))])
    table[2] |= change
    load(table, status=2)
    load(table, "--replace")
    assert len(rows("export", RUN)) == 5
    assert {key: rows("export", RUN)[2][key] for key in change} == {
        key: str(value) for key, value in change.items()
    }


def test_batches_that_each_number_their_runs_from_1_are_different_runs():
    batches = [numbered(ensemble(10, seed)) for seed in range(3)]
    for batch in batches * 2:
        load(batch)
    assert len(set(stored())) == len(stored()) == 30
    assert "could be run" in load([{"run_id": 3, "y": 0.5}], status=2)


def test_a_row_that_was_blank_gets_its_result_when_the_table_has_it():
    table = ensemble(5)
    load([*table[:4], table[4] | {"y": ""}])
    assert state()["failed"] == 1
    load(table)
    load([*table[:4], table[4] | {"y": ""}])
    assert stored() == [row["y"] for row in table] and state()["failed"] == 0


@pytest.mark.parametrize("marks", [None, "run_id", "seed"])
def test_batches_of_counts_keep_their_equal_replicates_and_can_still_grow(marks):
    rng = np.random.default_rng(1)
    table = [{"a": n % 4 / 4, "b": 0.5, "y": rng.poisson(1)} for n in range(80)]
    table = [row | ({marks: n} if marks else {}) for n, row in enumerate(table, 1)]
    for part in (table[:20], table[30:50], table[:30], table[30:], table[30:50], table):
        load(part)
    expected = Counter((row["a"], row["y"]) for row in table)
    assert Counter(zip(stored("a"), stored(), strict=True)) == expected


def test_other_values_at_the_same_points_are_replicates_and_are_called_so():
    load(table := ensemble(5))
    assert "5 at the point of an earlier run" in load([row | {"y": row["z"]} for row in table])
    assert len(stored()) == 10


def test_runs_that_were_set_aside_come_back_and_are_not_doubled():
    load(table := ensemble(15))
    call("run-wave", RUN)
    call("update", RUN, "--back-to", 0)
    assert "15 brought back" in load(table)
    assert len(rows("export", RUN)) == state()["runs"] == 15


def test_the_answer_to_a_run_that_was_given_up_joins_the_open_wave():
    call("run-wave", RUN, status=75)
    answers = [{"run_id": row["run_id"], "y": float(row["a"])} for row in rows("export", RUN)]
    load(answers[:12])
    call("cancel", RUN, "--drop")
    call("run-wave", RUN)
    load(answers)
    assert [row["wave"] for row in rows("export", RUN)] == ["1"] * 12 + ["2"] * 3
    assert stored() == stored("a")


def test_a_new_target_is_filled_from_the_table_even_when_that_is_gone():
    load(table := ensemble(20))
    Path("runs.csv").unlink()
    assert "z: found for 20 of 20" in adopt(STUDY["outputs"])
    assert stored("z") == [row["z"] for row in table]
    assert "20 held already" in load(table)


def test_a_new_target_that_the_table_lacked_is_filled_by_a_later_one():
    table = ensemble(20)
    load([{key: row[key] for key in "aby"} for row in table])
    assert "Import the runs again" in adopt(STUDY["outputs"])
    assert "10 given values" in load(table[:10])
    assert "10 given values" in load(numbered([{"z": row["z"]} for row in table[10:]], first=11))
    assert stored("z") == [row["z"] for row in table]


def test_values_outside_a_valid_range_return_when_it_is_widened():
    adopt({"y": Y["y"] | {"valid": [0, 1]}})
    load(table := ensemble(20))
    assert 0 < state()["failed"] == sum(row["y"] > 1 for row in table)
    adopt(Y)
    assert stored() == [row["y"] for row in table]


def test_a_correction_holds_under_an_earlier_reader_too():
    load(table := numbered(ensemble(5)))
    adopt({"y": Y["y"] | {"valid": [0, 9]}})
    load([table[0] | {"y": 0.25}], "--replace")
    adopt(Y)
    assert stored()[0] == 0.25


def test_a_second_field_of_a_long_table_is_kept_and_no_first_row_stands_for_it():
    series = {"coordinates": {"t": [1, 2]}}
    adopt({"u": series})
    load(
        [
            row | {"t": t, "u": t * row["a"], "v": t * row["b"]}
            for row in ensemble(4)
            for t in (1, 2)
        ]
    )
    adopt({"u": series, "v": series, "z": {}})
    assert stored("v[2]") == [2 * b for b in stored("b")]
    assert stored("z") == [row["z"] for row in ensemble(4)]
    assert "v: found for 0" in adopt({"u": series, "v": {}})


@pytest.mark.parametrize(
    ("column", "word", "status"),
    [
        ("status", "FAILED", "failed"),
        ("Status", "Timed out", "failed"),
        ("status", "crashed", "failed"),
        ("STATUS", "COMPLETED", "ok"),
        ("status", "running", None),
        ("status", "NODE_FAIL", None),
    ],
)
def test_the_usual_words_for_a_status_are_understood(column, word, status):
    load([ensemble(1)[0] | {column: word}])
    assert [row["status"] for row in rows("export", RUN)] == [status] * bool(status)


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("run,a,b,y\nr1,0.1,0.1,1\nr2,0.2,0.2,2\nTotal,0.3,0.3,3\n", 2),
        ("run_id,a,b,y\n1,0.1,0.1,1\n2,0.2,0.2,2\nGrand total:,,,3\n", 2),
        ("how,a,b,y\nsum,0.1,0.1,1\nmean,0.2,0.2,2\nsum,0.3,0.3,3\nmean,0.4,0.4,4\n", 4),
        ("run_id,a,b,y\n7,0.1,0.1,1\n7,0.1,0.1,1\n", 1),
        ("run,a,b,y\nr1,0.1,0.1,1\nr2,0.3,0.3,3\nMean,0.2,0.2,2\n", "t.csv:4: 'Mean' looks like"),
        ("a,b,y\n0.5,0.5,1\n0.6,0.2,2\n0.7,0.3,3\n1.8,1,6\n", "t.csv:5: the sum of the other"),
        ("a,b,y,status\n0.1,0.1,1,0\n", "t.csv:2: the status '0' could mean anything"),
        ("run_id,a,b,y\n7,0.1,0.1,1\n7,0.1,0.1,2\n", "t.csv:3: run_id 7 is answered twice"),
    ],
)
def test_a_row_that_is_no_run_is_left_out_or_refused(text, outcome):
    Path("t.csv").write_text(text)
    refused = isinstance(outcome, str)
    said = call("import", RUN, "t.csv", status=2 * refused).stderr
    assert len(rows("export", RUN)) == (0 if refused else outcome)
    assert not refused or outcome in said


@pytest.mark.parametrize("form", [".4g", ".6g", ".7g", ".4f", ".6f", ".3e"])
def test_rounding_is_within_the_slack_and_a_step_in_the_last_digit_is_not(form):
    values = np.random.default_rng(0).uniform(1, 9, (50, 3)) * [1, -1, 0.1]
    rounded = np.vectorize(lambda value: float(format(value, form)))(values)
    assert np.all(abs(values - rounded) <= slack(rounded))
    assert np.all(slack(rounded) < 10 * abs(values - rounded).max(axis=0))


def test_a_column_does_not_stand_for_an_output_that_is_now_read_another_way():
    load(table := ensemble(5))
    assert "y: found for 0 of 5" in adopt({"y": Y["y"] | {"read": "1000 * max(y)"}})
    assert "y: found for 5 of 5" in adopt({"y": Y["y"] | {"read": "1000 * y"}})
    assert stored() == [1000 * row["y"] for row in table]
    adopt(Y)
    assert stored() == [row["y"] for row in table]

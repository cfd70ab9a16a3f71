"""Studies whose runs are made elsewhere."""

import csv
from pathlib import Path

import pytest
from cli_support import call, rows, state


def answered(design):
    points = [(row, float(row["a"]), float(row["b"])) for row in design]
    return [row | {"y": a + b * b, "z": a * (1 + b)} for row, a, b in points]


def save(table, columns=None, name="results.csv"):
    with open(name, "w", newline="") as file:
        writer = csv.DictWriter(file, columns or list(table[0]), extrasaction="ignore")
        writer.writeheader()
        writer.writerows(table)
    return name


@pytest.fixture
def results(new_study):
    """The answers to the pending first wave of a study that has no simulator."""
    new_study(simulator=None)
    assert "export study.h5 --pending" in call("run-wave study.h5", status=75).stderr
    return answered(rows("export study.h5 --pending"))


def test_export_and_import_give_the_same_study_as_a_simulator(new_study):
    call("run-wave", new_study(), "--until-done")
    expected = rows("export study.h5"), state()["waves"]
    Path("study.h5").unlink()
    new_study(simulator=None)
    while call("run-wave study.h5 --until-done", status=None).exit_code == 75:
        call("import study.h5 " + save(answered(rows("export study.h5 --pending"))[::-1]))
    assert (rows("export study.h5"), state()["waves"]) == expected


@pytest.mark.parametrize("columns", [["z", "run_id", "y"], ["b", "a", "y", "z"], None])
def test_a_growing_table_answers_each_pending_run_once(results, columns):
    call("import", "study.h5", save(results[:6], columns))
    assert (state()["runs"], state()["pending"]) == (6, 9)
    call("run-wave study.h5", status=75)
    for _ in range(2):
        call("import", "study.h5", save(results, columns))
        assert (state()["runs"], state()["pending"]) == (15, 0)
    assert [float(row["y"]) for row in rows("export study.h5")] == [row["y"] for row in results]


def test_rounded_parameters_still_answer_their_run(results):
    rounded = [row | {name: f"{float(row[name]):.4f}" for name in "ab"} for row in results]
    call("import", "study.h5", save(rounded))
    assert (state()["runs"], state()["pending"]) == (15, 0)


def test_blank_rows_fail_or_stay_pending_and_partial_ones_keep_their_values(results):
    results[0] |= {"y": "", "z": "", "status": "pending"}
    results[1] |= {"y": "NA", "z": "NaN", "status": ""}
    results[2] |= {"status": "failed"}
    results[3] |= {"y": "inf"}
    call("import", "study.h5", save(results))
    table = rows("export study.h5")
    assert [row["status"] for row in table[:4]] == ["pending", "failed", "failed", "ok"]
    assert (table[3]["y"], float(table[3]["z"])) == ("", results[3]["z"])


def test_an_old_ensemble_opens_a_wave_and_is_fitted_without_a_new_run(new_study):
    new_study("def simulate(a, b):\n    raise SystemExit\n")
    grid = answered([{"a": i / 4, "b": j / 3} for i in range(5) for j in range(4)])
    lines = [f'"{n}";{r["z"]};{r["b"]}; {r["a"]};x;{r["y"]}' for n, r in enumerate(grid, 1)]
    Path("one.csv").write_text("\ufeff" + "\r\n".join(['"z";"b";"a";"note";"y"', "", *lines[:12]]))
    said = call("import", "study.h5", "one.csv", save(grid[12:])).stderr
    assert "ignored the columns note" in said
    call("run-wave study.h5")
    assert (state()["runs"], state()["failed"], len(state()["waves"])) == (20, 0, 1)
    Path("points.csv").write_text("a,b\n0.4,0.5\n0.9,0.9\n")
    assert [row["nroy"] for row in rows("predict study.h5 points.csv")] == ["true", "false"]


def test_runs_that_another_study_set_aside_are_not_used(new_study):
    new_study(simulator=None)
    table = answered(
        [{"a": 0.1, "b": 0.2, "status": "ok"}, {"a": 1, "b": 0, "status": "set_aside"}]
    )
    call("import", "study.h5", save(table))
    assert [row["a"] for row in rows("export study.h5")] == ["0.1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,y,z\n", "no runs"),
        ("a,b,y,Z\n0.1,0.2,1,2\n", "no column for the output z"),
        ("a,y,z\n0.1,1,2\n", "no column for the parameter b"),
        ("a,b,y,z\n0.1,0.2,1,2\n,0.2,1,2\n", "bad.csv:3: a must be a number"),
        ("a,b,y,z\n0.1,0.2,high,2\n", "bad.csv:2: column 'y': 'high' is not a number"),
        ("run_id,y,z\n9,1,2\n9,1,3\n", "bad.csv:3: run_id 9 is answered twice"),
        ("run_id,y,z\n9,1,2\n99,1,3\n", "bad.csv:3: the study has no run '99'"),
        ("run_id,a,b,y,z\n9,0,0,1,2\n", "bad.csv:2: run_id 9 is pending with"),
    ],
)
def test_one_bad_table_keeps_all_of_them_out(results, text, message):
    Path("bad.csv").write_text(text)
    assert message in call("import", "study.h5", save(results[:3]), "bad.csv", status=2).stderr
    assert state()["runs"] == 0

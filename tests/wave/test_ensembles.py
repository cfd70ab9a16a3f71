"""Published ensembles, as they are saved."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_support import STUDY, call, rows
from reader_support import write_netcdf

TARGET = {"observed": 1, "sd": 1}
A, B = np.random.default_rng(0).random((2, 6))
DESIGN, Y = pd.DataFrame({"a": A, "b": B}), pd.DataFrame({"y": A + B})
NAMES = [f"m{n}" for n in range(6)]
SHUFFLED = [3, 0, 5, 1, 4, 2]
HOURS = np.arange(48.0)
FLOW = A[:, None] * HOURS
SERIES = {"coordinates": {"time": ["2020-01-01", "2020-01-02"]}, "observed": [1, 2], "sd": 1}
REDUCED = {
    "daily": SERIES | {"read": {"file": "out.nc", "value": "2 * q", "align": "mean"}},
    "noon": TARGET | {"read": {"where": "hour(time) == 12", "value": "max(q) + b"}},
}


@pytest.fixture
def load(new_study):
    def imported(files, *options, outputs=None, status=0):
        if not Path("study.h5").exists():
            new_study(simulator=None, outputs=outputs or {"y": TARGET})
        for name, frame in files.items():
            if frame is not None:
                save = frame.to_excel if name.endswith(".xlsx") else frame.to_csv
                save(name, index=False)
        return call("import", "study.h5", *files, *options, status=status).stderr

    return imported


def stored(name):
    return pytest.approx(
        [float(row[name] or "nan") for row in rows("export study.h5")], nan_ok=True
    )


@pytest.mark.parametrize(
    ("design", "outputs", "how"),
    [
        (DESIGN, Y, "in the order"),
        (DESIGN.assign(member=NAMES), Y.assign(member=NAMES).iloc[SHUFFLED], "by member"),
        (DESIGN.assign(ens=range(6)), Y.assign(Run=np.arange(6.0)).iloc[SHUFFLED], "by Run"),
        (DESIGN.assign(run_id=NAMES), Y.assign(run_id=NAMES).iloc[SHUFFLED], "by run_id"),
    ],
)
def test_a_design_and_its_outputs_are_joined(load, design, outputs, how):
    assert how in load({"y.xlsx": outputs, "x.csv": design})
    assert stored("y") == list(A + B) and stored("a") == list(A)
    assert "6 held already" in load({"x.csv": design, "y.csv": outputs})


def test_each_design_takes_the_outputs_that_follow_it(load):
    z, outputs = pd.DataFrame({"z": A * B}), {"y": TARGET, "z": TARGET}
    first = {"x1.csv": DESIGN[:2], "y1.csv": Y[:2], "z1.csv": z[:2]}
    load(first | {"x2.csv": DESIGN[2:].join(z), "y2.csv": Y[2:]}, outputs=outputs)
    assert stored("y") == list(A + B) and stored("z") == list(A * B)


def test_a_member_without_outputs_is_left_out_and_not_failed(load):
    said = load({"x.csv": DESIGN.assign(id=NAMES), "y.csv": Y.assign(id=NAMES)[1:]})
    assert "left out 1 row" in said and stored("y") == list(A + B)[1:]


@pytest.mark.parametrize(
    ("design", "outputs", "message"),
    [
        (DESIGN, Y[1:], "y.csv has 5 runs, but x.csv has 6"),
        (DESIGN.assign(id=NAMES)[1:], Y.assign(id=NAMES), "y.csv:2: x.csv has no id 'm0'"),
        (DESIGN.assign(id=NAMES), Y.assign(id=["m0", *NAMES[:5]]), "y.csv:3: id 'm0' comes twice"),
        (DESIGN.assign(member=NAMES), Y.assign(run=range(6)), "--by order"),
        (DESIGN, Y.assign(run=SHUFFLED), "--by order"),
    ],
)
def test_a_doubtful_join_is_refused(load, design, outputs, message):
    files = {"x.csv": design, "y.csv": outputs}
    assert message in load(files, status=2)
    if message == "--by order":
        load(files, "--by", "order")
        assert stored("y") == list(A + B)


def test_a_header_in_capitals_is_explained(load):
    said = load({"runs.csv": DESIGN.join(Y).rename(columns=str.upper)}, status=2)
    assert "there is 'A', but letter case must match" in said


def test_a_formula_is_applied_once(load):
    outputs = {
        "y": TARGET | {"read": {"file": "out.csv", "value": "y - 273"}, "missing": -999},
        "grams": TARGET | {"read": "1000 * kg * a"},
        "s": {"coordinates": {"t": [1, 2]}, "read": "2 * s"},
    }
    table = DESIGN.assign(y=[-999, *(A + 273)[1:]], kg=B, **{"s[1]": A, "s[2]": B})
    said = load({"runs.csv": table}, outputs=outputs)
    assert "applied y = y - 273" in said and "ignored" not in said
    call("export study.h5 -o own.csv")
    assert "6 held already" in load({"own.csv": None})
    assert stored("y") == [np.nan, *A[1:]] and stored("grams") == list(1000 * A * B)
    assert stored("s[2]") == list(2 * B)
    later = {"y": TARGET | {"missing": -999}, "tonnes": TARGET | {"read": "kg / 1000"}}
    Path("study.yaml").write_text(json.dumps(STUDY | {"simulator": None, "outputs": later}))
    call("update study.h5")
    assert stored("y") == [np.nan, *(A + 273)[1:]] and stored("tonnes") == list(B / 1000)


def assert_reduced():
    assert stored("daily[2020-01-02]") == list(71 * A) and stored("noon") == list(36 * A + B)


def test_netcdf_may_hold_the_design_and_the_outputs(load):
    time = ("time", HOURS, {"units": "hours since 2020-01-01"})
    write_netcdf("all.nc", time=time, a=("n", A), b=("n", B), y=("n", A + B), q=("time n", FLOW.T))
    load({"all.nc": None}, outputs=REDUCED | {"y": TARGET | {"read": "10 * y"}})
    assert_reduced()
    assert stored("y") == list(10 * (A + B))


def test_netcdf_files_are_joined_by_their_member_coordinate(load):
    names = np.array([["b"], ["a"]], "S1")
    write_netcdf(
        "x.nc", member=("member", range(6)), name=("p c", names), value=("member p", np.c_[B, A])
    )
    time = ("time", HOURS, {"units": "hours since 2020-01-01"})
    write_netcdf(
        "q.nc", time=time, member=("member", SHUFFLED), q=("time member", FLOW[SHUFFLED].T)
    )
    load({"x.nc": None, "q.nc": None}, outputs=REDUCED)
    assert_reduced()


def long_table():
    times = pd.date_range("2020-01-01", periods=48, freq="h")
    index = pd.MultiIndex.from_product([NAMES, times], names=["member", "time"])
    return pd.Series(FLOW.ravel(), index, name="q").sample(frac=1, random_state=0).reset_index()


def test_a_long_table_is_read_as_each_run_s_own_output_would_be(load):
    load({"x.csv": DESIGN.assign(member=NAMES), "q.csv": long_table()}, outputs=REDUCED)
    assert_reduced()


def test_an_hourly_ensemble_is_not_taken_at_its_midnights(load):
    files = {"x.csv": DESIGN.assign(member=NAMES), "q.csv": long_table()}
    assert "align: mean" in load(files, outputs={"q": SERIES}, status=2)

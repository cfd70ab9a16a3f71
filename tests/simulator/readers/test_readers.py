import re
import textwrap
from collections import namedtuple
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from hmwave.config.loader import load_config
from hmwave.simulator.readers import Read, Reading, read_outputs, screen

FILES = {
    "stdout": "Error: none\npeak = 1.5e3 m3/s\nloss = 4\nloss = 2\nT(z=10) = 4\nbig = 1 234\n"
    "same = 1\nsame = 1\nstars = ****\nfortran = 1.5D-02\n=a/b <b> = 7\n",
    "t.csv": "time,site,depth,temp\n2015-07-20 24:00:00,n,0,10\n2015-07-20 25:00:00,s,1,12\n"
    "2015-08-01 01:00:00,n,2,-999\n2015-12-31 00:00:00,s,3,20\n",
    "days.dat": "day serial compact v\n30/06/2015 42185 20150630 1\n01/07/2015 42186 20150701 2\n",
    "doubt.dat": "day v\n03/06/2015 1\n01/07/2015 2\n",
    "bare.dat": "1 10\n2 30\n",
    "mixed.csv": "key;v\na;1,5\nb;failed\nc;-999\n",
    "totals.csv": "node,v\na,1\nb,2\nTotal,3\n",
    "out_17.txt": "A\nstep 1 loss 9\nB\nstep 1 loss 5\nstep 2 loss 3\nC\nstep 3 loss 1\n",
    "r.json": '{"a": {"b.c": 2, "none": null}, "grid": [[1, 2], [3, 4]], "three": [1, 2, 3]}',
    "empty.csv": "",
    "header.csv": "a,b\n",
    "short.csv": "a,b\n1,2\n3",
    "short.json": '{"a":\n [1, 2',
    "bad.nc": "nonsense",
    "bad.h5": "nonsense",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    for name, text in FILES.items():
        (folder / name).write_text(text)
    with netCDF4.Dataset(folder / "ocean.nc", "w") as file:
        for name, values in {"time": [15, 195], "lat": [0, 60], "z": [0.1, 0.2, 0.3]}.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f4", name)[:] = values
        file["time"].setncatts({"units": "days since 2000-01-01", "calendar": "360_day"})
        file.createVariable("sst", "f8", ("time", "lat"))[:] = [[10, 4], [20, 14]]
        file.createVariable("turned", "f8", ("lat", "time"))[:] = [[10, 20], [4, 14]]
        packed = file.createVariable("salt", "i2", "z", fill_value=-1)
        packed.scale_factor = 0.5
        packed[:2] = [35, 36]
    with netCDF4.Dataset(folder / "cut.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("n", 1000)
        file.createVariable("v", "f8", "n")[:] = 1
    (folder / "cut.nc").write_bytes((folder / "cut.nc").read_bytes()[:4000])
    with h5py.File(folder / "r.h5", "w") as file:
        file["g/v"] = [[1, 2], [3, 4]]
        file["code"] = np.float32([1, 9.96921e36])
    return folder


def read(folder, reader=None, *, name="v", returned=None, **keys):
    """The output's value, or else the reason that it has none."""
    readings = {name: Reading(read=reader, **keys)}
    values, reasons = read_outputs(readings, folder, {"k": 2, "scheme": "s"}, returned)
    return (values | reasons)[name]


def of(file, value=None, where=None, **keys):
    return {"file": file, "value": value, "where": where, **keys}


LOSS = r"step (?P<step>\d) loss (?P<loss>\S+)"


@pytest.mark.parametrize(
    ("reader", "expected"),
    [
        ("peak / k", 750),
        ("last(loss)", 2),
        (of("t.csv", "first(temp)", "date(time) == 2015-07-20"), 10),
        (of("t.csv", "mean(temp)", "startswith(time, '2015-07')"), 11),
        (of("t.csv", "sum(temp)", "site == scheme"), 32),
        (of("t.csv", "last(row)", "row <= 3 and temp > 0"), 2),
        (of("t.csv", "day_of_year(time)", "month(time) in [12, 1]"), 365),
        (of("t.csv", "mean(temp, depth)", "site == 's'"), 18),
        (of("t.csv", "min(max(temp, 11))"), 11),
        (of("t.csv", "temp - base", "row == 4", let={"base": "first(temp)"}), 10),
        (of("t.csv", "depth", "temp == top", let={"top": "max(temp)"}), 3),
        ({"value": "peak + x", "let": {"x": of("days.dat", "max(v)")}}, 1502),
        (of("days.dat", None, "date(day, '%d/%m/%Y') == 2015-07-01"), 2),
        (of("days.dat", None, "month(serial, 'days since 1899-12-30') == 7"), 2),
        (of("days.dat", "sum(v)", "day >= 2015-07-01"), 2),
        (of("days.dat", None, "date(compact) < 2015-07-01"), 1),
        (of("bare.dat", None, "t == 2", columns=["t", "v"]), 30),
        (of("mixed.csv", None, "key == 'a'"), 1.5),
        (of("totals.csv", None, "node == 'Total'"), 3),
        (of("totals.csv", "sum(v)", "node != 'Total'"), 3),
        (of("out_*.txt", after="C", pattern=r"loss (\S+)"), 1),
        (of("out_17.txt", "sum(step * loss)", after="B", until="C", pattern=LOSS), 11),
        (of("r.json", "a.b.c"), 2),
        (of("r.json", "sum(grid)", "axis2 == 2"), 6),
        (of("r.h5", "g.v", "row == 2 and axis2 == 1"), 3),
        (of("r.h5", "max(`g/v`)"), 4),
        (of("ocean.nc", "sst", "date(time) == 2000-07-16 and lat > 30"), 14),
        (of("ocean.nc", "max(abs(sst - turned))"), 0),
        (of("ocean.nc", "salt", "z == 0.2"), 36),
    ],
)
def test_a_reader_finds_its_value(folder, reader, expected):
    assert read(folder, reader) == expected


@pytest.mark.parametrize(
    ("reader", "reason"),
    [
        (of("t.csv", "temp"), "found 4 values, not one"),
        (of("t.csv", "temp", "depth > 9"), "no row has depth > 9"),
        (of("t.csv", "sum(temp)", "depth > 9"), "no row has"),
        (of("t.csv", "max(tmp)"), "did you mean 'temp'"),
        (of("t.csv", "max(TEMP)"), "there is 'temp', but case"),
        (of("t.csv", "quantile(temp, 95)"), "between 0 and 1"),
        (of("t.csv", "max(temp) / 0"), "the value is inf"),
        (of("t.csv", "max(temp)", "time <= 2015-07-20"), r"through date\(\)"),
        (of("doubt.dat", "sum(v)", "day >= 2015-07-01"), "doubt.dat:2: .* day or month first"),
        (of("doubt.dat", None, "month(day) == 7"), "give its form"),
        (of("mixed.csv", "sum(v)"), "mixed.csv:3: column 'v': 'failed' is not a number"),
        (of("totals.csv", "sum(v)"), "totals.csv:4: this row sums up the others"),
        (of("absent.csv"), "absent.csv was not written"),
        (of("absent.nc"), "absent.nc was not written"),
        (of("*.csv"), "files match"),
        (of("empty.csv"), "is empty"),
        (of("header.csv", "a"), "no rows"),
        (of("short.csv", "first(a)"), "short.csv:3: .* cut short"),
        (of("short.json", "a"), "short.json:2: not JSON"),
        (of("cut.nc", "mean(v)"), "cut.nc is cut short"),
        (of("bad.nc"), "cannot read bad.nc"),
        (of("bad.h5"), "cannot read bad.h5"),
        (of("out_17.txt", after="D"), "no line of out_17.txt contains 'D'"),
        (of("out_17.txt", pattern="gain (.+)"), "nothing in out_17.txt matches"),
        (of("r.json", "a"), "holds several things"),
        (of("r.json", "a.none"), "'a.none' is missing"),
        (of("r.json", "sum(grid * three)"), "3 values along 'row', but others have 2"),
        (of("ocean.nc", "mean(salt)"), r"missing in 1 of 3 rows; .* isfinite\(salt\)"),
    ],
)
def test_a_reader_says_why_it_found_no_value(folder, reader, reason):
    assert re.search(reason, read(folder, reader))


def test_outputs_are_found_by_name_and_a_bad_one_spoils_no_other(folder):
    good = {"peak": 1500, "T(z=10)": 4, "same": 1, "fortran": 0.015, "=a/b <b>": 7}
    bad = {"loss": "last(loss)", "big": "'1 234'", "stars": "not a number", "peek": "'peak'?"}
    values, reasons = read_outputs(dict.fromkeys([*bad, *good], Reading()), folder, {})
    assert values == good
    assert all(words in reasons[name] for name, words in bad.items())


@pytest.mark.parametrize(
    ("returned", "reader"),
    [
        ({"v": 3}, None),
        ({"v": np.float32([3])}, None),
        (3.0, None),
        (namedtuple("Result", "u v")(1, 3), None),
        (pd.Series({"u": 1, "v": 3}), None),
        (np.array([1, 2]), "sum(result)"),
        (np.array([(1, 3)], dtype=[("u", "i4"), ("v", "f8")]), None),
        ([{"v": 1}, {"v": 3}], "last(v)"),
        ({"v": np.ma.array([9, 3], mask=[1, 0])}, {"where": "isfinite(v)"}),
        ({"frame": pd.DataFrame({"v": [1, 3]})}, "max(frame.v)"),
        (
            pd.DataFrame({"v": [1, 3]}, pd.date_range("2015-01-31", periods=2, name="time")),
            {"where": "month(time) == 2"},
        ),
    ],
)
def test_a_function_may_return_any_usual_container(folder, returned, reader):
    assert read(folder, reader, returned=returned) == 3


@pytest.mark.parametrize("value", [None, np.nan, "failed", 1j, [], [[1], [1, 2]], object()])
def test_a_returned_non_number_gives_a_reason(folder, value):
    assert isinstance(read(folder, returned={"v": value}), str)


def test_reductions_agree_with_pandas(folder):
    time = pd.date_range("2013-01-01", periods=400)
    frame = pd.DataFrame({"time": time, "q": np.random.default_rng(0).lognormal(size=400)})
    frame.to_csv(folder / "long.tsv", sep="\t")
    winter = frame.q[time.month.isin([12, 1, 2])]
    expected = {f"{name}(q)": winter.agg(name) for name in ("mean", "sum", "min", "max", "median")}
    expected |= {"sd(q)": winter.std(), "quantile(q, 0.05)": winter.quantile(0.05)}
    for value, number in expected.items():
        found = read(folder, of("long.tsv", value, "month(time) in [12, 1, 2]"))
        assert found == pytest.approx(number, rel=1e-12)


def test_a_missing_code_is_neither_averaged_nor_compared(folder):
    assert "'temp' is missing" in read(folder, of("t.csv", "mean(temp)"), missing=-999)
    assert read(folder, of("t.csv", "mean(temp)", "isfinite(temp)"), missing=[-999, 0]) == 14
    assert "no row" in read(folder, of("t.csv", "first(row)", "temp < 0"), missing=-999)
    assert "nan" in read(folder, of("mixed.csv", "2 * v", "key == 'c'"), missing=-999)
    assert "missing" in read(folder, of("r.h5", "mean(code)"), missing=9.96921e36)


def test_the_code_zero_spares_a_column_that_only_picks_rows(folder):
    assert read(folder, of("t.csv", "mean(temp)", "depth <= 1"), missing=0) == 11


def test_codes_and_valid_ranges_judge_read_and_stored_values_alike(folder):
    keys = {"valid": (0, None), "missing": 917}
    assert "outside the valid range" in read(folder, returned={"v": -1}, **keys)
    assert "missing-value code" in read(folder, returned={"v": 917}, **keys)
    assert read(folder, returned={"v": 0}, **keys) == 0
    screened = screen({"v": Reading(**keys)}, "v", np.array([-1, 917, np.inf, 0]))
    np.testing.assert_array_equal(screened, [np.nan, np.nan, np.nan, 0])


@pytest.mark.parametrize(
    ("reader", "message"),
    [
        ("out.csv", "to read a file"),
        (of("../shared.csv"), "outside the run's folder"),
        (of("/shared.csv"), "outside the run's folder"),
        ({"pattern": "Total"}, "needs brackets"),
        ({"pattern": "(Total"}, "not a regular expression"),
        ({"pattern": "(a)", "format": "json"}, "'pattern' reads text"),
        ({"format": "netcdf"}, "needs a 'file'"),
        ("average(x)", "unknown function"),
    ],
)
def test_a_senseless_reader_is_refused_before_any_run(reader, message):
    with pytest.raises(ValidationError, match=message):
        Read.model_validate(reader)


@pytest.mark.parametrize("page", ["readers.md", "observations.md"])
def test_the_manual_s_examples_give_the_values_in_their_comments(folder, page):
    page = (Path(__file__).parents[3] / "docs" / page).read_text()
    for name, text in re.findall(r"^`(\S+)`:\n\n```\w+\n(.*?)```", page, re.M | re.S):
        (folder / name).write_text(text)
    entries = "".join(re.findall(r"```yaml\n(.*?)```", page, re.S))
    (folder / "study.yaml").write_text(
        "parameters: {k: [0, 1]}\noutputs:\n" + textwrap.indent(entries, "  ")
    )
    expected = {}
    for name, comment in re.findall(r"^(\S+): +# (.+)", entries, re.M):
        expected |= re.findall(r"(\S+): ([\d.]+)", comment) or [(name, comment)]
    config, _ = load_config(folder / "study.yaml")
    values, reasons = read_outputs(config.outputs, folder, {})
    assert not reasons and values.keys() == expected.keys()
    for name, text in expected.items():
        assert np.ravel(values[name]) == pytest.approx(list(map(float, text.split(","))))


def read_from(folder, name, text, **keys):
    (folder / name).write_text(text, "utf-8")
    values, reasons = read_outputs({"y": Reading(read={"file": name, **keys})}, folder, {})
    return (values | reasons)["y"]


@pytest.mark.parametrize("label", ["North", "north.", "\uff4eorth"])
def test_a_label_spelt_two_ways_is_not_left_out_of_a_sum_unnoticed(tmp_path, label):
    def total(where):
        table = f"site,v\nnorth,1\n{label},2\nsouth,4\n"
        return read_from(tmp_path, "t.csv", table, where=where, value="sum(v)")

    assert total('site == "north"').startswith(f"t.csv:3: '{label}' is nearly")
    assert total(f'site in ["north", "{label}"]') == 3
    assert total(f'site == "north" and site != "{label}"') == 1
    assert total('site == "south"') == 4


def test_a_cell_that_is_no_date_is_named_with_its_line(tmp_path):
    table = "t,v\n2015-01-01,1\nsoon,2\n"
    assert "t.csv:3: 'soon'" in read_from(tmp_path, "t.csv", table, value="max(year(t))")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("log", "\x1b[1;32my\x1b[0m = \x1b[31m2\x1b[0m\n"),
        ("t.dat", "x\xa0y\n1 2\n"),
        ("t.csv", "```csv\nx,y\n1,2\n```\n"),
    ],
)
def test_colours_no_break_spaces_and_fences_are_passed_over(tmp_path, name, text):
    assert read_from(tmp_path, name, text) == 2

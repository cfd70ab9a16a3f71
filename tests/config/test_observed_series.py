"""Observations as they come."""

import datetime
import json
import math

import numpy as np
import openpyxl
import pytest
from reader_support import write_netcdf

from hmwave.config.loader import load_config
from hmwave.config.schema import Config
from hmwave.errors import InputError

DAYS = "coordinates: {day: {file: o.csv}}"
TIMES = "coordinates: {time: {file: o.csv}}, observed: o.csv, sd: 1"


@pytest.fixture
def load(tmp_path):
    def loaded(entry, text="", name="q"):
        (tmp_path / "o.csv").write_text(text)
        path = tmp_path / "study.yaml"
        path.write_text(f'parameters: {{p: [0, 1]}}\noutputs:\n  "{name}": {{{entry}}}\n')
        config = load_config(path)[0]
        again = Config.model_validate(
            json.loads(config.model_dump_json(exclude_unset=True, by_alias=True))
        )
        assert again.outputs == config.outputs
        return again

    return loaded


def targets(config):
    own = config.targets(1)
    found = zip(config.columns, own.centre, own.below, own.above, own.matched, strict=True)
    return {
        name: pytest.approx((centre, low, high))
        for name, centre, low, high, matched in found
        if matched
    }


def centres(config):
    own = config.targets(1)
    return dict(zip(np.array(config.columns)[own.matched], own.centre[own.matched], strict=True))


def test_codes_for_gaps_are_no_targets_but_a_true_zero_is(load):
    text = "day,q\n1,10\n2,-9999\n3,0\n4,Ice\n"
    entry = f"{DAYS}, observed: {{file: o.csv, missing: Ice}}, sd: 1, missing: [-9999, 0]"
    assert centres(load(entry, text)) == {"q[1]": 10, "q[3]": 0}
    entry = "coordinates: {day: [1, 2]}, observed: [1, -999], sd: 1, missing: -999"
    assert centres(load(entry)) == {"q[1]": 1}


def test_a_detection_limit_is_a_one_sided_target(load):
    expected = {"q[1]": (10, 1, 1), "q[2]": (0.5, math.inf, 0.05), "q[3]": (90, 9, math.inf)}
    config = load(f"{DAYS}, observed: o.csv, sd: 10%", "day;q\n1;10\n2;< 0,5\n3;>90\n")
    assert targets(config) == expected
    assert config.fields[0].seen.tolist() == [0] and config.targets(1).observed.sum() == 1
    assert (
        targets(load("coordinates: {day: [1, 2, 3]}, observed: [10, <0.5, '>90'], sd: 10%"))
        == expected
    )
    assert targets(load("observed: <0.5, sd: 10%")) == {"q": expected["q[2]"]}
    hard = load(f"{DAYS}, observed: o.csv, sd: e", "day,q,e\n1,10,1\n2,<0.5,\n")
    assert targets(hard)["q[2]"] == (0.5, math.inf, 0)


@pytest.mark.parametrize(
    ("rows", "centre", "sd"),
    [
        ("1,10,1\n1,10.4,1", 10.2, 0.5**0.5),
        ("1,10,1\n1,10,1", 10, 1),  # saved twice
        ("1,10,1\n1,20,1", 15, 5),  # they disagree
        ("1,10,1\n1,11,2", 10.2, 0.8**0.5),
        ("1,10,1\n1,NA,", 10, 1),
    ],
)
def test_replicates_are_one_value_with_its_sd(load, rows, centre, sd):
    text = f"day,q,e\n{rows}\n"
    assert targets(load(f"{DAYS}, observed: o.csv, sd: e", text)) == {"q[1]": (centre, sd, sd)}
    rule = 'observations: {file: o.csv, where: isfinite(q)}, observed: "{{q}}", sd: "{{e}}"'
    assert targets(load(rule, text, "q{{day}}")) == {"q1": (centre, sd, sd)}


def test_replicates_share_the_model_s_error_and_any_correlated_one(load):
    text = "day,q\n1,10\n1,10.1\n"
    own = load(f"{DAYS}, observed: o.csv, sd: {{sd: 3, length: 2}}, discrepancy: 4", text)
    assert targets(own) == {"q[1]": (10.05, 5, 5)}


def test_rows_for_scalars_may_have_limits_gaps_and_clocks(load):
    rule = (
        'observations: {file: o.csv, dates: {t: "%d/%m/%Y %H:%M"}}, observed: "{{q}}", sd: 0.1,'
        ' missing: -999, read: {where: "time == {{t}}", value: q}'
    )
    text = "t,q\n01/02/2020 06:30,<2\n01/02/2020 07:30,-999\n01/02/2020 08:30,3\n"
    config = load(rule, text, "{{t}}")
    assert targets(config) == {
        "2020-02-01 06:30:00": (2, math.inf, 0.1),
        "2020-02-01 08:30:00": (3, 0.1, 0.1),
    }


@pytest.mark.parametrize(
    "dates",
    [
        ("2020-01-13", "2020-01-02"),
        ("13/01/2020", "02/01/2020"),
        ("1/13/2020", "1/2/2020"),
        ("13.01.2020", "02.01.2020"),
        ("2020/01/13", "2020/01/02"),
        ("13 Jan 2020", "2 Jan 2020"),
    ],
)
def test_dates_in_any_plain_form_name_the_same_cells(load, dates):
    config = load(TIMES, "Gauge,upper weir\n\nTime,q\n,m3/s\n{},5\n,\n{},7\n".format(*dates))
    assert list(centres(config).items()) == [("q[2020-01-02]", 7), ("q[2020-01-13]", 5)]


def test_a_column_or_formula_may_stand_for_the_axis(load):
    axis = """{file: o.csv, column: "time(Date, '%d/%m/%y') + Clock"}"""
    entry = f"coordinates: {{time: {axis}}}, observed: {{file: o.csv, value: cfs / 2}}, sd: 1"
    assert centres(load(entry, "Date,Clock,cfs\n01/02/20,6:30,8\n")) == {
        "q[2020-02-01 06:30:00]": 4
    }
    entry = "coordinates: {d: [1, 2]}, observed: {file: o.csv, axes: {d: day}}, sd: 1"
    assert centres(load(entry, "day,q\n2,5\n")) == {"q[2]": 5}


def test_gauge_numbers_keep_their_zeros(load):
    config = load("coordinates: {site: {file: o.csv}}", "site\n01013500\n11013500\n")
    assert config.columns == ["q[01013500]", "q[11013500]"]


def test_a_usgs_rdb_file_needs_only_its_column_s_name(load, tmp_path):
    (tmp_path / "g.txt").write_text(
        "# made up\n#  TS  datetime and 1_00060_00003\n"
        "agency_cd\tsite_no\tdatetime\t1_00060_00003\tcd\n"
        "5s\t15s\t20d\t14n\t10s\n"
        "USGS\t01000001\t2020-01-01\t10\tA\nUSGS\t01000001\t2020-01-03\t12\tA\n"
    )
    entry = "coordinates: {time: {from: 2020-01-01, to: 2020-01-03}}, sd: 1"
    config = load(entry + ", observed: {file: g.txt, value: 1_00060_00003}")
    assert centres(config) == {"q[2020-01-01]": 10, "q[2020-01-03]": 12}


def test_observations_may_be_netcdf(load, tmp_path):
    cf = {"units": "days since 2020-01-01", "bounds": "b"}
    write_netcdf(
        tmp_path / "o.nc",
        time=("time", [31.0, 60], cf),
        b=("time n", [[0.0, 31], [31, 60]]),
        z=("z", np.float32([0.1, 0.2])),
        q=("z time", [[1.0, 2], [-1, 4]], {"_FillValue": -1}),
        e=("z", [0.5, 0.25]),
    )
    config = load("coordinates: {time: {file: o.nc}, z: {file: o.nc}}, observed: o.nc, sd: e")
    assert targets(config) == {
        "q[2020-01][0.1]": (1, 0.5, 0.5),
        "q[2020-02][0.1]": (2, 0.5, 0.5),
        "q[2020-02][0.2]": (4, 0.25, 0.25),
    }


def test_observations_may_be_a_workbook(load, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me: 2 sheets follow", 2020])
    for title, value in (("upper", 1.5), ("lower", 2.5)):
        sheet = book.create_sheet(title)
        for row in (["Spring survey"], [], [None, "time", "q"]):
            sheet.append(row)
        sheet.append([None, datetime.datetime(2020, 1, 1, 0, 0), value])
        sheet.append([None, datetime.datetime(2020, 1, 1, 6, 30), "<0.5"])
    book.save(tmp_path / "o.xlsx")
    with pytest.raises(InputError, match="upper, lower all fit; choose one with 'sheet'"):
        load(TIMES.replace("o.csv", "o.xlsx"))
    file = "{file: o.xlsx, sheet: lower}"
    config = load(f"coordinates: {{time: {file}}}, observed: {file}, sd: 1")
    assert list(centres(config).values()) == [2.5, 0.5]
    (tmp_path / "o.xlsx").write_text("time,q\n")
    with pytest.raises(InputError, match=r"not a whole \.xlsx"):
        load(TIMES.replace("o.csv", "o.xlsx"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,q\n01/02/2020,1\n03/02/2020,2\n", "o.csv:2: .* day or month first"),
        ("time,q\n1,1\n2,-9999\n", "o.csv:3: .* missing: -9999"),
        ("time,q\n1,1\n2,Eqp\n", "o.csv:3: .* missing: Eqp"),
        ("time,q\n1,1\n2,inf\n", "o.csv:3: .* cannot be inf"),
        ("time,q\n1,1\n,2\n", "o.csv:3: no time"),
        ("time,site,q\n1,a,1\n1,b,2\n", "o.csv:3: .* another site"),
        ("time,q\nnorth,1\nNorth,2\n", "o.csv:3: 'North' is nearly 'north'"),
        ("time,q\n1,1\n2,1\nTotal,2\n", "o.csv:4: this row sums up"),
        ("when,q\n1,1\n", "no 'time' .* column: NAME"),
        ("time,Q\n1,1\n", "there is 'Q'"),
    ],
)
def test_doubtful_observations_are_refused_with_their_line(load, text, message):
    with pytest.raises(InputError, match=message):
        load(TIMES, text)

"""How a run's rows meet the observations' places, held against pandas and NumPy."""

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError
from reader_support import read, read_text, write_netcdf

from hmwave.simulator.readers import Reading, read_outputs

SEEDS = range(5)
DAYS = {"time": ["2023-06-01", "2023-06-02"]}
HOURS = pd.date_range("2023-06-01", periods=48, freq="h")
HOURLY = pd.DataFrame({"time": HOURS, "q": range(48)}).to_csv(index=False)


def near(expected):
    return pytest.approx([None if np.isnan(value) else value for value in np.ravel(expected)])


def labels(times):
    return list(times.strftime("%F %T"))


def uneven(rng, count, hours=200):
    seconds = np.sort(rng.choice(hours * 3600, count, replace=False))
    return pd.Timestamp("2020-02-25") + pd.to_timedelta(seconds, unit="s")


@pytest.mark.parametrize("seed", SEEDS)
def test_linear_and_nearest_agree_with_pandas_and_stop_at_the_run_s_ends(tmp_path, seed):
    rng = np.random.default_rng(seed)
    run = pd.Series(rng.normal(size=40), uneven(rng, 40, 150).rename("time"), name="q")
    wanted, text = uneven(rng, 25), run.sample(frac=1, random_state=seed).to_csv()
    inside = (run.index[0] <= wanted) & (wanted <= run.index[-1])
    assert not inside.all()
    linear = run.reindex(run.index.union(wanted)).interpolate("time")[wanted]
    nearest = run.reindex(wanted, method="nearest")
    for align, expected in (("linear", linear), ("nearest", nearest)):
        found = read_text(tmp_path, text, align=align, coordinates={"time": labels(wanted)})
        assert found == near(expected.where(inside))
    at = {"time": str(wanted[inside][0])}
    assert read_text(tmp_path, text, align="linear", at=at) == pytest.approx(linear[inside].iloc[0])


@pytest.mark.parametrize("align", ["mean", "sum"])
@pytest.mark.parametrize(
    ("step", "period", "form", "stamp"),
    [
        ("15min", "h", "%F %T", "start"),
        ("10min", "3h", "%F %T", "end"),
        ("h", "D", "%F", "start"),
        ("D", "MS", "%F", "start"),
        ("6h", "MS", "%Y-%m", "start"),
        ("MS", "YS", "%F", "start"),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_means_and_sums_agree_with_pandas(tmp_path, align, step, period, form, stamp, seed):
    rng, side = np.random.default_rng(seed), "left" if stamp == "start" else "right"
    whole = pd.date_range("2019-01-01", periods=600, freq=step, name="time")
    kept = slice(rng.integers(0, 30), rng.integers(500, 560))
    run = pd.Series(np.nan, whole, name="q")
    run.iloc[kept] = rng.normal(size=kept.stop - kept.start)
    groups = run.resample(period, closed=side, label=side)
    expected = (
        groups.agg(align).where(groups.count() == groups.size()).iloc[int(stamp == "end") : -1]
    )
    keys = {"align": align, "stamp": stamp} | ({"span": "1y"} if period == "YS" else {})
    axes = {"time": list(expected.index.strftime(form))}
    assert read_text(tmp_path, run.dropna().to_csv(), coordinates=axes, **keys) == near(expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_mean_over_unequal_steps_is_that_of_the_curve(tmp_path, seed):
    rng = np.random.default_rng(seed)
    t, q = np.r_[0, np.sort(rng.uniform(0, 10, 30)), 10], rng.normal(size=32)
    fine = (np.arange(100_000) + 0.5) / 10_000
    expected = [*np.interp(fine, t, q).reshape(5, -1).mean(axis=1), None]
    axes = {"t": {"from": 0, "to": 10, "step": 2}}
    found = read(tmp_path, {"t": t, "q": q}, coordinates=axes, align="mean", span=2)
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("calendar", ["noleap", "360_day", "all_leap", "julian"])
def test_monthly_means_follow_the_model_s_calendar(tmp_path, calendar):
    import cftime

    days, q = np.arange(400.0), np.random.default_rng(0).normal(size=400)
    cf = {"units": "days since 2004-01-01", "calendar": calendar}
    write_netcdf(tmp_path / "o.nc", time=("time", days, cf), q=("time", q))
    months = [each.strftime("%Y-%m") for each in cftime.num2date(days, **cf)]
    expected = pd.Series(q).groupby(months).mean()
    found = read(tmp_path, file="o.nc", align="mean", coordinates={"time": list(expected.index)})
    assert found == near([*expected[:-1], np.nan])


def test_a_date_that_the_model_s_calendar_lacks_is_a_gap(tmp_path):
    cf = {"units": "days since 2004-02-28", "calendar": "noleap"}
    write_netcdf(tmp_path / "o.nc", time=("time", [0.0, 1], cf), q=("time", [5.0, 6]))
    axes = {"time": {"from": "2004-02-28", "to": "2004-03-01"}}
    assert read(tmp_path, file="o.nc", coordinates=axes) == [5, None, 6]


def test_means_with_bounds_count_by_their_overlap(tmp_path):
    edges = np.array([[0.0, 6], [6, 30], [30, 48]])
    cf = {"units": "hours since 2023-06-01", "bounds": "b"}
    write_netcdf(
        tmp_path / "o.nc",
        time=("time", edges[:, 1], cf),
        b=("time n", edges),
        q=("time", [4.0, 8, 12]),
    )
    assert read(tmp_path, file="o.nc", coordinates=DAYS, align="mean") == [7, 11]
    assert read(tmp_path, file="o.nc", coordinates=DAYS, align="sum") == [10, 14]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_grid_and_its_long_table_agree_with_numpy(tmp_path, seed):
    rng = np.random.default_rng(seed)
    q, lat = rng.normal(size=(48, 5, 3)), np.array([40.0, 30, 20, 10, 0])
    cf = {"units": "hours since 2023-06-01"}
    variables = {
        "time": ("time", np.arange(48.0), cf),
        "lat": ("lat", lat),
        "z": ("z", [1.0, 2, 3]),
    }
    write_netcdf(tmp_path / "o.nc", q=("time lat z", q), **variables)
    index = pd.MultiIndex.from_product([HOURS, lat, [1, 2, 3]], names=["time", "lat", "z"])
    pd.Series(q.ravel(), index, name="q").sample(frac=1, random_state=0).to_csv(tmp_path / "o.csv")
    daily = q.reshape(2, 24, 5, 3).mean(axis=1)
    expected = [
        np.interp(y, lat[::-1], daily[day, ::-1, z])
        for z in (2, 0)
        for y in (12, 33)
        for day in (0, 1)
    ]
    keys = {
        "coordinates": {"z": [3, 1], "lat": [12, 33], **DAYS},
        "align": {"time": "mean", "lat": "linear"},
    }
    assert read(tmp_path, file="o.nc", **keys) == near(expected)
    assert read(tmp_path, file="o.csv", **keys) == near(expected)


def test_steps_may_differ_from_run_to_run(tmp_path):
    axes = {"time": [1, 3]}
    runs = {
        "time,q\n0,10\n0.7,10.7\n1.9,11.9\n3.4,13.4\n5,15\n": [11, 13],
        "time,q\n0,20\n0.4,20.8\n2.5,25\n5,30\n": [22, 26],
    }
    for text, expected in runs.items():
        assert read_text(tmp_path, text, coordinates=axes, align="linear") == near(expected)
        assert "align: linear" in read_text(tmp_path, text, coordinates=axes)


def test_layers_that_move_are_interpolated_before_times(tmp_path):
    text = "t,depth,q\n0,0,0\n0,4,4\n2,1,21\n2,5,25\n"
    align = {"t": "linear", "depth": "linear"}
    assert read_text(tmp_path, text, at={"t": 1, "depth": 2}, align=align) == 12


def test_daily_observations_of_an_hourly_run_must_say_what_they_are(tmp_path):
    for axes in (DAYS, {"time": [day + " 00:00:00" for day in DAYS["time"]]}):
        assert "align: mean" in read_text(tmp_path, HOURLY, coordinates=axes)
        assert read_text(tmp_path, HOURLY, coordinates=axes, align="mean") == near([11.5, 35.5])
        assert read_text(tmp_path, HOURLY, coordinates=axes, align="exact") == [0, 24]
    assert read_text(tmp_path, HOURLY, at={"time": "2023-06-02"}, align="sum") == 852


def test_hours_that_end_at_24_make_up_their_own_day(tmp_path):
    text = "time,q\n" + "".join(f"2023-06-0{d} {h:02}:00,{d}\n" for d in "12" for h in range(1, 25))
    assert read_text(tmp_path, text, coordinates=DAYS, align="sum") == [24, 48]


def test_an_axis_may_be_a_formula_whose_rows_are_pooled(tmp_path):
    keys = {"axes": {"hour": "hour(time)"}, "align": "mean"}
    assert read_text(tmp_path, HOURLY, coordinates={"hour": [0, 1, 12]}, **keys) == [12, 13, 24]


def test_rows_of_two_sites_are_not_averaged_unasked(tmp_path):
    text = "time,site,q\n" + "".join(f"{t},{s},{n}\n" for t in HOURS for n, s in enumerate("ab"))
    assert "several values" in read_text(tmp_path, text, coordinates=DAYS, align="mean")


def test_a_period_with_rows_lost_is_missing_unless_they_were_dropped_on_purpose(tmp_path):
    holed = HOURLY.replace("2023-06-01 05:00:00,5\n", "")
    assert read_text(tmp_path, holed, coordinates=DAYS, align="sum") == [None, 852]
    daytime = {"where": "8 <= hour(time) <= 10", "align": "mean", "coordinates": DAYS}
    assert read_text(tmp_path, HOURLY, **daytime) == near([9, 33])


def test_a_date_s_row_is_the_nearest_all_that_day(tmp_path):
    axes = {"t": ["2020-01-01 23:00", "2020-01-02 09:00"]}
    text = "t,q\n2020-01-01,1\n2020-01-02,2\n"
    assert read_text(tmp_path, text, coordinates=axes, align="nearest") == [1, 2]


def test_another_output_is_not_taken_for_an_axis_in_another_case(tmp_path):
    readings = dict.fromkeys("Tq", Reading(coordinates={"t": [1, 2]}))
    values, _ = read_outputs(readings, tmp_path, {}, {"T": [2, 1], "q": [5, 6]})
    assert values["q"].tolist() == [5, 6]


def test_a_day_on_which_the_run_turns_to_nan_has_no_count(tmp_path):
    text = HOURLY.replace(",46\n", ",NaN\n").replace(",47\n", ",NaN\n")
    keys = {"where": "q >= 0", "value": "q * 0 + 1", "align": "sum"}
    assert read_text(tmp_path, text, coordinates=DAYS, **keys) == [24, None]


def test_a_flat_list_is_in_order_though_one_axis_comes_with_it(tmp_path):
    returned, axes = {"day": [1, 2], "q": [1, 2, 3, 4]}, {"k": [7, 8], "day": [1, 2]}
    assert read(tmp_path, returned, coordinates=axes) == [1, 2, 3, 4]


def test_a_gap_spoils_only_the_cells_that_need_it(tmp_path):
    text = "t,q\n0,0\n1,1\n2,NaN\n3,3\n"
    found = read_text(tmp_path, text, coordinates={"t": [0.5, 1, 1.5]}, align="linear")
    assert found == [0.5, 1, None]


def test_zones_are_converted_or_asked_for(tmp_path):
    local = {"time": ["2023-06-01 06:00:00-06:00", "2023-06-01 12:00:00-06:00"]}
    cf = {"units": "hours since 2023-06-01 00:00:00 UTC"}
    write_netcdf(tmp_path / "o.nc", time=("time", np.arange(48.0), cf), q=("time", np.arange(48.0)))
    assert read(tmp_path, file="o.nc", coordinates=local) == [12, 18]
    assert "zone: UTC" in read_text(tmp_path, HOURLY, coordinates=local)
    assert read_text(tmp_path, HOURLY, coordinates=local, zone="UTC") == [12, 18]
    found = read(tmp_path, file="o.nc", coordinates=DAYS, align="mean", zone="America/Chicago")
    assert found == near([16.5, np.nan])


@pytest.mark.parametrize("first", ["01013500", "1013500"])
def test_a_gauge_never_takes_its_neighbour_s_value(tmp_path, first):
    text = f"site,q\n{first},10\n1013520,555\n6725101,20\n"
    assert read_text(tmp_path, text, coordinates={"site": ["01013500", "06725100"]}) == [10, None]
    long = ["393109104464500", "393109104464501"]
    assert read_text(tmp_path, f"site,q\n{long[1]},2\n", coordinates={"site": long}) == [None, 2]


def test_an_exact_row_beats_a_tolerance(tmp_path):
    text = "day,q\n" + "".join(f"{day / 2},{day / 2}\n" for day in range(8000))
    assert read_text(tmp_path, text, coordinates={"day": [365, 1825]}) == [365, 1825]


@pytest.mark.parametrize("column", ["Site", "SITE", "reach"])
def test_rows_are_never_taken_in_order_when_a_column_names_them(tmp_path, column):
    text, axes = f"{column},q\nupper,30\nlower,10\n", {"site": ["lower", "upper"]}
    assert read_text(tmp_path, text, coordinates=axes) == [10, 30]
    assert "is nearly" in read_text(tmp_path, text.replace("up", "Up"), coordinates=axes)
    assert "is nearly" in read_text(tmp_path, text + "Upper,5\n", coordinates=axes)


def test_rows_that_give_only_some_axes_must_be_in_order(tmp_path):
    axes = {"k": [7, 8], "day": [1, 2]}
    assert read_text(tmp_path, "day,q\n1,1\n2,2\n1,3\n2,4\n", coordinates=axes) == [1, 2, 3, 4]
    assert "axes: {k:" in read_text(tmp_path, "day,q\n1,1\n1,3\n2,2\n2,4\n", coordinates=axes)


def test_a_plain_array_has_the_coordinates_that_are_returned_with_it(tmp_path):
    returned = {"t": [0, 4], "site": ["b", "a"], "q": [[0, 10], [4, 14]]}
    axes = {"t": [1, 2], "site": ["a", "b"]}
    assert read(tmp_path, returned, coordinates=axes, align="linear") == [11, 1, 12, 2]


def test_longitudes_wrap(tmp_path):
    text = "lon,q\n0,1\n90,2\n180,3\n270,4\n"
    assert read_text(tmp_path, text, coordinates={"lon": [-90, 90, -180]}) == [4, 2, 3]
    assert read_text(tmp_path, text, at={"lon": -45}, align="linear") == 2.5
    assert read_text(tmp_path, text, at={"lon": -10}, align="nearest") == 1
    assert read_text(tmp_path, text, where="-100 <= lon <= 10", value="sum(q)") == 5
    pacific = "lon,q\n170,1\n180,2\n-170,3\n"
    assert read_text(tmp_path, pacific, coordinates={"lon": [0, 185]}, align="linear") == [
        None,
        2.5,
    ]
    cycle = {"m": {"values": [0, 3], "period": 12}}
    assert read(tmp_path, {"m": range(1, 13), "q": range(1, 13)}, coordinates=cycle) == [12, 3]


@pytest.mark.parametrize(
    ("axes", "keys", "message"),
    [
        ({}, {"align": "mean"}, "need 'at', or"),
        ({"t": [1, 2]}, {"align": "linaer"}, "did you mean 'linear'"),
        ({"t": [1, 2]}, {"align": {"time": "linear"}}, "no axis 'time'"),
        ({"t": [1, 2], "z": [1, 2]}, {"align": "linear"}, "which axis"),
        ({"s": ["01013500", "01013520"]}, {"align": {"s": "nearest"}}, "only match exactly"),
        ({"site": [11013500, 11013520]}, {"align": {"site": "linear"}}, "only match exactly"),
        ({"t": ["2020-01-01", "2020-01-08"]}, {"align": "mean"}, "span: 7d"),
        ({"t": [1, 2]}, {"span": 2}, "go with align: mean"),
        ({"t": [1, 2]}, {"zone": "Mars"}, "not a zone"),
    ],
)
def test_a_senseless_alignment_is_refused_before_any_run(axes, keys, message):
    with pytest.raises(ValidationError, match=message):
        Reading(coordinates=axes, read=keys)

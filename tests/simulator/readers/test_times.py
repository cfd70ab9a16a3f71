"""Times in formulas, held against pandas and cftime."""

import cftime
import numpy as np
import pandas as pd
import pytest
from reader_support import read, read_text, write_netcdf

from hmwave.simulator.readers import formula
from hmwave.simulator.readers.axes import Coordinate
from hmwave.simulator.readers.times import stamps

CALENDARS = ["standard", "proleptic_gregorian", "noleap", "366_day", "360_day", "julian"]
PARTS = ["year", "month", "day", "hour", "minute", "day_of_year"]
HOURLY = "time,q\n" + "".join(f"2023-06-0{1 + n // 24} {n % 24:02}:00:00,{n}\n" for n in range(48))


def of(text, **columns):
    return formula(text).evaluate({k: np.array(v, dtype=object) for k, v in columns.items()})


def moments(seed, count=200, first="1971-01-01", years=60):
    minutes = np.random.default_rng(seed).integers(0, years * 525_960, count)
    return pd.Timestamp(first) + pd.to_timedelta(minutes, unit="min")


@pytest.mark.parametrize(
    ("form", "given"),
    [
        ("%Y-%m-%d %H:%M:%S", False),
        ("%Y-%m-%dT%H:%MZ", False),
        ("%Y/%m/%d %H:%M", False),
        ("%Y-%m-%d_%H:%M:%S", False),
        ("%Y%m%dT%H%M%S", False),
        ("%d/%m/%Y %H:%M", False),
        ("%m/%d/%Y %I:%M %p", False),
        ("%d.%m.%Y %H:%M", False),
        ("%d-%b-%Y %H:%M", False),
        ("%B %d, %Y %H:%M", False),
        ("%d/%m/%y %H:%M", True),
        ("%y%j%H%M", True),
        ("%Y%m%d%H%M", True),
        ("%d %m %Y %H.%M -0600", True),
    ],
)
@pytest.mark.parametrize("count", [200, 2500])
def test_the_parts_of_a_written_time_agree_with_pandas(form, given, count):
    times = moments(1, count)
    given = form.replace("-0600", "%z") * given
    parsed = stamps.as_times(np.array(times.strftime(form), dtype=object), given)
    for part in PARTS:
        assert formula(f"{part}(t)").evaluate({"t": parsed}).tolist() == list(getattr(times, part))


@pytest.mark.parametrize("calendar", CALENDARS)
@pytest.mark.parametrize(
    "units",
    ["days since 1850-1-1", "hours since 0001-01-01 00:00:0.0", "seconds since 1999-2-3 06:30"],
)
def test_cf_times_agree_with_cftime(calendar, units):
    step = {"d": 0.25, "h": 100, "s": 36_000}[units[0]]
    counts = np.random.default_rng(2).integers(0, 200_000, 200) * float(step)
    expected = cftime.num2date(counts, units, calendar)
    times = stamps.counted(counts, units, calendar)
    for part in PARTS:
        own = [getattr(each, part.replace("day_of_year", "dayofyr")) for each in expected]
        assert formula(f"{part}(t)").evaluate({"t": times}).tolist() == own
    later = formula("(t + 45d - first(t)) / 1h").evaluate({"t": times})
    assert later.tolist() == [
        (each - expected[0]).total_seconds() / 3600 + 1080 for each in expected
    ]
    after = formula("t >= 1999-03-31 12:00").evaluate({"t": times})
    assert after.tolist() == [each.isoformat() >= "1999-03-31T12:00:00" for each in expected]


def test_months_since_are_months_of_the_calendar():
    counts, units = np.arange(0, 40, 0.5), "months since 2000-01-01"
    expected = [str(each) for each in cftime.num2date(counts, units, "360_day")]
    assert stamps.counted(counts, units, "360_day").written().tolist() == expected
    real = stamps.counted(counts, units, "standard").written()
    assert real[::2].tolist() == list(
        pd.date_range("2000", periods=40, freq="MS").strftime("%F %T")
    )
    assert real[3] == "2000-02-15 12:00:00"


@pytest.mark.parametrize("zone", ["America/Chicago", "Australia/Lord_Howe", "+05:30"])
def test_zones_agree_with_pandas(zone):
    utc = moments(3, first="1990-01-01", years=30).tz_localize("UTC")
    local, written = utc.tz_convert(zone), utc.strftime("%FT%TZ")
    assert of(f"hour(local(t, '{zone}'))", t=written).tolist() == list(local.hour)
    assert of("a == b", a=written, b=[each.isoformat() for each in local]).all()
    assert of(f"time(a) == zoned(b, '{zone}')", a=written, b=local.strftime("%F %T")).all()


def test_shifts_agree_with_pandas():
    times = moments(4)
    for text, by in [("90m", {"minutes": 90}), ("13mo", {"months": 13}), ("2y", {"years": 2})]:
        shifted = of(f"t - {text}", t=times.strftime("%F %T")).written()
        assert shifted.tolist() == list((times - pd.DateOffset(**by)).strftime("%F %T"))


@pytest.mark.parametrize(
    ("start", "step", "freq"),
    [("2020-02-28 22:00", "1m", "min"), ("2020-02-27", "6h", "6h"), ("2017-01-01", "1mo", "MS")],
)
def test_steps_agree_with_pandas(start, step, freq):
    labels = Coordinate(**{"from": start, "to": "2020-03-01", "step": step}).places[0]
    assert list(pd.to_datetime(labels)) == list(pd.date_range(start, "2020-03-01", freq=freq))


def test_an_axis_may_have_a_calendar():
    axis = Coordinate(**{"from": "2001-02-28", "to": "2001-03-01", "calendar": "360_day"})
    assert axis.places[0].tolist() == ["2001-02-28", "2001-02-29", "2001-02-30", "2001-03-01"]


@pytest.mark.parametrize(
    ("where", "value", "expected"),
    [
        ("hour(time) == 12", "mean(q)", 24),
        ("hour(time - 6h) == 12", "mean(q)", 30),
        ("hour(local(time, '-06:00')) == 12", "mean(q)", 30),
        ('date("2023-06-01 12:00") <= date(time) <= date("2023-06-01 18:00")', "mean(q)", 15),
        ('date(time) == date("2023-06-02 12:00")', "mean(q)", 35.5),
        ("date(time) == 2023-06-01 12:00", "mean(q)", 12),
        ('time >= "2023-06-01T12:00:00"', "first(q)", 12),
        ("time == 2023-06-01 9:00", "q", 9),
        ("2023-06-01 <= time < 2023-06-02", "mean(q)", 11.5),
        ('time == "2023-06"', "mean(q)", 23.5),
        ("time > last(time) - 2h", "sum(q)", 93),
        ("q > 29", "(first(time) - 2023-06-01) / 1h", 30),
        ("q > 29", "max(time - 2023-06-01 12:00) / 30m", 70),
        ("q == 36", "time - 2023-06-01", 1.5),
        ("date(time) + 1d == 2023-06-02", "max(q)", 23),
    ],
)
def test_a_clock_counts_unless_it_is_dropped_on_purpose(tmp_path, where, value, expected):
    assert read_text(tmp_path, HOURLY, where=where, value=value) == expected


@pytest.mark.parametrize(
    ("where", "reason"),
    [
        ("time == 2023-06-01", "could mean that whole day, or its midnight"),
        ("time + 1 > 2023-06-02", "give it a unit"),
        ("q - 6h > 0", "give it a unit"),
        ("time * 2 > 0", "a time is not a number"),
        ("time > 5", "'5' is not a date"),
        ("time > 2023-06-01T12:00-06:00", "has a zone, but"),
        ("hour(local(time, 'Mars/Base')) == 1", "not a zone"),
        ("time > 2023-13-01", "not a date"),
    ],
)
def test_a_doubtful_time_is_explained(tmp_path, where, reason):
    assert reason in read_text(tmp_path, HOURLY, where=where, value="mean(q)")


@pytest.mark.parametrize("form", ["%F %T", "%FT%H:%MZ", "%FT%T-06:00"])
@pytest.mark.parametrize("last", ["", "# a note\n", "2023-12-31 24:00:00,0\n", ",0\n"])
def test_a_long_column_of_times_reads_as_a_short_one(tmp_path, form, last):
    times = pd.date_range("2023-06-01", periods=9000, freq="min").strftime(form)
    last = last.replace(" 24:00:00", form[2:].replace("%T", "24:00:00").replace("%H:%M", "24:00"))
    text = "time,q\n" + "".join(f"{time},{n}\n" for n, time in enumerate(times)) + last
    where = (
        f"isfinite(time) and (hour(time) == 3 and day(time) == 2 or startswith(time, '{times[7]}'))"
    )
    assert read_text(tmp_path, text, where=where, value="sum(q)") == sum(range(1620, 1680)) + 7


def test_a_constant_that_is_written_like_its_column_is_read_like_it(tmp_path):
    text = "t,q\n2/1/2020,1\n13/1/2020,2\n"
    assert read_text(tmp_path, text, where="t == '02/01/2020'") == 1
    assert read_text(tmp_path, text, where="t > '3/1/2020'") == 2


def test_a_time_may_be_a_let(tmp_path):
    let = {"peak": {"where": "q == 30", "value": "time"}}
    assert read_text(tmp_path, HOURLY, let=let, where="time >= peak + 16h", value="sum(q)") == 93


def test_midnight_written_as_24_ends_its_own_day(tmp_path):
    text = "t,q\n 01/31  23:00:00,1\n 01/31  24:00:00,2\n 02/29  01:00:00,4\n"
    time = "time(t, '%m/%d  %H:%M:%S')"
    assert read_text(tmp_path, text, where=f"month({time}) == 1", value="sum(q)") == 3
    assert of("time(t, '%Y%m%d%H%M') == 2024-02-01 00:00", t=["202401312400"]).all()
    assert of("t == 2024-02-01 00:00", t=["2024-01-31 24:00:00"]).all()


@pytest.mark.parametrize("first", ["05001", "99365"])
def test_year_and_day_keep_their_leading_zeros(tmp_path, first):
    text = f"d,q\n{first},1\n" + "99001,1\n" * 200 + "00060,7\n"
    assert read_text(tmp_path, text, where="date(d, '%y%j') == 2000-02-29") == 7
    assert formula("year(d, '%y%j')").evaluate({"d": np.array([60.0])}) == [2000]


def test_a_date_may_be_in_several_columns(tmp_path):
    text = "yr,mon,d,doy,clock,q\n2020,2,29,60,9:30,1\n2020,3,1,61,10:00,2\n"
    assert read_text(tmp_path, text, where="date(yr, mon, d) + clock == 2020-02-29 09:30") == 1
    assert read_text(tmp_path, text, where="date(yr, 1, doy) == 2020-03-01") == 2
    assert read_text(tmp_path, text, where="clock < '10:00' and hour(clock) == 9") == 1


@pytest.mark.parametrize(("methods", "july"), [("time: mean", 7), ("time: point", 6)])
def test_a_mean_stamped_at_its_end_belongs_to_its_period(tmp_path, methods, july):
    ends = np.cumsum([31.0, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
    cf = {"units": "days since 2000-01-01", "calendar": "noleap", "bounds": "edges"}
    write_netcdf(
        tmp_path / "o.nc",
        time=("time", ends, cf),
        edges=("time nb", np.c_[np.r_[0, ends[:-1]], ends]),
        q=("time", np.arange(1.0, 13), {"cell_methods": methods}),
    )
    assert read(tmp_path, file="o.nc", where="month(time) == 7") == july
    for labels in (["2000-07"], ["2000-07-01"]):
        assert read(tmp_path, file="o.nc", coordinates={"time": labels}) == [july]


def test_single_precision_times_fall_on_their_hours(tmp_path):
    days = np.float32(36_524 + np.arange(48) / 24)
    cf = {"units": "days since 1900-01-01"}
    write_netcdf(tmp_path / "o.nc", time=("time", days, cf), q=("time", np.arange(48.0)))
    assert read(tmp_path, file="o.nc", where="hour(time) == 5", value="sum(q)") == 34

"""NetCDF and HDF5 files."""

import fcntl

import netCDF4
import numpy as np
import pytest
from reader_support import read, write_netcdf

from hmwave.simulator.readers import Reading, read_outputs
from hmwave.simulator.readers.sources import datasets

FORMATS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4"]
DAYS = {"units": "days since 2001-01-01"}


@pytest.mark.parametrize("file", ["o.nc", "o.h5", "o.out"])
@pytest.mark.parametrize(
    "attributes",
    [
        {"scale_factor": 0.01, "add_offset": 273.15, "_FillValue": 7},
        {"scale_factor": np.float32(0.5), "missing_value": np.int16([7, 9])},
        {"valid_range": np.int16([0, 10])},
        {"_Unsigned": "true", "_FillValue": -1},
        {},
    ],
)
def test_packing_and_fill_values_agree_with_netcdf4_whatever_the_suffix(tmp_path, file, attributes):
    raw = np.int16([[7, 9, -32767], [-1, 12, 3]])
    write_netcdf(tmp_path / file, q=("a b", raw, attributes))
    with netCDF4.Dataset(tmp_path / file) as stored:
        expected = stored["q"][:].ravel().tolist()
    assert read(tmp_path, file=file, coordinates={"a": [1, 2], "b": [1, 2, 3]}) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("file", ["o.nc", "o.h5"])
def test_dimensions_line_up_by_name(tmp_path, file):
    write_netcdf(
        tmp_path / file, y=("y", [0.0, 1]), x=("x", [0.0, 1]), q=("y x", [[1.0, 2], [3, 4]])
    )
    assert read(tmp_path, file=file, where="x == 1", value="sum(q)") == 6
    assert read(tmp_path, file=file, where="row == 2 and axis2 == 1") == 3


def test_single_precision_values_meet_their_own_bounds(tmp_path):
    depth = np.float32([[0.1, 0.2], [0.3, 0.4]])
    write_netcdf(tmp_path / "o.nc", q=("a b", depth))
    assert read(tmp_path, file="o.nc", value="sum(q <= 0.3)") == 3
    assert read(tmp_path, file="o.nc", where="q == 0.3", valid=(0, 0.3)) == pytest.approx(0.3)
    assert read(tmp_path, {"q": depth}, value="sum(q <= 0.3)") == 3


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("lost", [4, 40, "most", "all"])
def test_a_file_that_is_cut_short_fails_the_whole_run(tmp_path, format, lost):
    path, long = tmp_path / "o.nc", {"note": "n" * 501}
    write_netcdf(path, format, w=("time", np.int16([1, 2, 3]), long), q=("time", [1.0, 2, 3]))
    (tmp_path / "stdout").write_text("y = 1\n")
    readings = {"y": Reading(), "q": Reading(read={"file": "o.nc", "value": "first(q)"})}
    assert read_outputs(readings, tmp_path, {}) == ({"y": 1, "q": 1}, {})
    path.write_bytes(
        path.read_bytes()[: {"most": 30, "all": 0}.get(lost) if lost in ("most", "all") else -lost]
    )
    values, reasons = read_outputs(readings, tmp_path, {})
    assert not values and "cut short" in reasons["q"]


@pytest.mark.parametrize("file", ["o.nc", "o.h5"])
def test_no_lock_is_taken(tmp_path, file):
    write_netcdf(tmp_path / file, q=("n", [5.0]))
    with open(tmp_path / file) as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert read(tmp_path, file=file) == 5


@pytest.mark.parametrize("seed", range(5))
def test_a_selection_agrees_with_numpy_and_reads_only_its_part(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    q, lat = rng.normal(size=(20, 40, 30)).astype("f4"), np.linspace(-80, 80, 40)
    write_netcdf(
        tmp_path / "o.nc",
        time=("time", np.arange(20.0), DAYS),
        lat=("lat", lat),
        q=("time lat lon", q),
    )
    monkeypatch.setattr(datasets, "MAX_VALUES", q.size // 2)
    days = sorted(rng.choice(20, 4, replace=False).tolist())
    own, where = q[days].astype(float), f"day(time) - 1 in {days}"
    weights = np.broadcast_to(np.cos(lat / 60)[:, None], own.shape)
    expected = {
        ("", "mean(q, cos(lat / 60))"): np.average(own, weights=weights),
        ("", "sum(lat > 0) + sd(q)"): 4 * 20 * 30 + own.std(ddof=1),
        (" and lat > 0 and lon != 2", "max(q)"): np.delete(own[:, 20:], 1, 2).max(),
        (" and lat > lon", "sum(q)"): own[:, lat[:, None] > np.arange(1, 31)].sum(),
    }
    for (more, value), number in expected.items():
        assert read(tmp_path, file="o.nc", where=where + more, value=value) == pytest.approx(number)
    axes = {"time": {"from": "2001-01-01", "to": "2001-01-20"}, "lat": [80]}
    assert read(tmp_path, file="o.nc", where="lon == 3", coordinates=axes) == q[:, -1, 2].tolist()
    assert "use 'where'" in read(tmp_path, file="o.nc", value="mean(q)")


def test_land_is_not_there_but_a_blow_up_is_noticed(tmp_path):
    q = np.array([[np.nan, 1, 2], [np.nan, 3, 4]])
    write_netcdf(tmp_path / "o.nc", q=("time x", q), late=("time x", q * [[1], [np.nan]]))
    assert read(tmp_path, file="o.nc", where="q > 1", value="mean(q)") == 3
    assert "is missing" in read(tmp_path, file="o.nc", where="late > 1", value="mean(late)")


def test_a_file_for_each_year_is_one_series(tmp_path):
    for year in (2001, 2002):
        cf = {"units": f"days since {year}-01-01"}
        q = np.full((365, 2), year - 2000.0)
        write_netcdf(
            tmp_path / f"h{year}.nc",
            x=("x", [0.0, 1]),
            time=("time", np.arange(365.0), cf),
            q=("time x", q),
        )
    where = "x == 1 and 2001-12-30 <= time <= 2002-01-01"
    assert read(tmp_path, file="h*.nc", where=where, value="sum(q)") == 4


def test_stations_may_be_named_in_characters(tmp_path):
    names = np.array(["01013500", "0101352 "], "S8").view("S1").reshape(2, 8)
    write_netcdf(tmp_path / "o.nc", gauge=("n chars", names), q=("n", [1.0, 2]))
    assert read(tmp_path, file="o.nc", coordinates={"site": ["0101352", "01013500"]}) == [2, 1]

"""Reading large outputs, beside pandas and xarray. Exits 1 if any takes over twice their time.

Each figure is the least CPU time of --repeats, taken in turn, with the file in the page cache and
the libraries imported. Both sides must give the same values.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import pandas as pd
import xarray as xr

from hmwave.simulator.readers import Reading, read_outputs

MOST_RATIO = 2.0
ROWS, GRID = 1_000_000, (1930, 180, 360)  # 500 MB in single precision
Case = tuple[str, dict[str, Any], Callable[[], Any]]


def tables(folder: Path) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"time": pd.date_range("2000", periods=ROWS, freq="min")})
    frame["site"] = rng.choice(["north", "south"], ROWS)
    frame[["q", "h", "T"]] = rng.lognormal(size=(ROWS, 3)).round(5)
    frame.to_csv(csv := folder / "t.csv", index=False)
    np.savetxt(dat := folder / "t.dat", frame[["q", "h", "T"]], "%12.5f", header="q h T")

    def plain() -> Any:
        own = pd.read_csv(csv)
        return own.q[own.site == "north"].mean()

    def dated() -> Any:
        return pd.read_csv(csv, parse_dates=["time"], index_col="time").q

    def summer() -> Any:
        own = dated()
        return own[own.index.month == 7].mean()

    def reading(**keys: Any) -> dict[str, Any]:
        return {"read": {"file": csv.name, **keys}}

    days = {"time": {"from": "2000-01-01", "to": "2001-10-31"}}
    yield "CSV: mean at one site", reading(where="site == 'north'", value="mean(q)"), plain
    yield "CSV: mean of one month", reading(where="month(time) == 7", value="mean(q)"), summer
    yield (
        "CSV: daily means",
        reading(align="mean") | {"coordinates": days},
        lambda: dated().resample("D").mean()[:"2001-10-31"],
    )
    yield (
        "Spaced table: maximum",
        reading(file=dat.name, value="max(q)"),
        lambda: pd.read_csv(dat, sep=r"\s+", comment="#", header=None)[0].max(),
    )


def grids(folder: Path) -> Iterator[Case]:
    rng, path = np.random.default_rng(0), folder / "g.nc"
    with netCDF4.Dataset(path, "w") as file:
        places = np.arange(GRID[0]), np.arange(-89.5, 90), np.arange(0.5, 360)
        for name, values in zip(("time", "lat", "lon"), places, strict=True):
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", name)[:] = values
        file["time"].setncatts({"units": "days since 2000-01-01", "calendar": "noleap"})
        q = file.createVariable("q", "f4", ("time", "lat", "lon"), fill_value=1e20)
        for day in range(GRID[0]):
            q[day] = rng.random(GRID[1:], np.float32)

    def theirs(reduce: Callable[[Any], Any]) -> Callable[[], Any]:
        def read() -> Any:
            with xr.open_dataset(path) as data:
                return reduce(data.q).values

        return read

    def reading(**keys: Any) -> dict[str, Any]:
        return {"read": {"file": path.name, **keys}}

    yield "NetCDF: mean of all", reading(value="mean(q)"), theirs(lambda q: q.mean(skipna=False))
    yield (
        "NetCDF: weighted mean of one month",
        reading(where="month(time) == 7", value="mean(q, cos(lat * pi() / 180))"),
        theirs(lambda q: q[q.time.dt.month == 7].weighted(np.cos(np.radians(q.lat))).mean()),
    )
    days = {"from": "2000-01-01", "to": "2004-12-31", "calendar": "noleap"}
    yield (
        "NetCDF: series at one place",
        reading(align={"lat": "nearest", "lon": "nearest"})
        | {"coordinates": {"time": days, "lat": [43.1], "lon": [-89.4]}},
        theirs(lambda q: q.sel(lat=43.1, lon=270.6, method="nearest")[:1825]),
    )


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    began = time.process_time()
    result = function()
    return time.process_time() - began, result


def ratio(folder: Path, case: Case, repeats: int) -> float:
    name, keys, theirs = case
    readings, times = {"q": Reading(**keys)}, []
    for _ in range(repeats):
        ours, (values, reasons) = timed(lambda: read_outputs(readings, folder, {}))
        other, expected = timed(theirs)
        assert not reasons, reasons
        np.testing.assert_allclose(values["q"], expected, rtol=1e-4)
        times.append((ours, other))
    ours, other = np.min(times, axis=0)
    print(f"{name:36} hmwave {ours:6.3f} s, library {other:6.3f} s, ratio {ours / other:.2f}")
    return ours / other


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        ratios = [ratio(folder, case, repeats) for kind in (tables, grids) for case in kind(folder)]
    sys.exit(int(max(ratios) > MOST_RATIO))

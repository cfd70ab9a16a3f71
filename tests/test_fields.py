"""Declaring, reading and importing series and fields."""

import json
import re
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from cli_support import rows, state

from hmwave.config.loader import load_config
from hmwave.config.schema import Config
from hmwave.errors import InputError
from hmwave.simulator.readers import Reading, read_outputs

DAYS = "coordinates: {day: [1, 2, 3]}"
GRID = {"site": ["a", "b"], "day": [0.1, 0.2, 0.3]}


@pytest.fixture
def load(tmp_path):
    def loaded(entry, more="", **files):
        for name, text in files.items():
            (tmp_path / f"{name}.csv").write_text(text)
        path = tmp_path / "study.yaml"
        path.write_text(f"parameters: {{p: [0, 1]}}\noutputs:\n  y: {{{entry}}}\n{more}")
        config = load_config(path)[0]
        again = Config.model_validate(
            json.loads(config.model_dump_json(exclude_unset=True, by_alias=True))
        )
        assert again.columns == config.columns and again.outputs == config.outputs
        return again  # as a run file gives it back

    return loaded


@pytest.mark.parametrize(
    ("axis", "labels"),
    [
        ("{from: -0.2, to: 0.1, step: 0.1}", ["-0.2", "-0.1", "0", "0.1"]),
        ("{from: 0, to: 1, count: 3}", ["0", "0.5", "1"]),
        ("{from: 2020-02-28, to: 2020-03-01}", ["2020-02-28", "2020-02-29", "2020-03-01"]),
        ("[north, NO]", ["north", "NO"]),
        ("{file: t.csv}", ["1", "2.5"]),
    ],
)
def test_cells_are_named_by_their_coordinates(load, axis, labels):
    config = load(f"coordinates: {{t: {axis}}}", t="t,v\n2.5,0\n1,0\n2.5,0\n")
    assert config.columns == [f"y[{label}]" for label in labels]


def test_observations_and_their_errors_come_from_a_table_with_gaps(load):
    entry = "coordinates: {site: [a, b], day: [1, 2]}, observed: o.csv, sd: e, discrepancy: 10%"
    targets = load(entry, o="day,site,y,e\n2,b,40,3\n1,a,30,4\n2,a,NA,\n").targets(1)
    assert targets.matched.tolist() == [True, False, False, True]
    assert targets.centre[[0, 3]].tolist() == [30, 40]
    assert targets.below[[0, 3]].tolist() == [5, 5]


def test_a_kernel_is_a_product_over_axes_and_wraps_round_a_cycle(load):
    axes = "{s: {file: s.csv, location: [u, v]}, m: {values: [1, 4, 12], period: 12}}"
    entry = f"coordinates: {axes}, observed: [[1, 1, 1], [1, 1, 1]], sd: 1"
    (field,) = load(
        f"{entry}, discrepancy: {{sd: 2, length: {{s: 10, m: 2}}}}", s="s,u,v\np,0,0\nq,3,4\n"
    ).fields
    chord = 12 / np.pi * np.sin(np.pi / 12)  # from January to December
    assert field.covariance(np.array([0, 5])) == pytest.approx(
        np.eye(2) + 4 * np.exp(-(5 / 10 + chord / 2) * (1 - np.eye(2)))
    )


@pytest.mark.parametrize(
    "matrix", ["9,3\n3,4\n", "9 3\n3 4\n", ",x,z\nx,9,3\nz,3,4\n", "x,z\n9,3\n3,4\n"]
)
def test_a_matrix_follows_the_order_of_the_observations_table(load, matrix):
    entry = f"{DAYS}, observed: o.csv, sd: {{covariance: c.csv}}"
    (field,) = load(entry, o="day,y\n3,1\n1,1\n", c=matrix).fields
    assert field.covariance(field.seen) == pytest.approx(np.array([[4, 3], [3, 9]]))


def test_correlations_from_a_file_combine_with_an_sd(load):
    entry = f"{DAYS}, observed: [10, null, 20], sd: {{sd: 10%, correlation: c.csv}}"
    (field,) = load(entry, c="1,0,0.5\n0,1,0\n0.5,0,1\n").fields
    assert field.covariance(field.seen) == pytest.approx(np.array([[1, 1], [1, 4]]))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (f"{DAYS}, observed: [1, 2], sd: 1", "`observed` has 2 values, for 3 cells"),
        (f"{DAYS}, observed: [1, 2, 3]", "`sd` is missing"),
        (f"{DAYS}, observed: [1, 0, 3], sd: 5%", "at [2] is zero"),
        (f"{DAYS}, observed: [1, 2, 3], sd: {{sd: 1, lenght: 2}}", "did you mean 'length'"),
        (f"{DAYS}, observed: [1, 2, 3], sd: {{sd: 1, length: {{days: 2}}}}", "did you mean 'day'"),
        (f"{DAYS}, observed: o.csv, sd: 1", "o.csv:3: day = 7 is not among the coordinates"),
        (f"{DAYS}, observed: [1, 2, 3], sd: {{covariance: bad.csv}}", "not positive semi-definite"),
        (f"{DAYS}, observed: [1, 2, 3], sd: {{covariance: o.csv}}", "2 x 2, but there are 3"),
        (f"{DAYS}, observed: [1, 2, 3], sd: {{covariance: no.csv}}", "cannot read the matrix"),
        (f"{DAYS}, observed: [[1], [2, 3]], sd: {{covariance: bad.csv}}", "not positive"),
        (f"{DAYS}, forcing: {{y: o.csv}}", "no 'y' for day = 2"),
        ("coordinates: {day: [1, 2, 4]}, emulator: recursive", "equal steps"),
        ("coordinates: {day: [1, 1.0]}", "1 is given twice"),
        ("coordinates: {day: {from: 0, to: 1e12}}", "may have 250,000"),
        ("coordinates: [1, 2]", "expected `key: value` pairs"),
        ("observed: [1, 2], sd: 1", "needs `coordinates`"),
    ],
)
def test_a_faulty_field_is_refused_with_its_line(load, entry, message):
    with pytest.raises(InputError, match=f"study.yaml:3: outputs.y.*{re.escape(message)}"):
        load(entry, o="day,y\n1,1\n7,1\n", bad="1,2,0\n2,1,0\n0,0,1\n")


def test_a_cell_cannot_share_its_name_with_an_output(load):
    with pytest.raises(InputError, match="also the name of a cell"):
        load(DAYS, "  y[2]: {}")


def read(folder, returned=None, **keys):
    values, reasons = read_outputs(
        {"y": Reading(**{"coordinates": GRID} | keys)}, folder, {}, returned
    )
    return reasons["y"] if reasons else np.nan_to_num(values["y"], nan=-1).tolist()


def test_a_function_returns_an_array_a_list_or_cells(tmp_path):
    grid = np.arange(6.0).reshape(2, 3)
    for returned in (grid, {"y": grid}, {"y": grid.tolist(), **GRID}, {"y": list(range(6))}):
        assert read(tmp_path, returned) == [0, 1, 2, 3, 4, 5]
    assert read(tmp_path, {"y[b][0.1]": 7.0}) == [-1, -1, -1, 7, -1, -1]
    assert read(tmp_path, {"v": grid}, read="2 * v", valid=(1, 9)) == [-1, 2, 4, 6, 8, -1]
    assert "3 x 2 values, but its coordinates (site, day) have 2 x 3" in read(tmp_path, grid.T)


def test_rows_of_a_table_find_their_cells_in_any_order(tmp_path):
    text = "day,site,y,k\n0.30000001,b,6,1\n0.1,a,1,1\n0.15,a,9,1\n0.2,a,-999,1\n0.1,a,2,2\n"
    (tmp_path / "o.csv").write_text(text)
    assert read(tmp_path, read={"file": "o.csv", "where": "k == 1"}, missing=-999) == [
        1,
        -1,
        -1,
        -1,
        -1,
        6,
    ]
    assert "y[a][0.1] has several values" in read(tmp_path, read={"file": "o.csv"})


def test_a_date_matches_its_only_row_whatever_the_clock(tmp_path):
    returned = {"day": ["2020-01-02 00:00:00", "2020-01-01 12:00:00"], "y": [5, 6]}
    assert read(tmp_path, returned, coordinates={"day": ["2020-01-01", "2020-01-02"]}) == [6, 5]


@pytest.mark.parametrize("labelled", [True, False])
def test_netcdf_dimensions_are_matched_by_name(tmp_path, labelled):
    with closing(pytest.importorskip("netCDF4").Dataset(tmp_path / "o.nc", "w")) as file:
        for name, values in (("day", GRID["day"]), ("lat", [10, -10])):
            file.createDimension(name, len(values))
            if labelled:
                file.createVariable(name, "f4", (name,))[:] = values
        file.createVariable("y", "f8", ("day", "lat"))[:] = [[1, 4], [2, 5], [3, 6]]
    axes = {"lat": [-10, 10], "day": GRID["day"]}
    expected = [4, 5, 6, 1, 2, 3] if labelled else [1, 2, 3, 4, 5, 6]
    assert read(tmp_path, read={"file": "o.nc"}, coordinates=axes) == expected


MODEL = "def simulate(a, b):\n    return {'y': [a + b * t for t in range(4)], 'z': a * b}\n"
OUTPUTS = {
    "y": {
        "coordinates": {"t": [0, 1, 2, 3]}, "observed": [0.4, 0.9, None, 1.9], "sd": 0.02,
        "discrepancy": {"sd": 0.05, "length": 2},
    },
    "z": {"observed": 0.2, "sd": 0.02},
}  # fmt: skip


def test_a_study_of_a_series_runs_through_the_command_line(hmwave, new_study):
    run = new_study(MODEL, outputs=OUTPUTS, criterion="multivariate")
    assert "4 of 4 cells, 0.5 to 2" in hmwave("check study.yaml").output
    assert "distance of 4 observations" in hmwave("run-wave", run).output
    Path("points.csv").write_text("a,b\n0.4,0.5\n0.8,0.3\n")
    good, bad = rows("predict", run, "points.csv")
    assert (good["nroy"], bad["nroy"]) == ("true", "false")
    assert float(good["y[2]_mean"]) == pytest.approx(1.4, abs=0.01)
    Path("study.yaml").write_text(Path("study.yaml").read_text().replace("0.05", "0.1"))
    before = state()["waves"][0]["nroy_fraction"]
    hmwave("update", run)
    assert state()["waves"][0]["nroy_fraction"] > before


def test_runs_are_imported_from_a_long_table_and_from_an_export(hmwave, new_study):
    run = new_study(outputs=OUTPUTS, simulator=None)
    lines = [f"{a},0.5,{t},{a + t / 2},{a / 2}" for t in (3, 0, 1) for a in (0.25, 0.75)]
    Path("long.csv").write_text("\n".join(["a,b,t,y,z", *lines]))
    hmwave("import", run, "long.csv")
    table = rows("export", run)
    assert [table[1][key] for key in ("a", "y[0]", "y[2]", "y[3]", "z")] == [
        "0.75",
        "0.75",
        "",
        "2.25",
        "0.375",
    ]
    hmwave("export", run, "-o", "wide.csv")
    hmwave("init study.yaml -o other.h5")
    hmwave("import other.h5 wide.csv")
    assert rows("export", "other.h5") == table
    Path("long.csv").write_text("\n".join(["a,b,t,y,z", *lines, "0.25,0.5,3,9,0"]))
    assert "another value of y[3]" in hmwave("import", run, "long.csv", status=2).output

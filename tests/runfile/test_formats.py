"""Run files that earlier commits wrote open whole, and go on. `formats/write.sh` made them."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from cli_support import call, rows, state

import hmwave as package
from hmwave import store
from hmwave.inference import stored
from hmwave.study import Study

HOME = Path(__file__).parent / "formats"
FORMATS = range(1, store.FORMAT + 1)
NAMES = ("scalar", "replicated", "field")
each_format = pytest.mark.parametrize("version", FORMATS)
each_study = pytest.mark.parametrize("name", NAMES)


def fetch(version, name):
    for source in (HOME / f"{version}/{name}.h5", HOME / f"{name}.yaml", HOME / "model.py"):
        shutil.copy(source, ".")
    with h5py.File(f"{name}.h5") as file:
        assert file.attrs["hmwave_format"] == version
    return f"{name}.h5"


def plain(run, *places):
    with h5py.File(run) as file:
        return [file[place][()] for place in places]


def require_whole(run, original):
    """The runs, waves and results of `original`, as plain h5py reads them there."""
    study = Study.open(Path(run))
    assert call("export", run, "--messages").stdout == original.with_suffix(".csv").read_text()
    assert state(run)["waves"] == state(str(original))["waves"] != []
    for number in range(1, len(study.summaries) + 1):
        wave = study.recorded(number)
        assert np.array_equal(wave["cloud"]["unit"], *plain(original, f"waves/{number}/cloud/unit"))
        assert len(wave["seen"]) >= wave["validation"]["0"]["error"].shape[0] > 0
    draws, band, first = plain(
        original, "inference/posterior/values", "inference/forecast_posterior/high",
        "inference/sensitivity/first",
    )  # fmt: skip
    assert np.array_equal(package.open(run).posterior()["a"], draws[:, 0])
    assert np.array_equal(stored.forecasts(study)["posterior"].high, band)
    assert np.array_equal(stored.sensitivity(study).first, first)


@each_format
@each_study
def test_a_stored_study_opens_whole_and_stays_so_when_it_is_saved(hmwave, version, name):
    run, original = fetch(version, name), HOME / f"{version}/{name}.h5"
    require_whole(run, original)
    assert Path(run).read_bytes() == original.read_bytes()
    Study.open(Path(run)).save()
    require_whole(run, original)
    places = ("runs/outputs", "runs/status", "waves/1/summary", "inference/posterior/values")
    np.testing.assert_equal(plain(run, *places), plain(original, *places))


@each_format
@each_study
def test_a_stored_study_goes_on(hmwave, version, name):
    run = fetch(version, name)
    before, waves = rows("export", run), state(run)["waves"]
    hmwave("run-wave", run, "--runs", 5)
    assert rows("export", run)[: len(before)] == before
    assert state(run)["waves"][:-1] == waves
    assert "is whole" in hmwave("verify", run, "--rerun", 2).stderr
    Path("points.csv").write_text("a,b,kind\n0.4,0.5,dry\n0.05,0.05,dry\n")
    assert [row["nroy"] for row in rows("predict", run, "points.csv")] == ["true", "false"]


@each_format
def test_an_output_that_was_removed_long_ago_comes_back_without_its_folders(hmwave, version):
    run, config = fetch(version, "scalar"), Path("scalar.yaml")
    config.write_text(config.read_text().replace("outputs:", "outputs:\n  w: {}"))
    hmwave("update", run)
    first = [row for row in rows("export", run) if (row["wave"], row["status"]) == ("1", "ok")]
    assert first and all(float(r["w"]) == float(r["a"]) - float(r["b"]) for r in first)
    assert "follow from" in hmwave("verify", run).stderr


def test_verify_says_what_it_cannot_repeat_of_format_1(hmwave):
    said = hmwave("verify", fetch(1, "field")).stderr
    assert "another version of the method" in said and "of the stored sample" in said
    assert json.loads(plain("field.h5", "state/status")[0])["version"] == "0.1.0"

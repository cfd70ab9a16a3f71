"""Fits are only a cache: without them, a run file gives the same answers."""

import json
import shutil
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pytest
from cli_support import MODEL, STUDY, call, rows, state

import hmwave as package
from hmwave import store
from hmwave.study import cache

RUN, REFIT = "study.h5", "fitting again from its runs"
ANSWERING = [
    f"sample {RUN} -n 20",
    f"sample {RUN} -n 20 --wave 1",
    f"predict {RUN} points.csv",
    f"calibrate {RUN} -n 20",
    f"forecast {RUN} --under nroy",
    f"sensitivity {RUN}",
]
PLAIN = [f"status {RUN}", f"export {RUN}", f"export {RUN} --matching"]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """Its folder, and what each command prints there."""
    with chdir(folder := tmp_path_factory.mktemp("sound")):
        Path("model.py").write_text(MODEL)
        Path("study.yaml").write_text(json.dumps(STUDY | {"waves": {"runs": 10}}))
        Path("points.csv").write_text("a,b\n0.4,0.5\n0.9,0.9\n")
        call("init study.yaml")
        call(f"run-wave {RUN} --waves 2")
        results = {command: call(command) for command in (*ANSWERING, *PLAIN)}
    assert not any(REFIT in result.stderr for result in results.values())
    return folder, {command: result.stdout for command, result in results.items()}


@pytest.fixture(autouse=True)
def copy(hmwave, sound):
    shutil.copytree(sound[0], ".", dirs_exist_ok=True)


def missing(monkeypatch):
    with h5py.File(RUN, "r+") as file:
        del file["cache"]


def of_another_version(monkeypatch):
    for module in ("study.cache", "study.study", "wave.verifying"):
        monkeypatch.setattr(f"hmwave.{module}.METHOD", cache.METHOD + 1)


def of_unknown_classes(monkeypatch):
    fit = {"method": cache.METHOD, "parts": {"kind": "os.system"}}
    store.commit(Path(RUN), {"cache/1": fit, "cache/2": fit})


def altered(monkeypatch):
    with h5py.File(RUN, "r+") as file:
        file["cache/2/parts"].attrs["extra"] = 1


@pytest.mark.parametrize("spoil", [missing, of_another_version])
def test_every_reading_command_answers_alike_from_a_read_only_file(sound, monkeypatch, spoil):
    spoil(monkeypatch)
    Path(RUN).chmod(0o444)
    before = Path(RUN).read_bytes()
    for command, expected in sound[1].items():
        result = call(command)
        assert result.stdout == expected
        assert ("100.0% of the stored sample" in result.stderr) == (command in ANSWERING)
    said = call("verify", RUN).stderr
    assert ("another version" if spoil is of_another_version else "follow from") in said
    call("verify", RUN, "--against", sound[0] / RUN, "--region-tolerance", 0)
    with pytest.warns(UserWarning) as warned:
        assert len(package.open(RUN).sample(5)["a"]) == 5
    assert REFIT in str(warned[0].message)
    assert Path(RUN).read_bytes() == before


def test_the_report_needs_no_cache(monkeypatch):
    missing(monkeypatch)
    call("report", RUN)
    assert "<svg" in Path("study.html").read_text()


@pytest.mark.parametrize("spoil", [missing, of_another_version, of_unknown_classes, altered])
def test_update_stores_the_fits_again_and_keeps_the_results(sound, monkeypatch, spoil):
    waves, draws = state()["waves"], package.open(RUN).posterior()["a"]
    spoil(monkeypatch)
    assert REFIT in call(ANSWERING[0]).stderr
    call("update", RUN)
    result = call(ANSWERING[0])
    assert REFIT not in result.stderr and result.stdout == sound[1][ANSWERING[0]]
    assert state()["waves"] == waves
    assert np.array_equal(package.open(RUN).posterior()["a"], draws)
    assert "follow from" in call("verify", RUN).stderr


@pytest.mark.parametrize("spoil", [missing, of_another_version])
def test_a_study_goes_on_as_if_it_had_its_cache(monkeypatch, spoil):
    shutil.copy(RUN, "other.h5")
    call("run-wave other.h5")
    spoil(monkeypatch)
    Path("more.csv").write_text("a,b,y,z\n0.5,0.5,0.75,0.75\n")
    for command in ("retry", "cancel", "run-wave"):
        call(command, RUN)
    assert (rows("export", RUN), state()) == (rows("export other.h5"), state("other.h5"))
    assert REFIT not in call("sample", RUN, "-n", 5, "--wave", 2).stderr
    call("import", RUN, "more.csv")
    call("update", RUN, "--back-to", 1)


def test_a_file_can_name_only_the_frozen_classes_of_hmwave():
    @dataclass(frozen=True)
    class Foreign:
        pass

    with pytest.raises(KeyError):
        cache.packed({"fit": Foreign()})
    assert "hmwave.study.study.Study" not in cache._classes()

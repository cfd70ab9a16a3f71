"""`verify`: a run file is whole, follows from its runs, and agrees with another."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import h5py
import numpy as np
import pytest
from cli_support import MODEL, STUDY, call

from hmwave.study import Study


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("finished")):
        Path("model.py").write_text(MODEL)
        Path("study.yaml").write_text(json.dumps(STUDY))
        call("init study.yaml")
        call("run-wave study.h5 --waves 2")
    return folder


@pytest.fixture(autouse=True)
def two_copies(hmwave, finished):
    shutil.copytree(finished, ".", dirs_exist_ok=True)
    shutil.copy("study.h5", "other.h5")


def scale(dataset, where, factor):
    with h5py.File("other.h5", "r+") as file:
        file[dataset][where] *= factor


def differences(*options):
    return call("verify", "study.h5", "--against", "other.h5", *options, status=1).stderr


def test_a_sound_study_passes_exactly_and_is_left_as_it_was():
    before = sorted(Path().rglob("*")), Path("study.h5").read_bytes()
    said = call("verify study.h5 --rerun 4 --tolerance 0 --region-tolerance 0").stderr
    assert "2 waves" in said and "4 reruns" in said
    assert (sorted(Path().rglob("*")), Path("study.h5").read_bytes()) == before


def test_waves_that_do_not_follow_from_the_runs_fail():
    study = Study.open(Path("other.h5"))
    rows = np.arange(15, 30)
    study.runs = study.runs.changed(rows, outputs=1.2 * study.runs.outputs[rows])
    study.save()  # so that its seals are sound
    assert "wave 2" in call("verify other.h5", status=1).stderr


def test_a_run_that_was_altered_is_named_and_never_sealed_as_sound():
    scale("runs/outputs", (20, 1), 1 + 1e-15)
    assert "run 21, of wave 2, is not as" in call("verify other.h5", status=1).stderr
    assert "Warning" in call("export other.h5").stderr
    for command in ("run-wave", "update", "retry"):
        assert "altered" in call(command, "other.h5", status=1).stderr
    assert "Not stored" in call("sensitivity other.h5").stderr


def test_an_edit_to_any_part_of_the_record_or_its_view_fails():
    call("calibrate study.h5 -n 5")
    with h5py.File("study.h5") as file:
        places = []
        file.visititems(lambda name, node: places.append(name) if hasattr(node, "shape") else None)
        places = [p for p in places if not p.startswith("cache") and file[p].size]
    assert len(places) > 50
    for place in places:
        shutil.copy("study.h5", "other.h5")
        with h5py.File("other.h5", "r+") as file:
            values = np.array(file[place][()], dtype=file[place].dtype)
            first = values.flat[0]
            values.flat[0] = first + b" " if isinstance(first, bytes) else first != 1
            file[place][()] = values
        assert call("verify other.h5", status=None).exit_code == (place != "seals"), place


@pytest.mark.parametrize("place", ["seals", "waves/2", "record/waves/1/seen", "record/runs/seed"])
def test_a_part_that_was_removed_fails(place):
    with h5py.File("other.h5", "r+") as file:
        del file[place]
    call("verify other.h5", status=1)
    call("export other.h5", status=None)


def test_a_damaged_file_fails_and_a_missing_one_is_a_wrong_call():
    data = bytearray(Path("study.h5").read_bytes())
    Path("other.h5").write_bytes(data[: len(data) // 2])
    assert "not whole" in call("verify other.h5", status=1).stderr
    with h5py.File("study.h5") as file:
        data[file["waves/2/cloud/unit"].id.get_chunk_info(0).byte_offset + 9] ^= 1
    Path("other.h5").write_bytes(data)
    assert "not whole" in call("verify other.h5", status=1).stderr
    call("verify absent.h5", status=2)


def test_the_earliest_difference_beyond_the_tolerance_is_named():
    scale("runs/outputs", (1, 0), 1 + 1e-9)
    call("verify study.h5 --against other.h5")
    scale("runs/outputs", (6, 1), 1.001)
    scale("runs/parameters", (20, 0), 1.001)
    assert "run 7: z is" in differences() and "1e-06" in differences()
    assert "run 2: y is" in differences("--tolerance", 0)
    call("verify study.h5 --against other.h5 --tolerance 0.01")


def test_a_region_that_differs_is_named_before_the_runs_that_it_led_to():
    Path("other.yaml").write_text(json.dumps(STUDY | {"thresholds": {"implausibility": 6}}))
    call("update other.h5 other.yaml")
    scale("runs/parameters", (20, 0), 1.1)
    assert "wave 1: " in differences()


def test_a_study_that_has_gone_further_differs():
    call("run-wave other.h5 --stop-after design --runs 3")
    assert "30 runs here, but 33" in differences()


@pytest.mark.parametrize(
    ("model", "status", "words"),
    [
        (MODEL + "# tidied\n", 0, "3 reruns"),
        (MODEL.replace("1 + b", "1.01 + b"), 1, "run 1: z is"),
        ("def simulate(a, b): return 1 / 0", 1, "ZeroDivisionError"),
    ],
)
def test_a_rerun_tells_whether_an_edited_simulator_is_still_the_same(model, status, words):
    Path("model.py").write_text(model)
    assert words in call("verify study.h5 --against other.h5 --rerun 3", status=status).stderr


def test_a_cluster_study_can_be_rerun_where_there_is_no_slurm(monkeypatch):
    Path("study.yaml").write_text(json.dumps(STUDY | {"execution": {"scheduler": "slurm"}}))
    monkeypatch.setenv("PATH", "")
    assert "2 reruns" in call("verify study.h5 --against other.h5 --rerun 2").stderr

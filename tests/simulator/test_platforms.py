"""Disks and systems that lack what Linux usually has."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import netCDF4
import pytest
from cli_support import PROGRAM, rows
from simulator_support import write_study

NO_FLOCK = "#include <errno.h>\nint flock(int file, int how) { errno = 524; return -1; }"


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and cc")
def test_a_study_runs_on_a_disk_whose_flock_fails_as_on_cray_dvs(hmwave):
    Path("flock.c").write_text(NO_FLOCK)
    subprocess.run(["cc", "-shared", "-fPIC", "-o", "flock.so", "flock.c"], check=True)
    with netCDF4.Dataset("out.nc", "w") as data, h5py.File("out.h5", "w") as file:
        data.createVariable("u", "f8")[...] = file["v"] = 3.0
    outputs = {"y": {"observed": 0.5, "sd": 0.05}}
    outputs |= {"u": {"read": {"file": "out.nc"}}, "v": {"read": {"file": "out.h5"}}}
    write_study("cp ../../out.* .; echo y = $1", outputs=outputs)
    mocked = {k: v for k, v in os.environ.items() if "HDF5" not in k}
    mocked["LD_PRELOAD"] = os.path.abspath("flock.so")
    opening = [sys.executable, "-c", "import h5py; h5py.File('out.h5')"]
    assert b"errno = 524" in subprocess.run(opening, env=mocked, capture_output=True).stderr
    for command in ("init study.yaml", "run-wave study.h5 --stop-after simulate"):
        subprocess.run([*PROGRAM, *command.split()], env=mocked, check=True)
    assert {(float(run["u"]), float(run["v"])) for run in rows("export study.h5")} == {(3, 3)}


def test_windows_gets_one_line_about_wsl():
    code = """import click, runpy, signal, sys
sys.platform = 'win32'; del signal.SIGHUP; sys.modules['fcntl'] = None
runpy.run_module('hmwave')"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1 and "WSL" in done.stderr

"""Kills, full disks and rival commands: nothing is lost, and the result is an unbroken run's."""

import errno
import fcntl
import json
import multiprocessing
import os
import random
import resource
import signal
import sys
import time
from contextlib import chdir
from pathlib import Path

import pytest
from cli_support import STUDY, call, rows, state
from simulator_support import lines, until

from hmwave import store
from hmwave.cli import main
from hmwave.errors import TryLater
from hmwave.study import Study

# It notes each call, and from the sixth on it waits for as long as the file `gate` exists.
SCRIPT = """
echo $$ >> "$3/calls"
while [ -e "$3/gate" ] && [ $(wc -l < "$3/calls") -gt 5 ]; do sleep 0.05; done
awk "BEGIN { a = $1; b = $2; print \\"y =\\", a + b * b; print \\"z =\\", a * (1 + b) }"
"""
COMMAND = "run-wave study.h5 --waves 2"
RUNS = 20

forks = multiprocessing.get_context("forkserver")  # real processes, for the cost of one start
forks.set_forkserver_preload(["hmwave.cli", "hmwave.wave.loop", "filelock", "pytest"])


def begin():
    simulator = {"command": "sh model.sh {{a}} {{b}} {{config_dir}}"}
    Path("model.sh").write_text(SCRIPT)
    Path("study.yaml").write_text(
        json.dumps(STUDY | {"simulator": simulator, "waves": {"runs": RUNS // 2}})
    )
    call("init study.yaml")


def outcome():
    return rows("export study.h5"), state(), rows("sample study.h5 -n 20")


def child(most_bytes, lock_error):
    os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores it
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    if most_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    if lock_error:
        fcntl.flock = failing(lock_error)
    sys.argv = ["hmwave", *COMMAND.split()]
    main()


def start(most_bytes=None, lock_error=None):
    process = forks.Process(target=child, args=(most_bytes, lock_error))
    process.start()
    return process


def ended(process):
    process.join(120)
    return process.exitcode


def held_at_the_sixth_run(**faults):
    Path("gate").touch()
    process = start(**faults)
    until(lambda: len(lines(Path("calls"))) == 6)
    return process


def failing(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("unbroken")):
        begin()
        call(COMMAND)
        return outcome()


@pytest.fixture(autouse=True)
def study(hmwave, tmp_path):
    begin()
    yield
    (tmp_path / "gate").unlink(missing_ok=True)


class Crash(BaseException):
    pass


@pytest.mark.parametrize("saved", [False, True])
def test_a_crash_at_each_commit_changes_nothing(unbroken, monkeypatch, saved):
    real, commits = store.replace_file, []

    def crash(path, content):
        """Either after every commit, or before the first try at each."""
        commits.append(path)
        if saved or len(commits) % 2 == 0:
            real(path, content)
        if saved or len(commits) % 2 == 1:
            raise Crash

    monkeypatch.setattr(store, "replace_file", crash)
    crashes = 0
    while len(state()["waves"]) < 2:
        try:
            call(COMMAND)
        except Crash:
            crashes += 1
    assert crashes == 6  # designed, simulated and judged, twice
    assert outcome() == unbroken
    assert len(lines(Path("calls"))) == RUNS


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_signals_at_random_moments_change_nothing(unbroken, stop):
    rng, stops, patience = random.Random(1), 0, 0.05
    while len(state()["waves"]) < 2:
        Path("log").write_text("")
        process = start()
        until(Path("log").read_text)
        time.sleep(rng.uniform(0, patience))
        if process.is_alive():
            os.kill(process.pid, stop)
        stops += ended(process) != 0
        assert "Traceback" not in Path("log").read_text()
        patience *= 1.4
    assert stops >= 2
    assert outcome() == unbroken
    assert len(lines(Path("calls"))) <= RUNS + stops  # only the run under way is made again


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_stop_saves_the_finished_runs_and_says_so(stop):
    process = held_at_the_sixth_run()
    os.kill(process.pid, stop)
    assert ended(process) == 130
    assert "the same command resumes" in Path("log").read_text()
    assert (state()["runs"], state()["failed"], state()["pending"]) == (5, 0, 5)


def test_a_disk_that_fills_at_any_size_gives_a_message_and_loses_nothing(unbroken):
    size, failures = 600, 0
    while status := ended(start(most_bytes=size)):
        assert status == 1
        assert "File too large" in Path("log").read_text()
        assert "Traceback" not in Path("log").read_text()
        assert state()["failed"] == 0
        size, failures = size * 5, failures + 1
    assert failures >= 3
    assert outcome() == unbroken
    assert len(lines(Path("calls"))) == RUNS
    assert not list(Path().glob(".*"))


def test_a_disk_that_reports_late_that_it_is_full_keeps_the_old_file(monkeypatch):
    before = Path("study.h5").read_bytes()
    monkeypatch.setattr(os, "fsync", failing(errno.ENOSPC))
    assert "No space left on device. Nothing is lost" in call(COMMAND, status=1).stderr
    assert Path("study.h5").read_bytes() == before


@pytest.mark.parametrize("lock_error", [None, errno.ENOSYS, errno.ENOLCK, 524])
def test_a_second_writer_is_told_to_wait_until_the_first_is_dead(unbroken, monkeypatch, lock_error):
    if lock_error:
        monkeypatch.setattr(fcntl, "flock", failing(lock_error))
    process = held_at_the_sixth_run(lock_error=lock_error)
    for command in (COMMAND, "import study.h5 runs.csv", "retry study.h5"):
        assert "another hmwave is working" in call(command, status=75).stderr
    assert "Wave 1: simulating" in call("status study.h5").stdout
    assert len(rows("export study.h5")) == RUNS // 2
    process.kill()
    ended(process)
    Path("gate").unlink()
    assert state()["progress"] is None
    call(COMMAND)
    assert outcome() == unbroken
    assert len(lines(Path("calls"))) == RUNS + 1


def test_a_reader_keeps_its_waves_while_the_study_moves_on_but_notices_another_file():
    call("run-wave study.h5")
    reader = Study.open(Path("study.h5"), tell=print)
    call("update study.h5 --back-to 0")
    assert reader.wave(1).cloud.volume == reader.summaries[0]["nroy_fraction"]
    Path("study.h5").unlink()
    begin()
    with pytest.raises(TryLater):
        reader.recorded(1)

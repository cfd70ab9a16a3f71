"""Nothing that a simulator started outlives hmwave, or a worker that has died."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from cli_support import PROGRAM, call, state
from simulator_support import advance, is_running, lines, requests, simulation, until, write_study

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")

HIDING = """(setsid sleep 999 & echo $! >> ../../pids)
(trap '' TERM; exec sleep 999) & echo $! $$ >> ../../pids
wait"""


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_simulators_and_their_children_end_with_hmwave(hmwave, number):
    write_study(HIDING)
    call("init study.yaml")
    with subprocess.Popen([*PROGRAM, "run-wave", "study.h5"], start_new_session=True) as process:
        until(lambda: len(lines(Path("pids"))) == 3)
        os.killpg(process.pid, number)
    assert until(lambda: not any(map(is_running, lines(Path("pids")))), 30)
    assert (state()["failed"], state()["pending"]) == (0, 10)


@pytest.mark.parametrize("fork", ["os.fork()", "ctypes.PyDLL(None).fork()"])
def test_a_worker_that_dies_takes_its_pool_along(tmp_path, fork):
    text = f"""import ctypes, os, time
def f(a):
    if not (pid := {fork}):
        time.sleep(999)
    print(pid, file=open('../../pids', 'a'), flush=True)
    return a if a > 1 else os.kill(os.getpid(), 9)"""
    results = advance(simulation(tmp_path, {"m.py": text}, function="m.py:f"), requests(2), jobs=1)
    assert [result.failed for result in results] == [True, False]
    assert until(lambda: not any(map(is_running, lines(tmp_path / "pids"))), 30)


def test_time_spent_suspended_does_not_count_towards_the_timeout(hmwave):
    script = """[ $2 = 1 ] && kill -STOP $PPID && echo $$ > ../../stopped && sleep 3.5 &&
        kill -CONT $PPID && sleep 0.3; echo y = $1"""
    write_study(script, keys={"timeout": 3}, waves={"runs": 2})
    call("init study.yaml")
    subprocess.run([*PROGRAM, "run-wave", "study.h5", "--stop-after", "simulate"], check=True)
    assert lines(Path("stopped")) and (state()["runs"], state()["failed"]) == (2, 0)

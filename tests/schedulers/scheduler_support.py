"""Studies on a real scheduler, driven as cron drives them."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from cli_support import call, state
from simulator_support import write_study

HMWAVE = str(Path(sys.executable).with_name("hmwave"))
ANSWER = "echo $2 >> ../../started; echo y = $1"

# They start daemons as root, and must never meet a shared cluster.
needs_isolation = pytest.mark.skipif(
    "HMWAVE_TEST_SCHEDULERS" not in os.environ, reason="real schedulers are tested by .ci/run"
)


def output(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout


def begin(script=ANSWER, files=None, keys=None, **execution):
    write_study(script, files, keys, execution={"grace": 0.1} | execution)
    call("init study.yaml")


def tick(waves=1, environment=None):
    command = [HMWAVE, "run-wave", "study.h5", "--waves", str(waves), "--no-wait"]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=100)


def tick_until_it_ends(is_busy, waves=1, environment=None):
    """The first tick that does not say to try later. A tick is dear, so it waits for a lull."""
    end = time.monotonic() + 400
    while (done := tick(waves, environment)).returncode == 75:
        time.sleep(0.5)
        while is_busy() and time.monotonic() < end:
            time.sleep(0.5)
        assert time.monotonic() < end, done.stderr
    return done


def require_the_local_study(done, waves=1):
    assert done.returncode == 0, done.stderr
    write_study(ANSWER, folder=Path("local"))
    call("init local/study.yaml")
    call(f"run-wave local/study.h5 --waves {waves}")
    call("verify study.h5 --against local/study.h5")
    assert (state()["runs"], state()["failed"]) == (10 * waves, 0), json.dumps(state())


def logs():
    return "".join(log.read_text() for log in Path("study.runs/jobs").glob("*/*.log"))

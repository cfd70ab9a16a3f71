"""Against the real Grid Engine of .ci/sge-up.sh, which allows 2 jobs of 4 tasks at a time."""

from pathlib import Path

import pytest
from cli_support import call, state
from scheduler_support import (
    ANSWER,
    begin,
    needs_isolation,
    output,
    require_the_local_study,
    tick,
    tick_until_it_ends,
)
from simulator_support import is_running, lines, until

pytestmark = [needs_isolation, pytest.mark.xdist_group("the one cluster")]


def tasks():
    return output("qstat").splitlines()[2:]


@pytest.fixture(autouse=True)
def empty_queue(hmwave):
    yield
    if tasks():
        call("cancel study.h5")
    until(lambda: not tasks())


def test_a_study_within_the_sites_limits_equals_the_local_one(monkeypatch):
    monkeypatch.setenv("INHERITED", "yes")
    setup = ["test $INHERITED = yes", "test $(ulimit -t) = 600"]
    begin(scheduler="sge", resources={"h_cpu": "00:10:00", "queue": "all.q"}, setup=setup)
    assert "No room in the queue" in tick(2).stderr
    require_the_local_study(tick_until_it_ends(tasks, 2), 2)
    assert sorted(map(int, lines(Path("started")))) == list(range(1, 21))


HANG = """[ -e ../../hang ] && {
    (setsid sleep 999 & echo $! >> ../../pids); sleep 999 & echo $! $$ $PPID >> ../../pids; wait
}"""


def test_a_cancel_leaves_no_process_and_the_study_goes_on():
    Path("hang").touch()
    begin(f"{HANG}\n{ANSWER}", scheduler="sge", runs_per_task=3, jobs=2)
    assert tick().returncode == 75
    until(lambda: len(lines(Path("pids"))) == 8)
    assert "Stopped 4 tasks; 10 runs stay pending" in call("cancel study.h5").stderr
    until(lambda: not (tasks() or any(map(is_running, lines(Path("pids"))))))
    assert len(lines(Path("pids"))) == 8 and state()["failed"] == 0
    Path("hang").unlink()
    require_the_local_study(tick_until_it_ends(tasks))


def test_status_names_a_job_in_the_error_state():
    begin(scheduler="sge", runs_per_task=10, files={".sge_request": "-wd /no/such/folder\n"})
    until(lambda: "Eqw" in tick().stderr)
    assert "/no/such/folder" in call("status study.h5").stdout

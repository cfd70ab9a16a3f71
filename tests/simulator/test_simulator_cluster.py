"""The handling of a scheduler, tested on a folder of scripts that stands for a queue."""

import signal
import subprocess
import time

import pytest
from simulator_support import (
    COMMANDS,
    FAKE_SCHEDULER,
    advance,
    lines,
    queued_jobs,
    requests,
    run_job,
    simulation,
    ys,
)

from hmwave.errors import HmwaveError, TryLater
from hmwave.simulator.cluster import custom
from hmwave.simulator.trials import TRIALS

FILES = {"m.sh": "echo $1 >> ../../started; echo y = $1", **FAKE_SCHEDULER}


class Site:
    def __init__(self, folder, command="sh m.sh {{a}}", **execution):
        self.folder, self.command = folder, command
        self.execution = {"scheduler": "custom", "commands": COMMANDS, "grace": 1e-9, **execution}
        simulation(folder, FILES, command=command)
        (folder / "queue").mkdir(exist_ok=True)

    @property
    def sim(self):
        """Always a new one, as under cron."""
        return simulation(self.folder, execution=self.execution, command=self.command)

    def tick(self, asked, **options):
        return advance(self.sim, asked, jobs=None, wait=False, **options)

    def settle(self, asked):
        """One tick to see that a task has gone, and one for the grace period to end."""
        self.tick(asked)
        return self.tick(asked)

    def queued(self):
        return queued_jobs(self.folder)

    def run(self, jobs=None):
        for job in self.queued() if jobs is None else jobs:
            run_job(self.folder, job)

    def lose(self):
        for job in self.queued():
            job.unlink()


def test_ticks_submit_each_run_once_and_leave_nothing_behind(tmp_path):
    site, asked = Site(tmp_path, runs_per_task=2), requests(5)
    assert site.settle(asked) == [] and len(site.queued()) == 3
    site.run(site.queued()[:1])
    assert ys(site.settle(asked)) == [1, 2] and len(site.queued()) == 2
    site.sim.forget(asked[:2])
    site.run()
    assert ys(site.settle(asked[2:])) == [3, 4, 5] and not site.queued()
    assert lines(tmp_path / "started") == list("12345")
    site.tick(requests(1, attempt=2))
    assert len(list((tmp_path / "study.runs/jobs").iterdir())) == 2  # the ledger and the new job


def test_a_job_script_runs_its_set_up_lines_and_keeps_odd_paths_as_text(tmp_path):
    folder = tmp_path / "it's $(touch x) 50%a"
    site = Site(folder, "sh -c 'echo y = $V'", setup=["export V=4 # loaded", "test -e m.sh"])
    site.tick(requests(1))
    subprocess.run(["bash", site.queued()[0]], cwd=tmp_path, check=True)
    assert ys(site.tick(requests(1))) == [4] and not list(tmp_path.rglob("x"))


def test_a_task_that_keeps_failing_in_set_up_stops_hmwave_and_fails_no_run(tmp_path):
    site, asked = Site(tmp_path, resubmit=2, setup="echo no module >&2; test -e ok"), requests(1)
    for _ in range(3):
        assert site.settle(asked) == []
        (job,) = site.queued()
        assert subprocess.run(["bash", job]).returncode == 1
        site.lose()
    with pytest.raises(HmwaveError, match=r"(?s)3 times: it never started.*no module.*test -e ok"):
        site.settle(asked)
    assert not site.queued() and site.sim.collect(asked) == []
    (tmp_path / "ok").touch()
    site.tick(asked)
    subprocess.run(["bash", site.queued()[0]], check=True)
    assert ys(site.tick(asked)) == [1]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_task_that_dies_keeps_its_finished_runs_and_blames_only_one(tmp_path, number):
    site, asked = Site(tmp_path, runs_per_task=3, resubmit=0), requests(3)
    (tmp_path / "m.sh").write_text(
        f"echo $1 >> ../../started; [ $1 = 2 ] && kill -{int(number)} $PPID && sleep 1; echo y = $1"
    )
    site.tick(asked)
    for _ in range(2):  # the first time, it may only have been given too many runs
        assert subprocess.run(["bash", site.queued()[0]]).returncode == -number
        site.lose()
        site.settle(asked)
    site.run()
    with pytest.raises(HmwaveError, match="run 2 was lost 1 time: it was cancelled"):
        site.tick(asked)
    assert ys(site.sim.collect(asked)) == [1, 3] and lines(tmp_path / "started") == list("1223")


@pytest.mark.parametrize(
    "fate",
    [
        "exit 143",
        "kill -KILL $$",
        "echo srun: error: Unable to create step for job 7: already completing >&2; exit 1",
    ],
)
def test_a_run_that_the_cluster_cuts_short_is_submitted_again(tmp_path, fate):
    site, asked = Site(tmp_path, runs_per_task=3), requests(3)
    (tmp_path / "m.sh").write_text(f"[ $1 = 2 ] && mkdir ../once && {{ {fate}; }}; echo y = $1")
    site.tick(asked)
    with pytest.raises(HmwaveError, match="run 2 was cut short"):
        site.run()
    site.lose()
    assert ys(site.settle(asked)) == [1]
    site.run()
    assert ys(site.tick(asked)) == [1, 2, 3]


def test_a_slow_shared_disk_gets_its_grace(tmp_path):
    site, asked = Site(tmp_path, grace=60), requests(1)
    site.tick(asked)
    jobs = site.queued()
    site.lose()
    assert site.settle(asked) == [] and not site.queued()
    site.run(jobs)
    assert ys(site.tick(asked)) == [1]


def test_a_queue_that_cannot_be_read_is_not_taken_for_empty(tmp_path):
    site, asked = Site(tmp_path, resubmit=0), requests(2)
    site.tick(asked)
    jobs = site.queued()
    (tmp_path / "down").touch()
    for _ in range(3):
        with pytest.raises(TryLater, match="unknown"):
            site.tick(asked)
    (tmp_path / "down").unlink()
    assert site.settle(asked) == [] and site.queued() == jobs


@pytest.mark.parametrize("got_in", [0, 1, 2])
def test_a_stop_during_submission_neither_doubles_nor_loses_a_job(tmp_path, monkeypatch, got_in):
    site, asked, real = Site(tmp_path, resubmit=0), requests(2), custom.ask

    def ask(*arguments):
        if got_in:
            real(*arguments)
        if len(site.queued()) == got_in:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(custom, "ask", ask)
        site.tick(asked)
    site.settle(asked)
    assert len(site.queued()) == 2
    site.run()
    assert ys(site.tick(asked)) == [1, 2] and len(lines(tmp_path / "started")) == 2


def test_a_job_that_got_in_despite_an_error_does_nothing_and_is_cancelled(tmp_path):
    site, asked = Site(tmp_path), requests(1)
    (tmp_path / "refuse").touch()
    with pytest.raises(HmwaveError, match="submit failed with exit status 1"):
        site.tick(asked)
    (stray,) = site.queued()
    site.run([stray])
    assert not lines(tmp_path / "started")
    stray.touch()
    (tmp_path / "refuse").unlink()
    site.tick(asked)
    assert len(site.queued()) == 1 and stray not in site.queued()


def test_stragglers_are_stopped_at_the_deadline(tmp_path, monkeypatch):
    site, asked = Site(tmp_path, deadline="1h"), requests(2)
    site.tick(asked)
    site.run(site.queued()[:1])
    assert ys(site.tick(asked)) == [1]
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    good, late = site.tick(asked)
    assert not good.failed and late.abandoned and "deadline" in late.message and not site.queued()


def test_cancelled_runs_stay_pending_and_spend_no_resubmission(tmp_path):
    site, asked = Site(tmp_path, resubmit=0, grace=60), requests(3)
    assert site.sim.cancel() == 0
    site.tick(asked)
    assert site.sim.cancel() == 3 and not site.queued()
    assert site.tick(asked) == [] and len(site.queued()) == 3


def test_jobs_limits_the_tasks_in_the_queue(tmp_path):
    site, asked = Site(tmp_path, jobs=2), requests(3)
    site.settle(asked)
    assert len(site.queued()) == 2
    site.run(site.queued()[:1])
    site.tick(asked)
    assert len(site.queued()) == 2


def test_a_waiting_call_returns_when_the_last_run_is_in(tmp_path):
    site = Site(tmp_path, jobs=2)
    results = advance(site.sim, requests(3), None, progress=lambda *_: site.run())
    assert ys(results) == [1, 2, 3]


def test_cron_gives_up_on_a_broken_simulator_until_its_runs_are_retried(tmp_path):
    site, asked = Site(tmp_path, "false", runs_per_task=TRIALS // 2), requests(3 * TRIALS)

    def goes_on(pending):
        return site.sim.advance(pending, jobs=None, wait=False, progress=max, patient=False)

    for stored in (0, TRIALS // 2):
        assert goes_on(asked[stored:])
        site.sim.forget(asked[:stored])
        site.run(site.queued()[:1])
    assert not goes_on(asked[TRIALS // 2 :]) and not site.queued()
    assert not goes_on(asked[TRIALS:]) and not site.queued()
    assert goes_on(requests(TRIALS, attempt=2) + asked[TRIALS:]) and len(site.queued()) == 6


def test_a_task_refuses_a_simulator_that_changed_while_it_was_queued(tmp_path):
    site = Site(tmp_path)
    site.tick(requests(1))
    (tmp_path / "m.sh").write_text("echo y = 9")
    with pytest.raises(HmwaveError, match=r"has changed: m\.sh"):
        site.run()


def test_going_local_waits_for_the_jobs_that_are_out(tmp_path):
    site, asked = Site(tmp_path), requests(2)
    site.tick(asked)
    local = simulation(tmp_path, command=site.command)
    with pytest.raises(TryLater, match="hmwave cancel"):
        advance(local, asked)
    site.run(site.queued()[:1])
    assert local.cancel() == 1
    assert ys(advance(local, asked)) == [1, 2] and lines(tmp_path / "started") == ["1", "2"]

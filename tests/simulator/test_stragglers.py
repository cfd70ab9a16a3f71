"""`wait_for`: a wave is judged without its slowest runs, which join a later one."""

from pathlib import Path

import numpy as np
import pytest
from cli_support import call, rows, state
from simulator_support import (
    COMMANDS,
    FAKE_SCHEDULER,
    is_running,
    lines,
    queued_jobs,
    requests,
    run_job,
    simulation,
    write_study,
)

# Runs 1 and 2 last until run 13 of the next wave has begun, and wave 2's others wait for them.
SLOW = """echo $2 >> ../../started
[ $2 -le 2 ] && until [ -e ../13 ]; do sleep 0.05; done
[ $2 -gt 13 ] && until [ $(cat ../../ended | wc -l) = 2 ]; do sleep 0.05; done
[ $2 -le 2 ] && echo >> ../../ended
echo y = $1"""


def waves():
    return [wave["runs"] for wave in state()["waves"]]


def test_stragglers_go_on_here_while_their_wave_is_judged(hmwave):
    write_study(SLOW, {"ended": ""}, execution={"jobs": 4, "wait_for": "80%"})
    call("init study.yaml")
    call("run-wave study.h5 --waves 2")
    assert waves() == [8, 12] and state()["pending"] == 0
    assert sorted(map(int, lines(Path("started")))) == list(range(1, 21))
    runs = rows("export study.h5")
    assert [run["wave"] for run in runs[:3]] == ["2", "2", "1"]
    assert all(run["y"] == run["a"] for run in runs)
    call("verify study.h5")
    call("update study.h5")
    assert waves() == [8, 12]


def test_a_finished_study_stops_its_stragglers_and_keeps_them_pending(hmwave):
    script = (
        "[ $2 = 1 ] && [ ! -e ../../pid ] && echo $$ > ../../pid && exec sleep 999; echo y = $1"
    )
    write_study(script, execution={"jobs": 2, "wait_for": 0.9}, stop={"waves": 1})
    call("init study.yaml")
    call("run-wave study.h5 --until-done")
    assert (state()["state"], state()["pending"], state()["failed"]) == ("exhausted", 1, 0)
    assert not any(map(is_running, lines(Path("pid"))))
    call("run-wave study.h5")
    assert waves() == [9, 11]


@pytest.mark.parametrize("keys", [{"command": "sh m.sh {{a}}"}, {"function": "m.py:f"}])
def test_runs_in_the_background_are_neither_lost_nor_doubled(tmp_path, keys):
    files = {
        "m.sh": "echo $1 >> ../../started; sleep 0.00$(($1 % 7)); echo y = $1",
        "m.py": "def f(a):\n    print(a, file=open('../../started', 'a'))\n    return a",
    }
    sim, rng = simulation(tmp_path, files, **keys), np.random.default_rng(0)
    left, got = requests(300), {}
    try:
        while left:
            asked = [left[at] for at in rng.permutation(len(left))[: rng.integers(1, 200)]]
            sim.advance(asked, jobs=4, wait=True, progress=max, patient=True, until=bool)
            got |= {result.run_id: result.outputs["y"] for result in sim.collect(left)}
            sim.forget([request for request in left if request.run_id in got])
            left = [request for request in left if request.run_id not in got]
    finally:
        sim.close()
    assert got == {n: n for n in range(1, 301)}
    assert sorted(map(int, lines(tmp_path / "started"))) == list(range(1, 301))


def test_ticks_leave_stragglers_with_the_scheduler(hmwave, tmp_path):
    def tick_after(jobs, status=75):
        for job in jobs:
            run_job(tmp_path, job)
        call("run-wave study.h5 --waves 2 --no-wait", status=status)
        return queued_jobs(tmp_path)

    (tmp_path / "queue").mkdir()
    execution = {"scheduler": "custom", "commands": COMMANDS, "wait_for": "70%"}
    write_study("echo y = $1", FAKE_SCHEDULER, execution=execution)
    call("init study.yaml")
    first = tick_after([])
    assert len(tick_after(first[:6])) == 4 and not waves()
    both = tick_after(first[6:7])
    assert waves() == [7] and len(both) == 13 and set(first[7:]) < set(both)
    tick_after(both, status=0)
    assert waves() == [7, 13]
    call("verify study.h5")

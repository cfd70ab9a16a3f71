"""Runs that fail for reasons outside their parameters teach nothing."""

from pathlib import Path

import numpy as np
import pytest
from cli_support import call, rows, state
from simulator_support import COMMANDS, FAKE_SCHEDULER, lines, run_queued, write_study

from hmwave.runs import FAILED, OK, Runs
from hmwave.simulator.requests import Ending
from hmwave.wave.failure_streaks import FailureStreaks

SIMULATE = "run-wave study.h5 --stop-after simulate"
NO_LICENCE = "{ echo no licence >&2; exit 9; }"


def begin(fault, first_wave=True, **sections):
    write_study(f"echo $2 >> ../../started\n{fault}\necho y = $1", **sections)
    call("init study.yaml")
    if first_wave:
        call("run-wave study.h5")


def started():
    return len(lines(Path("started")))


def counts():
    return state()["failed"], state()["pending"]


def test_a_lost_licence_stops_the_study_and_leaves_no_trace(hmwave, monkeypatch):
    monkeypatch.setenv("LICENCE", "1")
    begin(f'[ "$LICENCE" ] || {NO_LICENCE}')
    monkeypatch.delenv("LICENCE")
    said = hmwave("run-wave study.h5 --runs 60", status=1).stderr
    assert "worked before, and fails when repeated" in said and "no licence" in said
    assert counts() == (0, 60) and len(state()["waves"]) == 1
    before = started()
    hmwave("run-wave study.h5", status=1)
    assert started() == before + 1  # only the control
    monkeypatch.setenv("LICENCE", "1")
    hmwave(SIMULATE)
    assert counts() == (0, 0) and state()["runs"] == 70


@pytest.mark.parametrize(("first_wave", "good"), [(False, 6), (True, 19), (True, 13)])
def test_a_licence_that_runs_out_within_a_wave_is_noticed(hmwave, first_wave, good):
    begin(f"[ $(wc -l < ../../started) -le {good} ] || {NO_LICENCE}", first_wave)
    hmwave(SIMULATE, status=1)
    assert (state()["runs"], state()["failed"]) == (good, 0)
    hmwave("cancel study.h5")
    assert (state()["runs"], state()["failed"]) == (good, 0)


def test_an_output_that_no_run_gives_any_more_is_noticed(hmwave):
    outputs = {"y": {"observed": 0.5, "sd": 0.05}, "z": {}}
    begin("[ -e ../../broken ] || echo z = 1", outputs=outputs)
    Path("broken").touch()
    assert "missing z" in hmwave(SIMULATE, status=1).stderr
    assert counts() == (0, 10)


def test_runs_that_failed_in_an_outage_that_has_passed_are_made_again(hmwave):
    begin(f"n=$(wc -l < ../../started); [ $n -gt 12 -a $n -le 17 ] && {NO_LICENCE}")
    hmwave(SIMULATE)
    assert counts() == (0, 0) and state()["runs"] == 20


def test_runs_that_only_fail_together_are_not_held_against_their_points(hmwave):
    begin(f"[ $2 -gt 10 ] && [ -z \"$(tail -2 ../../started | awk '$1 <= 10')\" ] && {NO_LICENCE}")
    assert "works when repeated" in hmwave(SIMULATE, status=1).stderr
    assert state()["failed"] == 0


def test_points_that_truly_fail_are_stored_at_the_cost_of_a_few_runs(hmwave):
    begin("[ $2 -gt 10 ] && exit 1")
    hmwave(SIMULATE)
    assert counts() == (10, 0) and 22 <= started() <= 24


def test_first_failures_are_made_again_once_the_simulator_works(hmwave):
    begin(f"[ -e ../../mended ] || {NO_LICENCE}", first_wave=False, waves={"runs": 15})
    hmwave(SIMULATE, status=1)
    Path("mended").touch()
    hmwave(SIMULATE)
    assert [run["status"] for run in rows("export study.h5")] == ["ok"] * 15


def test_ticks_carry_the_question_through_a_scheduler(hmwave, tmp_path):
    def tick():
        run_queued(tmp_path)
        return call("run-wave study.h5 --waves 2 --no-wait", status=None)

    (tmp_path / "queue").mkdir()
    execution = {"scheduler": "custom", "commands": COMMANDS, "runs_per_task": 5}
    begin(f"[ -e ../../broken ] && {NO_LICENCE}", False, files=FAKE_SCHEDULER, execution=execution)
    assert [tick().exit_code, tick().exit_code] == [75, 75]
    Path("broken").touch()
    assert tick().exit_code == 75
    assert "no licence" in tick().stderr and counts() == (0, 10)
    Path("broken").unlink()
    assert [tick().exit_code for _ in range(3)] == [75, 75, 0]
    assert counts() == (0, 0) and len(state()["waves"]) == 2


@pytest.mark.parametrize("seed", range(4))
def test_whenever_the_environment_breaks_only_true_failures_stay(hmwave, seed):
    rng = np.random.default_rng(seed)
    last = 9 if seed == 0 else rng.integers(4, 16)  # the wave's very last run, or any
    corner = 'awk "BEGIN {exit $1 < 0.75}" && exit 1'
    outage = f"[ ! -e ../../mended -a $(wc -l < ../../started) -gt {last} ] && {NO_LICENCE}"
    begin(f"{outage}\n{corner}", first_wave=False)
    command = "run-wave study.h5 --waves 2"
    assert "no licence" in hmwave(command, status=1).stderr
    Path("mended").touch()
    hmwave(command)
    for run in rows("export study.h5"):
        assert run["status"] == ("ok" if float(run["a"]) < 0.75 else "failed")
    hmwave("verify study.h5")


def test_a_run_that_got_its_licence_in_time_is_left_to_finish(hmwave):
    control_came = "[ $(awk '$1 <= 10' ../../started | wc -l) -gt 10 ]"
    slow = (
        f"[ $2 = 11 ] && until {control_came}; do sleep 0.05; done && sleep 1 && exec echo y = $1"
    )
    begin(f"{slow}\n[ -e ../../broken ] && {NO_LICENCE}", execution={"jobs": 2})
    Path("broken").touch()
    hmwave(SIMULATE, status=1)
    assert (state()["runs"], state()["failed"]) == (11, 0)


def test_calibrate_learns_nothing_from_a_broken_environment_either(hmwave):
    begin(f"[ -e ../../broken ] && {NO_LICENCE}")
    Path("broken").touch()
    said = hmwave("calibrate study.h5 --method importance --runs 20", status=1).stderr
    assert "fails when repeated" in said and len(rows("export study.h5")) == 10


def alarms(rate, broken_from, replicates=1, trials=200):
    """The share of second waves that are looked into, when points fail at this rate."""
    rng, count = np.random.default_rng(0), 0
    x = np.repeat(rng.random((60, 2)), replicates, axis=0)
    blank, half = Runs.pending(x, np.arange(len(x)), 1, 1, 1), len(x) // 2
    for _ in range(trials):
        bad = np.repeat((rng.random(60) < rate) | (np.arange(60) >= broken_from), replicates)
        runs = blank.changed(np.arange(half), status=np.where(bad[:half], FAILED, OK))
        ends = {n + 1: Ending.FAILED if bad[n] else Ending.GOOD for n in range(half, len(x))}
        count += bool(FailureStreaks(runs).suspects(ends, final=True))
    return count / trials


@pytest.mark.parametrize("replicates", [1, 5])
@pytest.mark.parametrize("rate", [0, 0.1, 0.4, 0.9])
def test_a_breakdown_is_always_looked_into_and_steady_failures_seldom(rate, replicates):
    assert alarms(rate, 50, replicates) == 1
    assert rate > 0.5 or alarms(rate, 60, replicates) < 0.15

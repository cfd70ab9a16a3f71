"""Commands, batches and functions: running them, judging them, and what is kept."""

import os
import sys

import numpy as np
import pytest
from simulator_support import (
    advance,
    is_running,
    lines,
    requests,
    run_one,
    simulation,
    until,
    ys,
)

from hmwave.errors import HmwaveError
from hmwave.simulator.requests import Request
from hmwave.simulator.trials import TRIALS

DOUBLE = """awk -F, 'NR == 1 {print "run_id,y"; next} {print $1 "," 2 * $3}' "$1" > "$2" """
KINDS = {
    "command": {"files": {"m.sh": "echo y = $(($1 * 2))"}, "command": "sh m.sh {{a}}"},
    "batch": {"files": {"m.sh": DOUBLE}, "command": "sh m.sh {{design}} {{results}}", "batch": 7},
    "function": {"files": {"m.py": "def f(a): return {'y': 2 * a}"}, "function": "m.py:f"},
}


def script(folder, text, **settings):
    return simulation(folder, {"m.sh": text}, command="sh m.sh {{a}}", **settings)


def function(folder, text, **settings):
    return simulation(folder, {"m.py": text}, function="m.py:f", **settings)


def batch(folder, table, size=9, **settings):
    command = "cp {{config_dir}}/table {{results}}"
    return simulation(folder, {"table": table}, command=command, batch=size, **settings)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("jobs", [1, 3])
def test_every_kind_answers_each_request_once(tmp_path, kind, jobs):
    sim, asked, seen = simulation(tmp_path, **KINDS[kind]), requests(20), []
    first = advance(sim, asked[:5], jobs)
    results = advance(sim, asked, jobs, progress=lambda *counts: seen.append(counts))
    assert ys(results) == [2 * n for n in range(1, 21)]
    assert results[:5] == first  # their times too, so they were not made again
    assert (seen[0], seen[-1]) == ((5, 20), (20, 20))
    sim.forget(asked[:12])
    assert sim.collect(asked) == results[12:]
    sim.forget(asked)
    assert not list((tmp_path / "study.runs/results").iterdir())
    assert sim.reread(asked[2], ["y"]).outputs == {"y": 6}


def test_a_result_answers_only_its_own_study_attempt_and_inputs(tmp_path):
    sim = simulation(tmp_path, **KINDS["command"])
    assert advance(sim, requests(1))
    assert not sim.collect(requests(1, attempt=2))
    assert not sim.collect([Request(1, 1, 101, {"a": 9})])
    assert not simulation(tmp_path, study="other", **KINDS["command"]).collect(requests(1))


def test_a_second_attempt_never_reads_the_file_of_the_first(tmp_path):
    text = "[ -e ../1.2 ] || echo y = 1 > out"
    sim = script(tmp_path, text, outputs={"y": {"read": {"file": "out"}}})
    assert ys(advance(sim, requests(1))) == [1]
    (again,) = advance(sim, requests(1, attempt=2))
    assert again.failed and "out was not written" in again.message


def test_a_failure_gives_cause_time_and_the_end_of_the_log(tmp_path):
    result = run_one(script(tmp_path, "echo y = 1; seq 100 >&2; echo Bad namelist >&2; exit 134"))
    assert result.failed and not result.outputs
    head, *tail = result.message.splitlines()
    assert head.startswith("exit status 134 after ")
    assert head.endswith(" s. Last lines of study.runs/1/stderr:")
    assert tail[-2:] == ["  100", "  Bad namelist"] and len(tail) < 12


@pytest.mark.parametrize(
    ("text", "settings", "words"),
    [
        ("true", {}, "no output could be read"),
        ("echo y = nan", {}, "the value is nan"),
        ("echo y = 917", {"outputs": {"y": {"valid": [0, 40]}}}, "outside the valid range"),
        ("echo y = -999", {"outputs": {"y": {"missing": -999}}}, "missing-value code"),
        ("echo y = 1; kill -SEGV $$", {}, "killed by signal 11"),
        ("echo y = 1; echo did not converge >&2", {"forbid": "not conv"}, "'did not converge'"),
        ("echo y = 1", {"require": "^Done"}, "lacks the required /^Done/"),
        ("echo y = 1; echo Done", {"require": {"pattern": "Done", "file": "log"}}, "log lacks"),
    ],
)
def test_a_bad_run_fails_even_with_exit_status_zero(tmp_path, text, settings, words):
    result = run_one(script(tmp_path, text, **settings))
    assert result.failed and words in result.message


def test_a_good_run_may_print_error_and_miss_a_value(tmp_path):
    text = "echo Error estimate >&2; echo y = 1; echo Done"
    result = run_one(script(tmp_path, text, outputs={"y": {}, "z": {}}, require="^Done$"))
    assert not result.failed and result.outputs == {"y": 1} and "missing z" in result.message


def test_commands_run_in_turn_until_one_fails(tmp_path):
    result = run_one(simulation(tmp_path, commands=["touch one", "false", "touch three"]))
    assert "in command 2 (false)" in result.message
    assert {"one", "three"} & set(os.listdir(tmp_path / "study.runs/1")) == {"one"}


def test_a_script_without_its_first_line_is_explained(tmp_path):
    sim = simulation(tmp_path, {"m": "echo y = 1"}, command="./m")
    (tmp_path / "m").chmod(0o755)
    assert "#! line" in run_one(sim).message


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_timeout_ends_children_that_hide_or_ignore_the_signal(tmp_path):
    text = """trap 'exit 0' TERM; echo y = 1
        setsid sleep 99 & echo $! >> pids
        (trap '' TERM; exec sleep 99) & echo $! >> pids
        wait"""
    result = run_one(script(tmp_path, text, timeout=0.7))
    assert result.failed and "timed out" in result.message
    pids = lines(tmp_path / "study.runs/1/pids")
    assert len(pids) == 2 and until(lambda: not any(map(is_running, pids)), 5)


def test_a_simulator_that_always_fails_is_given_up_early(tmp_path):
    sim = script(tmp_path, "exit 1")
    assert TRIALS <= len(advance(sim, requests(60), patient=False)) <= TRIALS + 1
    assert len(advance(sim, requests(60), patient=True)) == 60


def test_quick_failures_do_not_condemn_a_slow_success(tmp_path):
    sim = script(tmp_path, "[ $1 = 1 ] && sleep 0.4 && echo y = 1")
    assert len(advance(sim, requests(40), patient=False)) == 40


def test_replicates_of_one_bad_point_do_not_condemn_the_simulator(tmp_path):
    asked = [Request(n, 1, n, {"a": n // 15}) for n in range(15 * TRIALS)]
    sim = function(tmp_path, "def f(a): return 1 / a")
    assert sum(not result.failed for result in advance(sim, asked, patient=False)) == 135


def test_a_missing_row_or_bad_cell_spoils_only_itself(tmp_path):
    table = "run_id,y,z\n5,50,5\n1,10,1\n2,NaN,2\n4,oops,4\n99,0,0\n"
    results = advance(batch(tmp_path, table, outputs={"y": {}, "z": {}}), requests(5))
    expected = [{"y": 10, "z": 1}, {"z": 2}, {}, {"z": 4}, {"y": 50, "z": 5}]
    assert [result.outputs for result in results] == expected
    assert [result.failed for result in results] == [False, False, True, False, False]


def test_several_rows_of_a_run_need_a_reader(tmp_path):
    sim = batch(tmp_path, "run_id,y\n1,3\n1,5\n", outputs={"y": {}, "top": {"read": "max(y)"}})
    result = run_one(sim)
    assert result.outputs == {"top": 5} and "2 values" in result.message


@pytest.mark.parametrize("table", ["", "y\n1\n", "run_id,y\n1,1\n2"])
def test_an_unreadable_table_fails_its_batch(tmp_path, table):
    results = advance(batch(tmp_path, table), requests(2))
    assert [r.failed and "results.csv" in r.message for r in results] == [True, True]


def test_workers_outlive_errors_and_are_replaced_after_crashes_and_hangs(tmp_path):
    text = """import os, sys, time
def f(a):
    if a == 10: raise KeyError('oops')
    if a == 20: sys.exit(3)
    if a == 30: print('last words'); os.abort()
    if a == 40: time.sleep(99)
    return {'y': a, 'pid': os.getpid()}"""
    sim = function(tmp_path, text, timeout=0.7, outputs={"y": {}, "pid": {}})
    results = advance(sim, requests(45), jobs=1)
    assert ys(results) == [n if n % 10 else None for n in range(1, 46)]
    assert len({result.outputs["pid"] for result in results if not result.failed}) == 3
    error, leaving, crash, hang = (results[n].message for n in (9, 19, 29, 39))
    assert "KeyError" in error and "line 3" in error and "SystemExit: 3" in leaving
    assert "signal 6" in crash and "30/stdout:\n  last words" in crash and "timed out" in hang


def test_a_function_keeps_a_folder_only_if_it_leaves_something(tmp_path):
    text = """import json, os
def f(a):
    assert json.load(open('parameters.json')) == {'a': a} and not os.path.exists('out')
    if a == 3: open('out', 'w').close()
    if a == 12: print('y = 0')
    return a"""
    assert ys(advance(function(tmp_path, text), requests(30))) == list(range(1, 31))
    assert sorted(os.listdir(tmp_path / "study.runs")) == ["12", "3", "kept", "results"]


def test_a_function_gets_what_it_names_and_its_files_and_variables(tmp_path):
    text = """import os
def f(twice, seed, run_id):
    return twice + seed + run_id + float(open('t').read()) + float(os.environ['V'])"""
    keys = {"derived": {"twice": "2 * a"}, "environment": {"V": "{{a}}e3"}, "templates": "t"}
    (tmp_path / "t").write_text("{{a}}e2")
    assert run_one(function(tmp_path, text, **keys), a=5).outputs == {"y": 10 + 7 + 1 + 500 + 5000}


def test_global_random_streams_follow_the_run_not_the_worker(tmp_path):
    text = "import numpy, random\ndef f(a): return random.random() + numpy.random.rand()"
    one, two = (ys(advance(function(tmp_path / str(n), text), requests(6), n)) for n in (1, 2))
    assert one == two and len(set(one)) == 6


def test_the_chosen_interpreter_needs_no_packages(tmp_path):
    wrapper = f'#!/bin/sh\nexec {sys.executable} -S "$@"'
    files = {"env/python": wrapper, "m.py": "import sys\ndef f(a): return sys.flags.no_site"}
    sim = simulation(tmp_path, files, function="m:f", python="env/python")
    assert run_one(sim).outputs == {"y": 1}


def test_a_function_that_cannot_be_loaded_fails_no_run(tmp_path):
    sim = function(tmp_path, "import absent_package")
    with pytest.raises(HmwaveError, match=r"(?s)cannot load m.py:f.*absent_package"):
        advance(sim, requests(3))
    assert not sim.collect(requests(3))


def test_a_new_output_is_read_from_returned_arrays_and_frames(tmp_path):
    text = """import numpy as np, pandas as pd
def f(a):
    frame = pd.DataFrame({'q': [1.5, 2.5]}, index=pd.Index([10, 20], name='day'))
    return {'y': np.float32(a), 'series': np.arange(1000.0) / 3, 'frame': frame}"""
    run_one(function(tmp_path, text))
    late = {"value": "frame.q", "where": "frame.day == 20"}
    sim = function(tmp_path, text, outputs={"top": {"read": "max(series)"}, "late": {"read": late}})
    again = sim.reread(Request(1, 1, 7, {"a": 1}), ["top", "late"])
    assert again.outputs == {"top": np.float64(999) / 3, "late": 2.5}


@pytest.mark.parametrize(
    ("settings", "left"),
    [
        ({"keep": "none"}, None),
        ({"keep": ["*.csv"]}, ["out", "out/a.csv"]),
        ({"keep": ["out"], "discard": "*.nc"}, ["out", "out/a.csv"]),
        ({"discard": ["out/", "std*", "met"]}, ["parameters.json"]),
    ],
)
def test_good_folders_are_tidied_and_failed_ones_stay_whole(tmp_path, settings, left):
    (tmp_path / "met").mkdir()
    (tmp_path / "met/precious.nc").touch()
    text = "mkdir out; touch out/a.csv out/b.nc; echo y = 1; [ $1 = 1 ]"
    sim, asked = script(tmp_path, text, links="met", **settings), requests(2)
    advance(sim, asked)
    sim.forget(asked)
    good = tmp_path / "study.runs/1"
    assert sorted(str(path.relative_to(good)) for path in good.rglob("*")) == (left or [])
    assert (sim.reread(asked[0], ["y"]) is None) == (left is None)
    assert (tmp_path / "study.runs/2/out/b.nc").exists() and sim.reread(asked[1], ["y"]) is None
    assert (tmp_path / "met/precious.nc").exists()

"""No run is given a value that another run, another simulator or an old file made."""

import json
import os
import shutil
import sys
import zlib
from pathlib import Path

import pytest
from cli_support import call, rows, state
from hypothesis import given, settings
from hypothesis import strategies as st
from simulator_support import (
    advance,
    lines,
    requests,
    run_one,
    simulation,
    write_files,
    write_study,
    ys,
)

from hmwave.errors import InputError
from hmwave.simulator.inputs.fingerprint import changed_files
from hmwave.simulator.inputs.placeholders import Placeholder
from hmwave.simulator.requests import Request

STALE = {"case/out.csv": "y\n1.0\n", "case/weight.csv": "w\n10\n"}
SIMULATE = "run-wave study.h5 --stop-after simulate"


def with_case(folder, script, read=None, outputs=None, **keys):
    outputs = outputs or {"y": {"read": read or {"file": "case/out.csv"}}}
    keys = {"copies": "case"} | keys
    return simulation(folder, STALE | {"m.sh": script}, outputs, command="sh m.sh {{a}}", **keys)


@pytest.mark.parametrize(
    ("script", "read", "value"),
    [
        ("true", None, None),
        ("printf 'y\\n1.0\\n' > case/out.csv", None, 1),  # the same, but its own
        ("sed -i s/1.0/7/ case/out.csv", None, 7),
        ("true", {"file": "*/o*.csv"}, None),
        ("mv case/out.csv result.csv", {"file": "result.csv"}, None),
        ("echo 3 >> case/out.csv", {"file": "case/out.csv", "value": "mean(y)"}, None),
        ("echo z = 2", {"value": "z + y", "let": {"y": {"file": "case/out.csv"}}}, None),
    ],
)
def test_an_output_that_came_with_a_copied_folder_is_not_the_runs(tmp_path, script, read, value):
    result = run_one(with_case(tmp_path, script, read))
    assert result.outputs.get("y") == value
    assert value or "`copies`" in result.message


def test_a_run_may_add_to_a_copied_header(tmp_path):
    sim = with_case(tmp_path, "echo 3 >> case/out.csv")
    (tmp_path / "case/out.csv").write_text("y\n")
    assert run_one(sim).outputs == {"y": 3}


def test_a_function_is_not_given_a_copied_output_either(tmp_path):
    files = STALE | {"m.py": "def f(a):\n    if a == 1: open('case/out.csv', 'w').write('y\\n5')"}
    outputs = {"y": {"read": {"file": "case/out.csv"}}}
    sim = simulation(tmp_path, files, outputs, function="m.py:f", copies="case")
    assert ys(advance(sim, requests(2), jobs=1)) == [5, None]


@pytest.mark.parametrize(
    "keys",
    [
        {"copies": {}, "links": "case"},
        {"copies": {"case": "case", "case/weight.csv": "case/weight.csv"}},
    ],
)
def test_a_formula_may_use_an_input_beside_the_runs_own_output(tmp_path, keys):
    read = {"value": "y * w", "let": {"w": {"file": "case/weight.csv"}}}
    assert run_one(with_case(tmp_path, "echo y = 2", read, **keys)).outputs == {"y": 20}


def test_patterns_do_not_judge_a_run_by_a_copied_log(tmp_path):
    rule, plain = {"pattern": "1.0", "file": "case/out.csv"}, {"y": {}}
    assert run_one(with_case(tmp_path / "a", "echo y = 1", None, plain, require=rule)).failed
    assert not run_one(with_case(tmp_path / "b", "echo y = 1", None, plain, forbid=rule)).failed


def test_a_new_output_is_not_read_from_a_copy_whose_original_has_gone(tmp_path):
    script, outputs = "echo y = 1", {"y": {}, "z": {"read": {"file": "case/out.csv", "value": "y"}}}
    advance(with_case(tmp_path, script, None, {"y": {}}), requests(1))
    sim = with_case(tmp_path, script, None, outputs)
    shutil.rmtree(tmp_path / "case")
    assert sim.reread(requests(1)[0], ["y", "z"]).outputs == {"y": 1}


def test_an_output_in_a_shared_link_is_refused(hmwave, tmp_path):
    outputs = {"y": {"observed": 1, "sd": 1, "read": {"file": "case/out.csv"}}}
    write_study("true", STALE, {"links": "case"}, outputs=outputs)
    assert "through the link 'case'" in hmwave("init study.yaml", status=2).stderr
    by_pattern = with_case(tmp_path, "true", {"file": "*/out.csv"}, copies={}, links="case")
    assert "through the link 'case'" in run_one(by_pattern).message


ECHO = {"files": {"m.sh": "echo y = $1 | tee out"}, "command": "sh m.sh {{seed}}"}


def test_a_kept_folder_is_found_by_its_seed_and_parameters(tmp_path):
    sim = simulation(tmp_path, **ECHO)
    twins = [Request(1, 1, 5, {"a": 1}), Request(1, 1, 6, {"a": 1}), Request(1, 1, 7, {"a": 2})]
    for request in twins:  # as by copies of one run file, which went different ways
        advance(sim, [request])
    assert [sim.reread(request, ["y"]).outputs["y"] for request in twins] == [5, 6, 7]
    assert sim.reread(Request(1, 1, 5, {"a": 2}), ["y"]) is None
    assert sim.reread(Request(1, 1, 5, {"a": 1, "added": 3}), ["y"]).outputs == {"y": 5}


def test_a_folder_whose_name_another_run_has_taken_is_not_read(tmp_path):
    ours, theirs = Request(1, 1, 5, {"a": 1}), Request(1, 1, 6, {"a": 1})
    sim = simulation(tmp_path, **ECHO)
    advance(sim, [ours])
    (tmp_path / "study.runs/1/out").unlink()
    (tmp_path / "study.runs/1/notes").touch()
    assert sim.reread(ours, ["y"]).outputs == {"y": 5}
    shutil.rmtree(tmp_path / "study.runs/1")
    advance(simulation(tmp_path, study="other", **ECHO), [theirs])
    assert sim.reread(ours, ["y"]) is None


def test_a_folder_that_the_first_release_kept_is_checked_by_its_parameters(tmp_path):
    kept = f'{zlib.crc32(b"study"):08x}-1-1-00000000 ["1",null]\n'
    files = {"kept/1.jsonl": kept, "1/parameters.json": '{"a": 1}', "1/stdout": "y = 4"}
    write_files(tmp_path / "study.runs", files | {"1/case/out.csv": STALE["case/out.csv"]})
    outputs = {"y": {}, "z": {"read": {"file": "case/out.csv", "value": "y"}}}
    sim = with_case(tmp_path, "", None, outputs)
    assert sim.reread(Request(1, 1, 5, {"a": 1}), ["y", "z"]).outputs == {"y": 4}
    assert sim.reread(Request(1, 1, 5, {"a": 2}), ["y"]) is None


def test_a_run_file_that_is_put_back_reads_its_own_simulators_folders(hmwave):
    write_study("echo y = $1; echo z = 1")
    hmwave("init study.yaml")
    shutil.copy("study.h5", "blank")
    hmwave(SIMULATE)
    os.rename("study.h5", "first")
    os.rename("blank", "study.h5")
    write_study("echo y = $1; echo z = 2")
    hmwave("update study.h5")
    hmwave(SIMULATE)  # the same points and seeds
    os.rename("first", "study.h5")
    write_study("echo y = $1; echo z = 1", outputs={"y": {"observed": 0.5, "sd": 0.05}, "z": {}})
    hmwave("update study.h5")
    assert {float(run["z"]) for run in rows("export study.h5")} == {1}


def templated(text, prior, derived=None):
    keys = {"templates": {"in": "in.tpl"}, "derived": derived or {}}
    write_study("echo y = $1", {"in.tpl": text}, keys, parameters={"a": prior}, waves={"runs": 40})


@pytest.mark.parametrize(
    ("text", "prior", "derived", "words"),
    [
        ("x\n{{a:6.2f}}", [600, 1200], None, "in.tpl:2: {{a:6.2f}} has 6 columns, but 1200.00"),
        ("{{a:4.2f}}", [-1, 1], None, "-1.00 takes 5"),
        ("{{d:4.1f}}", [0, 1], {"d": "200 * a"}, "200.0 takes 5"),
        ("{{seed:06d}}", [0, 1], None, "has 6 columns"),
    ],
)
def test_a_value_that_outgrows_its_field_stops_check_and_is_never_run(
    hmwave, text, prior, derived, words
):
    templated(text, prior, derived)
    assert words in hmwave("check study.yaml", status=2).stderr
    hmwave("init study.yaml")
    assert "no run was started" in hmwave(SIMULATE, status=2).stderr
    assert (state()["runs"], state()["pending"]) == (0, 40)


def test_a_value_that_is_rounded_out_of_its_prior_is_neither_run_nor_a_failure(hmwave):
    templated("{{a:.2f}}", {"log_uniform": [0.001, 1]})
    assert "rounds a to 0, beyond" in hmwave("check study.yaml", status=2).stderr
    hmwave("init study.yaml")
    hmwave(SIMULATE)
    runs = rows("export study.h5 --messages")
    assert {run["status"] for run in runs} == {"ok", "set_aside"}
    for run in runs:
        assert (run["status"] == "ok") == (float(run["a"]) >= 0.005)
        assert (run["status"] == "ok") == Path("study.runs", run["run_id"]).exists()


def test_a_wave_of_which_rounding_leaves_nothing_is_an_error(hmwave):
    templated("{{a:.2f}}", [1e-5, 1e-4])
    hmwave("init study.yaml")
    assert "No run of wave 1 was made" in hmwave("run-wave study.h5 --until-done", status=1).stderr


def test_check_only_remarks_on_a_sliver_that_rounding_cuts_off(hmwave):
    templated("{{a:5.3f}}", [0.0123, 5])
    assert "rounds a to 0.012" in hmwave("check study.yaml").stdout


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    st.sampled_from(["", "<", "0>", "+", " ", "0", "+0"]),
    st.integers(1, 99),
    st.sampled_from(["d", "f", ".2f", ".12e", "g"]),
)
def test_a_fields_width_is_the_one_that_python_pads_to(flags, width, kind):
    field = Placeholder("a", f"{flags}{width}{kind}", 1)
    assert field.width == width <= len(field.write(1)) and not Placeholder("a", kind, 1).width


# The third run does to `data` what the test says, as an editor might at that moment.
EDITING = "echo $1 >> ../../started; cd ../..; [ $1 = 3 ] && { %s; }; echo y = $(cat data)"


def edited(folder, edit, **keys):
    files = {"m.sh": EDITING % edit, "data": "1"}
    return simulation(folder, files, command="sh m.sh {{a}} {{config_dir}}/data", **keys)


def test_an_edit_during_a_wave_stops_it_and_spoils_no_run(tmp_path):
    sim = edited(tmp_path, "echo 2 > data")
    with pytest.raises(InputError, match="has changed: data"):
        advance(sim, requests(6), jobs=1)
    assert ys(sim.collect(requests(6))) == [1, 1]


def test_a_run_that_may_have_seen_a_passing_edit_is_made_again(tmp_path):
    once = "mkdir once && mv data old && echo 2 > data && echo y = 2 && mv old data && exit"
    sim = edited(tmp_path, once)
    assert ys(advance(sim, requests(4), jobs=1)) == [1] * 4
    assert lines(tmp_path / "started") == list("12334")


def test_a_simulator_that_touches_its_own_input_is_not_repeated_for_ever(tmp_path):
    assert ys(advance(edited(tmp_path, "touch data"), requests(4), jobs=1)) == [1] * 4


def test_a_new_file_that_watch_matches_is_an_edit_but_a_runs_own_is_not(tmp_path):
    sim = edited(tmp_path, "touch study.runs/own.sh", watch="**/*.sh")
    assert ys(advance(sim, requests(4), jobs=1)) == [1] * 4
    with pytest.raises(InputError, match=r"has changed: new\.sh"):
        advance(edited(tmp_path / "b", "touch new.sh", watch="*.sh"), requests(4), jobs=1)


def test_an_edit_ends_a_long_run_at_once(tmp_path):
    with pytest.raises(InputError, match="has changed"):
        advance(edited(tmp_path, "echo 2 > data; sleep 999"), requests(3), jobs=1)


def test_a_file_that_the_simulator_writes_can_be_left_unwatched(tmp_path):
    sim = edited(tmp_path, "echo 2 > data", unwatched="d*")
    assert ys(advance(sim, requests(4), jobs=1)) == [1, 1, 2, 2]


NAMED = {
    "model": "#!/bin/sh\n",
    "bin/solver": "#!/bin/sh\n",
    "my data/met_north.csv": "1",
    "post.py": "import helper",
    "helper.py": "1",
    "t.tpl": "file = '{{config_dir}}/helper.py'",
}


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ({"command": "env N=1 {{config_dir}}/model"}, "model"),
        ({"command": "mpirun -n 2 solver"}, "bin/solver"),
        ({"command": "sh -c 'nice solver|tail -1'"}, "bin/solver"),
        ({"command": "bash -ec 'cd {{config_dir}} && ./model'"}, "model"),
        ({"command": "sh -c 'python {{config_dir}}/post.py>out'"}, "helper.py"),
        (
            {"command": "sh -c 'cat<\"{{config_dir}}/my data/met_north.csv\"'"},
            "my data/met_north.csv",
        ),
        (
            {"command": ["cat", "--in={{config_dir}}/my data/met_{{site}}.csv"]},
            "my data/met_north.csv",
        ),
        ({"command": ["ls", "{{config_dir}}/my data"]}, "my data/met_north.csv"),
        ({"command": "cat ABSOLUTE/helper.py"}, "helper.py"),
        ({"command": "echo", "environment": {"P": "/lib:{{config_dir}}/bin"}}, "bin/solver"),
        ({"command": "echo", "templates": "t.tpl"}, "helper.py"),
    ],
)
def test_every_file_that_is_named_counts(tmp_path, monkeypatch, keys, name):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    sim = simulation(
        tmp_path, NAMED, **json.loads(json.dumps(keys).replace("ABSOLUTE", str(tmp_path)))
    )
    before = sim.fingerprint()
    (tmp_path / "notes.txt").write_text("unrelated")
    assert sim.fingerprint(before) == before
    (tmp_path / name).write_text(NAMED[name] + "#")
    assert changed_files(before, sim.fingerprint(before))


def test_logs_and_tools_that_a_command_names_do_not_count(tmp_path):
    script = "echo y = 1 | tee -a {{config_dir}}/new /dev/null; echo >> {{config_dir}}/old"
    script += "; touch {{config_dir}}/out/{{run_id}}; ls >&2 {{config_dir}}/out " + sys.executable
    (tmp_path / "out").mkdir()
    sim = simulation(tmp_path, {"old": "x"}, command=["sh", "-c", script])
    before = sim.fingerprint()
    assert ys(advance(sim, requests(3))) == [1, 1, 1]
    assert sim.fingerprint(before) == before and set(before.values()) == {"absent"}


def test_a_study_that_did_not_yet_watch_a_named_file_goes_on_and_watches_it(hmwave, monkeypatch):
    write_study("echo y = $1", {"data": "1"}, {"command": "sh m.sh {{a}} {{config_dir}}/data"})
    with monkeypatch.context() as patch:
        patch.setattr("hmwave.simulator.inputs.fingerprint.named_paths", lambda *_: set())
        call("init study.yaml")
    call(SIMULATE)
    call("update study.h5")
    assert state()["runs"] == 10
    Path("data").write_text("2")
    assert "data" in call("run-wave study.h5", status=2).stderr

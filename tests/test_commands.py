"""Each command's results and exit status, on a study whose answer is known in closed form."""

import json
import os
import pty
import shutil
import subprocess
from contextlib import chdir, suppress
from pathlib import Path

import h5py
import numpy as np
import pytest
from cli_support import MODEL, PROGRAM, STUDY, call, rows, state

from hmwave.cli import cli


def misfit(a, b):
    return np.maximum(abs(a + b * b - 0.65), abs(a * (1 + b) - 0.6)) / 0.03


def numbers(table, *names):
    return [np.array([float(row[name]) for row in table]) for name in names]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("two_waves")):
        Path("model.py").write_text(MODEL)
        Path("study.yaml").write_text(json.dumps(STUDY))
        call("init study.yaml")
        call("run-wave study.h5 --waves 2")
    return folder


@pytest.fixture
def alone(hmwave, original):
    """Two finished waves, and nothing but their run file."""
    shutil.copy(original / "study.h5", ".")


@pytest.mark.parametrize("name", cli.commands)
def test_every_command_has_help_and_refuses_an_unknown_option(hmwave, name):
    assert hmwave(name, "--help").stdout.startswith(f"Usage: hmwave {name}")
    assert "--nonsense" in hmwave(name, "--nonsense", status=2).stderr


def test_help_and_status_load_nothing_heavy(alone):
    for words in (["--help"], ["status", "study.h5"]):
        command = [PROGRAM[0], "-X", "importtime", *PROGRAM[1:], *words]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
        assert "click" in loaded
        assert not loaded & {"scipy", "pydantic", "matplotlib", "pandas", "rich", "yaml"}


def test_status_reports_the_true_volume_and_counts(alone):
    status, grid = state(), (np.arange(1000) + 0.5) / 1000
    assert (status["runs"], status["failed"], status["pending"]) == (30, 0, 0)
    assert [(wave["wave"], wave["runs"]) for wave in status["waves"]] == [(1, 15), (2, 15)]
    last = status["waves"][-1]
    truth = np.mean(misfit(*np.meshgrid(grid, grid)) <= 3)
    assert last["nroy_fraction"] == pytest.approx(truth, rel=0.2)
    assert 0 < last["nroy_fraction_sd"] < 0.1 * truth
    assert last["matches"] == np.sum(misfit(*numbers(rows("export study.h5")[15:], "a", "b")) <= 3)
    assert "Next: hmwave report study.h5" in call("status study.h5").stdout


def test_samples_are_distinct_repeatable_and_match(alone):
    table = rows("sample study.h5 -n 3000")
    a, b = numbers(table, "a", "b")
    assert list(table[0]) == ["a", "b"]
    assert len(set(zip(a, b, strict=True))) == 3000
    assert np.mean(misfit(a, b) <= 3) > 0.9
    assert rows("sample study.h5 -n 3000 -o -") == table
    assert len(rows("sample study.h5 -n 1 --wave 1")) == 1


def test_predictions_follow_the_model_and_agree_with_the_samples(alone):
    call("sample study.h5 -n 50 -o points.csv")
    with open("points.csv", "a") as file:
        file.write("0.95,0.95\n0.4,1.5\n")
    table = rows("predict study.h5 points.csv")
    a, b, mean, sd, score = numbers(table[:50], "a", "b", "y_mean", "y_sd", "implausibility")
    assert np.allclose(mean, a + b * b, atol=0.01)
    assert (sd < 0.01).all()
    assert np.allclose(score, misfit(a, b), atol=0.5)
    assert [row["nroy"] for row in table] == ["true"] * 50 + ["false"] * 2


@pytest.mark.parametrize("count", [0, 1])
def test_predict_takes_no_points_or_one(alone, count):
    Path("points.csv").write_text("b,note,a\n" + "0.5,best,0.4\n" * count)
    header, *lines = call("predict study.h5 points.csv").stdout.splitlines()
    assert header.startswith("a,b,y_mean,y_sd,z_mean,z_sd,implausibility")
    assert [line.endswith("true") for line in lines] == [True] * count


def test_export_gives_every_run_exactly_and_picks_the_matching_ones(alone):
    table = rows("export study.h5")
    assert list(table[0]) == ["run_id", "wave", "seed", "status", "a", "b", "y", "z"]
    a, b, y, seed = numbers(table, "a", "b", "y", "seed")
    assert np.array_equal(y, a + b * b)
    assert len(set(a)) == len(set(seed)) == 30
    assert sorted((a[:15] * 15).astype(int)) == list(range(15))  # a Latin hypercube
    wanted = [row for row, score in zip(table, misfit(a, b), strict=True) if score <= 3]
    assert rows("export study.h5 --matching") == wanted != []
    assert rows("export study.h5 --pending") == []


def test_plain_h5py_reads_the_run_file(alone):
    with h5py.File("study.h5") as file:
        assert file.attrs["hmwave_format"] == 2
        assert list(file["runs/parameter_names"].asstr()) == ["a", "b"]
        a, b = file["runs/parameters"][()].T
        assert np.array_equal(file["runs/outputs"][:, 1], a * (1 + b))
        assert json.loads(file["waves/2/summary"][()]) == state()["waves"][1]
        assert json.loads(file["config/text"][()]) == STUDY
        nodes = []
        file.visititems(lambda name, node: nodes.append(node))
        for node in (node for node in nodes if isinstance(node, h5py.Dataset)):
            assert node.dtype.kind in "biuf" or h5py.check_string_dtype(node.dtype)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("status absent.h5", "no such run file"),
        ("status study", "did you mean study.h5?"),
        ("run-wave study.yaml", "is a config; give its run file, study.h5"),
        ("status points.csv", "not a run file"),
        ("export cut.h5", "damaged"),
        ("status other.h5", "not an hmwave run file"),
        ("status newer.h5", "needs a newer hmwave"),
        ("init absent.yaml", "cannot read the config"),
        ("init study.yaml", "study.h5 exists already"),
        ("init study.yaml -o absent/new.h5", "there is no folder absent"),
        ("run-wave study.h5 --runs 0", "--runs"),
        ("run-wave study.h5 --stop-after fit", "--stop-after"),
        ("sample study.h5 --wave 3", "its last finished wave is 2"),
        ("sample study.h5 --wave 0", "no wave 0"),
        ("sample study.h5 -o study.h5", "would overwrite"),
        ("export study.h5 -o study.yaml", "would overwrite"),
        ("export study.h5 -o absent/runs.csv", "cannot write absent/runs.csv"),
        ("export study.h5 --pending --matching", "not both"),
        ("predict study.h5 points.csv -o points.csv", "would overwrite"),
        ("predict study.h5 points.csv", "points.csv:3: b must be a number"),
        ("predict study.h5 absent.csv", "absent.csv"),
        ("demo siers", "did you mean 'seirs'?"),
        ("demo --dir .", "exists already; choose another folder"),
    ],
)
def test_a_wrong_call_exits_2_says_why_and_changes_nothing(alone, original, command, message):
    shutil.copy(original / "study.yaml", ".")
    shutil.copy(original / "model.py", ".")
    Path("points.csv").write_text("a,b\n0.1,0.2\n0.3,NA\n")
    Path("cut.h5").write_bytes(Path("study.h5").read_bytes()[:50_000])
    with h5py.File("other.h5", "w"), h5py.File("newer.h5", "w") as newer:
        newer.attrs["hmwave_format"] = 3
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = call(command, status=2)
    assert message in result.stderr
    assert not result.stdout
    assert {p: p.read_bytes() for p in Path().iterdir() if p.suffix != ".lock"} == before


def test_a_study_with_no_wave_has_a_status_and_no_region(new_study):
    new_study()
    assert state().items() >= {"state": "ready", "runs": 0, "waves": []}.items()
    assert rows("export study.h5") == rows("export study.h5 --matching") == []
    assert "run: hmwave run-wave study.h5" in call("sample study.h5", status=2).stderr


def test_the_template_is_a_valid_config(hmwave):
    Path("study.yaml").write_text(hmwave("template").stdout)
    Path("model").touch(0o755)
    assert "2 free parameters, 2 outputs" in hmwave("init study.yaml").stderr


def test_the_demo_runs_to_its_report_and_a_second_call_runs_nothing(hmwave):
    assert hmwave("demo --list").stdout.count("An SEIRS epidemic") == 1
    assert not hmwave("demo").stdout
    status = state("hmwave-seirs/study.h5")
    assert status["state"] == "converged"
    assert "I300" in Path("hmwave-seirs/study.html").read_text()
    assert "Wave" not in hmwave("run-wave hmwave-seirs/study.h5 --until-done").stderr
    assert state("hmwave-seirs/study.h5") == status


def test_awkward_names_stay_as_they_are(new_study):
    names = ["a b", "flow/m3", "<b>", "=1+1", "débit, été"]
    model = (
        "def simulate(**p):\n"
        f"    return {{n: p['lambda'] + i * p['is'] for i, n in enumerate({names})}}\n"
    )
    outputs = {name: {"observed": 0.5 + i / 2, "sd": 0.1} for i, name in enumerate(names)}
    new_study(model, parameters={"lambda": [0, 1], "is": [0, 1]}, outputs=outputs)
    os.rename("study.h5", run := "it's a study.h5")
    assert "hmwave run-wave 'it'\"'\"'s a study.h5'" in call("run-wave", run).stderr
    call("export", run, "-o", "runs.csv")
    assert "'=1+1_mean" in rows("predict", run, "runs.csv")[0]
    assert "15 held already" in call("import", run, "runs.csv").stderr
    with h5py.File(run) as file:
        assert list(file["runs/output_names"].asstr()) == names


def test_a_terminal_gets_a_bar_and_a_log_gets_plain_lines(new_study):
    run = new_study()
    log = call("run-wave", run).stderr
    assert "Wave 1: simulating\n" in log
    assert "\x1b" not in log
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [*PROGRAM, "run-wave", run], stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                shown += chunk
    assert process.returncode == 0
    assert b"\x1b[" in shown
    assert b"Wave 2: 15 runs" in shown


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_lost_table_is_a_failure_but_a_lost_log_is_not(new_study):
    run = new_study()
    with open("/dev/full", "w") as full:
        assert subprocess.run([*PROGRAM, "run-wave", run], stderr=full).returncode == 0
        done = subprocess.run([*PROGRAM, "export", run], stdout=full, stderr=subprocess.PIPE)
    assert len(state()["waves"]) == 1
    assert (done.returncode, done.stderr) == (1, b"Error: [Errno 28] No space left on device\n")


def test_bash_completes_commands_options_and_examples(hmwave):
    script = hmwave("completion bash").stdout + (
        '\nask() { COMP_WORDS=(hmwave "$@"); COMP_CWORD=$#; COMPREPLY=()\n'
        '  _hmwave_completion hmwave; echo "${COMPREPLY[@]}"; }\n'
        "ask run; ask run-wave study.h5 --un; ask demo sei"
    )
    path = f"{Path(PROGRAM[0]).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", script], capture_output=True, text=True, env=os.environ | {"PATH": path}
    )
    assert done.stdout.split()[:3] == ["run-wave", "--until-done", "seirs"]
    for shell in ("zsh", "fish"):
        assert f"_HMWAVE_COMPLETE={shell}_complete" in hmwave("completion", shell).stdout

"""`check`, and the bundled simulator that needs no wrapper."""

import json
import shutil
from pathlib import Path

import pytest
from cli_support import MODEL, STUDY, rows
from simulator_support import write_files

CONFIGS = Path(__file__).parent.parent / "configs"


@pytest.fixture
def check(hmwave):
    def run(files=None, status=0, **sections):
        config = json.dumps(STUDY | sections, indent=1)
        write_files(Path(), {"model.py": MODEL, "study.yaml": config} | (files or {}))
        return hmwave("check", "study.yaml", status=status)

    return run


def cells(result, name):
    return next(line for line in result.stdout.splitlines() if line.startswith(f"{name} ")).split()


def test_it_shows_the_command_each_output_and_the_time(check):
    result = check(
        {"in.tpl": "t,v\n1,{{a}}\n2,{{b}}\n"},
        simulator={"command": "cp in.csv out.csv", "templates": {"in.csv": "in.tpl"}},
        parameters={"a": [0, 1], "b": {"log_uniform": [1, 100]}},
        outputs={"y": {"read": {"file": "out.csv", "value": "sum(v)"}, "observed": 9, "sd": 1}},
    )
    assert "cp in.csv out.csv" in result.stdout and "It took" in result.stdout
    assert " ".join(cells(result, "y")) == "y 10.5 6 to 12 1.5 sum(v) in out.csv"
    assert not Path("study.h5").exists()


def test_the_trial_obeys_the_constraints(check):
    model = "def simulate(a, b): return {'y': b - a, 'z': 0}"
    assert float(cells(check({"model.py": model}, constraints=["b > a + 0.2"]), "y")[1]) > 0.2


def test_a_failed_trial_shows_the_end_of_its_log(check):
    files = {"m.sh": "echo bad namelist >&2; exit 4"}
    said = check(files, 1, simulator={"command": "sh m.sh {{a}} {{b}}"}).stderr
    assert "exit status 4" in said and "bad namelist" in said


def test_an_output_that_is_not_found_is_named_beside_those_that_are(check):
    result = check({"model.py": MODEL.replace("'z'", "'Z'")}, 1)
    assert cells(result, "y")[1] == "0.75" and "there is 'Z'" in result.stderr


def test_an_unknown_placeholder_is_refused_with_its_line(check):
    simulator = {"command": "cat in", "templates": {"in": "in.tpl"}}
    said = check({"in.tpl": "{{a}}\n{{bb}}\n"}, 2, simulator=simulator).stderr
    assert "in.tpl:2" in said and "did you mean 'b'" in said


def test_a_cluster_config_is_tried_here_after_its_set_up_lines(check):
    files = {"bin/solver": "#!/bin/sh\necho y = $1; echo z = $LEVEL"}
    setup = ["PATH=$PWD/bin:$PATH", "echo loaded", "export LEVEL=7"]
    sections = {"simulator": {"command": "solver {{a}} {{b}}"}}
    result = check(files, execution={"scheduler": "slurm", "setup": setup}, **sections)
    assert cells(result, "z")[1] == "7"
    execution = {"scheduler": "slurm", "setup": "echo no such module >&2; false"}
    assert "no such module" in check(files, 1, execution=execution, **sections).stderr


@pytest.mark.skipif(not shutil.which("ngspice"), reason="ngspice is not installed")
def test_ngspice_runs_unwrapped_and_a_missing_measurement_spoils_only_itself(hmwave):
    hmwave("init", CONFIGS / "ngspice.yaml", "-o", "study.h5")
    hmwave("run-wave study.h5")
    runs = rows("export study.h5")
    assert all(run["status"] == "ok" and run["inrush"] for run in runs)
    assert all((run["t_over"] == "") == (float(run["v_peak"]) < 5.5) for run in runs)
    assert any(run["t_over"] == "" for run in runs)
    Path("truth.csv").write_text("winding,inductance,capacitance,load\n1.5,1e-3,22e-6,40\n")
    assert rows("predict study.h5 truth.csv")[0]["nroy"] == "true"

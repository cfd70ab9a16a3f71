"""`check`, and the bundled simulator that needs no wrapper."""

import json
import re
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


def test_it_shows_the_rows_behind_each_value(check):
    hours = "".join(f"2023-06-0{1 + n // 24} {n % 24:02}:00,{n}\n" for n in range(48))
    days = {"time": {"from": "2023-06-01", "to": "2023-06-03"}}
    outputs = {
        "noon": {"read": {"file": "o.csv", "where": "hour(time) == 12", "value": "mean(q)"}},
        "q": {"coordinates": days, "observed": [11, "<40", 5], "sd": 1}
        | {"read": {"file": "o.csv", "align": "mean"}},
    }
    simulator = {"command": "cp {{config_dir}}/hours.csv o.csv", "environment": {"A": "{{a}}{{b}}"}}
    said = check({"hours.csv": "time,q\n" + hours}, simulator=simulator, outputs=outputs).stdout
    assert "2 of 48 rows; time 2023-06-01 12:00 to 2023-06-02 12:00; q = 12, 36" in said
    assert "48 of 48 rows; time 2023-06-01 00:00 to 2023-06-02 23:00" in said
    assert "q[2023-06-01] = 11.5, observed 11\n  q[2023-06-02] = 35.5, target <40" in said
    assert "no value for q[2023-06-03]" in said


def test_swmm_runs_unwrapped_and_its_true_parameters_match_the_meter(hmwave):
    pytest.importorskip("swmm.toolkit")
    config = (CONFIGS / "swmm.yaml").read_text().replace("../", f"{CONFIGS.parent}/")
    truth = {"paved": 45, "roughness": 0.018, "storage": 1.5, "soakage": 6}
    for name, value in truth.items():
        config = re.sub(
            rf"(?m)^  {name}: .*", f"  {name}: [{value * 0.99}, {value * 1.01}]", config
        )
    Path("study.yaml").write_text(config)
    line = cells(hmwave("check study.yaml"), "flow")
    assert line[1:4] == ["17", "of", "17"] and float(line[line.index("up") + 2]) < 2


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

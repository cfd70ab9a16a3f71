"""Against a real Slurm: the throwaway one of .ci/slurm-up.sh, and never a shared cluster."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from simulator_support import advance, lines, requests, simulation, until, ys

from hmwave.errors import HmwaveError

HMWAVE = str(Path(sys.executable).with_name("hmwave"))


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.fixture(autouse=True)
def slurm(monkeypatch):
    folder = os.environ.get("SLURM_TEST_DIR") or Path(tempfile.gettempdir(), "slurm-test")
    monkeypatch.setenv("SLURM_CONF", conf := os.path.join(folder, "slurm.conf"))
    installed = shutil.which("scontrol") and os.path.exists(conf)
    if not installed or subprocess.run(["scontrol", "ping"], capture_output=True).returncode:
        pytest.skip("no test Slurm is running; start one with .ci/slurm-up.sh start")


def tasks(folder, states="pending,running,completing"):
    """The ids of the array tasks that were submitted from this folder."""
    rows = output("squeue", "--noheader", "--array", f"--states={states}", "--format=%i %Z")
    return [row.split()[0] for row in rows.splitlines() if row.endswith(f" {folder}")]


def test_an_array_gets_its_resources_and_set_up_lines(tmp_path, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "elsewhere")  # a user's filter must not hide our jobs
    execution = {
        "scheduler": "slurm",
        "resources": {"cpus_per_task": "2", "time": "00:05:00", "comment": "a b; $(c)"},
        "setup": ["V=$((SLURM_CPUS_PER_TASK * 10))", "export V", "echo set up"],
        "runs_per_task": 2,
        "resubmit": 0,
        "grace": 0.01,
    }
    folder = tmp_path / "it's 50%a"
    files = {"m.py": "import os\ndef f(a): return a + int(os.environ['V'])"}
    sim = simulation(folder, files, execution=execution, function="m.py:f")
    assert ys(advance(sim, requests(3), jobs=None)) == [21, 22, 23]
    assert [log.read_text() for log in folder.glob("study.runs/jobs/*/*.log")] == ["set up\n"] * 2


def test_a_refused_job_is_explained_and_a_queued_one_can_be_cancelled(tmp_path):
    def held(**resources):
        execution = {"scheduler": "slurm", "resources": {"hold": None, **resources}}
        return simulation(tmp_path, execution=execution, command="echo y = 1")

    with pytest.raises(HmwaveError, match="invalid partition"):
        advance(held(partition="absent"), requests(3), wait=False)
    for _ in range(2):
        assert advance(held(), requests(3), wait=False) == []
    assert len(tasks(tmp_path)) == 3
    assert held().cancel() == 3 and not tasks(tmp_path)


MODEL = """echo $3 >> ../../started
[ $3 = 2 -a -e ../../hang ] && echo ${SLURM_ARRAY_JOB_ID}_0 > ../../hanging && sleep 99
awk "BEGIN {print \\"y =\\", $1 + $2 * $2}"
"""
# Kills hmwave once the job is in, but before hmwave can hear of it.
FATAL_SBATCH = '#!/bin/sh\n{sbatch} "$@" && kill -9 $PPID\n'


def new_study(folder, **execution):
    config = {
        "seed": 1,
        "simulator": {"command": "sh m.sh {{a}} {{b}} {{run_id}}"},
        "parameters": {"a": [0, 1], "b": [0, 1]},
        "outputs": {"y": {"observed": 0.8, "sd": 0.02}},
        "waves": {"runs": 10},
        "execution": execution,
    }
    folder.mkdir()
    (folder / "m.sh").write_text(MODEL)
    (folder / "study.yaml").write_text(json.dumps(config))
    output(HMWAVE, "init", folder / "study.yaml")
    return folder / "study.h5"


def test_cron_carries_a_study_through_a_cancelled_task_and_a_kill(tmp_path):
    local = new_study(tmp_path / "local")
    folder = tmp_path / "cluster"
    run = new_study(folder, scheduler="slurm", runs_per_task=5, grace=0.1)
    (folder / "hang").touch()
    (tmp_path / "sbatch").write_text(FATAL_SBATCH.format(sbatch=shutil.which("sbatch")))
    (tmp_path / "sbatch").chmod(0o755)

    def tick(path=os.environ["PATH"]):
        command = [HMWAVE, "run-wave", run, "--waves", "3", "--no-wait"]
        done = subprocess.run(command, env=os.environ | {"PATH": path}, stderr=subprocess.PIPE)
        assert done.returncode in (0, 75, -signal.SIGKILL), done.stderr.decode()
        return done.returncode

    assert tick(f"{tmp_path}:{os.environ['PATH']}") == -signal.SIGKILL
    output(HMWAVE, "run-wave", local, "--waves", "3")
    assert tick() == 75
    (hanging,) = until(lambda: lines(folder / "hanging"))
    (folder / "hang").unlink()
    output("scancel", hanging)
    until(lambda: until(lambda: not tasks(folder)) and tick() == 0, 180)

    output(HMWAVE, "verify", run, "--against", local)
    status = json.loads(output(HMWAVE, "status", run, "--json"))
    assert (len(status["waves"]), status["runs"], status["failed"]) == (3, 30, 0)
    assert sorted(map(int, lines(folder / "started"))) == sorted([*range(1, 31), 2])
    assert not tasks(folder) and len(tasks(folder, "all")) == 3 * 2 + 1


def test_user_given_commands_drive_a_real_scheduler(tmp_path):
    commands = {
        "submit": "sbatch --job-name={{name}} --output=/dev/null {{script}}",
        "list": "squeue --noheader --format='%i %j'",
        "cancel": "scancel {{id}}",
    }
    execution = {"scheduler": "custom", "commands": commands, "runs_per_task": 2}
    sim = simulation(tmp_path, execution=execution, command="echo y = {{a}}")
    assert ys(advance(sim, requests(2))) == [1, 2]
    commands["submit"] = commands["submit"].replace("sbatch", "sbatch --hold")
    sim = simulation(tmp_path, execution=execution, command="echo y = {{a}}")
    advance(sim, requests(2, attempt=2), wait=False)
    assert len(tasks(tmp_path, "pending")) == 1
    sim.cancel()
    assert not tasks(tmp_path, "pending")

"""Against a real Slurm. Each test starts a throwaway one of its own."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from cli_support import call, state
from scheduler_support import (
    ANSWER,
    HMWAVE,
    begin,
    logs,
    needs_isolation,
    output,
    require_the_local_study,
    tick,
    tick_until_it_ends,
)
from simulator_support import advance, lines, requests, simulation, until, write_files, ys

from hmwave.errors import HmwaveError

pytestmark = needs_isolation
SCRIPT = Path(__file__).parents[2] / ".ci/slurm-up.sh"


@pytest.fixture
def slurm(hmwave, monkeypatch, worker_id):
    """Call it, with any further lines of slurm.conf."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.chmod(folder, 0o755)  # munged insists that everyone can reach its socket
        monkeypatch.setenv("SLURM_TEST_DIR", folder)
        monkeypatch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
        worker = int(worker_id.removeprefix("gw").replace("master", "0"))
        monkeypatch.setenv("SLURM_TEST_PORT", str(16000 + 2 * worker))

        def start(*more):
            monkeypatch.setenv("SLURM_TEST_LINES", "\n".join(more))
            subprocess.run(["bash", SCRIPT, "start"], check=True)

        yield start
        subprocess.run(["bash", SCRIPT, "stop"])


def tasks(states="pending,running,completing,suspended"):
    return output("squeue", "--noheader", "--array", f"--states={states}", "--format=%i").split()


def test_srun_at_a_time_limit_fails_no_run(slurm):
    slurm()
    script = f"[ $SLURM_ARRAY_JOB_ID = 1 -a $2 -gt 2 ] && sleep 999; {ANSWER}"
    keys = {"command": "srun sh m.sh {{a}} {{run_id}}"}
    begin(script, keys=keys, scheduler="slurm", resources={"time": "1"}, runs_per_task=10)
    require_the_local_study(tick_until_it_ends(tasks))
    assert "DUE TO TIME LIMIT" in logs()


@pytest.mark.parametrize("obeys", ["", "trap 'echo y = -1; exit 0' TERM"], ids=["dies", "exits-0"])
def test_pre_emption_with_a_grace_time_fails_no_run(slurm, obeys):
    slurm(
        "PreemptType=preempt/partition_prio",
        "PreemptMode=CANCEL",
        "PartitionName=low Nodes=ALL GraceTime=300 PriorityTier=1",
        "PartitionName=high Nodes=ALL PriorityTier=2",
    )
    hang = (
        f"[ $2 = 2 ] && mkdir ../../hung && {{ {obeys}\ntouch ../../ready; sleep 999 & wait $!; }}"
    )
    keys = {"command": "srun sh m.sh {{a}} {{run_id}}"}
    execution = {"scheduler": "slurm", "resources": {"partition": "low"}, "runs_per_task": 10}
    begin(f"{hang}\n{ANSWER}", keys=keys, **execution)
    assert tick().returncode == 75
    until(Path("ready").exists)
    output("sbatch", "--partition=high", "--exclusive", "--output=/dev/null", "--wrap=true")
    require_the_local_study(tick_until_it_ends(tasks))
    assert "was cut short" in logs() or "pre-empted" in logs()


def test_time_spent_suspended_is_not_the_runs(slurm):
    slurm()
    wait = "[ $2 = 1 ] && touch ../../ready && until [ -e ../../resumed ]; do sleep 0.1; done"
    begin(f"{wait}; {ANSWER}", keys={"timeout": 12}, scheduler="slurm", runs_per_task=10)
    assert tick().returncode == 75
    until(Path("ready").exists)
    output("scontrol", "suspend", "1")
    time.sleep(15)
    output("scontrol", "resume", "1")
    time.sleep(1)
    Path("resumed").touch()
    require_the_local_study(tick_until_it_ends(tasks))


MODULE = "#%Module\nprepend-path PATH {folder}/bin\n"


def test_modules_load_in_the_bare_environment_of_cron(slurm, tmp_path):
    slurm()
    files = {
        "bin/solver": f"#!/bin/sh\n{ANSWER}",
        "modules/solver": MODULE.format(folder=tmp_path),
        "home/.profile": f"module use {tmp_path}/modules",
    }
    keys = {"command": "solver {{a}} {{run_id}}"}
    begin("", files, keys, scheduler="slurm", setup=["module load solver"], runs_per_task=5)
    cron = {"PATH": "/usr/bin:/bin", "HOME": f"{tmp_path}/home", "LOGNAME": "root"}
    # Another BLAS kernel would round differently from the local study's.
    cron |= {k: v for k, v in os.environ.items() if k.startswith(("SLURM_CONF", "OPENBLAS_"))}
    os.rename("modules/solver", "away")
    done = tick_until_it_ends(tasks, 2, cron)
    assert done.returncode == 1 and "Unable to locate a modulefile" in done.stderr
    assert (state()["failed"], state()["pending"]) == (0, 10)
    os.rename("away", "modules/solver")
    require_the_local_study(tick_until_it_ends(tasks, 2, cron), 2)


def test_arrays_are_cut_to_the_sites_largest(slurm):
    slurm("MaxArraySize=4")
    begin(scheduler="slurm")
    require_the_local_study(tick_until_it_ends(tasks))
    assert sorted(map(int, lines(Path("started")))) == list(range(1, 11))


def test_a_full_queue_is_fed_as_room_appears(slurm):
    slurm("MaxJobCount=4", "MinJobAge=2")
    begin(scheduler="slurm")
    first = tick()
    assert first.returncode == 75 and "No room in the queue" in first.stderr
    assert "No room in the queue" in call("status study.h5").stdout
    require_the_local_study(tick_until_it_ends(lambda: tasks("all")))
    assert sorted(map(int, lines(Path("started")))) == list(range(1, 11))


def test_status_names_a_job_that_can_never_start(slurm):
    slurm("PartitionName=short Nodes=ALL MaxTime=5")
    begin(scheduler="slurm", resources={"partition": "short", "time": "01:00:00"})
    until(lambda: "PartitionTimeLimit" in tick().stderr)
    assert "10 tasks cannot start (1_0, " in (said := call("status study.h5").stdout)
    assert "PartitionTimeLimit" in said and state()["progress"]["obstacles"]
    call("cancel study.h5")
    assert not tasks() and "cannot start" not in call("status study.h5").stdout


def test_an_array_gets_its_resources_environment_and_set_up_lines(slurm, tmp_path, monkeypatch):
    slurm()
    monkeypatch.setenv("SQUEUE_PARTITION", "elsewhere")  # a user's filter must not hide our jobs
    inherited = {"JOB_ID": "77", "MEM_PER_CPU": "9", "MPI_TYPE": "none", "HINT": "nomultithread"}
    for name, value in inherited.items():  # as in a job that drives the study
        monkeypatch.setenv(f"SLURM_{name}", value)
    execution = {
        "scheduler": "slurm",
        "resources": {"cpus_per_task": "2", "time": "00:05:00", "comment": "a b; $(c)"},
        "setup": [
            "V=$((SLURM_CPUS_PER_TASK * 10))",
            "export V",
            "echo $SLURM_MPI_TYPE $SLURM_HINT $SLURM_MEM_PER_CPU",
        ],
        "runs_per_task": 2,
    }
    folder = tmp_path / "it's 50%a"
    files = {"m.py": "import os\ndef f(a): return a + int(os.environ['V'])"}
    sim = simulation(folder, files, execution=execution, function="m.py:f")
    assert ys(advance(sim, requests(3), jobs=None)) == [21, 22, 23]
    said = [log.read_text() for log in folder.glob("study.runs/jobs/*/*.log")]
    assert said == ["none nomultithread\n"] * 2


def test_a_refused_job_is_explained_and_a_queued_one_can_be_cancelled(slurm, tmp_path):
    def held(**resources):
        execution = {"scheduler": "slurm", "resources": {"hold": None, **resources}}
        return simulation(tmp_path, execution=execution, command="echo y = 1")

    slurm()
    with pytest.raises(HmwaveError, match="invalid partition"):
        advance(held(partition="absent"), requests(3), wait=False)
    for _ in range(2):
        assert advance(held(), requests(3), wait=False) == []
    assert len(tasks()) == 3
    assert held().cancel() == 3 and not tasks()


# Kills hmwave once the job is in, but before hmwave can hear of it.
FATAL_SBATCH = '#!/bin/sh\n{sbatch} "$@" && kill -9 $PPID\n'


def test_cron_carries_a_study_through_a_cancelled_task_and_a_kill(slurm, tmp_path):
    slurm()
    hang = "[ $2 = 1 ] && mkdir ../../hung && sleep 999"
    begin(f"{hang}; {ANSWER}", scheduler="slurm", runs_per_task=5)
    write_files(tmp_path, {"bin/sbatch": FATAL_SBATCH.format(sbatch=shutil.which("sbatch"))})
    fatal = os.environ | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    assert tick(3, fatal).returncode == -signal.SIGKILL
    assert tick(3).returncode == 75
    until(Path("hung").exists)
    output("scancel", "1_0")
    require_the_local_study(tick_until_it_ends(tasks, 3), 3)
    assert sorted(map(int, lines(Path("started")))) == list(range(1, 31))
    assert until(lambda: not tasks()) and len(tasks("all")) == 3 * 2 + 1


def test_the_example_study_is_carried_by_its_driver_job(slurm, monkeypatch):
    slurm()
    shutil.copytree(SCRIPT.parents[1] / "examples/cluster", ".", dirs_exist_ok=True)
    Path("study.yaml").write_text(Path("study.yaml").read_text().replace("waves: 6", "waves: 1"))
    monkeypatch.setenv("PATH", os.path.dirname(HMWAVE), prepend=os.pathsep)
    monkeypatch.setenv("TICK_SECONDS", "2")
    call("init study.yaml")
    output("sbatch", "driver.sbatch")
    until(lambda: time.sleep(0.5) or not tasks(), 300)
    assert (state()["state"], state()["failed"]) == ("exhausted", 0), Path("hmwave.log").read_text()


def test_user_given_commands_drive_a_real_scheduler(slurm, tmp_path):
    slurm()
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
    assert len(tasks("pending")) == 1
    sim.cancel()
    assert not tasks("pending")

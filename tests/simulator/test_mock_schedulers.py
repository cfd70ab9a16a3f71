"""What no real scheduler here can show, on mocks that answer as the manuals say."""

import re
from pathlib import Path

import pytest
import yaml
from simulator_support import advance, lines, requests, simulation, write_files, ys

from hmwave.errors import HmwaveError, TryLater
from hmwave.simulator.cluster import task
from hmwave.simulator.cluster.pace import obstacles

PAGE = (Path(__file__).parents[2] / "docs/clusters.md").read_text()

# Each keeps a job as the file queue/ID, which holds its name. At most three fit.
NEW_ID = "echo >> ids; id=$((4000000 + $(wc -l < ids)))"
IS_FULL = "[ $(ls queue | wc -l) -ge 3 ]"
PBS = {
    "qsub": f"""{IS_FULL} && {{
            echo "qsub: would exceed queue generic's per-user limit" >&2; exit 38; }}
        {NEW_ID}; echo $2 > queue/$id; echo $id.pbs-server.cluster""",
    "qstat": """[ "$1" = -w ] && server=pbs-server.cluster || server='pbs-serv*'
        for id in $(ls queue)
        do echo "$id.$server me workq $(cat queue/$id) -- 1 1 -- 02:00 H --"; done""",
    "qdel": """case $1 in *'*') echo "qdel: illegally formed job identifier: $1" >&2; exit 1;; esac
        rm queue/${1%%.*}""",
}
LSF = {
    "bsub": f"""grep -q hmwave || exit 255  # the script comes on standard input
        {IS_FULL} && {{
            echo 'User <me>: Pending job threshold reached. Retrying in 60 seconds...' >&2
            exec sleep 999; }}
        {NEW_ID}; echo $2 > queue/$id; echo "Job <$id> is submitted to default queue <normal>." """,
    "bjobs": """[ -e down ] && { echo 'LSF is down. Please wait ...' >&2; exit 255; }
        [ "$(ls queue)" ] || { echo 'No unfinished job found' >&2; exit 255; }
        echo JOBID USER STAT QUEUE FROM_HOST EXEC_HOST JOB_NAME SUBMIT_TIME
        for id in $(ls queue)
        do echo "$id me PSUSP normal login - $(cat queue/$id) Jan 4 10:00"; done""",
    "bkill": "rm queue/$1",
}
# Here a job is queue/NAME, which holds its number of tasks. At most five tasks fit.
SLURM = {
    "sbatch": """echo "$@" >> sbatch.log
        for word; do case $word in
            --job-name=*) name=${word#*=};; --array=*) last=${word#*-*-*-}; last=${last%\\%*};;
        esac; done
        [ $(($(cat queue/* 2>/dev/null | wc -l) + last)) -lt 5 ] && exec seq 0 $last > queue/$name
        echo "sbatch: error: $(cat refusal)" >&2
        echo 'sbatch: error: Batch job submission failed: Job violates accounting/QOS policy' \\
            "(job submit limit, user's size and/or time limits)" >&2; exit 1""",
    "squeue": """echo "$@" >> squeue.log
        case "$*" in *--clusters=near*) exit;; *--clusters=far*) echo 'CLUSTER: far';; esac
        for name in $(ls queue)
        do for n in $(cat queue/$name); do echo $name $n 7_$n Priority; done; done""",
    "scancel": 'echo "$@" >> scancel.log; rm queue/*',
}


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")

    def create(programs, **execution):
        files = {f"bin/{name}": f"#!/bin/sh\n{text}" for name, text in programs.items()}
        write_files(tmp_path, files | {"refusal": "QOSMaxSubmitJobPerUserLimit"})
        (tmp_path / "queue").mkdir(exist_ok=True)
        return simulation(tmp_path, execution=execution, command="echo y = {{a}}")

    return create


def documented(system):
    (block,) = (
        text for text in re.findall(r"(?s)```yaml\n(.*?)```", PAGE) if f"# {system}" in text
    )
    return yaml.safe_load(block)["execution"]


def tick(sim, count=5):
    return advance(sim, requests(count), jobs=None, wait=False)


def run_all(folder):
    """Gives the number of tasks."""
    names = []
    for job in list((folder / "queue").iterdir()):
        names += [w if len(w) == 10 else f"{job.name}{int(w):03}" for w in lines(job)]
        job.unlink()
    for name in names:
        task.perform(folder / "study.runs/jobs" / name[:-3], int(name[-3:]))
    return len(names)


@pytest.mark.parametrize(("system", "programs"), [("PBS Pro", PBS), ("LSF", LSF)])
def test_the_documented_commands_carry_runs_through_a_small_queue(site, tmp_path, system, programs):
    sim = site(programs, **documented(system))
    tick(sim)
    assert sim.cancel() == 3 and not list((tmp_path / "queue").iterdir())
    assert tick(sim) == tick(sim) == []
    held, full = obstacles(tmp_path / "study.runs")
    assert held.startswith("3 tasks cannot start") and "yet for 2 runs" in full
    assert run_all(tmp_path) == 3 and ys(tick(sim)) == [1, 2, 3]
    assert run_all(tmp_path) == 2 and ys(tick(sim)) == [1, 2, 3, 4, 5]


def test_an_id_that_pbs_has_cut_short_can_be_cancelled(site, tmp_path):
    execution = documented("PBS Pro")
    execution["commands"]["list"] = "qstat"
    tick(sim := site(PBS, **execution))
    assert sim.cancel() == 3 and not list((tmp_path / "queue").iterdir())


def test_lsf_being_down_is_not_an_empty_queue(site, tmp_path):
    tick(sim := site(LSF, **documented("LSF")), 1)
    (tmp_path / "down").touch()
    with pytest.raises(TryLater, match="LSF is down"):
        tick(sim, 1)


def test_a_qos_submit_limit_is_filled_but_another_policy_is_an_error(site, tmp_path):
    sim = site(SLURM, scheduler="slurm")
    for expected in (5, 5, 2):
        tick(sim, 12)
        assert run_all(tmp_path) == expected
    assert ys(tick(sim, 12)) == list(range(1, 13))
    (tmp_path / "refusal").write_text("QOSMaxWallDurationPerJobLimit")
    with pytest.raises(HmwaveError, match="MaxWallDuration"):
        tick(sim, 20)


def test_a_queue_that_stays_full_costs_one_submission_a_tick(site, tmp_path):
    tick(sim := site(SLURM, scheduler="slurm"), 500)
    (tmp_path / "sbatch.log").unlink()
    tick(sim, 500)
    assert len((tmp_path / "sbatch.log").read_text().splitlines()) == 1


def test_the_limit_on_jobs_holds_across_arrays(site, tmp_path):
    sim = site(SLURM, scheduler="slurm", jobs=3)
    tick(sim, 2)
    tick(sim, 4)
    assert re.findall(r"--array=(\S+)", (tmp_path / "sbatch.log").read_text()) == ["0-1%3", "0-0%1"]


def test_clusters_reach_squeue_and_scancel(site, tmp_path):
    sim = site(SLURM, scheduler="slurm", resources={"clusters": "near,far"}, grace=1e-9)
    for _ in range(3):
        tick(sim, 2)
    assert len((tmp_path / "sbatch.log").read_text().splitlines()) == 1
    moved = site(SLURM, scheduler="slurm", resources={"clusters": "near"})
    with pytest.raises(TryLater, match=r"slurm \(near,far\)"):
        tick(moved, 2)
    assert moved.cancel() == 2
    assert lines(tmp_path / "scancel.log") == ["--clusters=far", "7_0", "7_1"]


def test_a_waiting_hmwave_asks_seldom_and_only_for_its_own_jobs(site, tmp_path, monkeypatch):
    sim, clock, counts = site(SLURM, scheduler="slurm"), [1e9], {}
    log = tmp_path / "squeue.log"

    def sleep(seconds):
        clock[0] += seconds
        for mark in (30, 3600):
            if clock[0] - 1e9 > mark and mark not in counts:
                counts[mark] = len(log.read_text().splitlines())
        if 3600 in counts:
            run_all(tmp_path)

    fake = type(
        "Time", (), {"sleep": sleep, "time": lambda: clock[0], "monotonic": lambda: clock[0]}
    )
    monkeypatch.setattr("hmwave.simulator.cluster.dispatcher.time", fake)
    assert ys(advance(sim, requests(2), jobs=None)) == [1, 2]
    assert counts[30] <= 3 and counts[3600] <= 90
    assert all("--user=" in line for line in log.read_text().splitlines())

"""Slurm, with job arrays."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from hmwave.errors import HmwaveError
from hmwave.simulator.cluster.job_script import job_script
from hmwave.simulator.cluster.queue import Listed, Task, ask
from hmwave.simulator.execution_settings import ExecutionSettings

_FILTERS = re.compile(r"SQUEUE_|SCANCEL_|SLURM_TIME_FORMAT")  # these would hide our jobs
# What Slurm tells a job of itself. From a job that drives a study, it would leak into the tasks.
_OF_A_JOB = re.compile(
    r"SLURM_(JOB|ARRAY_|STEP|MEM_PER|CPUS_|CPU_BIND|GPUS|TRES|NTASKS|NPROCS|NNODES|NODE|TASK"
    r"|SUBMIT_|PROCID|LOCALID|GTIDS|TOPOLOGY|PRIO_|THREADS_PER|DISTRIBUTION|HET_|EXPORT_ENV"
    r"|GET_USER_ENV|WORKING_CLUSTER|CLUSTER_NAME|RESTART_|SRUN_|LAUNCH_|PTY_|PMI|SCRIPT_|OOM_)"
)
_OBSTACLE = re.compile(
    r"Partition(TimeLimit|NodeLimit|Config|Down|Inactive)|BadConstraints|DependencyNever|Invalid"
    r"|[Hh]eld|PerJob|PerNode$|NotAllowed|QOSMin"
)
_ENDING = re.compile(r"COMPLETING|CANCELLED|TIMEOUT|PREEMPTED|FAIL|REQUEUE|DEADLINE|OUT_OF|\d")


class Slurm:
    has_arrays = True

    def __init__(self, execution: ExecutionSettings, config_dir: Path) -> None:
        self._execution = execution
        self._config_dir = config_dir

    def submit(self, folder: Path, tasks: int, at_once: int | None) -> Iterator[int]:
        execution, script = self._execution, folder / "task.sh"
        number = "$SLURM_ARRAY_TASK_ID"
        script.write_text(job_script(execution, self._config_dir, folder, number, logs=False))
        resources = [
            f"--{key.replace('_', '-')}" + (f"={value}" if value else "")
            for key, value in execution.resources.items()
        ]
        array = f"--array=0-{tasks - 1}" + (f"%{at_once}" if at_once else "")
        log = os.path.join(str(folder).replace("%", "%%"), "%a.log")
        ours = [f"--job-name={folder.name}", array, f"--output={log}"]
        _ask(["sbatch", "--no-requeue", *resources, *ours, str(script)], self._config_dir)
        yield from range(tasks)

    def alive(self, jobs: Collection[str]) -> dict[Task, Listed]:
        clusters = self._execution.clusters or os.environ.get("SBATCH_CLUSTERS")
        command = ["squeue", "--all", "--noheader", "--array", "--format=%j %K %i %r"]
        command += [f"--user={os.getuid()}", f"--name={','.join(jobs)}"]
        found = {}
        # One at a time, since a listing with no header need not say whose each job is.
        for cluster in clusters.split(",") if clusters else [""]:
            listing = _ask([*command, *_on(cluster)], self._config_dir)
            for job, number, each, reason in re.findall(r"(?m)^(\w+) (\d+) (\S+) ?(.*)$", listing):
                obstacle = reason if _OBSTACLE.search(reason) else ""
                found[Task(job, int(number))] = Listed(
                    f"{each}{cluster and '@'}{cluster}", obstacle
                )
        return found

    def cancel(self, ids: Sequence[str]) -> None:
        groups: dict[str, list[str]] = {}
        for each, _, cluster in (text.partition("@") for text in ids):
            groups.setdefault(cluster, []).append(each)
        for cluster, group in groups.items():
            _ask(["scancel", *_on(cluster), *group], self._config_dir)


def in_slurm_job() -> bool:
    return "SLURM_JOB_ID" in os.environ


def own_job_is_ending() -> bool:
    """On a compute node. Slurm signals a job's steps first, and leaves its script running."""
    if not in_slurm_job():
        return False
    job = os.environ["SLURM_JOB_ID"]
    if array := os.environ.get("SLURM_ARRAY_JOB_ID"):
        job = f"{array}_{os.environ.get('SLURM_ARRAY_TASK_ID')}"
    command = [
        "squeue",
        "--noheader",
        "--states=all",
        "--Format=State,PreemptTime",
        f"--jobs={job}",
    ]
    try:
        lines = _ask(command, Path("/")).splitlines()
    except HmwaveError:  # some sites allow no queries from their nodes
        return False
    return any(_ENDING.search(line) for line in lines if not line.startswith("CLUSTER"))


def _on(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def _ask(command: Sequence[str], folder: Path) -> str:
    environment = {
        name: text
        for name, text in os.environ.items()
        if not (_FILTERS.match(name) or (in_slurm_job() and _OF_A_JOB.match(name)))
    }
    return ask(command, folder, environment=environment)

"""Time `hmwave report` and weigh its page, on the seirs study and on the 23 x 23 hiv one.

Exits 1 if a target is missed. With --dir, the studies are kept there and not run again.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "yardstick"))
from score import config

TARGETS = {"seirs": (3, 6.0, 3.0), "hiv": (5, 20.0, 10.0)}  # waves, seconds, megabytes


def hmwave(*words: object) -> str:
    command = [sys.executable, "-m", "hmwave", *map(str, words)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(name: str, folder: Path) -> bool:
    waves, most_seconds, most_megabytes = TARGETS[name]
    run = folder / f"{name}.h5"
    if not run.exists():
        run.with_suffix(".yaml").write_text(json.dumps(config(name, seed=1)))
        hmwave("init", run.with_suffix(".yaml"))
        hmwave("run-wave", run, "--waves", waves)
    runs = json.loads(hmwave("status", run, "--json"))["runs"]
    wall, cpu = time.perf_counter(), cpu_seconds()
    hmwave("report", run)
    wall, cpu = time.perf_counter() - wall, cpu_seconds() - cpu
    megabytes = run.with_suffix(".html").stat().st_size / 1e6
    print(
        f"{name}, {runs} runs: {wall:.1f} s ({cpu:.1f} s of CPU), {megabytes:.2f} MB; "
        f"targets {most_seconds:g} s, {most_megabytes:g} MB"
    )
    return wall < most_seconds and megabytes < most_megabytes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.dir or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        met = [measure(name, folder) for name in TARGETS]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Time the everyday commands on the default demo: python benchmarks/commands.py"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

HMWAVE = [sys.executable, "-m", "hmwave"]
# Each with its repeats, and its target in seconds and in MB. They run in this order.
COMMANDS = [
    ("--help", 5, 0.4, None),
    ("demo --dir .", 1, 30, None),
    ("status study.h5", 5, 0.4, None),
    ("sample study.h5 -n 10000 -o points.csv", 1, None, None),
    ("predict study.h5 points.csv", 1, None, None),
    ("export study.h5", 1, None, None),
    ("init study.yaml -o again.h5", 1, None, None),
    *[("run-wave again.h5", 1, 4, 400)] * 3,
]


def measure(command: str, folder: str) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds with its children's, and the peak MB of the largest process."""
    began, quiet = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen([*HMWAVE, *command.split()], cwd=folder, stdout=quiet, stderr=quiet)
    _, process.returncode, used = os.wait4(process.pid, 0)
    if process.returncode:
        sys.exit(f"hmwave {command} failed")
    return time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def main() -> None:
    print(f"{'command':40}{'wall s':>8}{'CPU s':>8}{'MB':>6}  target")
    with tempfile.TemporaryDirectory() as folder:
        for command, repeats, most_seconds, most_mb in COMMANDS:
            trials = [measure(command, folder) for _ in range(repeats)]
            wall, cpu, mb = map(statistics.median, zip(*trials, strict=True))
            verdicts = [
                f"{most} {unit} {'met' if value < most else 'MISSED'}"
                for value, most, unit in ((wall, most_seconds, "s"), (mb, most_mb, "MB"))
                if most
            ]
            print(f"{command:40}{wall:8.2f}{cpu:8.2f}{mb:6.0f}  {', '.join(verdicts)}", flush=True)


if __name__ == "__main__":
    main()

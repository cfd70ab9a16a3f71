"""What the record costs on a large wave, of 10 parameters and 10 outputs. Exits 1 on a miss.

`--python` names another installation's interpreter, to measure that one on the same machine.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from simulator import AWK, BATCH_RUNS, MOST_GROWTH, MOST_MEGABYTES, NAMES, OUTPUTS, Cost, measure

MOST_STATUS_SECONDS, STATUS_REPEATS = 0.4, 7


def costs(python: str, runs: int, folder: Path) -> dict[str, Cost]:
    def hmwave(command: str) -> Cost:
        return measure([python, "-m", "hmwave", *command.split()], folder)

    def write(name: str, outputs: list[str], **sections: object) -> None:
        config = {
            "parameters": {name: [0, 1] for name in NAMES},
            "outputs": {name: {"observed": 0.5, "sd": 0.1} for name in outputs},
            "waves": {"runs": runs},
        }
        (folder / name).write_text(json.dumps(config | sections))

    (folder / "model.awk").write_text(AWK)
    command = "awk -v results={{results}} -f model.awk {{design}}"
    write("made.yaml", OUTPUTS, simulator={"command": command, "batch": 5000})
    write("taken.yaml", OUTPUTS[:-1])
    points = np.random.default_rng(0).random((runs, len(NAMES)))
    for name, rows in (("half.csv", points[: runs // 2]), ("all.csv", points)):
        header = ",".join(NAMES + OUTPUTS)
        np.savetxt(folder / name, np.hstack([rows, rows]), "%.9g", ",", header=header, comments="")
    hmwave("init made.yaml")
    hmwave("init taken.yaml")
    found = {"design, run and store": hmwave("run-wave made.h5 --stop-after simulate --jobs 2")}
    found["status"] = min(hmwave("status made.h5") for _ in range(STATUS_REPEATS))
    found["export"] = hmwave("export made.h5 -o made.csv")
    found["import half a table"] = hmwave("import taken.h5 half.csv")
    found["import all of it"] = hmwave("import taken.h5 all.csv")
    write("taken.yaml", OUTPUTS)
    found["update, with a new target"] = hmwave("update taken.h5")
    print(f"{runs:,} runs: a run file of {(folder / 'made.h5').stat().st_size / 1e6:.0f} MB")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable)
    python, results = parser.parse_args().python, []
    for runs in BATCH_RUNS:
        with tempfile.TemporaryDirectory() as folder:
            results.append(costs(python, runs, Path(folder)))
    small, large = results
    met = large["status"].wall < MOST_STATUS_SECONDS
    for name, cost in large.items():
        growth = cost.cpu / small[name].cpu * BATCH_RUNS[0] / BATCH_RUNS[1]
        met &= growth <= MOST_GROWTH and cost.megabytes < MOST_MEGABYTES
        print(f"{name:26} {cost}; CPU a run is {growth:.2f} times that at {BATCH_RUNS[0]:,}")
    print(
        f"Status under {MOST_STATUS_SECONDS} s, growth at most {MOST_GROWTH}, and memory under "
        f"{MOST_MEGABYTES} MB: {'met' if met else 'MISSED'}"
    )
    sys.exit(not met)


if __name__ == "__main__":
    main()

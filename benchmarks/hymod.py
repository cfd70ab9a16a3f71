"""Run the HYMOD example until done, and count the brute-force matches that its region keeps.

Exits 1 if it keeps under 95% of them. Needs spotpy: pip install 'hmwave[hymod]'
"""

import argparse
import csv
import json
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml
from scipy.stats import qmc

ROOT = Path(__file__).resolve().parents[1]
CONFIG = yaml.safe_load((ROOT / "configs/hymod.yaml").read_text())
MODEL = ROOT / "examples/hymod/model.py"
TARGET = 0.95


def statistics(month: list[int], discharge: list[float]) -> dict[str, float]:
    """The outputs, worked out without hmwave's readers."""
    flow = np.array(discharge)
    low, median, high = np.quantile(flow, [0.05, 0.5, 0.95])
    return {
        "mean_flow": flow.mean(),
        "low_flow": low,
        "median_flow": median,
        "high_flow": high,
        "winter_flow": flow[np.isin(month, [12, 1, 2])].mean(),
        "summer_flow": flow[np.isin(month, [6, 7, 8])].mean(),
    }


def brute_force(runs: int) -> list[dict[str, float]]:
    """The points that match, of `runs` spread over the prior."""
    simulate, priors = runpy.run_path(str(MODEL))["simulate"], CONFIG["parameters"]

    def quantile(prior: list[float] | dict[str, list[float]], p: float) -> float:
        low, high = prior if isinstance(prior, list) else prior["log_uniform"]
        return low + p * (high - low) if isinstance(prior, list) else low * (high / low) ** p

    def matches(point: dict[str, float]) -> bool:
        found, cutoff = statistics(**simulate(**point)), CONFIG["thresholds"]["implausibility"]
        return all(
            abs(found[name] - each["observed"])
            <= cutoff * np.hypot(each["sd"], each["discrepancy"])
            for name, each in CONFIG["outputs"].items()
        )

    points = (
        {name: quantile(priors[name], p) for name, p in zip(priors, row, strict=True)}
        for row in qmc.Halton(len(priors), rng=0).random(runs).tolist()
    )
    return list(filter(matches, points))


def study(seed: int, matches: list[dict[str, float]], folder: Path) -> tuple[dict, int]:
    """The finished study's status, and how many of `matches` it keeps."""

    def hmwave(*words: str) -> str:
        command = [sys.executable, "-m", "hmwave", *words]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        return done.stdout

    config = CONFIG | {"seed": seed, "simulator": {"function": f"{MODEL}:simulate"}}
    (folder / "study.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    with (folder / "matches.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(CONFIG["parameters"]))
        writer.writeheader()
        writer.writerows(matches)
    hmwave("init", "study.yaml")
    hmwave("run-wave", "study.h5", "--until-done")
    rows = csv.DictReader(hmwave("predict", "study.h5", "matches.csv").splitlines())
    kept = sum(row["nroy"] == "true" for row in rows)
    return json.loads(hmwave("status", "study.h5", "--json")), kept


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--brute-force", type=int, default=3000, metavar="RUNS")
    options = parser.parse_args()
    matches = brute_force(options.brute_force)
    if not matches:
        sys.exit("brute force found no match; give it more runs")
    share = len(matches) / options.brute_force
    print(f"brute force: {len(matches)} of {options.brute_force} runs match ({share:.2%})")
    shares = []
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as folder:
            status, kept = study(seed, matches, Path(folder))
        shares.append(kept / len(matches))
        print(
            f"seed {seed}: {status['state']} after {status['runs']} runs,"
            f" with {status['waves'][-1]['nroy_fraction']:.2%} of the prior;"
            f" keeps {kept} of {len(matches)} matches ({shares[-1]:.1%}; target {TARGET:.0%})"
        )
    return int(min(shares) < TARGET)


if __name__ == "__main__":
    sys.exit(main())

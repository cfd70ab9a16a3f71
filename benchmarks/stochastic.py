"""Stochastic simulators and likelihoods, against known answers. Exits 1 if a target is missed.

hmwave designs and judges every wave as `run-wave` does. The simulators are called in this process,
which spares the cost of starting them.
"""

import argparse
import csv
import json
import re
import runpy
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml
from scipy import special

from hmwave.parallel import single_threaded_blas
from hmwave.runs import OK, PENDING
from hmwave.wave.judging import judge
from hmwave.wave.planning import add_runs, plan
from hmwave.wave.setup import create

ROOT = Path(__file__).resolve().parents[1]
EXACT = 1e-6  # the sd of an observation that has no error of its own


def example(name):
    config = yaml.safe_load((ROOT / f"configs/{name}.yaml").read_text())
    return config, runpy.run_path(str(ROOT / f"examples/{name}/model.py"))


def start(config, replicates=1):
    """A study whose simulator is never started: `wave` answers its runs."""
    simulator = {"command": [sys.executable], "replicates": replicates}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "study.yaml"
        path.write_text(json.dumps(config | {"simulator": simulator}))
        return create(path, None)


def wave(study, simulate, points=None):
    """One wave; returns the wall and CPU seconds that fitting and judging took."""
    if not np.any(study.runs.status == PENDING):
        plan(study, points)
    pending = study.runs.status == PENDING
    outputs = simulate(study.runs.parameters[pending], study.runs.seed[pending])
    study.runs = study.runs.changed(pending, status=OK, outputs=outputs.reshape(pending.sum(), -1))
    wall, cpu = time.perf_counter(), time.process_time()
    study.put_wave(study.judged + 1, judge(study, study.judged + 1))
    return time.perf_counter() - wall, time.process_time() - cpu


def cubic_overlap(seed, replication="equal"):
    def moments(t):
        return 2 * (t + 2) * t * (t - 2), np.sqrt(0.1 + t**2)

    config = {
        "seed": seed,
        "parameters": {"t": [-3, 3]},
        "outputs": {"S": {"observed": 2, "sd": EXACT}},
        "waves": {"runs": 20, "replication": replication},
    }
    study, grid = start(config, 10), np.linspace(-3, 3, 6001)
    for _ in range(4):
        wave(study, lambda x, seeds: np.random.default_rng(seeds).normal(*moments(x[:, 0])))
    assert len(study.runs) == 800
    mean, sd = moments(grid)
    exact, found = np.abs(mean - 2) <= 3 * sd, study.region().contains(grid[:, None])
    return (exact & found).sum() / (exact | found).sum()


def cubic(options):
    overlaps = [cubic_overlap(seed) for seed in range(1, 1 + (options.seeds or 20))]
    good = np.sum(np.array(overlaps) >= 0.9)
    print(
        f"cubic: overlap from 800 runs: median {np.median(overlaps):.3f}, "
        f"least {min(overlaps):.3f}; at least 0.9 on {good} of {len(overlaps)} seeds"
    )
    return min(overlaps) >= 0.9


def adaptive(options):
    seeds = range(1, 1 + (options.seeds or 20))
    for replication in ("equal", "adaptive"):
        overlaps = [cubic_overlap(seed, replication) for seed in seeds]
        print(f"{replication}: mean overlap {np.mean(overlaps):.3f}, least {min(overlaps):.3f}")
    return np.mean(overlaps) >= 0.9


def ricker(options):
    """The example's config until done, on data sets that differ in their seed."""
    config, model = example("ricker")
    truth, kept, volumes, runs = np.array([[3.8, 0.3, 10]]), [], [], []
    for seed in range(1, 1 + (options.seeds or 20)):
        data = model["counts"](*truth.T, [seed])

        def simulate(x, seeds, data=data):
            return model["summaries"](model["counts"](*x.T, seeds), data[0])

        observed = zip(model["NAMES"], model["summaries"](data, data[0])[0], strict=True)
        criterion = {"kind": options.criterion or config["criterion"]}
        if criterion["kind"] in ("synthetic_likelihood", "abc_likelihood"):
            criterion["emulate_outputs"] = False  # which changes no region
        outputs = {name: {"observed": value, "sd": EXACT} for name, value in observed}
        own = {"seed": seed, "outputs": outputs, "criterion": criterion}
        study = start(config | own, options.replicates or config["simulator"]["replicates"])
        while study.status()["state"] == "ready":
            wave(study, simulate)
        kept.append(study.region().contains(truth)[0])
        volumes.append(study.summaries[-1]["nroy_fraction"])
        runs.append(len(study.runs))
        print(f"  data set {seed}: kept {kept[-1]}, {volumes[-1]:.1%} left, {runs[-1]:,} runs")
    print(
        f"ricker: truth kept in {sum(kept)} of {len(kept)}; median ruled out "
        f"{1 - np.median(volumes):.1%}; runs: median {np.median(runs):,.0f}, most {max(runs):,}"
    )
    return np.mean(kept) >= 0.95 and np.median(volumes) <= 0.1 and max(runs) <= 120_000


def peaks(options):
    """A peak is found when a simulator run on it matches."""
    config, model = example("peaks")
    summits, found = np.array(model["PEAKS"])[:, :2], []
    for seed in range(1, 1 + (options.seeds or 10)):
        study = start(config | {"seed": seed})
        for _ in range(5):
            wave(study, lambda x, _: np.array([model["simulate"](*row)["height"] for row in x]))
        x = study.runs.parameters[study.wave().matching - 1]
        found.append(np.bincount(((x[:, None] - summits) ** 2).sum(2).argmin(1), minlength=2))
    both = np.all(found, axis=1)
    print(
        f"peaks: both found on {both.sum()} of {len(both)} seeds; "
        f"fewest matching runs on each: {np.min(found, axis=0)}"
    )
    return both.all()


def outbreak(x, seeds, size=500):
    """Chain-binomial SIR from one case: the final size, the peak and the days it lasts."""
    rng, (r0, days, immune) = np.random.default_rng(seeds), x.T
    healthy = start_with = np.rint(size * (1 - immune)).astype(int)
    sick, peak, lasted = np.ones((3, len(x)), dtype=int)
    while sick.any():
        new = rng.binomial(healthy, -np.expm1(-r0 / days * sick / size))
        healthy, sick = healthy - new, sick + new - rng.binomial(sick, 1 / days)
        peak, lasted = np.maximum(peak, sick), lasted + (sick > 0)
    return np.column_stack([start_with - healthy + 1, peak, lasted])


def branches(study, point):
    """The prediction at one point in each mode."""
    model = study.wave().fit.model
    return [own for *_, own in model.parts(point[None], np.arange(model.size))]


def covered(own, y):
    """Whether each run is within 1.96 sds on the emulators' scales, and each point's mean is."""
    gaps = own.transform(y) - own.mean
    runs = np.abs(gaps) <= 1.96 * np.sqrt(own.variance + own.noise)
    means = np.abs(gaps.mean(axis=0)) <= 1.96 * np.sqrt(own.variance + own.noise / len(y))
    return runs.ravel(), means.ravel()


def report_coverage(name, results):
    runs, means = (np.concatenate(each) for each in zip(*results, strict=True))
    print(
        f"{name}: inside their 95% intervals: {runs.mean():.1%} of {len(runs):,} held-out values, "
        f"{means.mean():.1%} of {len(means)} held-out points' means"
    )
    return all(
        abs(a.mean() - 0.95) <= max(0.025, 2 * np.sqrt(0.0475 / len(a))) for a in (runs, means)
    )


def birth_death(path):
    """Refitted from scratch without each design point in turn."""
    with open(path) as file:
        table = np.array([[r["lambda"], r["mu"], r["Y"]] for r in csv.DictReader(file)], float)
    x, y, results = table[:, :2], table[:, 2:], []
    bounds = np.column_stack([x.min(axis=0), x.max(axis=0)]).tolist()
    config = {
        "parameters": dict(zip(("lambda", "mu"), bounds, strict=True)),
        "outputs": {"Y": {"observed": float(np.median(y)), "sd": EXACT}},
    }
    for point in np.unique(x, axis=0):
        study, out = start(config), (x == point).all(axis=1)
        add_runs(study, x[~out], 1)
        wave(study, lambda *_, out=out: y[~out])
        results.append(covered(branches(study, x[out][0])[0], y[out]))
    return report_coverage("birth_death", results)


def bimodal(options):
    """Each held-out run is tested in the mode under which it is likelier."""
    truth, results, kept = np.array([[2.5, 4, 0.1]]), [], []
    for seed in range(1, 1 + (options.seeds or 5)):
        draws = outbreak(truth.repeat(20, axis=0), [seed])
        observed = zip(("size", "peak", "days"), draws[draws[:, 0] > 50][0].tolist(), strict=True)
        config = {
            "seed": seed,
            "parameters": {"r0": [0.8, 4], "infectious": [2, 8], "immune": [0, 0.3]},
            "outputs": {name: {"observed": value, "sd": 0.1} for name, value in observed},
            "waves": {"runs": 30},
        }
        study = start(config, 30)
        for _ in range(2):
            wave(study, outbreak)
        kept.append(study.region().contains(truth)[0])
        space = study.config.space
        for index, x in enumerate(space.from_unit(space.draw(100, np.random.default_rng(seed)))):
            y = outbreak(x[None].repeat(30, axis=0), [seed, index])
            modes = branches(study, x)
            side = np.argmax([log_density(mode, y) for mode in modes], axis=0)
            results += [covered(modes[s], y[side == s]) for s in set(side)]
    print(f"bimodal: truth kept in {sum(kept)} of {len(kept)}")
    return report_coverage("bimodal", results)


def log_density(own, y):
    variance = own.variance + own.noise
    squares = (own.transform(y) - own.mean) ** 2 / variance
    return own.log_weight + np.sum(np.log(own.transform.slope(y) / variance**0.5) - squares / 2, 1)


def coverage(options):
    if not options.birth_death:
        print("birth_death: skipped; give hmer's BirthDeath runs as a CSV with --birth-death")
    return all([not options.birth_death or birth_death(options.birth_death), bimodal(options)])


def epidemic(options):
    config, model = example("epidemic")
    text, names = (ROOT / "configs/epidemic.yaml").read_text(), list(config["parameters"])
    truth = np.array([re.findall(r"# \(([\d.]+)\)", text)], float)

    def simulate(x, seeds):
        outputs = model["simulate_many"](dict(zip(names, x.T, strict=True)), seeds)
        return np.column_stack([outputs[name] for name in config["outputs"]])

    study, slowest = start(config, 100), 0
    for number in range(1, 6):
        wall, cpu = wave(study, simulate, 200)
        slowest, summary = max(slowest, wall), study.summaries[-1]
        print(
            f"epidemic, wave {number}: {wall:.1f} s ({cpu:.1f} s of CPU); "
            f"{summary['nroy_fraction']:.3g} left, {summary['readmitted']:.0%} readmitted; "
            f"the truth scores {1 - study.region().margins(truth)[0, 0]:.2f} of the cutoff"
        )
    return slowest < 20 and study.region().contains(truth)[0]


def surfaces(options):
    """Printed log-likelihoods in the unit cube: the share of the posterior kept, wave by wave."""
    t = np.arange(8)

    def decay(x):
        return np.exp(3 * x[:, :1] - t * x[:, 1:2]) + 3 * x[:, 2:]

    def valley(x):
        return -(((decay(x) - decay(np.array([[0.5, 0.3, 1 / 3]]))) / 0.15) ** 2).sum(axis=1) / 2

    def banana(x):
        a, b = x[:, 0] - 0.5, x[:, 1] - 0.2
        return -((a / 0.12) ** 2 + ((b - 4 * a**2) / 0.02) ** 2) / 2

    def two_modes(x):
        broad, narrow = ((x - 0.25) / 0.04) ** 2, ((x - [0.8, 0.6]) / 0.025) ** 2
        return np.logaddexp(-broad.sum(axis=1) / 2, 0.9 - narrow.sum(axis=1) / 2)

    met = True
    for log_likelihood, size in ((valley, 3), (banana, 2), (two_modes, 2)):
        rng = np.random.default_rng(0)
        x = rng.random((1_500_000, size))
        posterior, kept = rng.choice(x, 500, p=special.softmax(log_likelihood(x))), []
        config = {
            "parameters": {f"p{i}": [0, 1] for i in range(size)},
            "outputs": {"l": {}},
            "criterion": {"kind": "likelihood", "output": "l", "emulate_outputs": False},
        }
        for seed in range(1, 1 + (options.seeds or 8)):
            study = start(config | {"seed": seed})
            for _ in range(4):
                wave(study, lambda x, _, f=log_likelihood: f(x))
                kept.append(study.region().contains(posterior).mean())
        least = np.reshape(kept, (-1, 4)).min(axis=0)
        print(f"{log_likelihood.__name__}: least share kept in waves 1 to 4: {least.round(2)}")
        met &= least[-1] >= 0.98
    return met


def best_fit(options):
    """Branin's function, whose least value is 0.397887, from four waves of 10 runs."""

    def branin(x, _):
        a, b = x.T
        bowl = (b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6) ** 2
        return bowl + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10

    excess = {}
    for design in ("expected_improvement", "lower_confidence_bound", "maximin"):
        config = {
            "parameters": {"a": [-5, 10], "b": [0, 15]},
            "outputs": {"misfit": {}},
            "criterion": {"kind": "distance", "output": "misfit", "emulate_outputs": False},
            "waves": {"runs": 10, "design": design},
        }
        found = []
        for seed in range(1, 1 + (options.seeds or 10)):
            study = start(config | {"seed": seed})
            for _ in range(4):
                wave(study, branin)
            found.append(study.runs.outputs.min() - 0.397887)
        excess[design] = np.median(found)
        print(
            f"{design}: above the least by {excess[design]:.2g} (median), {max(found):.2g} (most)"
        )
    return excess.pop("maximin") > max(excess.values())


CASES = {
    case.__name__: case
    for case in (cubic, ricker, peaks, coverage, epidemic, adaptive, surfaces, best_fit)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; by default all")
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--criterion", help="for ricker, in place of the example's")
    parser.add_argument("--replicates", type=int, help="for ricker, in place of the example's")
    parser.add_argument("--birth-death", type=Path, help="a CSV of lambda, mu and Y")
    options, missed = parser.parse_args(), False
    with single_threaded_blas():
        for name in options.cases or CASES:
            wall, cpu = time.perf_counter(), time.process_time()
            met = CASES[name](options)
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            print(f"{name}: {'met' if met else 'MISSED'}, in {wall:.0f} s ({cpu:.0f} s of CPU)")
            missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

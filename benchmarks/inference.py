"""Hold `calibrate`, `forecast` and `sensitivity` against known answers, and against emcee.

Exits 1 if a target is missed. `speed` needs emcee: pip install 'hmwave[benchmarks]'
"""

import argparse
import runpy
import sys
import time
from pathlib import Path

import numpy as np
import yaml
from scipy import optimize, stats
from studies import finish_wave, finished

from hmwave.inference.convergence import effective_size, normal_ranks
from hmwave.inference.forecast import forecast
from hmwave.inference.model import Model
from hmwave.inference.polishing import plan_polish
from hmwave.inference.posterior import calibrate, run_chains
from hmwave.inference.sensitivity import analyse
from hmwave.parallel import single_threaded_blas

ROOT = Path(__file__).resolve().parents[1]


def example(name: str) -> tuple[dict, dict]:
    """A bundled config, and the names in its model."""
    text = (ROOT / f"configs/{name}.yaml").read_text().replace("../examples", f"{ROOT}/examples")
    return yaml.safe_load(text), runpy.run_path(str(ROOT / f"examples/{name}/model.py"))


def targets(observed: np.ndarray, sd: float) -> dict:
    return {f"y{j}": {"observed": float(value), "sd": sd} for j, value in enumerate(observed)}


def linear(repeats: int | None) -> bool:
    """Four normal priors, six linear outputs."""
    errors = []
    for seed in range(repeats or 20):
        rng = np.random.default_rng(seed)
        matrix, mean, sd = rng.normal(size=(6, 4)), rng.normal(size=4), rng.uniform(0.5, 2, 4)
        observed = matrix @ rng.normal(mean, sd) + rng.normal(0, 0.5, 6)
        priors = {f"x{i}": {"normal": {"mean": mean[i], "sd": sd[i]}} for i in range(4)}
        config = {"seed": seed, "parameters": priors, "outputs": targets(observed, 0.5)}
        with finished(config, lambda x, _, matrix=matrix: x @ matrix.T) as study:
            found = calibrate(study, 4000)
        covariance = np.linalg.inv(np.diag(sd**-2) + matrix.T @ matrix / 0.25)
        centre = covariance @ (mean / sd**2 + matrix.T @ observed / 0.25)
        exact = rng.multivariate_normal(centre, covariance, 400_000)
        errors.append(_errors(found.values, exact))
    met, (shift, ratio) = (np.array(errors) <= [0.1, 0.08]).all(axis=1), np.max(errors, axis=0)
    print(f"{met.sum()} of {len(met)} studies are within 0.1 sd and 8% of the closed form;")
    print(f"  the worst mean is {shift:.3f} sd off, and the worst sd {ratio:.1%}")
    return bool(met.all())


def _errors(draws: np.ndarray, exact: np.ndarray) -> tuple[float, float]:
    shift = (draws.mean(axis=0) - exact.mean(axis=0)) / exact.std(axis=0)
    return np.abs(shift).max(), np.abs(draws.std(axis=0) / exact.std(axis=0) - 1).max()


def modes(repeats: int | None) -> bool:
    """Two separate solutions, of unequal width and height, against quadrature."""

    def simulate(x: np.ndarray, _: object = None) -> np.ndarray:
        a, b = x.T
        return np.column_stack([a**2 + 0.3 * a**3, b + 0.5 * a, 0.03 * a])

    observed, errors = np.array([0.8, 0.2, 0.05]), []
    grid = np.stack(np.meshgrid(*[np.linspace(-2, 2, 1201)] * 2), axis=-1).reshape(-1, 2)
    density = np.exp(-(((simulate(grid) - observed) / 0.05) ** 2).sum(axis=1) / 2)
    weight = density[grid[:, 0] < 0].sum() / density.sum()
    for seed in range(repeats or 5):
        config = {"parameters": {"a": [-2, 2], "b": [-2, 2]}, "outputs": targets(observed, 0.05)}
        with finished(config | {"seed": seed}, simulate) as study:
            errors.append(abs(np.mean(calibrate(study, 4000).values[:, 0] < 0) - weight))
    print(f"the lesser mode weighs {weight:.3f}; worst error {max(errors):.3f} (target 0.05)")
    return max(errors) <= 0.05


def ranks(repeats: int | None) -> bool:
    """Simulation-based calibration: a whole study for each truth drawn from the prior."""

    def simulate(x: np.ndarray, _: object = None) -> np.ndarray:
        return np.exp(x[:, :1]) * (1 - np.exp(-x[:, 1:] * [0.5, 1.5, 4]))

    priors = {"size": {"normal": {"mean": 0, "sd": 0.4}}, "rate": {"log_uniform": [0.2, 3]}}
    found, empty = [], 0
    for seed in range(repeats or 100):
        rng = np.random.default_rng([seed, 1])
        truth = np.array([[rng.normal(0, 0.4), 0.2 * 15 ** rng.random()]])
        outputs = targets(simulate(truth)[0] + rng.normal(0, 0.08, 3), 0.08)
        with finished({"seed": seed, "parameters": priors, "outputs": outputs}, simulate) as study:
            if study.status()["state"] == "empty":
                empty += 1
            else:
                found.append((calibrate(study, 1000).values < truth).mean(axis=0))
    chances = [stats.kstest(column, "uniform").pvalue for column in np.transpose(found)]
    for name, column, chance in zip(priors, np.transpose(found), chances, strict=True):
        print(f"{name}: ranks by tenth {np.histogram(column, 10, (0, 1))[0]}, KS p = {chance:.2f}")
    print(f"{len(found)} studies, and {empty} with an empty region")
    return min(chances) > 0.01


def ishigami(repeats: int | None) -> bool:
    def simulate(x: np.ndarray, _: object) -> np.ndarray:
        return np.sin(x[:, :1]) * (1 + 0.1 * x[:, 2:] ** 4) + 7 * np.sin(x[:, 1:2]) ** 2

    one, two, both = (1 + 0.02 * np.pi**4) ** 2 / 2, 49 / 8, 0.08 * np.pi**8 / 225
    exact = np.array([one, two, 0, one + both, two, both]) / (one + two + both)
    config = {"parameters": {name: [-np.pi, np.pi] for name in "abc"}, "outputs": {"y": {}}}
    config |= {"waves": {"runs": 200}, "stop": {"waves": 1}}
    errors, covered = [], []
    for seed in range(repeats or 10):
        with finished(config | {"seed": seed}, simulate) as study:
            found = analyse(study)
        errors.append(np.abs(np.append(found.first, found.total) - exact).max())
        covered.append(np.append(found.first_low, found.total_low) <= exact)
        covered[-1] &= exact <= np.append(found.first_high, found.total_high)
    print(f"worst index of each seed: {np.round(errors, 3)} (target 0.03)")
    print(f"the intervals cover {np.mean(covered):.0%}")
    return max(errors) <= 0.03


def plume(repeats: int | None) -> bool:
    """Predict the measurements that were left out, beside a least-squares fit of the model."""
    config, model = example("plume")
    measured, passed = model["SITES"]["synthetic_log_deposit"], True
    bounds = np.log([prior["log_uniform"] for prior in config["parameters"].values()]).T

    def simulate(x: np.ndarray, _: object = None) -> np.ndarray:
        return np.array([model["simulate"](*point)["log_deposit"] for point in x])

    def best_fit(seen: np.ndarray) -> np.ndarray:
        def misses(logs: np.ndarray) -> np.ndarray:
            return (simulate(np.exp([logs]))[0] - measured)[seen]

        starts = np.linspace(*bounds, 5)[1:-1]
        fits = [optimize.least_squares(misses, start, bounds=bounds) for start in starts]
        return simulate(np.exp([min(fits, key=lambda fit: fit.cost).x]))[0]

    field = config["outputs"]["log_deposit"]
    for size in (10, 15, 20, 25):
        rows = []
        for seed in range(repeats or 20):
            seen = np.random.default_rng([size, seed]).permutation(len(measured)) < size
            field["observed"] = np.where(seen, measured, None).tolist()
            with finished(config | {"seed": seed}, simulate) as study:
                found = forecast(study, calibrate(study, 1000))
            miss, fitted = (found.mean - measured)[~seen], (best_fit(seen) - measured)[~seen]
            covered = np.abs(miss) <= 1.96 * np.hypot(found.sd[~seen], field["sd"])
            rows.append(
                [*np.sqrt(np.mean([miss**2, fitted**2], 1)), covered.mean(), len(study.runs)]
            )
        ours, best, coverage, runs = np.mean(rows, axis=0)
        print(
            f"{size} observations: RMS error {ours:.3f}, best fit {best:.3f}, ratio "
            f"{ours / best:.2f} (target 0.6); coverage {coverage:.1%} (target 90%); {runs:.0f} runs"
        )
        passed &= ours <= 0.6 * best and coverage >= 0.9
    return passed


def speed(repeats: int | None) -> bool:
    """The same density, and one estimator of the least effective size. Warm-up is timed in both."""
    import emcee

    config, model = example("seirs")
    names = list(config["parameters"])

    def simulate(x: np.ndarray, _: object) -> np.ndarray:
        runs = [model["simulate"](**dict(zip(names, point, strict=True))) for point in x.tolist()]
        return np.array([[run[name] for name in config["outputs"]] for run in runs])

    def density(unit: np.ndarray) -> np.ndarray:
        logs, inside = np.full(len(unit), -np.inf), ((unit > 0) & (unit < 1)).all(axis=1)
        logs[inside] = own.density(unit[inside])
        return logs

    def rate(label: str, unit: np.ndarray, cpu: float, wall: float) -> float:
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
        ess = effective_size(normal_ranks(unit)).min()
        print(
            f"{label}: ESS {ess:.0f} in {cpu:.1f} s of CPU ({wall:.1f} s): {ess / cpu:.0f} a second"
        )
        return ess / cpu

    with finished(config, simulate) as study:
        own, began = Model.of(study), (time.process_time(), time.perf_counter())
        ours = rate("hmwave", run_chains(study, own, 4000).unit, *began)
        theirs, moves = [], emcee.moves
        for label, move in (("stretch", moves.StretchMove()), ("DE", moves.DEMove())):
            start = study.cloud().some(500, np.random.default_rng(0))
            began = time.process_time(), time.perf_counter()
            sampler = emcee.EnsembleSampler(500, len(names), density, moves=move, vectorize=True)
            sampler.random_state = np.random.RandomState(0).get_state()
            sampler.run_mcmc(start, steps := repeats or 1500)
            unit = sampler.get_chain(discard=steps // 5, thin=5).transpose(1, 0, 2)
            theirs.append(rate(f"emcee, {label} move", unit, *began))
    print(
        f"{ours / theirs[0]:.1f} times emcee (target 5); {ours / theirs[1]:.1f} times its DE move"
    )
    return ours >= 5 * theirs[0]


def ricker(repeats: int | None) -> bool:
    """Against Metropolis on the simulator itself, with Wood's likelihood from 500 runs a step."""
    from inference_ricker import reference

    config, model = example("ricker")
    counts = np.loadtxt(ROOT / "examples/ricker/counts.txt")

    def simulate(x: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        return model["summaries"](model["counts"](*x.T, seeds), counts)

    def compared(label: str, draws: np.ndarray) -> bool:
        shift, ratio = (np.median(draws, axis=0) - median) / sd, draws.std(axis=0) / sd - 1
        print(f"{label}: medians {shift.round(2)} sd off (target 0.3), sds {ratio.round(2)} (0.25)")
        return bool(np.abs(shift).max() <= 0.3 and np.abs(ratio).max() <= 0.25)

    (median, sd), passed = reference(config, model, counts), True
    for seed in range(1, 1 + (repeats or 3)):
        with finished(config | {"seed": seed}, simulate) as study:
            found = calibrate(study, 4000)
            passed &= compared(f"seed {seed}, {len(study.runs)} runs", found.values)
            plan_polish(study, found, study.config.wave_size)
            finish_wave(study, simulate)
            compared(f"  polished, {len(study.runs)} runs", calibrate(study, 4000).values)
    return passed


CASES = {case.__name__: case for case in (linear, modes, ranks, ricker, plume, ishigami, speed)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=list(CASES))
    parser.add_argument("--repeats", type=int, help="studies a case; for `speed`, emcee's steps")
    options, missed = parser.parse_args(), False
    for name in options.cases:
        cpu, wall = time.process_time(), time.perf_counter()
        with single_threaded_blas():
            passed = CASES[name](options.repeats)
        times = f"{time.process_time() - cpu:.0f} s of CPU, {time.perf_counter() - wall:.0f} s"
        print(f"{name}: {'met' if passed else 'MISSED'} ({times})\n", flush=True)
        missed |= not passed
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

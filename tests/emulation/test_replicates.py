"""Replicates: means, variances, modes, and the designs that go with them."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import yaml
from cli_support import rows, state
from scipy import special, stats
from stochastic_support import exact, overlap, run

from hmwave.emulation.classifier import classify
from hmwave.emulation.replicates import Points

ROOT = Path(__file__).parents[2]
LINE, GRID = {"t": [0, 1]}, np.linspace(0, 1, 1001)
NOISY = """
import random
def simulate(a, b):
    return {'y': a + b * b + random.gauss(0, 0.05), 'z': a * (1 + b)}
"""


def test_replicates_are_grouped_in_any_order_and_any_number():
    x = np.array([[2.0], [1], [2], [2], [3], [1]])
    count, mean, variance = Points.of(x).moments(np.array([1, 5, 2, 6, np.nan, np.nan]))
    assert count.tolist() == [3, 1, 0]
    np.testing.assert_allclose(mean, [3, 5, np.nan])
    np.testing.assert_allclose(variance, [7, 0, 0])


def test_a_variance_is_learned_without_bias_from_pairs_of_runs(tmp_path):
    study = run(
        tmp_path, lambda x, rng: rng.normal(0, np.exp(1.5 * x)), 1, 2, parameters=LINE,
        outputs={"y": {}}, waves={"runs": 250}, emulator={"transform": "none"},
    )  # fmt: skip
    noise = study.wave().fit.predict(GRID[:, None]).noise[:, 0]
    assert np.abs(np.log(noise) - 3 * GRID).mean() < 0.2


def test_many_points_without_a_hit_add_up_to_a_tiny_probability():
    x, true = GRID[::20, None], special.ndtr(12 * (GRID[::20] - 0.6))
    hits = np.random.default_rng(3).binomial(10, true)
    counts = np.column_stack([10 - hits, hits])
    rows, labels = np.nonzero(counts)
    chance = special.ndtr(classify(x[rows], labels, x, counts[rows, labels]).margin(x))
    assert np.abs(chance - true).max() < 0.12
    assert chance[5:15].max() < 0.01


def test_the_region_of_a_cubic_with_uneven_noise_is_found_from_800_runs(tmp_path):
    def moments(t):
        return 2 * (t + 2) * t * (t - 2), np.sqrt(0.1 + t**2)

    study = run(
        tmp_path, lambda x, rng: rng.normal(*moments(x)), 4, 10,
        parameters={"t": [-3, 3]}, outputs={"S": exact(2)}, waves={"runs": 20},
    )  # fmt: skip
    mean, sd = moments(grid := 6 * GRID - 3)
    assert overlap(study, grid, np.abs(mean - 2) <= 3 * sd) >= 0.9


@pytest.mark.parametrize("size", [1e-12, 1e15])
@pytest.mark.parametrize(("match", "half"), [("realisation", 3 * 0.05), ("mean", 3 * 0.03)])
def test_the_noise_counts_unless_the_mean_is_matched(tmp_path, match, half, size):
    study = run(
        tmp_path, lambda x, rng: size * rng.normal(x, 0.04), 1, 40, parameters=LINE,
        outputs={"y": {"observed": 0.5 * size, "sd": 0.03 * size}}, criterion={"match": match},
    )  # fmt: skip
    assert overlap(study, GRID, np.abs(GRID - 0.5) <= half) > 0.9
    assert study.wave().fit.predict(np.array([[0.5]])).noise / size**2 == pytest.approx(0.0016, 0.2)


def test_skewed_noise_keeps_its_long_tail_and_not_its_short_one(tmp_path):
    study = run(
        tmp_path, lambda x, rng: rng.lognormal(6 * x, 0.5), 1, 40,
        parameters=LINE, outputs={"y": exact(np.exp(3))},
    )  # fmt: skip
    assert overlap(study, GRID, np.abs(6 * GRID - 3) <= 1.5) > 0.9
    mean = study.wave().fit.predict(np.array([[0.5]])).mean
    assert mean == pytest.approx(np.exp(3.125), rel=0.08)


def test_heavy_tails_do_not_cost_the_true_parameters(tmp_path):
    def simulate(x, rng):
        return x + 0.02 * rng.standard_t(3, (len(x), 8))

    outputs = {f"y{j}": exact(0.5) for j in range(8)}
    fit = run(tmp_path, simulate, 1, 60, parameters=LINE, outputs=outputs).wave().fit
    ((*_, own),) = fit.model.parts(np.array([[0.5]]), np.arange(8))
    others = own.transform(simulate(np.full((4000, 1), 0.5), np.random.default_rng(0))) - own.mean
    assert np.mean((np.abs(others) <= 3 * np.sqrt(own.noise * own.noise_tails)).all(axis=1)) > 0.92


def test_the_likelihood_allows_for_correlated_noise(tmp_path):
    covariance = 0.01 * np.array([[1, 0.9], [0.9, 1]])

    def simulate(x, rng):
        return x + rng.multivariate_normal([0, 0], covariance, len(x))

    outputs = {"a": exact(0.5), "b": {"observed": 0.55, "sd": 0.02}}
    judge = run(tmp_path, simulate, 1, 200, parameters=LINE, outputs=outputs).wave().fit
    x = np.linspace(0.35, 0.7, 8)[:, None]
    true = stats.multivariate_normal.logpdf(x - [0.5, 0.55], cov=covariance + np.diag([0, 0.0004]))
    np.testing.assert_allclose(judge.log_likelihood(x), true, atol=0.25)


def outbreaks(x, rng):
    """Takes off with a chance that rises from nothing at t = 0.3; then both outputs are large."""
    off = rng.random(x.shape) < np.clip(1.2 * (x - 0.3), 0, 1)
    size = np.where(off, rng.normal(300 + 400 * x, 15), rng.poisson(3, x.shape))
    return np.hstack([size, np.where(off, rng.normal(50, 3, x.shape), 0), rng.normal(x, 1)])


@pytest.mark.parametrize(
    ("size", "peak", "inside"),
    [(580, 50, np.abs(GRID - 0.7) <= 45 / 400), (3, 0, GRID >= 0)],
    ids=["took off", "died out"],
)
def test_a_point_is_kept_if_one_of_its_modes_matches(tmp_path, size, peak, inside):
    outputs = {"size": exact(size), "peak": {"observed": peak, "sd": 0.5}, "other": {}}
    study = run(tmp_path, outbreaks, 1, 40, parameters=LINE, outputs=outputs, waves={"runs": 25})
    assert len(study.wave().fit.model.branches) == 2
    assert overlap(study, GRID, inside) > 0.85
    prediction = study.wave().fit.predict(np.array([[0.7]]))
    assert prediction.mean[0, 0] == pytest.approx(0.48 * 580 + 0.52 * 3, rel=0.15)
    assert np.sqrt(prediction.noise[0, 0]) == pytest.approx(288, rel=0.05)


@pytest.mark.parametrize(("size", "peak"), [(330, 50), (580, 0)], ids=["too rare", "mixed up"])
def test_no_point_is_kept_by_a_mode_that_never_occurs_or_by_half_of_each(tmp_path, size, peak):
    outputs = {"size": exact(size), "peak": {"observed": peak, "sd": 0.5}, "other": {}}
    study = run(tmp_path, outbreaks, 1, 60, parameters=LINE, outputs=outputs, waves={"runs": 40})
    assert study.summaries[0]["nroy_fraction"] < 0.03
    assert not study.region().contains(GRID[:190, None]).any()  # where a take-off would give 330


def test_modes_that_no_one_value_separates_are_found_and_weighted(tmp_path):
    def simulate(x, rng):
        return rng.normal(20 * x + 4 * (rng.random(x.shape) < 0.25), 0.2)

    study = run(tmp_path, simulate, 1, 60, parameters=LINE, outputs={"y": exact(12)})
    assert overlap(study, GRID, np.abs(np.abs(20 * GRID - 10) - 2) <= 0.6) > 0.85
    logs = study.wave().fit.log_likelihood(np.array([[0.4], [0.6]]))
    np.testing.assert_allclose(logs, np.log([0.25, 0.75]) + stats.norm.logpdf(0, 0, 0.2), atol=0.25)


def test_pairs_of_runs_are_enough_to_show_modes(tmp_path):
    outputs = {"size": exact(580), "peak": {}, "other": {}}
    study = run(tmp_path, outbreaks, 1, 2, parameters=LINE, outputs=outputs, waves={"runs": 80})
    assert len(study.wave().fit.model.branches) == 2
    assert overlap(study, GRID, np.abs(GRID - 0.7) <= 45 / 400) > 0.6


def test_small_counts_and_skew_are_not_taken_for_modes(tmp_path):
    def simulate(x, rng):
        return np.hstack([rng.poisson(2 * x), rng.exponential(1 + x), rng.random(x.shape) < x])

    outputs = {"count": exact(1), "wait": exact(1), "flag": exact(1)}
    study = run(tmp_path, simulate, 1, 12, parameters=LINE, outputs=outputs, waves={"runs": 40})
    assert not study.wave().fit.model.splits
    assert study.region().contains(GRID[300:, None]).all()


def test_modes_can_be_switched_off(tmp_path):
    outputs = {"size": exact(580), "peak": {}, "other": {}}
    study = run(
        tmp_path, outbreaks, 1, 20, parameters=LINE, outputs=outputs, criterion={"modes": "none"}
    )
    assert not study.wave().fit.model.splits


def test_adaptive_replication_spends_the_budget_unevenly_near_the_edges(tmp_path):
    study = run(
        tmp_path, lambda x, rng: rng.normal(x, 0.02 + 0.1 * x), 2, 12, parameters=LINE,
        outputs={"y": exact(0.4)}, waves={"replication": "adaptive"},
    )  # fmt: skip
    second = study.runs[study.runs.wave == 2]
    counts = np.unique(second.parameters, return_counts=True)[1]
    assert len(second) == 15 * 12
    assert counts.max() >= 2 * counts.min()
    assert len(set(study.runs.seed)) == len(study.runs)
    assert np.mean(second.parameters > 0.45) > 0.5  # the noisy edge, at 0.66, is the unsure one


def test_the_resampling_design_finds_both_peaks(tmp_path):
    model = runpy.run_path(str(ROOT / "examples/peaks/model.py"))
    config = yaml.safe_load((ROOT / "configs/peaks.yaml").read_text())
    del config["simulator"]
    study = run(
        tmp_path,
        lambda x, _: np.array([model["simulate"](*row)["height"] for row in x]),
        5,
        **config,
    )
    x = study.runs.parameters[study.runs.outputs[:, 0] > 9.7]
    assert (x[:, 0] < 0.5).any()
    assert (x[:, 0] > 0.5).any()


def test_an_epidemic_run_depends_on_its_own_seed_alone():
    model = runpy.run_path(str(ROOT / "examples/epidemic/model.py"))
    config = yaml.safe_load((ROOT / "configs/epidemic.yaml").read_text())
    x = {name: np.linspace(*ends, 4) for name, ends in config["parameters"].items()}
    together = model["simulate"](x, np.arange(4))
    alone = model["simulate"]({name: v[2:3] for name, v in x.items()}, np.array([2]))
    assert together.keys() == config["outputs"].keys()
    assert {name: v[2] for name, v in together.items()} == {name: v[0] for name, v in alone.items()}


def test_replicates_alone_make_a_study_that_converges_and_verifies(hmwave, new_study):
    study = new_study(NOISY, simulator={"function": "model.py:simulate", "replicates": 8})
    hmwave("run-wave", study, "--until-done")
    status = state()
    assert status["state"] == "converged"
    assert status["runs"] == 15 * 8 * len(status["waves"])
    matching = rows("export", study, "--matching")
    assert len({row["a"] for row in matching}) == len(matching) > 3
    Path("points.csv").write_text("a,b\n0.4,0.5\n0.9,0.9\n")
    truth, far = rows("predict", study, "points.csv")
    assert (truth["nroy"], far["nroy"]) == ("true", "false")
    assert float(truth["y_sd"]) == pytest.approx(0.05, rel=0.2)
    assert float(truth["z_sd"]) < 0.01
    hmwave("verify", study)


def test_imported_repeats_are_recognised_in_unequal_numbers(hmwave, new_study):
    rng = np.random.default_rng(4)
    t = rng.permutation(np.repeat(np.linspace(0, 1, 16), [1, 2, 30, 7] * 4))
    table = np.column_stack([t, rng.normal(t, 0.05)])
    np.savetxt("runs.csv", table, delimiter=",", header="t,y", comments="")
    study = new_study(simulator=None, parameters=LINE, outputs={"y": exact(0.5)})
    hmwave("import", study, "runs.csv")
    assert "replicates at 16 design points" in hmwave("run-wave", study).stderr
    assert state()["waves"][0]["nroy_fraction"] == pytest.approx(0.3, rel=0.2)

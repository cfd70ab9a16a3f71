"""Matching on a log-likelihood or a distance."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import yaml
from cli_support import MODEL, STUDY, rows
from scipy import integrate, stats
from stochastic_support import exact, run

from hmwave.criteria.estimates import kernel, synthetic
from hmwave.design.optimising import log_improvement

ROOT = Path(__file__).parents[2]
SQUARE, TRUTH = {"a": [0, 1], "b": [0, 1]}, np.array([0.4, 0.6])
COVARIANCE = 0.05**2 * np.array([[1, 0.7], [0.7, 1]])
NORMAL = stats.multivariate_normal(TRUTH, COVARIANCE)
PRINTED = {"kind": "likelihood", "output": "l", "emulate_outputs": False}


def noisy(x, rng):
    return x + rng.multivariate_normal([0, 0], COVARIANCE, len(x))


def test_the_synthetic_likelihood_is_unbiased_and_knows_its_variance():
    rng, observed = np.random.default_rng(0), np.array([1.0, -2, 0.5, 1])
    values, variances = np.transpose(
        [synthetic(rng.normal(size=(30, 4)), observed, np.zeros(4)) for _ in range(1000)]
    )
    assert values.mean() == pytest.approx(stats.norm.logpdf(observed).sum(), abs=0.1)
    assert variances.mean() == pytest.approx(values.var(), rel=0.3)


def test_the_synthetic_likelihood_of_a_repeatable_output_is_the_observations_own():
    value, variance = synthetic(np.ones((20, 1)), np.array([2.0]), np.array([0.25]))
    assert (value, variance) == (pytest.approx(stats.norm.logpdf(2, 1, 0.5)), 0)


@pytest.mark.parametrize("observed", [0.5, 5.0], ids=["near", "where no replicate reaches"])
def test_the_abc_estimate_is_the_kernel_smoothed_density(observed):
    y = np.random.default_rng(1).normal(size=(2000, 1))
    value, variance = kernel(y, np.array([observed]), np.array([0.01]))
    assert abs(value - stats.norm.logpdf(observed, 0, np.sqrt(1.01))) < min(3 * variance**0.5, 1)


@pytest.mark.parametrize("margin", [2.0, 0.0, -1.0, -12.0])
def test_expected_improvement_equals_its_integral(margin):
    area = integrate.quad(lambda y: y * stats.norm.pdf(y, margin, 2), 0, 30, epsabs=0)[0]
    assert log_improvement(np.array([margin]), np.array([2.0])) == pytest.approx(np.log(area))


@pytest.mark.parametrize("kind", ["synthetic_likelihood", "emulated_likelihood", "abc_likelihood"])
def test_an_estimated_likelihood_keeps_the_posterior_and_has_its_shape(tmp_path, kind):
    outputs = {"y": exact(TRUTH[0]), "z": exact(TRUTH[1])}
    study = run(tmp_path, noisy, 3, 100, parameters=SQUARE, outputs=outputs, criterion=kind)
    draws = NORMAL.rvs(1000, random_state=0)
    assert study.region().contains(draws).mean() > 0.99
    blur = 0.05**2 * 100 ** (-1 / 3) * np.eye(2) * (kind == "abc_likelihood")  # Scott's rule
    area = np.pi * stats.chi2.ppf(0.999, 2) * np.sqrt(np.linalg.det(COVARIANCE + blur))
    assert study.summaries[-1]["nroy_fraction"] < 2.5 * area
    errors = study.wave().fit.log_likelihood(draws) - NORMAL.logpdf(draws)
    assert np.abs(errors).mean() < (0.5 if kind == "abc_likelihood" else 0.25)


def test_the_default_depth_grows_with_the_number_of_parameters(tmp_path):
    parameters = {f"p{i}": [0, 1] for i in range(23)}
    study = run(
        tmp_path, lambda x, _: -x.sum(axis=1), parameters=parameters, outputs={"l": {}},
        criterion=PRINTED, waves={"runs": 30},
    )  # fmt: skip
    assert f"within {stats.chi2.ppf(0.999, 23) / 2:.3g} of" in study.summaries[0]["notes"][0]


def test_a_lucky_estimate_does_not_raise_the_bar(tmp_path):
    study = run(
        tmp_path, lambda x, rng: rng.normal(-50 * (x - 0.5) ** 2, 2), parameters={"t": [0, 1]},
        outputs={"l": {}}, criterion=PRINTED | {"depth": 2}, waves={"runs": 100},
    )  # fmt: skip
    criterion = study.wave().fit.criterion
    assert study.runs.outputs.max() > 2
    assert -(criterion.judged.targets.high + criterion.origin) <= -2


@pytest.mark.parametrize("bad", [np.nan, -1e300], ids=["minus infinity", "a wild stand-in"])
def test_impossible_points_are_ruled_out_and_spoil_nothing(tmp_path, bad):
    def simulate(x, _):
        return np.column_stack([np.where(x[:, 0] > 0.7, bad, NORMAL.logpdf(x)), x[:, 0]])

    outputs = {"l": {}, "other": {}}
    study = run(tmp_path, simulate, 3, parameters=SQUARE, outputs=outputs, criterion=PRINTED)
    assert study.region().contains(NORMAL.rvs(500, random_state=0)).mean() > 0.98
    assert not study.region().contains(np.array([[0.9, 0.5], [0.95, 0.9]])).any()


def test_with_too_few_usable_points_nothing_is_ruled_out_or_called_converged(tmp_path):
    def simulate(x, rng):
        return np.where(rng.random((len(x), 1)) < 0.7, [0, np.nan], noisy(x, rng))

    outputs, criterion = {"y": exact(0.4), "z": exact(0.6)}, "synthetic_likelihood"
    study = run(tmp_path, simulate, 2, 12, parameters=SQUARE, outputs=outputs, criterion=criterion)
    assert study.summaries[-1]["nroy_fraction"] == 1
    assert study.status()["state"] == "ready"
    assert "fewer than 12 complete replicates" in " ".join(study.summaries[-1]["notes"])


def test_a_best_fit_that_is_no_good_is_named(tmp_path):
    outputs, criterion = {"y": exact(0.4), "z": exact(3)}, "synthetic_likelihood"
    study = run(tmp_path, noisy, 1, 20, parameters=SQUARE, outputs=outputs, criterion=criterion)
    assert any("misses by over 3 sds" in n and "z" in n for n in study.summaries[0]["notes"])


@pytest.mark.parametrize("design", ["auto", "lower_confidence_bound"])
def test_a_goodness_of_fit_is_maximised(tmp_path, design):
    criterion = {"kind": "distance", "output": "score", "goal": "maximise"}
    study = run(
        tmp_path, lambda x, _: np.exp(-5 * ((x - TRUTH) ** 2).sum(axis=1)), 3, parameters=SQUARE,
        outputs={"score": {}}, criterion=criterion, waves={"runs": 8, "design": design},
    )  # fmt: skip
    assert study.runs.outputs.max() > 0.9995
    assert study.region().contains(TRUTH[None])


def test_expected_improvement_serves_the_default_criterion_too(tmp_path):
    outputs = {"y": {"observed": 0.4, "sd": 0.05}, "z": {"observed": 0.6, "sd": 0.05}}
    waves = {"runs": 8, "design": "expected_improvement"}
    study = run(tmp_path, lambda x, _: x, 3, parameters=SQUARE, outputs=outputs, waves=waves)
    assert np.abs(study.runs.parameters - TRUTH).max(axis=1).min() < 0.01


def test_the_ricker_example_keeps_its_truth(tmp_path):
    model = runpy.run_path(str(ROOT / "examples/ricker/model.py"))
    config = yaml.safe_load((ROOT / "configs/ricker.yaml").read_text())
    data = np.loadtxt(ROOT / "examples/ricker/counts.txt")
    observed = [output["observed"] for output in config["outputs"].values()]
    np.testing.assert_allclose(model["summaries"](data[None], data)[0], observed, 1e-7, 1e-9)

    def simulate(x, rng):
        return model["summaries"](model["counts"](*x.T, rng.integers(2**31, size=len(x))), data)

    del config["simulator"]
    config["criterion"] = {"kind": config["criterion"], "emulate_outputs": False}
    study = run(tmp_path, simulate, 2, 100, **config)
    assert study.region().contains(np.array([[3.8, 0.3, 10]]))
    assert study.summaries[-1]["nroy_fraction"] < 0.25


@pytest.mark.parametrize("criterion", ["distance", "synthetic_likelihood", "emulated_likelihood"])
def test_each_criterion_is_stored_and_predicts_outputs(hmwave, new_study, criterion):
    model = "import random\n" + MODEL.replace("a + b * b", "a + b * b + random.gauss(0, 0.02)")
    simulator = {"function": "model.py:simulate", "replicates": 15}
    study = new_study(model, simulator=simulator, criterion=criterion)
    hmwave("run-wave", study, "--waves", 2)
    Path("points.csv").write_text("a,b\n0.4,0.5\n0.9,0.9\n")
    truth, far = rows("predict", study, "points.csv")
    assert (truth["nroy"], far["nroy"]) == ("true", "false")
    assert float(truth["y_mean"]) == pytest.approx(0.65, abs=0.02)
    hmwave("verify", study)


@pytest.mark.parametrize(
    ("criterion", "message"),
    [
        ("likelihood", "'output' is missing"),
        ({"kind": "likelihood", "output": "yy"}, "no output 'yy'"),
        ("synthetic_likelihood", "needs at least 12"),
        ({"depth": 5}, "not with implausibility"),
        ({"kind": "distance", "goal": "maximise"}, "name the `output`"),
    ],
)
def test_a_criterion_that_cannot_work_is_refused_at_once(hmwave, criterion, message):
    Path("model.py").write_text(MODEL)
    Path("study.yaml").write_text(json.dumps(STUDY | {"criterion": criterion}, indent=1))
    assert message in hmwave("init", "study.yaml", status=2).stderr

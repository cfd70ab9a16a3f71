"""The chance of a match and the likelihood, against Monte Carlo and dense algebra."""

import numpy as np
import pytest
from fields_support import config_of, series
from scipy import stats

from hmwave.criteria import box
from hmwave.criteria.observations import Observations
from hmwave.emulation.prediction import Prediction, correlated
from hmwave.emulation.transform import Transform

DAYS, NORMAL = np.arange(12), 1e9  # degrees of freedom
OBSERVED = 5 + np.random.default_rng(0).random(12)
TIED = 0.01 * np.eye(12) + 0.09 * np.exp(-abs(DAYS[:, None] - DAYS) / 4)


def observations(**errors):
    config = config_of({"y": series(12, observed=OBSERVED.tolist(), **errors)})
    return Observations.of(config.targets(1), config.fields, True, np.zeros(12, bool))


def dense(variance, axes):
    correlation = axes @ axes.T
    np.fill_diagonal(correlation, 1)
    return correlation * np.sqrt(np.outer(variance, variance))


@pytest.mark.parametrize("seed", range(8))
def test_the_chance_of_a_box_agrees_with_monte_carlo(seed):
    rng = np.random.default_rng(seed)
    axes, centre, half = (
        rng.uniform(-0.68, 0.68, (5, 2)),
        rng.normal(0, 0.7, 5),
        rng.uniform(0.8, 3, 5),
    )
    met = np.abs(correlated(axes, (200_000, 5), rng) - centre) <= half
    logs, _ = box.log_chance((centre - half)[None], (centre + half)[None], axes, NORMAL)
    assert np.exp(logs) == pytest.approx(met.all(axis=1).mean(), rel=0.06)


def test_interval_chances_hold_far_into_either_tail_and_keep_falling():
    low, high = (
        np.array([[-1.0], [20], [-21], [1e3], [1e6]]),
        np.array([[2.0], [21], [-20], [np.inf], [np.inf]]),
    )
    logs, _ = box.log_chance(low, high, np.empty(0), NORMAL)
    inner = np.log(stats.norm.cdf(2) - stats.norm.cdf(-1))
    assert logs[:3] == pytest.approx([inner, stats.norm.logsf(20), stats.norm.logsf(20)], rel=1e-5)
    heavy, _ = box.log_chance(low, high, np.empty(0), 4)
    assert np.all(heavy >= logs) and -np.inf < heavy[4] < heavy[3] < heavy[2]


def test_the_worst_outputs_may_be_spared():
    low, high = np.array([[-1.0, 50, -1]]), np.array([[1.0, 51, 1]])
    logs, _ = box.log_chance(low, high, np.empty(0), NORMAL, spared=1)
    assert np.exp(logs) == pytest.approx(0.6827**2, rel=1e-3)


def test_the_likelihood_of_correlated_emulator_error_and_noise_equals_the_dense_one():
    rng = np.random.default_rng(1)
    mean, (variance, noise) = OBSERVED + rng.normal(size=(3, 12)), rng.uniform(0.1, 2, (2, 3, 12))
    first, second = rng.uniform(-0.6, 0.6, (2, 12, 2))
    expected = [
        stats.multivariate_normal.logpdf(
            m, OBSERVED, dense(v, first) + dense(n, second) + 0.09 * np.eye(12)
        )
        for m, v, n in zip(mean, variance, noise, strict=True)
    ]
    found = observations(sd=0.3).log_likelihood(Prediction(mean, variance, noise, first, second))
    assert found == pytest.approx(expected)


def test_the_likelihood_with_correlated_observations_equals_the_dense_one():
    mean, axes = (
        OBSERVED + np.linspace(-1, 1, 12),
        0.6 * np.column_stack([np.cos(DAYS), np.sin(DAYS)]),
    )
    own = Prediction(mean[None], np.full((1, 12), 0.04), np.full((1, 12), 0.02), axes)
    total = TIED + dense(own.variance[0], axes) + 0.02 * np.eye(12)
    found = observations(sd=0.1, discrepancy={"sd": 0.3, "length": 4}).log_likelihood(own)
    assert found == pytest.approx(stats.multivariate_normal(mean, total).logpdf(OBSERVED), 1e-6)


def test_with_an_exact_emulator_a_log_scale_changes_nothing():
    log, values = (
        Transform.covering(np.ones(12), np.full(12, 20.0), 0.0),
        OBSERVED * np.linspace(0.5, 2, 12),
    )
    own = Prediction(log(values[None]), np.zeros((1, 12)), np.zeros((1, 12)), transform=log)
    found = observations(sd=0.1, discrepancy={"sd": 0.3, "length": 4}).log_likelihood(own)
    assert found == pytest.approx(stats.multivariate_normal(values, TIED).logpdf(OBSERVED), 1e-6)


def test_with_exact_observations_noise_on_a_log_scale_is_log_normal():
    log, median = Transform.covering(np.ones(12), np.full(12, 20.0), 0.0), np.linspace(3, 9, 12)
    own = Prediction(log(median[None]), np.zeros((1, 12)), np.full((1, 12), 0.25), transform=log)
    expected = stats.lognorm.logpdf(OBSERVED, 0.5, scale=median).sum()
    assert observations(sd=1e-6).log_likelihood(own) == pytest.approx(expected, 1e-4)

"""The cascade's filter against Monte Carlo, on outputs that depend on each other linearly."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from hmwave.criteria.band import Band, log_between
from hmwave.criteria.cascade import Cascade, Link
from hmwave.criteria.wild import wild
from hmwave.emulators.fitting import emulate
from hmwave.emulators.warps import Warp
from hmwave.targets import Targets

TARGETS = Targets(np.array([0.5, 1.4]), np.array([0.03, 0.04]), np.array([0.03, 0.04]), 3.0)
POINTS = np.linspace(0.4, 0.6, 5)[:, None]
SDS = 0.1, 0.05


def exact(x, y, sd, column):
    """A band with the right mean, and a known error."""
    gp = emulate(x, y, x).gp
    gp = replace(gp, nugget=0.0).scaled(1.0, sd**2 / gp.scale[0])
    return Band.of(gp, Warp(), TARGETS, column)


@pytest.fixture(scope="module")
def cascade():
    """u = x + error, and v = x + 2u + error."""
    x = np.random.default_rng(0).random((30, 2))
    first, vague = exact(x[:, :1], x[:, 0], SDS[0], 0), exact(x[:, :1], 3 * x[:, 0], 9, 1)
    return Cascade((Link(first), Link(vague, exact(x, x @ [1, 2], SDS[1], 1), np.array([0]))), True)


def test_errors_pass_down_to_a_prediction(cascade):
    prediction = cascade.predict(POINTS)
    assert np.allclose(prediction.mean, POINTS * [1, 3], atol=1e-4)
    assert np.allclose(prediction.variance, [0.01, 0.0425], rtol=1e-3)


def test_the_joint_probability_agrees_with_monte_carlo(cascade):
    first, second = np.random.default_rng(1).normal(size=(2, 400_000)) * np.c_[list(SDS)]
    u = POINTS + first
    met = (np.abs(u - 0.5) <= 0.09) & (np.abs(POINTS + 2 * u + second - 1.4) <= 0.12)
    assert np.allclose(
        np.exp(cascade.log_chances(POINTS).sum(axis=1)), met.mean(axis=1), atol=0.025
    )


def test_the_likelihood_is_that_of_the_correlated_normal(cascade):
    covariance = np.array([[0.01 + 0.03**2, 0.02], [0.02, 0.0425 + 0.04**2]])
    expected = stats.multivariate_normal(TARGETS.centre, covariance).logpdf(POINTS * [1, 3])
    assert np.allclose(cascade.log_likelihood(POINTS), expected, atol=0.01)


def test_far_points_score_high_and_stay_finite(cascade):
    far = np.array([[-50.0], [50.0]])
    assert np.all(cascade.scores(far, np.zeros(2)).max(axis=1) > 3)
    assert np.isfinite(cascade.log_chances(far)).all()


def test_interval_probabilities_hold_far_into_either_tail():
    logs = log_between(np.array([-1.0, 40, -41]), np.array([2.0, 41, -40]))
    inner = np.log(stats.norm.cdf(2) - stats.norm.cdf(-1))
    assert np.allclose(logs, [inner, stats.norm.logsf(40), stats.norm.logsf(40)])


@pytest.mark.parametrize("codes", [(-999,), (917, 917), (0, 0, 0), (-999, 917, 1e30)])
def test_failure_codes_are_wild(codes):
    y = np.append(codes, np.random.default_rng(0).uniform(10, 12, 30))
    assert np.flatnonzero(wild(y, 11)).tolist() == list(range(len(codes)))


def test_a_long_tail_and_values_beside_the_target_are_not_wild():
    rng = np.random.default_rng(0)
    assert not any(wild(np.exp(4 * rng.normal(size=30)), 1).any() for _ in range(50))
    assert not wild(np.append(rng.random(30), 900), 880).any()

"""The GP's shortcuts against dense algebra, refits and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hmwave.emulation import hyperparameters
from hmwave.emulation.classifier import classify
from hmwave.emulation.jumps import find_split
from hmwave.emulation.kernels import KERNELS
from hmwave.emulation.linalg import standardised, whitener
from hmwave.emulation.marginal import Marginal
from hmwave.emulation.settings import EmulatorSettings
from hmwave.emulation.training import TrainingSet
from hmwave.emulation.transform import Transform
from hmwave.emulation.wild import wild

RNG = np.random.default_rng(0)
X, NEW, PRIOR = RNG.random((130, 3)), RNG.random((500, 3)), RNG.random((500, 3))


def emulate(x, y, prior, kernel="rational_quadratic"):
    return hyperparameters.emulate(x, y, prior, EmulatorSettings(kernel=kernel))


def smooth(x):
    return np.exp(np.sin(3 * x[:, 0]) + x[:, 1] * x[:, 2])


@pytest.fixture(scope="module", params=list(KERNELS))
def gp(request):
    noisy = smooth(X) + 0.02 * np.random.default_rng(1).normal(size=len(X))
    return emulate(X, noisy, PRIOR, request.param)


def test_the_whitener_inverts_a_covariance():
    root = RNG.normal(size=(150, 200))
    white = whitener(root @ root.T)
    assert np.allclose(white.T @ white @ root @ root.T, np.eye(150), atol=1e-8)


def test_predictions_equal_dense_algebra(gp):
    cross = gp.correlation(NEW, X)
    solved = np.linalg.solve(gp.correlation(X, X) + np.diag(gp.noise), cross.T).T
    mean, variance = gp.predict(NEW)
    left = gp.correlation(NEW, NEW).diagonal() - (solved * cross).sum(axis=1)
    assert np.allclose(mean, gp.level + solved @ (gp.y - gp.level), atol=1e-7)
    assert np.allclose(variance[:, 0], gp.scale * (left + gp.nugget), rtol=1e-4)


def test_leave_one_out_equals_conditioning_on_the_others(gp):
    means, _ = gp.leave_one_out()
    for row in (0, 77):
        others = np.arange(len(X)) != row
        rest = replace(gp, x=gp.x[others], y=gp.y[others], noise=gp.noise[others])
        assert np.allclose(rest.predict(X[[row]])[0], means[row], atol=1e-7)


def test_a_run_can_be_left_out_of_a_prediction_anywhere(gp):
    at, others = NEW[: len(X)], np.arange(len(X)) != 5
    rest = replace(gp, x=gp.x[others], y=gp.y[others], noise=gp.noise[others])
    found = np.add(gp.predict(at), gp.omissions(at))[:, 5]
    assert np.allclose(found, np.array(rest.predict(at[[5]]))[:, 0], rtol=1e-5)


def test_slopes_equal_finite_differences(gp):
    mean, variance, slopes = gp.linearise(NEW, 1)
    assert np.allclose([mean, variance], gp.predict(NEW))
    for column, step in enumerate(1e-4 * np.eye(3)[1:]):
        change = (gp.predict(NEW + step)[0] - gp.predict(NEW - step)[0])[:, 0]
        assert np.allclose(slopes[:, column], change / 2e-4, atol=1e-4)


@pytest.mark.parametrize("kernel", list(KERNELS))
@pytest.mark.parametrize(
    "form",
    [
        {"ranges": np.array([[0.9], [8], [0.01]]), "bend": True, "remoteness": X[:40, 0]},
        {"known": 0.1 + X[:40, 1]},
    ],
)
def test_the_likelihoods_gradient_equals_finite_differences(kernel, form):
    training = Marginal(X[:40], smooth(X[:40])[:, None], *standardised(PRIOR), kernel, **form)
    theta = np.append(training.start(), np.zeros(3))
    theta += 0.1 * np.random.default_rng(2).normal(size=len(theta))
    steps = 1e-5 * np.eye(len(theta))
    numeric = [(training.cost(theta + h)[0] - training.cost(theta - h)[0]) / 2e-5 for h in steps]
    assert np.allclose(training.cost(theta)[1], numeric, rtol=2e-3, atol=2e-3)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.floats(-2, 3), st.floats(-4, 3), st.floats(-50, 50))
def test_a_transform_rises_and_inverts_beyond_the_runs_too(power, shift, offset):
    warp = Transform.covering(offset + np.ones(1), offset + np.full(1, 7.0), power, shift)
    y = offset + np.linspace(-20, 40, 61)
    assert np.all(np.diff(warp(y)) > 0)
    assert np.allclose(warp.inverse(warp(y)), y, atol=1e-5)


def test_an_output_that_spans_decades_is_emulated_on_a_log_scale():
    training = TrainingSet.plain(X[:30], np.exp(X[:30] @ [9, 5, -4]), PRIOR, EmulatorSettings())
    transform = hyperparameters.fit_transform(training)
    predicted = transform.inverse(
        hyperparameters.fit_gp(training.transformed(transform))[0].mean(NEW)
    )
    assert np.median(np.abs(np.log(np.abs(predicted)) - NEW @ [9, 5, -4])) < 0.02


def test_an_inactive_input_screens_itself_out():
    gp = emulate(X[:30], np.sin(5 * X[:30, 0]), PRIOR)
    assert np.abs(gp.metric[1:]).max() < np.abs(gp.metric[0]).max() / 20


def test_the_classifier_is_right_where_it_is_sure():
    def inside(x):
        return x[:, 0] ** 2 + x[:, 1] > 0.8

    classifier = classify(X, inside(X), PRIOR)
    margin = classifier.margin(NEW)
    sure = np.abs(margin) > 2.5
    assert sure.mean() > 0.7
    assert np.array_equal(margin[sure] > 0, inside(NEW)[sure])


def test_the_classifier_finds_nothing_in_random_labels():
    assert classify(X, np.random.default_rng(3).random(len(X)) < 0.3, PRIOR).gain < 2


def test_a_jump_is_found_and_a_smooth_output_has_none():
    side = X[:, 1] + X[:, 2] ** 2 > 0.9
    gps = [emulate(X, smooth(X) + size * side, PRIOR) for size in (0.5, 0)]
    (labels, gain), (_, none) = (find_split([g], X, np.random.default_rng(0)) for g in gps)
    assert max(np.mean(labels == side), np.mean(labels != side)) > 0.97
    assert gain > 2 * none


@pytest.mark.parametrize("codes", [(-999,), (917, 917), (0, 0, 0), (-999, 917, 1e30)])
def test_failure_codes_are_wild(codes):
    y = np.append(codes, np.random.default_rng(0).uniform(10, 12, 30))
    assert np.flatnonzero(wild(y, 11)).tolist() == list(range(len(codes)))


def test_a_long_tail_and_values_beside_the_target_are_not_wild():
    rng = np.random.default_rng(0)
    assert not any(wild(np.exp(4 * rng.normal(size=30)), 1).any() for _ in range(50))
    assert not wild(np.append(rng.random(30), 900), 880).any()


@pytest.mark.parametrize("sign", [1, -1])
def test_early_runs_are_not_wild_once_later_ones_crowd_about_the_target(sign):
    y = sign * np.append(np.linspace(-0.01, 0.01, 80), np.linspace(0.2, 2, 20))
    assert not wild(y, 0.0).any()
    assert wild(np.append(y, [-999, -999]), 0.0).tolist() == [False] * 100 + [True] * 2

"""Each shortcut against dense algebra, refits or sampling."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
from fields_support import design
from hypothesis import given, settings
from hypothesis import strategies as st

from hmwave.emulation.basis import cross_validated, filled
from hmwave.emulation.diagnostics import one_step_ahead, pivoted_cholesky
from hmwave.emulation.hyperparameters import emulate
from hmwave.emulation.outer_product import OuterProduct, Side, along_axes
from hmwave.emulation.settings import EmulatorSettings
from hmwave.emulation.transform import Transform

X, NEW = design(9), design(4, seed=1)


@pytest.fixture(scope="module")
def gp():
    own = emulate(X, np.sin(6 * X[:, 0]) * X[:, 1], X, EmulatorSettings())
    return replace(own, noise=np.linspace(0.01, 0.02, len(X)), nugget=0.01, metric=np.eye(2))


def outer_product(gp, shapes, unknown=False):
    rng, sides = np.random.default_rng(0), []
    for places, regressors in shapes:
        root = rng.normal(size=(places, places + 3))
        known = np.arange(places) != (1 if unknown else -1)
        sides.append(Side(root @ root.T / places, rng.normal(size=(places, regressors)), known))
    known = reduce(np.kron, [side.known for side in sides])
    y, ones = rng.normal(size=(len(X), known.sum())), np.ones(len(known))
    return OuterProduct(
        gp, y, tuple(sides), 0 * ones, ones, X, np.arange(len(X)), shape=3.0, rate=2.0
    ), known


def dense_prior(emulator, x, nuggets):
    h = np.kron(emulator.regressors(x), reduce(np.kron, [s.regressors for s in emulator.sides]))
    inputs = emulator.inputs.correlation(x, x) + np.diag(nuggets)
    return reduce(np.kron, [inputs, *(side.covariance for side in emulator.sides)]) + h @ h.T


def conditioned(prior, given, values, wanted):
    gain = np.linalg.solve(prior[np.ix_(given, given)], prior[np.ix_(given, wanted)]).T
    return gain @ values, prior[np.ix_(wanted, wanted)] - gain @ prior[np.ix_(given, wanted)]


@pytest.mark.parametrize("unknown", [False, True])
@pytest.mark.parametrize("shapes", [[(6, 2)], [(4, 2), (5, 3)], [(3, 4), (2, 1), (4, 2)]])
def test_the_outer_product_emulator_equals_dense_kronecker_algebra(gp, shapes, unknown):
    emulator, known = outer_product(gp, shapes, unknown)
    prior = dense_prior(emulator, np.vstack([X, NEW]), [*gp.noise, *[gp.nugget] * len(NEW)])
    given, y = np.flatnonzero(np.tile(known, len(X))), emulator.y.ravel()
    mean, covariance = conditioned(prior, given, y, np.arange(len(X) * len(known), len(prior)))
    tau = (2 + y @ np.linalg.solve(prior[np.ix_(given, given)], y) / 2) / (3 + y.size / 2 - 1)
    found = emulator.predict(NEW, np.arange(len(known)))
    assert found.mean.ravel() == pytest.approx(mean, abs=1e-8)
    assert found.variance.ravel() == pytest.approx(tau * covariance.diagonal(), abs=1e-8)

    own = np.arange(len(y)) // known.sum() == 2
    mean, covariance = conditioned(prior, given[~own], y[~own], given[own])
    held = emulator.leave_one_out(np.flatnonzero(known))
    assert held.mean[2] == pytest.approx(mean, abs=1e-8)
    assert held.variance[2] == pytest.approx(tau * covariance.diagonal(), abs=1e-8)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(1, 4), st.integers(1, 4)), min_size=1, max_size=4))
def test_products_along_axes_equal_the_kronecker_product(shapes):
    rng = np.random.default_rng(0)
    matrices = [rng.normal(size=shape) for shape in shapes]
    whole = reduce(np.kron, matrices)
    rows = rng.normal(size=(3, len(whole)))
    assert along_axes(rows, matrices) == pytest.approx(rows @ whole)


def first_runs(gp, rows):
    return replace(gp, x=gp.x[rows], y=gp.y[rows], noise=gp.noise[rows])


def test_one_step_ahead_errors_equal_those_of_refits(gp):
    order = np.random.default_rng(0).permutation(len(X))
    found = one_step_ahead(gp, order)
    for count, run in enumerate(order[1:], 1):
        mean, variance = replace(first_runs(gp, order[:count]), nugget=gp.noise[run]).predict(
            X[[run]]
        )
        assert found.mean[count - 1] == pytest.approx(mean[0])
        assert found.error[count - 1] == pytest.approx((gp.y[run] - mean[0]) / variance[0] ** 0.5)


def test_pivoted_errors_start_with_the_least_known_run_and_sum_to_the_mahalanobis_distance(gp):
    held, rest = np.arange(4), first_runs(gp, np.arange(4, 9))
    covariance = gp.scale[0] * (rest.covariance(X[held], X[held]) + np.diag(gp.noise[held]))
    miss = (gp.y[held] - rest.predict(X[held])[0])[:, 0]
    found = pivoted_cholesky(gp, held)
    assert found.rows[0] == covariance.diagonal().argmax()
    assert found.mahalanobis[0] == pytest.approx(miss @ np.linalg.solve(covariance, miss))


def test_unseen_residuals_equal_those_from_a_basis_without_the_run():
    rows = np.random.default_rng(0).normal(size=(8, 30))
    axes = np.linalg.svd(rows[1:], full_matrices=False)[2][:3]
    assert cross_validated(rows, 3)[0][0] == pytest.approx(rows[0] - rows[0] @ axes.T @ axes)


@pytest.mark.parametrize(("share", "tolerance"), [(0.005, 0.01), (0.1, 0.15)])
def test_gaps_in_a_table_of_low_rank_are_filled(share, tolerance):
    rng = np.random.default_rng(0)
    y = rng.normal(size=(30, 3)) @ rng.normal(size=(3, 60))
    gaps = rng.random(y.shape) < share
    assert np.median(abs(filled(np.where(gaps, np.nan, y)) - y)[gaps]) < tolerance


def test_moments_on_a_transformed_scale_equal_those_of_samples():
    stretch = Transform.covering(np.array([0.1, -9]), np.array([50.0, 9]), 0.2)
    mean, variance = np.array([1.0, -0.3]), np.array([0.02, 0.04])
    draws = stretch.inverse(np.random.default_rng(0).normal(mean, variance**0.5, (200_000, 2)))
    assert np.array(stretch.moments(mean, variance)) == pytest.approx(
        np.array([draws.mean(axis=0), draws.var(axis=0)]), rel=0.02
    )

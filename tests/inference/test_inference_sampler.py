"""The sampler and its diagnostics, on densities whose answers are known."""

import numpy as np
import pytest
from scipy import signal, special, stats

from hmwave.criteria.correlated import Spectral
from hmwave.inference.convergence import effective_size, normal_ranks, rhat
from hmwave.inference.discrepancy import dense_whitening
from hmwave.inference.sampler import sample
from hmwave.sampling.metropolis import Walk, resampled


def run(log_density, start, count=3000, cap=1_000_000):
    walk = Walk(log_density, np.random.default_rng(1))
    return sample(walk, start, count, cap)


def uniform(*shape):
    return np.random.default_rng(0).random(shape)


def test_a_narrow_mode_gets_its_weight_though_it_starts_with_few_points():
    def density(unit):
        narrow = stats.norm.logpdf(unit, 0.2, 0.01).sum(axis=1) + np.log(0.3)
        return np.logaddexp(narrow, stats.norm.logpdf(unit, 0.7, 0.04).sum(axis=1) + np.log(0.7))

    start = np.vstack([0.17 + 0.06 * uniform(10, 4), 0.58 + 0.24 * uniform(1990, 4)])
    chains = run(density, start)
    assert chains.converged
    assert np.mean(chains.draws(3000)[:, 0] < 0.4) == pytest.approx(0.3, abs=0.03)


def test_a_thin_ridge_is_sampled_from_end_to_end():
    chains = run(lambda u: -(((u[:, 0] - u[:, 1] / 2 - 0.2) / 1e-4) ** 2) / 2, uniform(2000, 3))
    unit = chains.draws(3000)
    assert stats.kstest(unit[:, 1], "uniform").pvalue > 0.001
    assert (unit[:, 0] - unit[:, 1] / 2).std() == pytest.approx(1e-4, rel=0.06)


def test_a_likelihood_far_into_a_normal_priors_tail_gives_the_conjugate_answer():
    chains = run(lambda u: -(((special.ndtri(u[:, 0]) - 5) / 0.5) ** 2) / 2, uniform(2000, 1))
    values = special.ndtri(chains.draws(3000))
    assert (values.mean(), values.std()) == pytest.approx((4, 0.2**0.5), abs=0.03)


def test_sampling_goes_on_until_there_are_as_many_effective_draws_as_were_asked_for():
    assert run(lambda u: -20 * u[:, 0], uniform(2000, 2), count=30_000).ess.min() >= 30_000


def test_chains_that_meet_the_cap_are_not_called_converged():
    def bananas(unit):
        x = 12 * unit - 6
        return -(x[:, ::2] ** 2 + (x[:, 1::2] - x[:, ::2] ** 2 + 1) ** 2 / 0.01).sum(axis=1) / 2

    chains = run(bananas, uniform(2000, 10), cap=50_000)
    assert not chains.converged and chains.evaluations < 100_000


@pytest.mark.parametrize("memory", [0.0, 0.5, 0.9])
def test_the_effective_size_of_an_autoregression_is_the_textbook_one(memory):
    noise = np.random.default_rng(0).normal(size=(40, 1200, 1))
    draws = signal.lfilter([1], [1, -memory], noise, axis=1)[:, 200:]
    expected = 40_000 * (1 - memory) / (1 + memory)
    assert effective_size(normal_ranks(draws)) == pytest.approx(expected, rel=0.12)
    assert rhat(draws) < 1.01


def test_stuck_chains_count_once_each_and_rhat_sees_drift_and_unequal_spread():
    noise = np.random.default_rng(0).normal(size=(8, 400, 1))
    assert effective_size(noise[:, :1] + 1e-3 * noise) == pytest.approx(8, rel=0.02)
    assert rhat(noise + np.linspace(0, 2, 400)[:, None]) > 1.05
    assert rhat(noise * np.repeat([1, 3], 4)[:, None, None]) > 1.05


def test_resampling_gives_each_weight_its_share_and_none_to_zero():
    rows = resampled(np.array([0, 1, 0, 3.0, 0]), 100, np.random.default_rng(0))
    assert np.bincount(rows, minlength=5).tolist() == [0, 25, 0, 75, 0]


def test_both_quick_normal_densities_and_the_conditional_equal_dense_algebra():
    x, rng = np.linspace(0, 1, 9), np.random.default_rng(0)
    whole = np.exp(-np.abs(x[:, None] - x))
    known, cross, noise = whole[:6, :6], whole[:6, 6:], np.diag(rng.uniform(0.1, 0.3, 6))
    residual, extra, amplitude = (
        rng.normal(size=(1, 6)),
        noise.diagonal()[None] / 2,
        np.array([0.7]),
    )
    total, spectral = 0.49 * known + 1.5 * noise, Spectral.of(known, noise)
    exact = stats.multivariate_normal(cov=total).logpdf(residual)
    for white, log_size in (
        dense_whitening(total[None], residual[None]),
        spectral.whiten(amplitude, residual[None], extra),
    ):
        assert -(np.sum(white**2) + log_size + 6 * np.log(2 * np.pi)) / 2 == pytest.approx(exact)
    gain = np.linalg.solve(total, 0.49 * cross)
    mean, explained = spectral.given(cross, amplitude, residual, extra)
    assert mean == pytest.approx(residual @ gain)
    assert explained[0] == pytest.approx((0.49 * cross * gain).sum(axis=0))

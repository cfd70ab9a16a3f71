"""Choosing emulators for many outputs, and judging by them."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from fields_support import (
    RAIN,
    config_of,
    design,
    evidence_of,
    fit_of,
    kept,
    learned,
    notes,
    pulse,
    reservoir,
    series,
    trimmed,
)
from scipy import stats

from hmwave.config.loader import load_config
from hmwave.criteria.fitting import learn
from hmwave.simulator.readers import read_outputs

TRUTH, NEW = np.array([[0.4, 0.6]]), np.random.default_rng(1).random((2000, 2))
DAYS = np.arange(30)
COVARIANCE = 0.02**2 * np.eye(30) + 0.08**2 * np.exp(-abs(DAYS[:, None] - DAYS) / 8)
OBSERVED = np.random.default_rng(0).multivariate_normal(pulse(TRUTH)[0], COVARIANCE)
TIED = series(30, observed=OBSERVED.tolist(), sd=0.02, discrepancy={"sd": 0.08, "length": 8})


def test_with_enough_runs_the_multivariate_region_is_the_chi_squared_one():
    x = design(60)
    fit = fit_of({"y": TIED}, x, pulse(x), criterion="multivariate")
    cutoff = stats.chi2.isf(2 * stats.norm.sf(3), 30)

    def distance(points):
        gaps = pulse(points) - OBSERVED
        return np.sum(gaps * np.linalg.solve(COVARIANCE, gaps.T).T, axis=1)

    assert fit.criterion.cutoff == pytest.approx(cutoff**0.5)
    assert np.array_equal(
        fit.criterion.misfit(pulse(x)) <= fit.criterion.limit, distance(x) <= cutoff
    )
    inside = distance(NEW) <= cutoff
    assert kept(fit, NEW)[inside].mean() > 0.99
    assert inside[kept(fit, NEW)].mean() > 0.95
    assert fit.probability(NEW).sum() == pytest.approx(inside.sum(), rel=0.05)


@pytest.mark.parametrize("criterion", ["implausibility", "multivariate"])
def test_the_likelihood_allows_for_correlated_errors(criterion):
    x, near = design(60), TRUTH + 0.1 * (NEW[:50] - 0.5)
    fit = fit_of({"y": TIED}, x, pulse(x), criterion=criterion)
    exact = stats.multivariate_normal(OBSERVED, COVARIANCE).logpdf(pulse(near))
    assert fit.log_likelihood(near) == pytest.approx(exact, abs=0.1)


def test_a_field_an_observation_and_a_limit_mix_under_the_multivariate_criterion():
    x = design(30)
    outputs = {"sum": {"observed": 1, "sd": 0.01}, "y": TIED, "limit": {"range": [None, 0.42]}}
    y = np.column_stack([x.sum(axis=1), pulse(x), x[:, 0]])
    fit = fit_of(outputs, x, y, criterion="multivariate")
    inside = NEW[kept(fit, NEW)]
    assert kept(fit, TRUTH).all() and len(inside) > 5
    assert inside[:, 0].max() < 0.43
    assert abs(inside.sum(axis=1) - 1).max() < 0.08


def test_many_plain_outputs_get_the_fast_path_unasked():
    x, values = design(20), pulse(TRUTH, 300)[0]
    outputs = {f"y{i}": {"observed": v, "sd": 0.02} for i, v in enumerate(values)}
    found = learned(outputs, x, pulse(x, 300))
    fit = trimmed(found.fit)
    assert "300 outputs: emulated by" in notes(fit)
    assert np.isfinite(fit.predict(NEW[:5]).mean).all()
    assert kept(fit, TRUTH).all() and kept(fit, NEW).mean() < 0.05
    methods = {check.method for check in found.checks}
    assert methods >= {"leave-one-out", "one-step-ahead", "pivoted Cholesky"}


def test_a_series_with_few_observations_is_still_predicted_whole():
    x, observed = design(20), np.where(DAYS % 10 == 5, pulse(TRUTH)[0], None).tolist()
    fit = fit_of({"y": series(30, observed=observed, sd=0.02)}, x, pulse(x))
    assert "27 outputs: emulated by" in notes(fit)
    assert fit.predict(TRUTH).mean == pytest.approx(pulse(TRUTH), abs=0.02)


def test_the_second_worst_cell_forgives_one_wild_observation():
    x, observed = design(20), pulse(TRUTH)[0] + 0.12 * (DAYS == 25)
    output = series(30, observed=observed.tolist(), sd=0.03, emulator="components")
    for rank in (1, 2):
        fit = fit_of({"y": output}, x, pulse(x), thresholds={"rank": rank, "implausibility": 3})
        assert kept(fit, TRUTH).all() == (rank == 2)


@pytest.mark.parametrize("criterion", ["implausibility", "multivariate"])
def test_a_basis_that_lacks_the_observed_pattern_is_extended(criterion):
    def model(x):  # a bump appears only in a corner that no run has visited
        bump = 30 * np.maximum(x.sum(axis=1) - 1.8, 0)[:, None] * np.exp(-((DAYS - 20) ** 2) / 4)
        return 5 * x[:, :1] * np.sin(DAYS / 5) + 5 * x[:, 1:] * np.cos(DAYS / 5) + bump

    x, truth = design(20), np.array([[0.93, 0.92]])
    assert x.sum(axis=1).max() < 1.8
    output = series(30, observed=model(truth)[0].tolist(), sd=0.05)
    fit = fit_of({"y": output}, x, model(x), criterion=criterion)
    assert "the basis was extended" in notes(fit)
    assert kept(fit, truth).all() and kept(fit, NEW).mean() < 0.6


def test_a_good_basis_is_not_extended():
    assert "extended" not in notes(fit_of({"y": TIED}, design(15), pulse(design(15))))


def test_undeclared_codes_do_not_wreck_a_field():
    x, y = design(30), pulse(design(30))
    y[3], y[8, 10:15] = -999, -999
    fit = fit_of({"y": TIED}, x, y, criterion="multivariate")
    assert np.median(abs(fit.predict(NEW).mean - pulse(NEW))) < 0.005


def test_cells_between_those_of_the_runs_are_interpolated_and_matched():
    x, y = design(20), pulse(design(20), 41)
    y[:, 1::2] = np.nan
    observed = np.where(np.arange(41) % 2, pulse(TRUTH, 41)[0], None).tolist()
    fit = fit_of({"y": series(41, observed=observed, sd=0.02)}, x, y)
    found = fit.predict(NEW)
    assert "outer product" in notes(fit)
    assert np.mean((abs(found.mean - pulse(NEW, 41)) <= 1.96 * found.variance**0.5)[:, 1::2]) > 0.93
    assert kept(fit, TRUTH).all() and kept(fit, NEW).mean() < 0.15


@pytest.fixture(scope="module")
def forecast():
    """Runs of 12 steps, for a series of 24 whose last six days of rain are uncertain."""
    x, sd = design(12), 0.2 * RAIN[:25] * (np.arange(25) > 18)
    y = np.where(np.arange(25) <= 12, reservoir(x, 25), np.nan)
    output = series(25, forcing={"rain": {"values": RAIN[:25].tolist(), "sd": sd.tolist()}})
    rain = RAIN[:25] + sd * np.random.default_rng(0).standard_normal((400, 25))
    return fit_of({"y": output}, x, y).predict(NEW[:400]), reservoir(NEW[:400], 25, rain)


def test_the_recursive_emulator_covers_trajectories_to_twice_its_horizon(forecast):
    found, truth = forecast
    inside = abs(found.mean - truth) <= 1.96 * np.sqrt(found.variance + found.noise)
    assert inside[:, 13:19].mean() >= 0.9 and inside[:, 19:].mean() >= 0.9
    assert np.median(abs(found.mean / truth - 1)[:, 13:19]) < 0.01


def test_uncertain_forcing_is_kept_apart_from_the_emulators_error(forecast):
    found, truth = forecast
    assert not found.noise[:, :19].any()
    assert found.noise[:, 19:].mean() == pytest.approx(
        np.var((truth - found.mean)[:, 19:]), rel=0.25
    )


def test_a_truth_under_other_forcing_is_kept_when_the_forcing_is_uncertain():
    x, rain = design(12), RAIN[:10] + 0.2 * np.random.default_rng(3).standard_normal(10)
    output = series(10, observed=reservoir(TRUTH, 10, rain)[0].tolist(), sd=0.01)
    output["forcing"] = {"rain": {"values": RAIN[:10].tolist(), "sd": 0.2}}
    for criterion in ("implausibility", "multivariate"):
        fit = fit_of(
            {"y": output}, x, reservoir(x, 10), criterion=criterion, emulator={"transform": "none"}
        )
        assert "the recursive emulator" in notes(fit)
        assert kept(fit, TRUTH).all() and kept(fit, NEW[:200]).mean() < 0.6


@pytest.mark.parametrize("rank", [1, 3])
def test_the_automatic_cutoff_holds_under_correlated_errors(rank):
    config = config_of({"y": TIED}, thresholds={"rank": rank})
    draws = np.random.default_rng(0).multivariate_normal(OBSERVED, COVARIANCE, 20_000)
    assert np.mean(config.targets(1).misfit(draws) <= config.targets(1).cutoff) >= 0.95


@pytest.mark.parametrize("criterion", ["implausibility", "multivariate"])
def test_noise_far_larger_than_some_cells_does_not_mislead_a_log_scale(criterion):
    def model(x):  # falls to 1e-10, where observations are often negative
        return (1 + x[:, :1]) * np.exp(-(((np.linspace(0, 1, 3000) - 0.3 * x[:, 1:]) / 0.2) ** 2))

    observed = model(TRUTH)[0] + 0.05 * np.random.default_rng(0).standard_normal(3000)
    x, output = design(20), series(3000, observed=observed.tolist(), sd=0.05)
    fit = fit_of({"y": output}, x, model(x), criterion=criterion)
    assert "extended" not in notes(fit)
    assert kept(fit, TRUTH).all() and kept(fit, NEW[:300]).mean() < 0.05
    assert fit.predict(TRUTH).mean == pytest.approx(model(TRUTH), abs=0.03)


def test_a_discrepancy_of_unknown_correlation_stays_out_of_the_distance():
    observed, x = pulse(TRUTH)[0] + 0.2, design(20)  # two sds off, everywhere
    output = series(30, observed=observed.tolist(), sd=0.01, discrepancy={"sd": 0.1, "learn": True})
    fit = fit_of({"y": output}, x, pulse(x), criterion="multivariate")
    assert kept(fit, TRUTH).all() and kept(fit, NEW).mean() < 0.5


@pytest.mark.parametrize("criterion", ["implausibility", "multivariate"])
def test_many_patchy_fields_and_a_bounded_one_are_pooled(criterion):
    x, rng = design(20), np.random.default_rng(0)
    outputs = {f"y{i}": TIED for i in range(5)} | {"bounded": series(30, range=[None, 2.3])}
    y = np.tile(pulse(x), 6)
    y[rng.random(y.shape) < 0.05] = np.nan
    fit = fit_of(outputs, x, y, criterion=criterion)
    assert "180 outputs: emulated by" in notes(fit)
    assert kept(fit, TRUTH).all() and kept(fit, NEW).mean() < 0.3
    assert np.isfinite(fit.log_likelihood(NEW)).all()


def test_a_run_that_only_just_matches_a_rough_field_is_kept():
    x = design(30)
    y = pulse(x) + 0.003 * np.random.default_rng(0).standard_normal((30, 30))
    observed = y[4] + 0.05 * 2.999 * (-1) ** DAYS
    output = series(30, observed=observed.tolist(), sd=0.05, emulator="components")
    fit = fit_of({"y": output}, x, y, thresholds={"implausibility": 3})
    matching = fit.criterion.misfit(y) <= 3
    assert matching[4] and np.array_equal(kept(fit, x), matching)


@pytest.mark.parametrize("name", ["climate", "catchment"])
def test_a_bundled_example_keeps_its_true_parameters(name, monkeypatch):
    root = Path(__file__).parents[2]
    config, _ = load_config(root / "configs" / f"{name}.yaml")
    model = runpy.run_path(str(root / "examples" / name / "model.py"))
    monkeypatch.setitem(sys.modules, "model", SimpleNamespace(**model))
    truth = runpy.run_path(str(root / "examples" / name / "observe.py"))["TRUTH"]
    space, rng = config.space, np.random.default_rng(0)
    x = space.from_unit(space.draw(config.wave_size, rng))
    results = (read_outputs(config.outputs, root, {}, model["simulate"](*row))[0] for row in x)
    y = np.array([np.hstack(list(result.values())) for result in results])
    fit = trimmed(learn(evidence_of(config, x, y)).fit, space)
    assert kept(fit, space.features(np.array([[truth[key] for key in space.names]]))).all()
    assert kept(fit, space.features(space.from_unit(space.draw(200, rng)))).mean() < 0.5


def test_observations_past_the_end_of_every_run_rule_nothing_out():
    observed, x = pulse(TRUTH)[0], design(20)
    observed[-5:] += 10  # a storm that the runs never reach
    y = pulse(x)
    y[:, -5:] = np.nan
    fit = fit_of({"y": series(30, observed=observed.tolist(), sd=0.02)}, x, y)
    assert kept(fit, TRUTH).all() and kept(fit, NEW).mean() < 0.5


def test_an_exact_emulator_on_a_log_scale_gives_the_real_implausibility_and_clear_matches():
    def model(x):
        return np.exp(-12 * x[:, :1])

    x = design(30)
    fit = fit_of({"y": {"observed": -0.002, "sd": 0.005}}, x, model(x))
    real, found = (model(NEW)[:, 0] + 0.002) / 0.005, fit.assess(NEW, 2 / 3)
    assert found.implausibility == pytest.approx(real, rel=0.05)
    assert found.log_chance[real < 1.8].min() > -0.1 > -3 > found.log_chance[real > 2.2].max()

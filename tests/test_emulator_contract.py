"""What every emulator promises, whichever its kind."""

from functools import cache

import numpy as np
import pytest
from fields_support import RAIN, design, fit_of, kept, notes, reservoir, series

from hmwave import store
from hmwave.criteria.kinds import KINDS

NAMES = {
    "scalars": "a GP for each cell",
    "independent": "a GP for each cell",
    "components": "principal components",
    "outer_product": "the outer product emulator",
    "separable": "a separable multi-output GP",
    "recursive": "the recursive emulator",
}
COUNT, TRUTH = 7, np.array([[0.4, 0.6]])
RUNS, NEW = design(14), np.random.default_rng(1).random((300, 2))
pytestmark = pytest.mark.parametrize("kind", NAMES)


def model(x):
    return reservoir(x, COUNT)


def fit_to(kind, x, y, unit=1.0):
    output = series(COUNT, observed=(unit * model(TRUTH)[0]).tolist(), sd=0.05 * unit)
    output |= {"emulator": "independent" if kind == "scalars" else kind}
    if kind == "independent":  # correlated errors keep it from the scalars' own family
        output["discrepancy"] = {"sd": 0.02 * unit, "length": 2}
    if kind == "recursive":
        output["forcing"] = {"rain": RAIN[:COUNT].tolist()}
    return fit_of({"y": output}, x, y * unit, emulator={"transform": "none"})


@cache
def fitted(kind):
    return fit_to(kind, RUNS, model(RUNS))


def test_it_says_what_it_is(kind):
    assert NAMES[kind] in notes(fitted(kind))


def test_its_bands_cover_unseen_runs_without_being_vacuous(kind):
    found, truth = fitted(kind).predict(NEW), model(NEW)
    sd = np.sqrt(found.variance)
    assert np.mean(abs(found.mean - truth) <= 1.96 * sd + 1e-9) >= 0.93
    assert np.median(sd / truth.std(axis=0)) < 0.15
    assert not found.noise.any()


def test_it_reproduces_its_runs(kind):
    miss = fitted(kind).predict(RUNS).mean - model(RUNS)
    assert np.median(abs(miss) / model(RUNS).std(axis=0)) < 0.01


def test_it_keeps_the_truth_and_rules_out_most_of_the_rest(kind):
    assert kept(fitted(kind), TRUTH).all()
    assert kept(fitted(kind), NEW).mean() < 0.15


def test_a_point_is_judged_alike_alone_and_among_others(kind):
    fit = fitted(kind)
    together = fit.judge.ratio(NEW, np.zeros(len(NEW)))
    assert fit.judge.ratio(NEW[7:8], np.zeros(1)) == pytest.approx(together[7], rel=1e-4)
    assert np.array_equal(fit.judge.passes(NEW, 2.0), together <= 2.0)


def test_it_takes_no_points_at_all(kind):
    assert fitted(kind).predict(NEW[:0]).mean.shape == (0, COUNT)
    assert fitted(kind).judge.passes(NEW[:0], 1.0).shape == (0,)


def test_it_comes_back_from_a_run_file_unchanged(kind, tmp_path):
    fit, path = fitted(kind), tmp_path / "a.h5"
    store.commit(path, {"fit": store.to_tree(fit, KINDS)})
    with store.opened(path) as file:
        again = store.from_tree(store.read(file["fit"]), KINDS)
    assert again.predict(NEW).mean == pytest.approx(fit.predict(NEW).mean, rel=1e-7)
    assert again.judge.log_likelihood(NEW) == pytest.approx(fit.judge.log_likelihood(NEW), rel=1e-4)


def test_its_leave_one_out_errors_are_no_wider_than_normal(kind):
    (check,) = (c for c in fitted(kind).emulation.checks if c.method == "leave-one-out")
    assert check.error.shape == (len(RUNS), COUNT)
    assert 0.001 < np.nanmean(check.error**2) < 1.2


@pytest.mark.parametrize("unit", [1e-12, 1e15])
def test_it_copes_with_any_units_repeated_runs_and_gaps(kind, unit):
    x = np.vstack([RUNS, RUNS[:2], RUNS[2:3] + 1e-12])
    y = model(x)
    y[4, 3], y[5] = np.nan, np.nan
    fit = fit_to(kind, x, y, unit)
    assert kept(fit, TRUTH).all()
    assert kept(fit, NEW).mean() < 0.3


@pytest.mark.parametrize(("shift", "matches"), [(0, True), (9, False)])
def test_a_constant_output_is_predicted_exactly_and_judged_by_its_value(kind, shift, matches):
    output = series(COUNT, range=[1 + shift, 3 + shift], emulator=kind.replace("scalars", "auto"))
    fit = fit_of({"y": output}, RUNS, np.full((len(RUNS), COUNT), 2.0))
    assert fit.predict(NEW).mean == pytest.approx(2.0)
    assert (kept(fit, NEW) == matches).all()


def test_with_too_few_runs_it_rules_nothing_out(kind):
    fit = fit_to(kind, RUNS[:3], model(RUNS[:3]))
    assert kept(fit, NEW).all()
    assert "Too few values" in notes(fit)

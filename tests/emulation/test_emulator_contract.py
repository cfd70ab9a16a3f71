"""What every emulator promises, whichever its kind."""

from functools import cache

import numpy as np
import pytest
from fields_support import RAIN, design, fit_of, kept, learned, notes, reservoir, series

from hmwave import store
from hmwave.emulation.fitting import KINDS
from hmwave.study import cache as fits

# Compositions, each with what it adds to the runs. "later" has enough for parents and networks.
COMPOSED = ("later", "pooled", "replicated", "jump")
COUNT, TRUTH = 7, np.array([[0.4, 0.6]])
NEW = np.random.default_rng(1).random((300, 2))
pytestmark = pytest.mark.parametrize("kind", [*KINDS, *COMPOSED])


def runs(kind):
    return design(40 if kind in (*COMPOSED, "network") else 14)


def cells(kind):
    return 30 if kind == "pooled" else COUNT


def model(kind, x):
    rough = 0.1 * np.abs(x[:, :1] - 0.7) * (kind == "later")
    return reservoir(x, cells(kind)) + rough + (x[:, :1] + x[:, 1:] > 1.3) * (kind == "jump")


def arguments(kind, x, y, unit=1.0):
    output = series(cells(kind), observed=(unit * model(kind, TRUTH)[0]).tolist(), sd=0.05 * unit)
    output |= {"emulator": kind if kind in KINDS else "auto"}
    if kind == "recursive":
        output["forcing"] = {"rain": RAIN[:COUNT].tolist()}
    if kind == "replicated":
        x, y = np.tile(x, (4, 1)), np.tile(y, (4, 1))
        y = y + np.random.default_rng(0).normal(0, 0.01, y.shape)
    return {"y": output}, x, y * unit


def fit_to(kind, x, y, unit=1.0):
    return fit_of(*arguments(kind, x, y, unit))


@cache
def fitted(kind):
    return fit_to(kind, runs(kind), model(kind, runs(kind)))


def test_it_says_what_it_is(kind):
    words = {"pooled": "principal components", "replicated": "replicates", "jump": "jump"}
    words |= {name: own.words for name, own in KINDS.items() if name != "auto"}
    assert (
        words[kind] in notes(fitted(kind))
        if kind in words
        else "emulated" not in notes(fitted(kind))
    )


def test_its_bands_cover_unseen_runs_without_being_vacuous(kind):
    found, truth = fitted(kind).predict(NEW), model(kind, NEW)
    sd = np.sqrt(found.variance)
    assert np.mean(abs(found.mean - truth) <= 1.96 * sd + 1e-9) >= 0.93
    assert np.median(sd / truth.std(axis=0)) < 0.15
    assert found.noise.any() == (kind == "replicated")


def test_it_reproduces_its_runs(kind):
    miss = fitted(kind).predict(runs(kind)).mean - model(kind, runs(kind))
    assert np.median(abs(miss) / model(kind, runs(kind)).std(axis=0)) < 0.01


def test_it_keeps_the_truth_and_rules_out_most_of_the_rest(kind):
    assert kept(fitted(kind), TRUTH).all()
    assert kept(fitted(kind), NEW).mean() < 0.15


def test_a_point_is_judged_alike_alone_and_among_others(kind):
    fit = fitted(kind)
    together = np.array(fit.assess(NEW))
    assert np.array(fit.assess(NEW[7:8]))[:, 0] == pytest.approx(together[:, 7], rel=1e-3, abs=1e-6)
    some = np.array([5, 2])
    assert fit.predict(NEW, some).mean == pytest.approx(fit.predict(NEW).mean[:, some], rel=1e-5)


def test_it_takes_no_points_at_all(kind):
    assert fitted(kind).predict(NEW[:0]).mean.shape == (0, cells(kind))
    assert kept(fitted(kind), NEW[:0]).shape == (0,)


def test_it_comes_back_from_a_run_file_unchanged(kind, tmp_path):
    fit, path = fitted(kind), tmp_path / "a.h5"
    store.commit(path, {"fit": fits.packed({"fit": fit})})
    with store.opened(path) as file:
        again = store.from_tree(store.read(file["fit/parts"]), fits._classes())["fit"]
    assert again.predict(NEW).mean == pytest.approx(fit.predict(NEW).mean, rel=1e-7)
    assert again.log_likelihood(NEW) == pytest.approx(fit.log_likelihood(NEW), rel=1e-4)


def test_its_leave_one_out_errors_are_no_wider_than_normal(kind):
    checks = learned(*arguments(kind, runs(kind), model(kind, runs(kind)))).checks
    (check,) = (c for c in checks if c.method == "leave-one-out")
    assert check.error.shape == (len(runs(kind)), cells(kind))
    assert 0.001 < np.nanmean(check.error**2) < 1.2


@pytest.mark.parametrize("unit", [1e-12, 1e15])
def test_it_copes_with_any_units_repeated_runs_and_gaps(kind, unit):
    x = np.vstack([runs(kind), runs(kind)[:2], runs(kind)[2:3] + 1e-12])
    y = model(kind, x)
    y[4, 3], y[5] = np.nan, np.nan
    fit = fit_to(kind, x, y, unit)
    assert kept(fit, TRUTH).all()
    assert kept(fit, NEW).mean() < 0.3


@pytest.mark.parametrize(("shift", "matches"), [(0, True), (9, False)])
def test_a_constant_output_is_predicted_exactly_and_judged_by_its_value(kind, shift, matches):
    output = series(
        cells(kind), range=[1 + shift, 3 + shift], emulator=kind if kind in KINDS else "auto"
    )
    fit = fit_of({"y": output}, runs(kind), np.full((len(runs(kind)), cells(kind)), 2.0))
    assert fit.predict(NEW).mean == pytest.approx(2.0)
    assert (kept(fit, NEW) == matches).all()


def test_with_too_few_runs_it_rules_nothing_out(kind):
    fit = fit_to(kind, runs(kind)[:3], model(kind, runs(kind)[:3]))
    assert kept(fit, NEW).all()
    assert "Too few values" in notes(fit)

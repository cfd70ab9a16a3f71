"""Whole studies of awkward simulators, scored against brute force."""

import numpy as np
import pytest
from wave_support import new_study, run_waves, score

TARGETS = [(0.7, 0.02), (1.3, 0.03)]


def plain(a, b, c):
    return a * b + c**2, np.exp(a - b) + 0.4 * np.sin(3 * c)


def notes(study):
    return " ".join(study.summaries[-1]["notes"])


@pytest.fixture(scope="module")
def settled():
    return run_waves(new_study(3, TARGETS), plain, 15, 15, 15)


def test_a_smooth_simulator_gives_a_good_region_and_knows_it(settled):
    precision, kept = score(settled, plain)
    assert precision > 0.9
    assert kept > 0.99
    assert settled.summaries[-1]["precision"] == pytest.approx(precision, abs=0.1)


def test_the_claimed_volume_is_that_of_the_membership_test(settled):
    inside = settled.region().contains(np.random.default_rng(0).random((100_000, 3)))
    assert settled.cloud().volume == pytest.approx(inside.mean(), rel=0.15)


def test_later_waves_audit_what_was_ruled_out_and_repeat_no_run(settled):
    runs = settled.runs
    assert np.sum(~settled.region(1).contains(runs.parameters[runs.wave == 2])) == 1
    assert len(np.unique(runs.parameters, axis=0)) == len(runs)
    methods = [check["method"] for check in settled.wave().validation]
    assert methods == ["leave-one-out", "next wave"]


@pytest.mark.parametrize("seed", range(5))
def test_the_first_wave_keeps_the_answer(seed):
    assert score(run_waves(new_study(3, TARGETS, seed), plain, 15), plain)[1] > 0.95


@pytest.mark.parametrize("scale", [1e-12, 1e15])
def test_the_units_of_an_output_do_not_matter(scale):
    def scaled(*x):
        return [scale * y for y in plain(*x)]

    study = new_study(3, [(scale * value, scale * sd) for value, sd in TARGETS])
    assert np.all(np.array(score(run_waves(study, scaled, 15, 20), scaled)) > (0.8, 0.99))


def test_duplicate_runs_and_an_exactly_linear_output_fit_soundly():
    def linear(a, b, c):
        return a + b - c, plain(a, b, c)[1]

    x = np.random.default_rng(0).random((30, 3))
    study = run_waves(new_study(3, TARGETS), linear, np.vstack([x, x[:9], x[:9] + 1e-13]), 15)
    assert np.all(np.array(score(study, linear)) > (0.8, 0.99))


@pytest.mark.parametrize(("observed", "left"), [(5.1, True), (9, False)])
def test_a_constant_output_is_matched_or_not_by_its_value(observed, left):
    def constant(a, b, c):
        return *plain(a, b, c), 5 + (a + b) - a - b

    study = run_waves(new_study(3, [*TARGETS, (observed, 0.1)]), constant, 30)
    assert (study.summaries[0]["nroy_fraction"] > 0) == left
    assert ("y2 is out of reach" in " ".join(study.summaries[0]["diagnosis"])) != left


def hashed(a, b, c):
    return np.sin(1e7 * a + 3e6 * b + 7e5 * c)


def test_an_output_that_cannot_be_emulated_is_named_and_the_rest_go_on():
    def chaotic(*x):
        return *plain(*x), hashed(*x)

    study = run_waves(new_study(3, [*TARGETS, (0.9, 0.05)]), chaotic, 20, 20)
    assert "ruling nothing out this wave: y2" in notes(study)
    assert study.cloud().volume < 0.05
    assert score(study, chaotic)[1] > 0.99


def test_roughness_is_counted_and_no_matching_run_is_ruled_out():
    def rough(*x):
        return [y + 0.06 * hashed(*x) for y in plain(*x)]

    study = run_waves(new_study(3, TARGETS), rough, 20, 20, 20)
    assert study.cloud().volume < 0.15
    assert score(study, rough)[1] > 0.99
    matches = study.runs.parameters[study.wave().matching - 1]
    assert len(matches) and study.region().contains(matches).all()


@pytest.mark.parametrize("code", [-999, 917])
def test_wild_values_do_not_wreck_the_fit(code):
    def spoilt(*x):
        first, second = plain(*x)
        return first, np.where(hashed(*x) > 0.93, code, second)

    study = run_waves(new_study(3, TARGETS), spoilt, 25, 20)
    assert "such codes" in notes(study)
    assert np.all(np.array(score(study, plain)) > (0.7, 0.99))


def test_a_crashing_corner_is_learned_avoided_and_reported_apart():
    def crashing(a, b, c):
        return [np.where(a + b > 1.3, np.nan, y) for y in plain(a, b, c)]

    study = run_waves(new_study(3, TARGETS), crashing, 30, 20, 20, 20)
    last = study.summaries[-1]
    assert last["failing_fraction"] > 0.1 * last["nroy_fraction"]
    assert last["failed"] <= 5
    assert np.all(np.array(score(study, crashing)) > (0.8, 0.99))


def test_a_jump_through_the_matches_is_emulated_on_both_sides():
    def tipping(a, b, c):
        first, second = plain(a, b, c)
        return first + 0.3 * (a + c**2 > 0.9), second - 0.4 * b * (a + c**2 > 0.9)

    study = run_waves(new_study(3, TARGETS), tipping, 30, 25, 25)
    assert "jump" in notes(study)
    assert np.all(np.array(score(study, tipping)) > (0.8, 0.99))


def test_a_folded_output_is_emulated_from_the_output_that_it_follows():
    def folded(a, b, c, d):
        phase = a * b + np.sqrt(c + 0.1) * d
        return phase, np.sin(12 * phase) + a

    study = run_waves(new_study(4, [(0.7, 0.05), (1.0, 0.05)]), folded, 20, 20, 20, 20)
    assert np.all(np.array(score(study, folded)) > (0.8, 0.99))


def test_hard_limits_and_the_second_worst_output_keep_their_matches():
    def three(a, b, c):
        return *plain(a, b, c), a + c

    outputs, second = [*TARGETS, {"range": [1.5, None]}], {"implausibility": 3, "rank": 2}
    study = run_waves(new_study(3, outputs, thresholds=second), three, 15, 20, 15)
    assert np.all(np.array(score(study, three)) > (0.8, 0.99))


def test_probability_can_be_the_criterion():
    study = run_waves(new_study(3, TARGETS, criterion="probability"), plain, 15, 15, 15)
    assert study.wave().fit.least > -np.inf
    assert np.all(np.array(score(study, plain)) > (0.8, 0.99))


@pytest.mark.parametrize("design", ["maximin", "entropy", "expected_entropy", "matches"])
def test_each_design_stays_in_the_region_and_improves_it(design):
    study = run_waves(new_study(3, TARGETS, waves={"design": design}), plain, 15, 15)
    assert study.region(1).contains(study.runs.parameters[15:]).all()
    assert study.summaries[1]["precision"] > study.summaries[0]["precision"]


def test_the_design_that_seeks_matches_finds_more_than_maximin():
    def matches(design):
        studies = (new_study(3, TARGETS, seed, waves={"design": design}) for seed in range(3))
        return sum(run_waves(s, plain, 12, 12).summaries[1]["matches"] for s in studies)

    assert matches("matches") > 1.5 * matches("maximin")

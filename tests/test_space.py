import numpy as np
import pytest
from scipy import stats

from hmwave import space as space_module
from hmwave.config.parameters import Parameter
from hmwave.errors import InputError
from hmwave.expressions import Expression
from hmwave.space import Space

UNIT = np.array([1e-6, 0.01, 0.2, 0.5, 0.77, 0.99, 1 - 1e-6])
PRIORS = [
    ({"uniform": [-2, 5]}, stats.uniform(-2, 7)),
    ({"log_uniform": [1e-12, 1e15]}, stats.loguniform(1e-12, 1e15)),
    ({"normal": {"mean": 3, "sd": 0.5}}, stats.norm(3, 0.5)),
    ({"log_normal": {"median": 2, "sd_log": 0.7}}, stats.lognorm(0.7, scale=2)),
    ({"triangular": [1, 2, 5]}, stats.triang(0.25, 1, 4)),
    ({"triangular": [1, 1, 5]}, stats.triang(0, 1, 4)),
    ({"triangular": [1, 5, 5]}, stats.triang(1, 1, 4)),
    ({"beta": {"a": 2, "b": 0.8}}, stats.beta(2, 0.8)),
    ({"beta": {"a": 2, "b": 5, "range": [-1, 3]}}, stats.beta(2, 5, -1, 4)),
    ({"gamma": {"shape": 0.6, "scale": 3}}, stats.gamma(0.6, scale=3)),
]


def prior(given):
    return Parameter.model_validate(given).prior()


@pytest.mark.parametrize(("given", "reference"), PRIORS)
def test_quantiles_agree_with_scipy_both_ways(given, reference):
    np.testing.assert_allclose(prior(given).from_unit(UNIT), reference.ppf(UNIT), rtol=1e-8)
    np.testing.assert_allclose(prior(given).to_unit(reference.ppf(UNIT)), UNIT, rtol=1e-6)


@pytest.mark.parametrize(("given", "reference"), PRIORS)
def test_bounds_cut_a_prior_off_and_keep_its_shape(given, reference):
    low, high = reference.ppf([0.1, 0.7])
    cut, expected = prior(given | {"min": low, "max": high}), reference.ppf(0.1 + 0.6 * UNIT)
    np.testing.assert_allclose(cut.from_unit(UNIT), expected, rtol=1e-8)
    np.testing.assert_allclose(cut.to_unit(expected), UNIT, atol=1e-9)


@pytest.mark.parametrize(("given", "reference"), PRIORS)
def test_the_ends_of_the_unit_interval_give_finite_supported_values(given, reference):
    ends = prior(given).from_unit(np.array([0.0, 1.0]))
    low, high = reference.support()
    assert np.isfinite(ends).all() and low <= ends[0] < ends[1] <= high
    assert np.isfinite(prior(given).features(ends)).all()


def test_a_normal_cut_far_out_in_its_tail_agrees_with_scipy():
    tail = prior({"normal": {"mean": 0, "sd": 1}, "min": 5})
    np.testing.assert_allclose(tail.from_unit(UNIT), stats.truncnorm(5, np.inf).ppf(UNIT), 1e-4)


def test_every_integer_is_equally_likely_and_maps_back_to_itself():
    whole = prior({"integer": [-1, 2]})
    values, counts = np.unique(whole.from_unit((np.arange(400) + 0.5) / 400), return_counts=True)
    assert (values.tolist(), counts.tolist()) == ([-1, 0, 1, 2], [100] * 4)
    assert whole.from_unit(whole.to_unit(values)).tolist() == values.tolist()
    assert whole.from_unit(np.array([0.0, 1.0])).tolist() == [-1, 2]


def test_users_see_typed_values_and_emulators_see_logs_and_indicators():
    given = {
        "k": {"log_uniform": [1, 100]},
        "n": {"integer": [1, 3]},
        "c": {"choice": ["a", 2, 0.5]},
    }
    space = Space({name: prior(each) for name, each in given.items()}, {"dt": 60})
    values = space.from_unit(np.full((1, 3), 0.5))
    row = {name: column.tolist()[0] for name, column in space.columns(values).items()}
    assert row == {"k": pytest.approx(10), "n": 2, "c": 2, "dt": 60}
    assert [type(value) for value in row.values()] == [float, int, int, int]
    np.testing.assert_allclose(space.features(values), [[np.log(10), 2, 0, 1, 0]])
    assert space.feature_names == ["k", "n", "c", "c", "c"]


def square(*constraints):
    return Space(
        dict.fromkeys("ab", prior([0, 1])), {"top": 1}, tuple(map(Expression, constraints))
    )


@pytest.mark.parametrize("count", [0, 1, 2000])
def test_draws_obey_the_constraints(count):
    unit = square("a < b", "b < top").draw(count, np.random.default_rng(0))
    assert unit.shape == (count, 2) and (unit[:, 0] < unit[:, 1]).all()


def test_constrained_draws_have_the_right_distribution():
    unit = square("a < b").draw(2000, np.random.default_rng(0))
    assert stats.kstest(unit[:, 1], stats.beta(2, 1).cdf).pvalue > 0.01


def test_support_takes_in_bounds_and_constraints():
    points = np.array([[0, 1], [0.6, 0.5], [0.5, 1.1], [np.nan, 1]])
    assert square("a < b").supports(points).tolist() == [True, False, False, False]


def test_a_constraint_may_name_a_choice():
    priors = {"c": prior({"choice": ["up", "down"]}), "x": prior([0, 1])}
    space = Space(priors, constraints=(Expression("c == 'up' or x < 0.5"),))
    assert space.obeys(np.array([[0, 0.9], [1, 0.9], [1, 0.1]])).tolist() == [True, False, True]


def test_impossible_constraints_end_with_a_message(monkeypatch):
    monkeypatch.setattr(space_module, "MOST_DRAWS", 10_000)
    with pytest.raises(InputError, match=r"only 0 of .* satisfy 'a > 2'"):
        square("a > 2").draw(10, np.random.default_rng(0))

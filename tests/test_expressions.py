import math
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hmwave.expressions import Expression

VALUES = {"a": 2, "lambda": 0.5, "is": 3, "x y": 4, "k.max": 5, "scheme": "upwind"}
quick = settings(max_examples=100, deadline=None, derandomize=True, database=None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + a * 3", 7),
        ("-a^2", -4),
        ("2 * a^3", 16),
        ("a ** -1", 0.5),
        ("7 // a + 7 % a", 4),
        ("lambda * is", 1.5),
        ("`x y` + k.max", 9),
        ("010 + 1e-1", 10.1),
        ("1 < a <= 2", True),
        ("a in [1, 3] or not true", False),
        ("scheme not in ['central', 3]", True),
        ("1 if scheme == 'upwind' else 2", 1),
        ("max(1, a, is)", 3),
        ("round(74.6)", 75),
        ("round(pi(), 2)", 3.14),
        ("2015-7-2 == '2015-07-02'", True),
        ("1 / 0", math.inf),
        ("9^9^9^9", math.inf),
        ("a +\n 1", 3),
    ],
)
def test_a_formula_gives_the_expected_value_and_type(text, expected):
    result = Expression(text).evaluate(VALUES)
    assert (result, type(result)) == (expected, type(expected))


arithmetic = st.recursive(
    st.sampled_from(["a", "b", "2", "0.5"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from("+-*"), inner).map(" ".join),
        inner.map("({})".format),
        inner.map("-{} / 4".format),
        inner.map("abs({})".format),
    ),
    max_leaves=8,
)


@quick
@given(arithmetic)
def test_arithmetic_on_arrays_agrees_with_python_row_by_row(text):
    rows = [{"a": 1.5, "b": -3}, {"a": 0.0, "b": 7}]
    result = Expression(text).evaluate({"a": np.array([1.5, 0.0]), "b": np.array([-3, 7])})
    assert np.broadcast_to(result, 2).tolist() == [eval(text, {}, row) for row in rows]


@quick
@given(st.text(alphabet="a1_ ().,[]+*<=^`'e", max_size=12))
def test_any_text_gives_a_value_or_a_value_error(text):
    try:
        result = Expression(text).evaluate({"a": 2})
    except ValueError as error:
        assert str(error)
    else:
        assert isinstance(result, int | float | str)


def test_integer_arrays_do_not_wrap_round():
    assert Expression("n * n * n").evaluate({"n": np.array([10**7])}) == pytest.approx([1e21])


def test_a_missing_value_satisfies_no_condition():
    x = {"x": np.array([np.nan, 1])}
    assert Expression("x > 0 or x < 0 or x").evaluate(x).tolist() == [False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = 2", "compare with =="),
        ("a > 1 & a < 3", "write 'and'"),
        ("(a + 1", "not a whole formula"),
        ("x y", "backticks"),
        ("sqr(a)", "did you mean 'sqrt'"),
        ("log(a, 2)", r"log\(\) cannot take 2"),
        ("a in 3", "needs a list"),
        ("lamda + 1", "did you mean 'lambda'"),
        ("scheme * 3", "'upwind' is not a number"),
        ("a + 6h", "not a whole formula"),
        ("__import__('os')", "unknown function"),
        ("a.__class__", "unexpected"),
        ("[a][0]", "only arithmetic"),
        ("(a)(1)", "only arithmetic"),
        ("...", "unexpected"),
        pytest.param("1+" * 6000 + "1", "longer than", id="long"),
        pytest.param("1+" * 200 + "1", "operations deep", id="deep"),
        ("1 < (1 < a < 3) < 3", "chain of comparisons"),
    ],
)
def test_a_bad_formula_is_explained(text, message):
    with pytest.raises(ValueError, match=message):
        Expression(text).evaluate(VALUES)


def test_the_deepest_allowed_formula_evaluates():
    assert Expression("1+" * 149 + "1").evaluate({}) == 150


def test_names_leave_out_functions_and_constants():
    assert deepcopy(Expression("exp(lambda) > `x y` and true")).names == {"lambda", "x y"}


def test_threads_do_not_see_each_others_values():
    twice = Expression("x + sqrt(x * x)")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: twice.evaluate({"x": x}), range(400)))
    assert results == list(range(0, 800, 2))

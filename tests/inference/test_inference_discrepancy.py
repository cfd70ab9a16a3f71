"""Fields whose discrepancy is correlated, or learned (Kennedy and O'Hagan)."""

import json
from pathlib import Path

import numpy as np
import pytest
from cli_support import STUDY, call, rows
from scipy import stats

from hmwave.inference import stored
from hmwave.study import Study

MODEL = "def simulate(a):\n    return {'f': [a * i / 100 for i in range(101)]}\n"
X = np.linspace(0, 1, 101)
REAL = 2 * X + 0.3 * np.sin(5 * X)


def sections(step, discrepancy):
    seen = np.arange(101) % step == 0
    values = REAL + np.random.default_rng(0).normal(0, 0.03, 101)
    field = {"coordinates": {"x": {"from": 0, "to": 1, "count": 101}}, "sd": 0.03}
    field |= {"observed": np.where(seen, values, None).tolist(), "discrepancy": discrepancy}
    return {"parameters": {"a": [0, 4]}, "outputs": {"f": field}}, seen, values[seen]


def column(table, name):
    return np.array([float(row[name]) for row in table])


def kriged(places, seen, values, covariance):
    """The real process's mean and sd, with a flat prior on the slope."""

    def whole(a, b):
        return covariance(np.abs(a[:, None] - b)) + 1e4 * np.outer(a, b)

    cross = whole(X[seen], places)
    gain = np.linalg.solve(whole(X[seen], X[seen]) + 0.03**2 * np.eye(len(values)), cross)
    return values @ gain, np.sqrt(whole(places, places).diagonal() - (gain * cross).sum(axis=0))


def test_a_declared_correlated_discrepancy_gives_kriging_on_and_off_the_grid(new_study):
    config, seen, values = sections(20, {"sd": 0.3, "length": 0.4})
    call("run-wave", new_study(MODEL, **config))
    Path("at.csv").write_text("x\n0.123\n0.4\n0.905\n")
    for words, places in (("", X), ("--at at.csv", np.array([0.123, 0.4, 0.905]))):
        table = rows(f"forecast study.h5 --under posterior {words}")
        mean, sd = kriged(places, seen, values, lambda gap: 0.09 * np.exp(-gap / 0.4))
        assert column(table, "mean") == pytest.approx(mean, abs=0.01)
        assert column(table, "sd") == pytest.approx(sd, rel=0.05)
    for text, message in (("x\n0.1\nsoon\n", "at.csv:3"), ("t\n1\n", "needs the columns x")):
        Path("at.csv").write_text(text)
        assert message in call("forecast study.h5 --at at.csv", status=2).stderr


def test_a_learned_discrepancy_gives_the_posterior_that_brute_force_does(new_study):
    config, seen, values = sections(14, {"learn": True})
    call("run-wave", new_study(MODEL, **config))
    draws = column(rows("calibrate study.h5 -n 3000 --discrepancy learned.csv"), "a")
    (learned,) = stored.discrepancies(Study.open(Path("study.h5")))

    # Over the whole prior, so a region that cut the posterior short would show.
    unit = stats.qmc.Sobol(4, rng=0).random(2**16).T[:, :, None, None]
    slope, sd, rough = 4 * unit[0], 2 * values.std(ddof=1) * unit[1], unit[2] ** 5
    r = 5**0.5 * np.abs(X[seen, None] - X[seen]) / (0.5 * np.exp(0.8 * stats.norm.ppf(unit[3])))
    same = np.eye(len(values))
    total = sd**2 * ((1 - rough) * (1 + r + r**2 / 3) * np.exp(-r) + rough * same) + 0.03**2 * same
    gap = values[:, None] - slope * X[seen, None]
    logs = -((gap * np.linalg.solve(total, gap)).sum(axis=(1, 2)) + np.linalg.slogdet(total)[1]) / 2
    for found, exact in ((draws, slope.ravel()), (learned.amplitude, sd.ravel())):
        mean = np.average(exact, weights=np.exp(logs))
        spread = np.average((exact - mean) ** 2, weights=np.exp(logs)) ** 0.5
        assert abs(found.mean() - mean) < 0.1 * spread
        assert found.std() == pytest.approx(spread, rel=0.08)

    assert Path("learned.csv").read_text().count("\n") == 102
    table = rows("forecast study.h5")
    assert np.abs(column(table, "mean") - REAL).max() < 0.1
    assert np.mean((column(table, "low") < REAL) & (column(table, "high") > REAL)) >= 0.9


def test_many_observations_pin_down_the_real_process(new_study):
    call("run-wave", new_study(MODEL, **sections(1, {"learn": True})[0]))
    Path("at.csv").write_text("x\n0.333\n")
    table = rows("forecast study.h5 --under posterior")
    assert np.abs(column(table, "mean") - REAL).max() < 0.03 and column(table, "sd").max() < 0.03
    between = column(rows("forecast study.h5 --at at.csv"), "mean")
    assert between == pytest.approx(0.666 + 0.3 * np.sin(1.665), abs=0.02)


def test_a_discrepancy_that_is_held_down_by_its_allowance_is_named(new_study):
    call("run-wave", new_study(MODEL, **sections(10, {"learn": True, "sd": 0.1})[0]))
    assert "presses against the most that it may be" in call("calibrate study.h5").stderr


@pytest.mark.parametrize(
    ("field", "criterion", "message"),
    [
        ({}, "multivariate", "judges cells one by one"),
        ({"sd": {"sd": 1, "learn": True}}, "implausibility", "belongs under `discrepancy`"),
        ({"observed": [1] + [None] * 100}, "implausibility", "needs an `sd`"),
    ],
)
def test_a_discrepancy_that_cannot_be_learned_is_refused(hmwave, field, criterion, message):
    config = sections(10, {"learn": True})[0] | {"criterion": criterion, "simulator": None}
    config["outputs"]["f"] |= field
    Path("study.yaml").write_text(json.dumps(STUDY | config))
    assert message in hmwave("init study.yaml", status=2).stderr

"""`calibrate`, `forecast` and `sensitivity`, as a user calls them."""

import json
import shutil
from pathlib import Path

import netCDF4
import numpy as np
import pytest
from cli_support import STUDY, call, rows, state
from scipy import stats

from hmwave import store
from hmwave.inference import stored
from hmwave.study import Study

LINEAR = "def simulate(a, b, c):\n    return {'y': a + b, 'z': a - 2 * b, 'later': 3 * a + c}\n"
CONFIG = STUDY | {
    "parameters": {
        "a": {"normal": {"mean": 0, "sd": 1}},
        "b": {"normal": {"mean": 1, "sd": 0.5}},
        "c": {"fixed": 2},
    },
    "outputs": {
        "y": {"observed": 1.5, "sd": 0.4},
        "z": {"observed": -1, "sd": 0.3, "discrepancy": 0.4},
        "later": {"discrepancy": 0.5},
    },
}
MATRIX, ERRORS = np.array([[1, 1], [1, -2]]), np.array([0.4, 0.5])
COVARIANCE = np.linalg.inv(np.diag([1, 4]) + MATRIX.T / ERRORS**2 @ MATRIX)
MEAN = COVARIANCE @ ([0, 4] + MATRIX.T @ ([1.5, -1] / ERRORS**2))
SD = np.sqrt(COVARIANCE.diagonal())


def numbers(table, *names):
    return np.array([[float(row[name]) for name in names] for row in table])


@pytest.fixture(scope="module")
def linear_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("linear")
    (folder / "model.py").write_text(LINEAR)
    (folder / "study.yaml").write_text(json.dumps(CONFIG))
    call("init", folder / "study.yaml")
    call("run-wave", folder / "study.h5")
    return folder


@pytest.fixture
def linear(linear_folder, hmwave):
    shutil.copytree(linear_folder, ".", dirs_exist_ok=True)


def test_a_linear_gaussian_posterior_is_the_closed_form_however_many_waves_there_are(linear):
    for _ in range(2):
        table = rows("calibrate study.h5 -n 4000")
        draws = numbers(table, "a", "b")
        assert len(table) == 4000 and {row["c"] for row in table} == {"2"}
        assert np.abs((draws.mean(axis=0) - MEAN) / SD).max() < 0.1
        assert draws.std(axis=0) == pytest.approx(SD, rel=0.08)
        call("run-wave study.h5")
    assert stored.posterior(Study.open(Path("study.h5"))) is None


def test_draws_repeat_lie_in_the_region_and_open_as_arviz_lays_them_out(linear):
    said = call("calibrate study.h5 -n 200 -o draws.csv").stderr
    assert "effective sample size" in said and "R-hat" in said
    table = rows("predict study.h5 draws.csv")
    assert {row["nroy"] for row in table} == {"true"}
    call("calibrate study.h5 -n 200 -o draws.nc")
    with netCDF4.Dataset("draws.nc") as file:
        variable = file["posterior/a"]
        assert variable.dimensions == ("chain", "draw") and variable.shape == (4, 50)
        assert variable[:].ravel().tolist() == numbers(table, "a")[:, 0].tolist()


def test_two_modes_get_their_weights(new_study):
    model = "def simulate(a):\n    return {'y': a * a, 'z': a}\n"
    outputs = {"y": {"observed": 1, "sd": 0.05}, "z": {"observed": 0.5, "sd": 1}}
    call("run-wave", new_study(model, parameters={"a": [-2, 2]}, outputs=outputs))
    draws = numbers(rows("calibrate study.h5 -n 2000"), "a")
    assert np.mean(draws < 0) == pytest.approx(1 / (1 + np.e), abs=0.04)


def test_a_forecast_splits_the_variance_as_the_closed_form_does(linear):
    prior = rows("forecast study.h5 --under prior --only later")
    assert numbers(prior, "mean", "sd_parameter")[0] == pytest.approx([2, 3], abs=0.15)
    assert "under nroy" in call("forecast study.h5").stderr
    later = rows("forecast study.h5 --under posterior --level 0.9")[2]
    mean, sd = 3 * MEAN[0] + 2, np.hypot(3 * SD[0], 0.5)
    names = ("mean", "sd", "low", "high", "sd_parameter", "sd_emulator", "sd_discrepancy")
    expected = [mean, sd, *stats.norm.interval(0.9, mean, sd), 3 * SD[0], 0, 0.5]
    assert numbers([later], *names)[0] == pytest.approx(expected, abs=0.1)
    assert list(stored.forecasts(Study.open(Path("study.h5")))) == ["nroy", "posterior", "prior"]
    call("calibrate study.h5 -n 1")
    assert "posterior" not in stored.forecasts(Study.open(Path("study.h5")))
    assert "under the posterior" in call("forecast study.h5").stderr


def test_results_are_printed_while_another_command_holds_the_run_file(linear):
    with store.locked(Path("study.h5")):
        result = call("forecast study.h5")
    assert "Not stored" in result.stderr and len(result.stdout.splitlines()) == 4


def test_polishing_adds_a_wave_of_runs_within_the_posterior(linear):
    assert "Polished" in call("calibrate study.h5 --polish --runs 12").stderr
    new = numbers([row for row in rows("export study.h5") if row["wave"] == "2"], "a", "b")
    assert len(new) == 12 and np.abs((new - MEAN) / SD).max() < 4.5
    assert stored.posterior(Study.open(Path("study.h5"))).wave == 2


@pytest.mark.parametrize("method", ["importance", "delayed-acceptance"])
def test_an_exact_mode_finds_the_simulators_posterior_when_the_emulator_is_wrong(linear, method):
    Path("model.py").write_text(LINEAR.replace("a + b,", "a + b + 0.25,"))
    call("update study.h5 --old-runs keep")
    said = call(f"calibrate study.h5 --method {method} --runs 600 -o draws.csv").stderr
    found, before = stored.posterior(Study.open(Path("study.h5"))), state()
    exact = MEAN - COVARIANCE @ MATRIX[0] * 0.25 / 0.4**2
    assert abs(exact[0] - MEAN[0]) > 0.4 * SD[0]
    assert np.abs((found.values.mean(axis=0) - exact) / SD).max() < 0.2
    assert "600 simulator runs" in said and "Largest changes: the mean of a by -0." in said
    assert (before["runs"], before["set_aside"]) == (15, 600)
    call(f"calibrate study.h5 --method {method} --runs 600 -o again.csv")
    assert state() == before and Path("again.csv").read_text() == Path("draws.csv").read_text()


def test_a_correction_too_large_for_its_runs_gives_no_draws_unless_they_are_asked_for(linear):
    Path("model.py").write_text(LINEAR.replace("a + b,", "a + b + 5,"))
    call("update study.h5 --old-runs keep")
    result = call("calibrate study.h5 --method importance --runs 40", status=1)
    assert not result.stdout and "not converged" in result.stderr
    assert len(rows("calibrate study.h5 --method importance --runs 40 --unconverged -n 7")) == 7


def test_rejection_abc_gives_the_runs_within_the_tolerance_and_leaves_the_posterior_alone(linear):
    runs = numbers(rows("export study.h5"), "a", "y", "z")
    near = np.sqrt(np.mean(((runs[:, 1:] - [1.5, -1]) / ERRORS) ** 2, axis=1)) <= 2
    draws = numbers(rows("calibrate study.h5 --method abc --tolerance 2"), "a")
    assert 1 < near.sum() < 15 and set(draws[:, 0]) == set(runs[near, 0])
    assert stored.posterior(Study.open(Path("study.h5"))) is None
    assert (
        "the nearest is" in call("calibrate study.h5 --method abc --tolerance 0", status=1).stderr
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("calibrate study.h5 --runs 5", "go with --polish"),
        ("calibrate study.h5 --tolerance 1", "goes with --method abc"),
        ("calibrate study.h5 --method delayed-acceptance --runs 20", "at least 200"),
        ("calibrate study.h5 --discrepancy d.csv", "learn: true"),
        ("calibrate study.h5 -o study.h5", "would overwrite"),
        ("forecast study.h5 --only latter", "did you mean 'later'"),
        ("forecast study.h5 --level nan", "a probability"),
    ],
)
def test_a_wrong_call_is_refused_with_its_cause(linear, words, message):
    assert message in call(words, status=2).stderr


def test_each_command_needs_a_finished_wave(new_study):
    new_study()
    for command in ("calibrate", "forecast", "sensitivity"):
        assert "no finished wave" in call(command, "study.h5", status=2).stderr


def test_sobol_indices_of_the_ishigami_function_from_200_runs(new_study):
    model = (
        "from math import sin\n"
        "def simulate(a, b, c):\n"
        "    return {'y': sin(a) * (1 + 0.1 * c**4) + 7 * sin(b) ** 2, 'z': b, 'one': 1}\n"
    )
    outputs = {"y": {}, "z": {"observed": 1, "sd": 0.2}, "one": {}}
    parameters = {name: [-np.pi, np.pi] for name in "abc"}
    call("run-wave", new_study(model, parameters=parameters, outputs=outputs), "--runs", 200)
    table = rows("sensitivity study.h5")
    exact = np.array([[0.3139, 0.5576], [0.4424, 0.4424], [0, 0.2437]])
    assert numbers(table[:3], "first", "total") == pytest.approx(exact, abs=0.03)
    assert (numbers(table[:3], "first_low", "total_low") <= exact).all()
    assert (numbers(table[:3], "first_high", "total_high") >= exact).all()
    assert [row["active"] == "true" for row in table] == [1, 1, 1, 0, 1, 0, 0, 0, 0]
    assert [(r["output"], r["parameter"]) for r in table if float(r["constraint"])] == [("z", "b")]
    effects = [r for r in rows("sensitivity study.h5 --effects --only y") if r["parameter"] == "b"]
    value, mean = numbers(effects, "value", "mean").T
    assert mean == pytest.approx(7 * np.sin(value) ** 2, abs=0.5)


def test_choices_and_constraints_carry_through(new_study):
    model = "def simulate(a, b, way):\n    return {'y': a, 'z': ['up', 'down'].index(way)}\n"
    parameters = {"a": [0, 1], "b": [0, 1], "way": {"choice": ["up", "down"]}}
    outputs = {"y": {}, "z": {"observed": 1, "sd": 1}}
    call("run-wave", new_study(model, parameters=parameters, outputs=outputs, constraints="a < b"))
    draws = rows("calibrate study.h5 -n 3000")
    assert (np.diff(numbers(draws, "a", "b")) > 0).all()
    down = np.mean([row["way"] == "down" for row in draws])
    assert down == pytest.approx(1 / (1 + np.exp(-0.5)), abs=0.03)
    # On the triangle, a and b have a correlation of 1/2.
    indices = numbers(rows("sensitivity study.h5 --only y"), "first", "total")
    assert indices == pytest.approx(np.array([[1, 0.75], [0.25, 0], [0, 0]]), abs=0.04)
    effects = rows("sensitivity study.h5 --only z --effects")[-2:]
    assert [(r["value"], round(float(r["mean"]), 1)) for r in effects] == [("up", 0), ("down", 1)]


def test_a_printed_likelihood_is_sampled_and_corrected(new_study):
    model = "def simulate(a):\n    return {'l': -((a - 0.4) / 0.05) ** 2 / 2}\n"
    criterion = {"kind": "likelihood", "output": "l"}
    new_study(model, parameters={"a": [0, 1]}, outputs={"l": {}}, criterion=criterion)
    call("run-wave study.h5")
    for method in ("emulator", "importance"):
        draws = numbers(rows(f"calibrate study.h5 --method {method}"), "a")
        assert (draws.mean(), draws.std()) == pytest.approx((0.4, 0.05), abs=0.006)


def test_a_stochastic_simulators_variance_is_counted_and_shown_apart(new_study):
    model = (
        "import random\n"
        "def simulate(a, seed):\n    return {'y': random.Random(seed).gauss(a, 0.3)}\n"
    )
    simulator = STUDY["simulator"] | {"replicates": 20}
    outputs = {"y": {"observed": 1, "sd": 0.4}}
    new_study(model, parameters={"a": [-2, 4]}, outputs=outputs, simulator=simulator)
    call("run-wave study.h5")
    for method in ("emulator", "importance --runs 150"):
        draws = numbers(rows(f"calibrate study.h5 --method {method}"), "a")
        assert (draws.mean(), draws.std()) == pytest.approx((1, 0.5), abs=0.09)
    parts = numbers(rows("forecast study.h5"), "sd_parameter", "sd_stochastic")[0]
    assert parts == pytest.approx([0.5, 0.3], abs=0.08)

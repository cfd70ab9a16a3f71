"""The report's numbers against brute force, its files, and the truth of its words."""

import json
import shutil
from pathlib import Path
from typing import get_args
from xml.etree import ElementTree

import numpy as np
import pytest
from cli_support import MODEL, STUDY, call, rows, state
from hypothesis import given, settings
from hypothesis import strategies as st

from hmwave.criteria.fitting import KINDS
from hmwave.criteria.settings import Kind
from hmwave.report import picking
from hmwave.report.rulers import Ruler
from hmwave.report.sections import methods
from hmwave.report.sections.conflict import conflict
from hmwave.report.sections.fields import field_plots
from hmwave.report.sections.inference import forecasts, posterior
from hmwave.report.sections.ranges import ranges
from hmwave.report.sections.trust import trust
from hmwave.report.view import View
from hmwave.report.words import MINUS, interval, number, percent
from hmwave.study import Study

# Linear, so that the emulators are exact and brute force is the oracle. `c` does nothing.
LINEAR = """from math import log10
def simulate(a, b, c):
    return {"y": a + log10(b), "z": a - log10(b), "idle": a}
"""
PARAMETERS = {"a": [0, 1], "b": {"log_uniform": [1, 10]}, "c": {"normal": {"mean": 0, "sd": 1}}}
OUTPUTS = {
    "y": {"observed": 1.0, "sd": 0.03, "discrepancy": 0.04},
    "z": {"observed": 0.2, "sd": 0.1},
    "idle": {"observed": 0.5, "sd": 1},
}
A, LOG_B = np.random.default_rng(0).random((2, 400_000))
MISSES = np.array([abs(A + LOG_B - 1) / 0.05, abs(A - LOG_B - 0.2) / 0.1, abs(A - 0.5)])
INSIDE = MISSES.max(axis=0) <= 3


def view_of(run="study.h5", **options):
    return View(Study.open(Path(run)), **options)


def paragraph(run="study.h5", **options):
    return methods.methods(view_of(run, **options), "1.0")


@pytest.fixture(scope="module")
def linear(tmp_path_factory):
    folder = tmp_path_factory.mktemp("linear")
    (folder / "model.py").write_text(LINEAR)
    config = STUDY | {"parameters": PARAMETERS, "outputs": OUTPUTS}
    (folder / "study.yaml").write_text(json.dumps(config))
    call("init", folder / "study.yaml")
    call("run-wave", folder / "study.h5", "--waves", 2)
    call("report", folder / "study.h5", "--json", folder / "numbers.json")
    return folder / "study.h5"


@pytest.fixture(scope="module")
def numbers(linear):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(linear.with_name("numbers.json").read_text(), parse_constant=refuse)


def test_the_answer_agrees_with_status_and_export(linear, numbers):
    answer, matching = numbers["answer"], rows("export", linear, "--matching")
    assert numbers["waves"]["waves"] == state(linear)["waves"]
    assert (answer["runs"], answer["matches"]) == (30, len(matching))

    def misfit(row):
        y, z, idle = (float(row[name]) for name in OUTPUTS)
        return max(abs(y - 1) / 0.05, abs(z - 0.2) / 0.1, abs(idle - 0.5))

    best = min(matching, key=misfit)
    assert answer["best_runs"][0]["run_id"] == int(best["run_id"])
    assert answer["best_runs"][0]["implausibility"] == pytest.approx(misfit(best))
    assert answer["best_runs"][0]["parameters"]["b"] == float(best["b"])


def test_ranges_are_in_each_parameters_own_units(numbers):
    for name, truth in (("a", A[INSIDE]), ("b", 10 ** LOG_B[INSIDE])):
        found = [numbers["answer"]["ranges"][name][key] for key in ("low", "median", "high")]
        assert found == pytest.approx(np.quantile(truth, [0, 0.5, 1]), rel=0.03)


def test_the_lattice_is_that_of_brute_force_on_log_axes(numbers):
    pair = next(p for p in numbers["region"]["lattice"] if p["parameters"] == ["c", "b"])
    edges = np.log10(pair["edges"][1])
    assert np.diff(edges) == pytest.approx(edges[1] - edges[0])
    cells = [np.digitize(LOG_B, edges) == cell for cell in range(1, len(edges))]
    depth = np.array(pair["optical_depth"])[6:-6].mean(axis=0)  # where c's prior has mass
    assert depth == pytest.approx([INSIDE[cell].mean() for cell in cells], abs=0.04)
    least = np.array([MISSES.max(axis=0)[cell].min() for cell in cells])
    excess = np.array(pair["minimum_implausibility"], float) - least
    assert excess.min() > -0.1 and np.median(excess) < 0.15


def test_space_left_at_other_cutoffs_is_that_of_brute_force(numbers):
    cutoffs, left = (numbers["waves"][key] for key in ("cutoffs", "left_by_cutoff"))
    for cutoff in (1.5, 3, 5):
        truth = np.mean(MISSES.max(axis=0) <= cutoff)
        assert np.interp(cutoff, cutoffs, left["2"]) == pytest.approx(truth, rel=0.2)


def test_each_targets_cut_is_that_of_brute_force(numbers):
    cuts = numbers["cuts"]
    assert cuts["share_of_prior_ruled_out"] == pytest.approx((MISSES > 3).mean(axis=1), abs=0.03)
    without = [np.mean(np.delete(MISSES, i, axis=0).max(axis=0) <= 3) for i in range(3)]
    assert cuts["growth_without"] == pytest.approx(without / INSIDE.mean() - 1, rel=0.3)


def test_variances_are_split_by_source_and_idle_inputs_are_inactive(numbers):
    variance, sensitivity = (numbers["emulators"][key] for key in ("variance", "sensitivity"))
    assert variance["observation"] == pytest.approx([0.03**2, 0.1**2, 1])
    assert variance["discrepancy"] == pytest.approx([0.04**2, 0, 0])
    assert sensitivity["active"] == [[True, True, False]] * 2 + [[True, False, False]]


def test_an_earlier_wave_is_reported_without_later_runs(linear):
    assert "In 1 wave we used 15 simulator runs." in paragraph(linear, number=1)
    assert any(not good and "one wave" in text for good, text in trust(view_of(linear, number=1)))
    assert all(good is not False for good, _ in trust(view_of(linear)))


def test_show_replaces_the_choice_of_parameters_and_outputs(linear):
    view = view_of(linear, show=["c", "idle", "a"])
    assert (view.parameters(1), view.outputs(2)) == ([2, 0], [2])
    assert (view_of(linear).parameters(2), view_of(linear).outputs(2)) == ([0, 1], [0, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--show idel", "did you mean 'idle'"),
        ("--wave 7", "has no wave 7"),
        ("--format png", "--format needs --figures"),
        ("-o study.h5", "would overwrite"),
        ("--json study.h5", "would overwrite"),
        ("--json study.html", "cannot be both"),
        ("-o absent/page.html", "there is no folder absent"),
    ],
)
def test_a_wrong_call_is_explained_and_writes_nothing(linear, hmwave, options, message):
    shutil.copy(linear, ".")
    assert message in hmwave(f"report study.h5 {options}", status=2).stderr
    assert [path.name for path in Path().iterdir()] == ["study.h5"]
    assert Path("study.h5").read_bytes() == linear.read_bytes()


def test_one_parameter_gives_pieces_surfaces_and_repeatable_files(new_study, hmwave):
    outputs = {"y": {"observed": 1, "sd": 0.05}}
    new_study("def simulate(t): return {'y': t * t}", parameters={"t": [-2, 2]}, outputs=outputs)
    assert "no finished wave" in hmwave("report study.h5", status=2).stderr
    hmwave("run-wave study.h5")
    hmwave("report study.h5 --json numbers.json --figures figures")
    hmwave("report study.h5 -o again.html")
    assert Path("again.html").read_bytes() == Path("study.html").read_bytes()
    found = json.loads(Path("numbers.json").read_text())
    ends = np.sqrt([0.85, 1.15])
    pieces = np.ravel(found["answer"]["ranges"]["t"]["pieces"])
    assert pieces == pytest.approx([*-ends[::-1], *ends], abs=0.02)
    t, chance = np.ravel(found["surfaces"]["points"]), np.array(found["surfaces"]["probability"])
    assert np.mean((chance > 0.5) == (abs(t * t - 1) < 0.15)) > 0.98
    names = {path.stem for path in Path("figures").iterdir()}
    assert len(names) == Path("study.html").read_text().count("<figure") > 5
    for name in names:
        assert Path(f"figures/{name}.png").read_bytes().startswith(b"\x89PNG")
        assert Path(f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert ElementTree.parse(f"figures/{name}.svg").getroot().tag.endswith("svg")


def test_the_discrepancy_that_an_empty_region_asks_for_is_enough(new_study, hmwave):
    outputs = {"y": {"observed": 0.2, "sd": 0.02}, "z": {"observed": 1.5, "sd": 0.02}}
    new_study(outputs=outputs)
    hmwave("run-wave study.h5", status=3)
    hmwave("report study.h5 --json numbers.json")
    assert "no parameters were found" in Path("study.html").read_text()
    needed = json.loads(Path("numbers.json").read_text())["conflict"]["further_discrepancy"]
    outputs = {name: own | {"discrepancy": needed[name]} for name, own in outputs.items()}
    Path("study.yaml").write_text(json.dumps(STUDY | {"outputs": outputs}))
    hmwave("update study.h5")
    assert conflict(view_of()) is None and ranges(view_of())


def test_the_methods_paragraph_follows_the_study(linear, new_study, hmwave):
    usual = ["Latin hypercube", "could be undone", "and the model discrepancy", "its largest"]
    other = ["Sobol", "nested", "No separate allowance", "second largest", "4 and 3.5 in turn"]
    new_study(
        waves={"revise": False, "first_design": "sobol"},
        thresholds={"rank": 2, "implausibility": [4, 3.5]},
    )
    hmwave("run-wave study.h5 --waves 2")
    for text, true, false in ((paragraph(linear), usual, other), (paragraph(), other, usual)):
        assert [phrase for phrase in true if phrase not in text] == []
        assert [phrase for phrase in [*false, "posterior", "imported"] if phrase in text] == []


def test_no_design_is_claimed_for_imported_runs(linear, new_study, hmwave):
    new_study(simulator=None, parameters=PARAMETERS, outputs=OUTPUTS)
    runs = [[row[name] for name in (*PARAMETERS, *OUTPUTS)] for row in rows("export", linear)]
    Path("runs.csv").write_text("\n".join(map(",".join, [[*PARAMETERS, *OUTPUTS], *runs])))
    hmwave("import study.h5 runs.csv")
    hmwave("run-wave study.h5")
    assert "All were made outside hmwave" in paragraph() and "design was" not in paragraph()


def test_every_criterion_has_its_sentence():
    assert len({KINDS[name].sentence for name in get_args(Kind)}) == len(get_args(Kind))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_series_its_posterior_and_its_forecast_are_shown_once_they_exist(new_study, hmwave):
    model = MODEL + "def series(a, b): return {'s': [a + b * day for day in range(6)]}"
    observed = [0.4, 0.9, 1.4, None, None, None]
    outputs = {"s": {"coordinates": {"day": list(range(6))}, "observed": observed, "sd": 0.05}}
    new_study(model, simulator={"function": "model.py:series"}, outputs=outputs)
    hmwave("run-wave study.h5")
    assert [plot.name for plot in field_plots(view_of())] == ["field-1"]
    assert posterior(view_of()) is forecasts(view_of()) is None
    hmwave("calibrate study.h5 -n 200")
    hmwave("forecast study.h5")
    assert posterior(view_of()).numbers["mean"] == pytest.approx([0.4, 0.5], abs=0.02)
    assert forecasts(view_of()).numbers["posterior"]["mean"][5] == pytest.approx(2.9, abs=0.05)
    assert "posterior draws" in paragraph()


def test_outputs_that_repeat_each_other_are_not_all_picked():
    a, b = np.random.default_rng(0).random((2, 30))
    values = np.column_stack([a, 2 * a, a + 1, b, np.ones(30), a * b])
    weight, tier = np.array([1, 0.9, 0.8, 0.3, 1, 1]), np.array([1, 1, 1, 1, 1, 0])
    assert picking.outputs(values, weight, tier) == [0, 3, 1, 2, 5]


def read(text):
    return float(text.replace(MINUS, "-"))


sizes = st.floats(1e-15, 1e15)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(sizes, st.sampled_from([-1, 1]), st.floats(-9, 3), st.integers(2, 7))
def test_ticks_and_intervals_tell_the_truth_at_any_scale(size, sign, relative, most):
    low, width = sign * size, size * 10**relative
    assert read(number(low, 4)) == pytest.approx(low, rel=1e-3)
    ends = list(map(read, interval(low, low + width).split(" to ")))
    assert ends == pytest.approx([low, low + width], rel=0, abs=width / 10)
    ruler = Ruler.over([low, low + width])
    ticks = ruler.ticks(most)
    assert len({text for _, text in ticks}) == len(ticks) >= 2
    for place, text in ticks:
        assert ruler(ruler.base + read(text)) == pytest.approx(place, abs=1e-3)


def test_a_share_is_never_rounded_to_all_or_nothing():
    shares = [0, 1e-6, 0.004, 0.996, 1 - 1e-6, 1]
    assert list(map(percent, shares)) == ["0%", "<0.1%", "0.4%", "99.6%", ">99.9%", "100%"]

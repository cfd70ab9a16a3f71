from pathlib import Path

import pytest

from hmwave.config import document
from hmwave.config.loader import load_config
from hmwave.errors import InputError

CONFIGS = Path(__file__).parents[1] / "configs"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text):
        Path("study.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(Path("study.yaml"))[0]

    return load


def study(parameter="b: [0, 1]", output="z: {}", more=""):
    """A config with `parameter` on line 3, `output` on line 6 and `more` from line 7."""
    return (
        f"parameters:\n  a: [0, 1]\n  {parameter}\n"
        f"outputs:\n  y: {{observed: 1, sd: 0.1}}\n  {output}\n{more}\n"
    )


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.stem)
def test_each_bundled_config_loads_and_starts_with_its_description(path):
    config, text = load_config(path, check_files=False)
    assert config.space.size and text.startswith("# ")


def test_every_error_is_reported_at_once_in_the_order_of_the_file(load):
    with pytest.raises(InputError) as caught:
        load(
            "simulator:\n"
            "  function: absent.py:run\n"
            "parameters:\n"
            "  beta: [0.8, 0.1]\n"
            "  tau: {normal: {mean: 3, sd: fast}}\n"
            "constraints: [bta < 2]\n"
            "outputs:\n"
            "  peak:\n"
            "    observed: 169\n"
            "    sigma: 8\n"
            "treshold: {rank: 1}\n"
        )
    assert caught.value.status == 2
    assert str(caught.value).splitlines() == [
        f"study.yaml:2: simulator.function: {Path.cwd()}/absent.py does not exist"
        " (paths are relative to the config)",
        "study.yaml:4: parameters.beta: the lower bound 0.8 is above the upper bound 0.1",
        "study.yaml:5: parameters.tau.normal.sd: expected a number, not 'fast'",
        "study.yaml:6: constraints.0: no parameter 'bta'; did you mean 'beta'?",
        "study.yaml:10: outputs.peak.sigma: unknown key 'sigma'; did you mean 'sd'?",
        "study.yaml:11: treshold: unknown key 'treshold'; did you mean 'thresholds'?",
    ]


def test_yaml_s_guesses_at_types_are_not_made(load):
    config = load(study("NO: [1e-10, 010]", "on: {}", "seed: 010\nexecution: {deadline: 12:00:00}"))
    assert config.parameters["NO"].uniform == (1e-10, 10)
    assert (config.columns, config.seed, config.execution.deadline) == (["y", "on"], 10, 43200)


def test_choices_and_constants_keep_their_types(load):
    choices = load(study("b: {choice: [NO, 010, 2, 1e-3, true]}")).parameters["b"].choice
    assert list(map(repr, choices)) == ["'NO'", "'010'", "2", "0.001", "True"]
    for text, value in {"0": 0, "false": False, "3600": 3600, "off": "off"}.items():
        assert repr(load(study(f"b: {{fixed: {text}}}")).space.fixed) == repr({"b": value})


@pytest.mark.parametrize("name", ["lambda", "is", "a b", "a/b", "<b>", "=1+1", "\u03b2", "1"])
def test_an_awkward_name_works_as_a_parameter_and_as_an_output(load, name):
    config = load(study(f'"{name}": [0, 1]', more=f'constraints: ["`{name}` < a"]'))
    assert config.space.names == ["a", name]
    assert load(study(output=f'"{name}": {{}}')).columns == ["y", name]


def test_a_windows_file_anchors_and_blank_sections_load(load):
    text = study("b: [0, 1]", "z: &z {observed: 2, sd: 5%}\n  w: {<<: *z, observed: 4}\n  v:")
    config = load(("\ufeff" + text + "waves:\nconstraints:\n").replace("\n", "\r\n"))
    assert config.targets(1).below[1:3].tolist() == [0.1, 0.2]
    assert config.targets(1).matched.tolist() == [True, True, True, False]


@pytest.mark.parametrize(
    ("parameter", "message"),
    [
        ("a: [1, 2]", "given twice, first on line 2"),
        ("b: [1, 1]", "for a constant write"),
        ("b: [1]", "too few values"),
        ("b: [0,1, 0,5]", "at most 2"),
        ("b: [0, inf]", "finite number"),
        ("b: [-1e308, 1e308]", "too far apart"),
        ("b: [0, .nan]", "a number"),
        ("b: 3", r"\{fixed: 3\}"),
        ("b:", r"expected \[low, high\]"),
        ("b: {min: 0, max: 1}", r"give \[low, high\]"),
        ("b: {loguniform: [1, 2]}", "did you mean 'log_uniform'"),
        ("b: {log_uniform: [0, 1]}", "greater than 0"),
        ("b: {normal: {mean: 0, sd: 0}}", "greater than 0"),
        ("b: {normal: {mean: 0, sigma: 1}}", "did you mean 'sd'"),
        ("b: {normal: {mean: 0, sd: 1}, min: 50}", "leave none"),
        ("b: {normal: {mean: 0, sd: 1}, min: 2, max: 1}", "lower bound 2 is above"),
        ("b: {log_normal: {median: 1, sd_log: 500}}", "too far apart"),
        ("b: {uniform: [0, 1], fixed: 1}", "both given"),
        ("b: {triangular: [0, 2, 1]}", "rising order"),
        ("b: {integer: [0, 2.5]}", "whole number"),
        ("b: {integer: [0, 5], min: 1}", "do not apply"),
        ("b: {choice: [x, x]}", "listed twice"),
        ("b: {choice: [x]}", "at least 2"),
        ("b: {fixed: [1, 2]}", "expected a number"),
        ("b: {fixed: 1e999}", "finite"),
        ("seed: [0, 1]", "own tables use this name"),
        ("y_sd: [0, 1]", "`predict` uses this name"),
    ],
)
def test_a_bad_prior_is_refused_with_its_line(load, parameter, message):
    with pytest.raises(InputError, match=f"study.yaml:3: parameters.*{message}"):
        load(study(parameter))


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("z: {observed: 1, sd: 0}", "zero"),
        ("z: {observed: 0, sd: 5%}", "zero"),
        ("z: {observed: 1, sd: -1}", "positive and finite"),
        ("z: {observed: 1, sd: inf}", "positive and finite"),
        ("z: {observed: 1, sd: .inf}", "expected a number"),
        ("z: {observed: nan, sd: 1}", "finite number"),
        ("z: {observed: 1}", "`sd` is missing"),
        ("z: {range: [2, 1]}", "not below"),
        ("z: {valid: [2, 1]}", "lower limit 2 is above"),
        ("z: {observed: 1,5, sd: 1}", "a comma ends a value"),
        ("z: {read: quantile(q, 0.5)}", "a comma ends a value"),
        ("z: {read: {fil: a.csv}}", "did you mean 'file'"),
        ("z: {read: {let: {file: {were: a}}}}", "did you mean 'where'"),
        ("z: {read: {format: netcfd}}", "did you mean 'netcdf'"),
        ("z: {observed: {{value}}, sd: 1}", "put quotes"),
        ("a: {}", "a parameter has this name"),
        ("status: {}", "own tables"),
    ],
)
def test_a_bad_output_is_refused_with_its_line(load, output, message):
    with pytest.raises(InputError, match=f"study.yaml:6: outputs.*{message}"):
        load(study(output=output))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected `key: value` lines"),
        ("seed: 1", "1: 'parameters' is missing\n.*1: 'outputs' is missing"),
        ("parameters: [a]\noutputs: 3", "1: parameters: expected .*\n.*2: outputs: expected"),
        ("parameters: {a: {fixed: 1}}\noutputs: {y: {}}", "at least one must vary"),
        (study(more="constraints: a + b"), "7: constraints.*expected a comparison"),
        (study(more="constraints:\n- a < b\n- a <"), "9: constraints.1: cannot read"),
        (study(more="thresholds: {rank: 2}"), "7: .*only 1 outputs have a target"),
        (study(more="waves: {revise: maybe}"), "7: .*true or false, not 'maybe'"),
        (study(more="waves:\n\truns: 3"), "8: .*indent with spaces"),
        (study(more="seed:\xa01\nwaves: {}"), "line 7 has a no-break space"),
        (study(output="z:\n    read: `a b` > 1"), "7: .*starts with a backtick"),
        (study(more="simulator:\n  command: {{python}} m.py"), "8: .*put quotes"),
        ("```yaml\n" + study(), "1: .*Markdown fence"),
        (study(more="---\nseed: 1"), "7: .*another document"),
        (study(more="seed: \x00"), "not valid YAML"),
        (study(more="# caf\xe9").encode("cp1252"), "7: not UTF-8"),
        ("a: &a [*a]", "nested 30 deep"),
        pytest.param("a: " + "[" * 2000, "not valid YAML", id="deep"),
    ],
)
def test_a_bad_document_is_explained(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_sizes_are_capped_with_aliases_expanded(load, monkeypatch):
    monkeypatch.setattr(document, "MOST_NODES", 1000)
    levels = [f"n{n + 1}: &n{n + 1} [*n{n}, *n{n}, *n{n}]" for n in range(20)]
    with pytest.raises(InputError, match="may hold 1,000 values"):
        load("\n".join(["n0: &n0 x", *levels]))
    monkeypatch.setattr(document, "MOST_BYTES", 10)
    with pytest.raises(InputError, match="at most 10 bytes"):
        load(study())


def test_a_flood_of_errors_is_cut_short(load):
    with pytest.raises(InputError, match=r"and 10 more$"):
        load(study(more="\n".join(f"key{n}: 1" for n in range(60))))


def test_an_absent_config_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.yaml: cannot read the config"):
        load_config(tmp_path / "absent.yaml")

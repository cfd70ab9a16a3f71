"""Getting parameters in, checking the config, and noticing a changed simulator."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from simulator_support import requests, run_one, simulation

from hmwave.simulator.execution_settings import ExecutionSettings
from hmwave.simulator.inputs.config_problems import find_problems
from hmwave.simulator.inputs.placeholders import Template
from hmwave.simulator.simulator_settings import SimulatorSettings


def rendered(folder, text, parameters, **settings):
    sim = simulation(
        folder, {"t.tpl": text}, command="echo y = 1", templates={"t": "t.tpl"}, **settings
    )
    result = run_one(sim, **parameters)
    return (folder / "study.runs/1/t").read_text(), result


@given(st.floats(allow_nan=False))
def test_a_float_is_written_exactly(number):
    assert float(Template("{{x}}").fill({"x": number})) == number


@given(st.text().filter(lambda text: "{{" not in text))
def test_text_without_placeholders_is_unchanged(text):
    assert Template(text).fill({}) == text


def test_a_template_keeps_digits_integers_braces_and_keyword_names(tmp_path):
    text = "{} {a} {{is}} {{ lambda }} {{on}} {{on:fortran}} {{seed}} {{run_id}} {{'{{'}} {{{is}}}"
    written, result = rendered(tmp_path, text, {"is": 4e-9, "lambda": 75, "on": True})
    assert written == "{} {a} 4e-09 75 true .true. 7 1 {{ {4e-09}"
    assert result.written == {}


def test_a_rounded_value_is_recorded_and_used_everywhere(tmp_path):
    written, result = rendered(
        tmp_path, "{{a:.2f}} {{a}} {{twice}}", {"a": 0.126, "b": 0.126}, derived={"twice": "2 * a"}
    )
    assert written == "0.13 0.13 0.26"
    assert result.written == {"a": 0.13}
    stored = json.loads((tmp_path / "study.runs/1/parameters.json").read_text())
    assert stored == {"a": 0.13, "b": 0.126, "twice": 0.26}


def test_a_template_keeps_its_line_ends_and_encoding(tmp_path):
    (tmp_path / "t.tpl").write_bytes(b"\xb0C {{a}}\r\n")
    run_one(simulation(tmp_path, command="echo y = 1", templates={"in/t": "t.tpl"}))
    assert (tmp_path / "study.runs/1/in/t").read_bytes() == b"\xb0C 1\r\n"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"command": "echo {{d}}", "derived": {"d": "1 / (a - 2)"}}, "'d'"),
        ({"command": "echo {{a:fortran}}"}, "cannot write 2"),
    ],
)
def test_a_value_that_cannot_be_written_fails_its_run(tmp_path, settings, words):
    result = run_one(simulation(tmp_path, **settings), a=2)
    assert result.failed and words in result.message


def test_text_in_a_parameter_stays_one_argument(tmp_path):
    text = "two words; touch x $(touch y) 'q' {{seed}}"
    script = '#!/bin/sh\nprintf %s "$1" > got; printf %s "$V" > variable; echo y = $#'
    sim = simulation(tmp_path, {"m": script}, command="./m {{a}}", environment={"V": "{{a}}"})
    assert run_one(sim, a=text).outputs == {"y": 1}
    for name in ("got", "variable"):
        assert (tmp_path / "study.runs/1" / name).read_text() == text


def test_a_copy_may_be_edited_and_a_link_is_shared(tmp_path):
    sim = simulation(
        tmp_path,
        {"data/met": "y = 5\n", "state": "x"},
        commands=["sh -c 'echo edited > state'", "cat"],
        stdin="met",
        links=["data/met"],
        copies=["state"],
    )
    assert run_one(sim).outputs == {"y": 5}
    assert (tmp_path / "state").read_text() == "x"
    assert (tmp_path / "study.runs/1/met").is_symlink()


def test_describe_shows_what_is_run(tmp_path):
    sim = simulation(tmp_path, {"m.sh": ""}, commands=["sh m.sh {{a:.1f}}", ["echo", "a b"]])
    assert sim.describe(requests(1)[0]) == f"sh {tmp_path}/m.sh 1.0\necho 'a b'"
    assert simulation(tmp_path, function="m.py:f").describe(requests(1)[0]) == "m.py:f(a=1)"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"command": "echo {{bta}}"}, "did you mean 'beta'"),
        ({"command": "echo", "templates": {"t": "t.tpl"}}, "t.tpl:2: unknown placeholder {{q}}"),
        ({"command": "echo {{beta:%z}}"}, "unknown format"),
        ({"command": "echo {{beta}}", "batch": 5}, "no single value in a batch"),
        ({"command": "echo {{design}}"}, "needs 'batch'"),
        ({"command": "./absent"}, "cannot find the program"),
        ({"command": "./t.tpl"}, "chmod +x"),
        ({"command": "sh absent.sh"}, "cannot find the script"),
        ({"command": "echo", "links": ["absent"]}, "does not exist"),
        ({"command": "echo", "derived": {"d": "2 * gamma"}}, "unknown name 'gamma'"),
        ({"command": "echo", "derived": {"beta": "2"}}, "already taken"),
        ({"command": "echo", "links": {"d": "."}, "copies": {"d/t": "t.tpl"}}, "through this link"),
        ({"function": "absent.py:f"}, "does not exist"),
        ({"function": "json:loads", "python": "no/python"}, "cannot find the interpreter"),
    ],
)
def test_a_mistake_is_found_before_any_run(tmp_path, settings, words):
    (tmp_path / "t.tpl").write_text("{{beta}}\n{{q}}")
    ((_, message),) = find_problems(SimulatorSettings(**settings), ["beta"], tmp_path)
    assert words in message


def test_set_up_lines_may_supply_the_program(tmp_path):
    settings = SimulatorSettings(command="loaded-by-a-module")
    assert list(find_problems(settings, [], tmp_path))
    assert not list(find_problems(settings, [], tmp_path, has_setup=True))


@pytest.mark.parametrize(
    ("section", "keys", "words"),
    [
        (SimulatorSettings, {"command": "model > out"}, "needs a shell"),
        (SimulatorSettings, {"command": "model 'open"}, "no closing quotation"),
        (SimulatorSettings, {"command": "m", "function": "m.py:f"}, "exactly one"),
        (SimulatorSettings, {"command": "m", "templates": {"../t": "t"}}, "inside the run's"),
        (SimulatorSettings, {"command": "m", "forbid": "(open"}, "not a regular expression"),
        (ExecutionSettings, {"scheduler": "custom"}, "needs 'commands'"),
        (ExecutionSettings, {"resources": {"array": "1-2"}}, "hmwave decides it"),
        (ExecutionSettings, {"resources": {"time": "1\nrm x"}}, "single line"),
    ],
)
def test_a_malformed_section_is_refused(section, keys, words):
    with pytest.raises(ValidationError, match=words):
        section(**keys)


FILES = {
    "bin/solver": "#!/bin/sh\n",
    "run": "#!/bin/sh\n",
    "src/post.py": "import helper",
    "src/helper.py": "from pack import part",
    "src/pack/part.py": "from . import last",
    "src/pack/last.py": "",
    "t.tpl": "{{a}}",
    "met/2015.csv": "1",
    "state": "1",
    "lib/x.so": "1",
}


@pytest.mark.parametrize("name", FILES)
def test_a_change_to_any_part_of_the_simulator_is_noticed(tmp_path, monkeypatch, name):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    keys = {"templates": {"t": "t.tpl"}, "links": "met", "copies": "state", "watch": "lib/*.so"}
    sim = simulation(tmp_path, FILES, commands=["solver", "./run", "python src/post.py"], **keys)
    before = sim.fingerprint()
    (tmp_path / "src/notes.py").write_text("unrelated")
    (tmp_path / name).touch()
    assert sim.fingerprint() == before and before["t.tpl"] == "{{a}}"
    (tmp_path / name).write_text(FILES[name] + "#")
    assert sum(before[label] != text for label, text in sim.fingerprint().items()) == 1


def test_neither_moving_a_study_nor_a_short_path_changes_the_fingerprint(tmp_path, monkeypatch):
    here, there = (
        simulation(tmp_path / name, FILES, commands=["solver", "python src/post.py"])
        for name in ("here", "there")
    )
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path / "here/bin"))
        stored = here.fingerprint()
    assert there.fingerprint(stored) == stored != there.fingerprint()

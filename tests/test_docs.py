"""The manual is true: its commands run, its configs load, and it leaves nothing out."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import click
import h5py
import pytest
import yaml
from cli_support import PROGRAM, STUDY, call, rows, state
from jsonschema import Draft202012Validator

from hmwave.cli import cli
from hmwave.config.loader import load_config
from hmwave.config.schema import Config

ROOT = Path(__file__).parent.parent
PAGES = {
    p.name: p.read_text("utf-8") for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
FENCE = re.compile(r"(?:`([\w.]+)`:\n\n)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SCHEMA = json.loads(call("schema").stdout)
each_page = pytest.mark.parametrize("page", PAGES)


class Editor(yaml.SafeLoader):
    """YAML 1.2, as far as it matters here: 1e-3 is a number, and a date is text."""


Editor.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-\d.]+e[-+]?\d+$"), None)
Editor.add_constructor("tag:yaml.org,2002:timestamp", Editor.construct_yaml_str)


def schema_errors(config):
    return [error.message for error in Draft202012Validator(SCHEMA).iter_errors(config)]


def blocks(page, *languages):
    return [text for _, language, text in FENCE.findall(PAGES[page]) if language in languages]


def whole(fragment):
    """A config round a fragment: some sections, or else entries of `outputs`."""
    sections = fragment if fragment.keys() & Config.model_fields else {"outputs": fragment}
    return STUDY | sections


def test_the_tutorial_runs_as_written(hmwave):
    environment = os.environ | {"PATH": f"{Path(PROGRAM[0]).parent}:{os.environ['PATH']}"}
    for name, language, text in FENCE.findall(PAGES["tutorial.md"]):
        if name:
            Path(name).write_text(text)
        for step in re.split(r"(?m)^(hmwave .*)", text) if language == "sh" else ():
            if step.startswith("hmwave "):
                hmwave(step.removeprefix("hmwave "))
            else:
                subprocess.run(["sh", "-ec", step], check=True, env=environment)
    assert state()["state"] == "converged"
    assert [row["nroy"] for row in rows("predict study.h5 guesses.csv")] == ["true", "false"]
    assert len(Path("matches.csv").read_text().splitlines()) > 1
    assert Path("study.html").exists()
    assert state("elsewhere.h5")["waves"][0]["runs"] == 15


def test_every_command_line_is_one_that_hmwave_accepts():
    lines = []
    for page, text in PAGES.items():
        code = "\n".join(blocks(page, "sh", "console", "bash")).replace("\\\n", "")
        lines += re.findall(r"(?m)(?:^|[ /(])hmwave ([a-z][^|>#;&)\n]*)", code)
        lines += re.findall(r"`hmwave ([a-z][^`|>]*)`", FENCE.sub("", text))
    assert len(lines) > 50
    for line in lines:
        name, *words = shlex.split(line.removesuffix(" 2"))
        command = cli.commands[name]
        known = {"--help", *(flag for option in command.params for flag in option.opts)}
        assert {word for word in words if re.fullmatch(r"--?[a-z-]+", word)} <= known, line


@each_page
def test_every_config_fits_the_schema_and_whole_ones_load(page, tmp_path):
    for name, language, text in FENCE.findall(PAGES[page]):
        if name:
            (tmp_path / name).write_text(text)
        if language == "yaml":
            fragment = yaml.load(text, Editor)
            assert schema_errors(whole(fragment)) == [], text
            if "file" not in text and "observations" not in text:  # the others need their data
                plain = yaml.load(text.replace("null", "~"), yaml.BaseLoader)
                written = json.dumps(whole(plain)).replace('"~"', "null")
                (tmp_path / "fragment.yaml").write_text(written)
                load_config(tmp_path / "fragment.yaml", check_files=False)


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.stem)
def test_each_bundled_config_fits_the_schema(path):
    assert schema_errors(yaml.load(path.read_text("utf-8"), Editor)) == []


@pytest.mark.parametrize(
    "mistake",
    [
        {"wave": {}},
        {"waves": {"runs": 0}},
        {"parameters": {"a": {"loguniform": [1, 2]}}},
        {"outputs": {"y": {"observed": 1, "sigma": 1}}},
        {"simulator": {"command": "model", "timeuot": "1h"}},
        {"emulator": {"kernel": "cubic"}},
    ],
)
def test_the_schema_marks_a_mistake(mistake):
    Draft202012Validator.check_schema(SCHEMA)
    assert schema_errors(STUDY | mistake)


def test_every_config_key_and_named_value_is_documented():
    code = [text for page in PAGES for text in blocks(page, "yaml")]
    code += re.findall(r"`([^`\n]+)`", FENCE.sub("", "".join(PAGES.values())))
    documented = set(re.findall(r"\w+", " ".join(code)))
    sections = [SCHEMA, *SCHEMA["$defs"].values()]
    keys = {key for section in sections for key in section.get("properties", ())}
    values = {
        v
        for found in re.findall(r'"enum": (\[.*?\])', json.dumps(SCHEMA))
        for v in json.loads(found)
    }
    assert not (absent := (keys | values) - documented), " ".join(sorted(absent))


@pytest.mark.parametrize("name", cli.commands)
def test_every_command_and_option_is_in_the_reference(name):
    section = PAGES["commands.md"].split(f"\n### {name}\n")[1].split("\n#")[0]
    options = [option for option in cli.commands[name].params if isinstance(option, click.Option)]
    for option in options:
        assert re.search(rf"[`\[ ]{option.opts[0]}\b(?!-)", section), option.opts


@each_page
def test_every_link_leads_somewhere(page):
    folder = ROOT if page == "README.md" else ROOT / "docs"
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCE.sub("", PAGES[page])
    ):
        assert (folder / target).exists(), target
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", PAGES[Path(target).name or page])
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_the_readme_shows_its_figure_and_lists_every_page():
    assert (ROOT / re.search(r'<img src="(.*?)"', PAGES["README.md"])[1]).is_file()
    assert [p for p in PAGES if p != "README.md" and f"docs/{p}" not in PAGES["README.md"]] == []


def test_the_run_file_is_as_its_page_says(new_study):
    call("run-wave", new_study())
    exec(blocks("run-file.md", "python")[0], found := {})
    assert (found["names"], found["outputs"].shape) == (["a", "b"], (15, 2))
    assert found["volume"] == state()["waves"][0]["nroy_fraction"]
    with h5py.File("study.h5") as file:
        groups = [file[name] for name in ("config", "runs", "state", "waves/1", "waves/1/cloud")]
        names = {name for group in groups for name in (*group, *group.attrs)}
        assert [group for group in file if f"### {group}" not in PAGES["run-file.md"]] == []
    assert [name for name in names if f"`{name}`" not in PAGES["run-file.md"]] == []
    keys = [*state(), *state()["waves"][0]]
    assert [key for key in keys if f"`{key}`" not in PAGES["commands.md"]] == []

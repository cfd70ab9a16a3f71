"""A small study, and ways to call the command line."""

import csv
import io
import json
import shlex
import sys

from click.testing import CliRunner

from hmwave.cli import cli

PROGRAM = [sys.executable, "-m", "hmwave"]  # for tests that need a process of its own
MODEL = "def simulate(a, b):\n    return {'y': a + b * b, 'z': a * (1 + b)}\n"
STUDY = {
    "seed": 1,
    "simulator": {"function": "model.py:simulate"},
    "parameters": {"a": [0, 1], "b": [0, 1]},
    "outputs": {"y": {"observed": 0.65, "sd": 0.03}, "z": {"observed": 0.6, "sd": 0.03}},
    "execution": {"jobs": 1},
}  # a = 0.4, b = 0.5 matches exactly


def call(*words, status=0):
    """Run a command in this process, check its exit status (unless None), return click's result.

    A single argument is split as a shell would split it.
    """
    arguments = shlex.split(words[0]) if len(words) == 1 else [str(word) for word in words]
    result = CliRunner().invoke(cli, arguments, prog_name="hmwave", catch_exceptions=False)
    assert status in (None, result.exit_code), f"exit {result.exit_code}:\n{result.output}"
    return result


def rows(*words):
    """The table that a command prints, as a list of dicts of text."""
    return list(csv.DictReader(io.StringIO(call(*words).stdout)))


def state(run="study.h5"):
    return json.loads(call("status", run, "--json").stdout)

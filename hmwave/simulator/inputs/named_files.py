"""The files and programs that a simulator's commands, variables and templates mention."""

import os
import re
import shlex
from collections.abc import Iterator
from itertools import pairwise

from hmwave.simulator.simulator_settings import SimulatorSettings

HOME = "\x01"  # stands for {{config_dir}}, whose own text may hold spaces or quotes
# These only run the simulator, and an upgrade to the machine should not stop a study.
_LAUNCHERS = (
    r"(ba|da|z|t?c|k)?sh|env|time|timeout|nice|nohup|stdbuf|taskset|numactl|xargs|xvfb-run"
    r"|mpirun|mpiexec|srun|aprun|ibrun|jsrun|singularity|apptainer|docker|podman|conda|uv"
)
TOOLS = re.compile(
    rf"{_LAUNCHERS}|(python|pypy)[\d.]*|[gm]?awk|Rscript|R|julia|perl|ruby|node|java|octave"
    r"|matlab|echo|cat|cp|mv|mkdir|sed|grep"
)
_UTILITIES = re.compile(
    r"head|tail|tee|cut|tr|sort|uniq|wc|paste|printf|sleep|test|\[|true|false|touch|rm|ln|ls"
    r"|chmod|date|seq|expr|bc|find|tar|g(un)?zip|kill|pwd|dirname|basename|hostname"
)
_PLACEHOLDER = re.compile(r"\{\{\s*([^{}:\n]+?)\s*(?::[^{}\n]*)?\}\}")
_NAME = re.compile(r"[./]*\w[\w./*+-]*")
_PATH = re.compile(rf"(?:{HOME}|(?<![\w./*{HOME}])~?/)[^\s'\"`,:;()<>|&=]*")


def named_paths(settings: SimulatorSettings, templates: list[str]) -> set[str]:
    """Glob patterns, absolute or from `HOME`. A parameter in a name stands for any text."""
    found: set[str] = set()
    for step in settings.steps:
        words = list(_words(step))
        for word in words:
            found.update(_paths(word))
        for word, folder in pairwise(words):  # after which plain names lead out of the run's folder
            if word in ("cd", "-C") and folder.startswith((HOME, "/")):
                found.update(os.path.join(folder, each) for each in words if _NAME.fullmatch(each))
    for text in settings.environment.values():
        found.update(path for path in _paths(_marked(text)) if HOME in path)
    for text in templates:
        found.update(path for path in _PATH.findall(_marked(text)) if HOME in path)
    return {path for path in found if "\0" not in path and not _is_tool(path)}


def launched_programs(settings: SimulatorSettings) -> set[str]:
    """The words behind a launcher, such as `env` or `sh -c`, that may be programs on PATH."""
    return {
        word
        for step in settings.steps
        if re.fullmatch(_LAUNCHERS, os.path.basename(step[0]))
        for word in _words(step[1:])
        if re.fullmatch(r"\w[\w.+-]*", word) and not _is_tool(word)
    }


def _is_tool(path: str) -> bool:
    name = os.path.basename(path)
    return HOME not in path and bool(TOOLS.fullmatch(name) or _UTILITIES.fullmatch(name))


def _marked(text: str) -> str:
    """A name with the run's number or seed in it is an output's, and gets a NUL."""
    marks = {"config_dir": HOME, "run_id": "\0", "seed": "\0", "python": "python"}
    return _PLACEHOLDER.sub(lambda found: marks.get(found[1], "*"), text)


def _words(step: list[str]) -> Iterator[str]:
    """A shell's script is split too, and the files that it writes to are left out."""
    for before, word in pairwise(["", *map(_marked, step)]):
        if not re.fullmatch(r"-[a-z]*c", before):
            yield word
            continue
        lexer = shlex.shlex(word, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        try:
            parts = list(lexer)
        except ValueError:
            parts = word.split()
        yield from (part for last, part in pairwise(["", *parts]) if ">" not in last)


def _paths(word: str) -> Iterator[str]:
    """The path that ends a word, spaces and all, and any others within it."""
    if first := _PATH.search(word):
        yield word[first.start() :]
        yield from _PATH.findall(word)

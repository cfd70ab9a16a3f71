"""YAML as plain text values, with the line of each.

`yaml.safe_load` guesses types (`NO` is False, `1e-3` is text) and lets a duplicate key win, so
nodes are composed instead, and the schema says what each scalar is.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from hmwave.errors import InputError

MOST_BYTES = 10_000_000
MOST_NODES = 500_000  # after aliases are expanded
MOST_DEPTH = 30
_HINTS = {
    "\t": "indent with spaces, not tabs",
    "```": "remove the Markdown fence",
    "`": "put quotes around text that starts with a backtick",
    "{{": "put quotes around text with {{...}} in it",
}

Key = tuple[str | int, ...]
Problem = tuple[Key, str]


@dataclass
class Document:
    path: Path
    text: str
    data: Any = None
    lines: dict[Key, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    nodes: int = 0

    @classmethod
    def load(cls, path: Path) -> "Document":
        document = cls(path, read_text(path))
        try:
            root = yaml.compose(document.text, yaml.BaseLoader)
        except yaml.MarkedYAMLError as error:
            raise InputError(document._syntax_message(error)) from error
        except (yaml.YAMLError, RecursionError) as error:
            raise InputError(f"{path}: not valid YAML: {error}") from error
        if not isinstance(root, yaml.MappingNode):
            raise InputError(f"{path}: expected `key: value` lines; `hmwave template` shows them")
        document.data = document._convert(root, ())
        return document

    def _syntax_message(self, error: yaml.MarkedYAMLError) -> str:
        mark = error.problem_mark or error.context_mark
        line = mark.line if mark else 0
        source = "".join(self.text.splitlines()[line : line + 1])
        hint = next((f"; {hint}" for sign, hint in _HINTS.items() if sign in source), "")
        # A no-break space joins its line to the next, so the parser stumbles later.
        if found := re.search(r"(?m)(^ *-?|^[^#\n]*:)\xa0", self.text):
            number = self.text.count("\n", 0, found.end()) + 1
            hint = f"; line {number} has a no-break space, where a plain space is needed"
        cause = " ".join(filter(None, [error.context, error.problem]))
        return f"{self.path}:{line + 1}: not valid YAML: {cause}{hint}"

    def _convert(self, node: yaml.Node, key: Key) -> Any:
        self.nodes += 1
        if self.nodes > MOST_NODES or len(key) > MOST_DEPTH:
            raise InputError(
                f"{self.path}:{node.start_mark.line + 1}: a config may hold {MOST_NODES:,} values, "
                f"nested {MOST_DEPTH} deep, with aliases expanded"
            )
        self.lines.setdefault(key, node.start_mark.line + 1)
        if isinstance(node, yaml.ScalarNode):
            empty = not node.style and node.value in ("", "~", "null", "Null", "NULL")
            return None if empty else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*key, i)) for i, item in enumerate(node.value)]
        return self._mapping(node, key)

    def _mapping(self, node: yaml.Node, key: Key) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for name_node, value in node.value:
            if not isinstance(name_node, yaml.ScalarNode):
                self.problems.append((key, "put quotes around text that starts with {{"))
                continue
            name, place = name_node.value, (*key, name_node.value)
            if name in own:
                self.problems.append((place, f"given twice, first on line {self.lines[place]}"))
            self.lines[place] = name_node.start_mark.line + 1
            content = self._convert(value, place)
            parents = content if isinstance(content, list) else [content]
            if name == "<<" and all(isinstance(parent, dict) for parent in parents):
                merged = {k: v for parent in reversed(parents) for k, v in parent.items()} | merged
            else:
                own[name] = content
        return merged | own

    def line(self, key: Key) -> int:
        return next(self.lines[key[:n]] for n in range(len(key), -1, -1) if key[:n] in self.lines)

    def fail_on(self, problems: list[Problem]) -> None:
        """Raise every problem at once, in the order of the file."""
        lines = [
            f"{self.path}:{self.line(key)}: {'.'.join(map(str, key))}{': ' if key else ''}{message}"
            for key, message in sorted(dict.fromkeys(problems), key=lambda p: self.line(p[0]))
        ]
        if lines:
            more = [f"... and {len(lines) - 50} more"] if len(lines) > 50 else []
            raise InputError("\n".join(lines[:50] + more))


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path}: a config may be at most {MOST_BYTES:,} bytes")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot read the config: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(f"{path}:{line}: not UTF-8 text; save the config as UTF-8") from error

"""The record's numbered entries, which are added and never changed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hmwave import store
from hmwave.errors import HmwaveError, TryLater
from hmwave.store import Tree


class Altered(HmwaveError):
    """Something in a run file is not what hmwave wrote there."""

    def __init__(self, path: Path, what: str) -> None:
        super().__init__(f"{path}: {what} is not as hmwave wrote it: it was altered or damaged")


@dataclass
class Archive:
    """Entries are named `record/KIND/N`. Each is read from the file only when it is wanted."""

    path: Path
    seals: dict[str, str] = field(default_factory=dict)  # of the file as it was opened
    unsaved: dict[str, Tree | None] = field(default_factory=dict)

    def names(self, kind: str) -> list[str]:
        """The entries of a kind, oldest first."""
        stem = f"record/{kind}/"
        count = sum(name.startswith(stem) for name in self.seals.keys() | self.unsaved.keys())
        return [f"{stem}{number}" for number in range(1, count + 1)]

    def add(self, kind: str, tree: Tree) -> str:
        name = f"record/{kind}/{len(self.names(kind)) + 1}"
        self.unsaved[name] = tree
        return name

    def seal(self, name: str) -> str:
        return store.digest(self.unsaved[name]) if name in self.unsaved else self.seals[name]

    def get(self, name: str) -> Tree:
        if (tree := self.unsaved.get(name)) is not None:
            return tree
        with store.opened(self.path) as file:
            if name not in self.seals or store.seals(file).get(name) != self.seals[name]:
                raise TryLater(f"{self.path} changed while it was being read; try again")
            tree = store.read(file[name]) if name in file else {}
        if store.digest(tree) != self.seals[name]:
            raise Altered(self.path, name)
        return tree

    def index(self, kind: str, *keys: str) -> dict[str, Tree]:
        """Some small members of each entry of a kind, without the cost of reading the rest."""
        found = {name: self.unsaved.get(name) or {} for name in self.names(kind)}
        if stored := [name for name in found if name not in self.unsaved]:
            with store.opened(self.path) as file:
                for name in stored:
                    group = file[name]
                    found[name] = dict(group.attrs) | {
                        key: store.read(group[key]) for key in keys if key in group
                    }
        return {name: {key: tree[key] for key in keys} for name, tree in found.items()}

    def commit(self, groups: Mapping[str, Tree | None], links: Mapping[str, Any]) -> None:
        self.seals = store.commit(self.path, {**self.unsaved, **groups}, links)
        self.unsaved = {}

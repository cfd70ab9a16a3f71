"""A config as the record keeps it, each time that one is adopted."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from hmwave import __version__, store
from hmwave.arrays import Array
from hmwave.config.schema import Config
from hmwave.errors import InputError
from hmwave.simulator.inputs.fingerprint import digest_of

# Keys that do not change how a wave is judged.
HARMLESS_TO_WAVES: dict[str, Any] = {
    "simulator": True, "execution": True, "stop": True,
    "waves": {"runs", "design", "first_design", "replication"},
}  # fmt: skip


@dataclass(frozen=True)
class Adoption:
    text: str  # as the user wrote it
    resolved: str  # as JSON, with its data files read in
    complete: str  # the same, with the defaults of the day filled in
    path: str  # relative to the run file
    inputs: str  # JSON: a stamp for each file that it names
    simulator: str  # JSON: the fingerprint of the simulator's files
    digest: str  # of those and the simulator's settings
    identity: str
    kept: Array  # runs of another simulator, or other fixed values, that are said to hold
    blocks: Array  # each output's block in the logbook
    parsed: Config | None = None  # else `resolved` is read when it is wanted

    @classmethod
    def from_tree(cls, tree: store.Tree) -> "Adoption":
        return cls(**{f.name: tree[f.name] for f in fields(cls) if f.name in tree})

    def to_tree(self) -> store.Tree:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "parsed"}

    @cached_property
    def config(self) -> Config:
        return self.parsed or parse(self.resolved)

    @property
    def fingerprint(self) -> dict[str, str]:
        return json.loads(self.simulator)


def resolved(config: Config) -> str:
    return config.model_dump_json(exclude_unset=True, by_alias=True)


def parse(text: str) -> Config:
    try:
        return Config.model_validate(json.loads(text))
    except ValueError as error:
        raise InputError(
            f"hmwave {__version__} cannot read the run file's config; it may need a newer one"
        ) from error


def alike(config: Config, other: Config) -> bool:
    """But for where the runs happen, which changes no result."""
    return config.model_dump(exclude={"execution"}) == other.model_dump(exclude={"execution"})


def simulator_digest(config: Config, fingerprint: Mapping[str, str]) -> str:
    return digest_of(config.simulator, fingerprint) if config.simulator else ""


def judged_by(config: Config) -> str:
    """What a wave depends on besides its runs. It is text, since order matters."""
    return config.model_dump_json(exclude=HARMLESS_TO_WAVES, exclude_defaults=True)

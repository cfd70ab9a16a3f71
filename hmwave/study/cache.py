"""Fits in the run file. They only save time: one that cannot be used is made again."""

import sys
from dataclasses import is_dataclass
from importlib import import_module
from typing import Any

from hmwave import store
from hmwave.errors import HmwaveError
from hmwave.method import METHOD
from hmwave.runfile.archive import Archive


def place(entry: str) -> str:
    """Of the fit that goes with an entry of `record/waves`."""
    return f"cache/{entry.rpartition('/')[2]}"


def judging() -> Any:
    """The module that makes fits. It stands above this layer, and loads all of their classes."""
    return import_module("hmwave.wave.judging")


def _classes() -> dict[str, type]:
    """Only hmwave's own frozen dataclasses are built from a file, and it can import nothing."""
    judging()
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("hmwave.")]
    return {
        f"{cls.__module__}.{cls.__qualname__}": cls
        for module in modules
        for cls in vars(module).values()
        if isinstance(cls, type) and is_dataclass(cls) and cls.__module__ == module.__name__
        if cls.__dataclass_params__.frozen  # type: ignore[attr-defined]
    }


def packed(parts: dict[str, Any]) -> store.Tree:
    return {"method": METHOD, "parts": store.to_tree(parts, _classes())}


def load(archive: Archive, entry: str) -> dict[str, Any] | None:
    """What was `packed`; None if that is missing, damaged or from another version of the method."""
    if (name := place(entry)) not in archive.seals:
        return None
    try:
        tree = archive.get(name)
        return store.from_tree(tree["parts"], _classes()) if tree["method"] == METHOD else None
    except HmwaveError:
        return None

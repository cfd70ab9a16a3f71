"""Trees of arrays in an HDF5 file that is only ever replaced whole.

A tree is a dict of arrays, text, numbers and further trees. h5py builds the new file in memory,
because it hides a full disk; Python then writes, syncs and renames it.
"""

import io
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hmwave.errors import HmwaveError, InputError, TryLater

FORMAT = 1
Tree = dict[str, Any]


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    """The run file, for reading. It takes no lock: a writer never touches this copy."""
    if not path.is_file():
        raise InputError(f"{path}: no such run file; `hmwave init CONFIG` creates one")
    if path.suffix in (".yaml", ".yml"):
        raise InputError(f"{path} is a config; give its run file, {path.with_suffix('.h5')}")
    try:
        with h5py.File(path, "r", locking=False) as file:
            version = file.attrs.get("hmwave_format")
            if version is None:
                raise InputError(f"{path}: an HDF5 file, but not an hmwave run file")
            if version > FORMAT:
                raise InputError(f"{path}: run file format {version} needs a newer hmwave")
            yield file
    except (OSError, KeyError, RuntimeError, UnicodeError) as error:
        raise InputError(f"{path}: not a run file, or a damaged one: {error}") from error


def read(node: h5py.Group | h5py.Dataset) -> Any:
    if isinstance(node, h5py.Group):
        numbers = {name: value.item() for name, value in node.attrs.items()}
        return numbers | {name: read(child) for name, child in node.items()}
    return node.asstr()[()] if h5py.check_string_dtype(node.dtype) else node[()]


def _write(group: h5py.Group, tree: Tree, seen: dict[int, h5py.Dataset]) -> None:
    for name, value in tree.items():
        if isinstance(value, dict):
            _write(group.create_group(name), value, seen)
        elif isinstance(value, str):
            group[name] = value.replace("\0", "")
        elif not isinstance(value, np.ndarray):
            group.attrs[name] = value
        elif id(value) in seen:  # many emulators share one training set: link to it
            group[name] = seen[id(value)]
        elif value.dtype.kind in "OU":
            text = np.array([item.replace("\0", "") for item in value.tolist()], dtype=object)
            group.create_dataset(name, data=text, dtype=h5py.string_dtype())
        else:
            seen[id(value)] = group.create_dataset(name, data=value, fletcher32=value.size > 100)


def _copy(old: h5py.Group, new: h5py.Group, changed: Mapping[str, Any]) -> None:
    for name, node in old.items():
        place = node.name.lstrip("/")
        if any(key.startswith(f"{place}/") for key in changed):
            _copy(node, new.create_group(name), changed)
        elif place not in changed:
            old.copy(name, new)


def commit(path: Path, changes: Mapping[str, Tree | None]) -> None:
    """Replace the named groups, or with None remove them, in one step that cannot half happen."""
    image = io.BytesIO()
    with h5py.File(image, "w", libver=("v110", "v110")) as new:  # whose metadata has checksums
        new.attrs["hmwave_format"] = FORMAT
        if path.exists():
            with opened(path) as old:
                _copy(old, new, changes)
        _write(new, {name: tree for name, tree in changes.items() if tree is not None}, {})
    replace_file(path, image.getbuffer())


def replace_file(path: Path, content: bytes | memoryview) -> None:
    path = path.resolve()  # a link keeps pointing at the file
    draft = path.with_name(f".{path.name}.part")
    try:
        with open(draft, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise HmwaveError(
            f"cannot write {path}: {error.strerror}. Nothing is lost; "
            "mend that and give the same command again."
        ) from error


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Sole right to change the run file. The system drops it when its process dies."""
    import filelock  # reading commands are spared its 50 ms

    lock = filelock.FileLock(f"{path.resolve()}.lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise TryLater(f"another hmwave is working on {path}; try again later") from error
    except (OSError, NotImplementedError) as error:
        raise HmwaveError(f"cannot lock {lock.lock_file}, so nothing was changed: {error}") from error
    try:
        yield
    finally:
        lock.release()


def to_tree(value: Any, kinds: Mapping[str, type]) -> Any:
    """Dataclasses and tuples as groups, each labelled with its name in `kinds`."""
    if isinstance(value, tuple):
        return {"kind": "list"} | {str(i): to_tree(item, kinds) for i, item in enumerate(value)}
    if not is_dataclass(value):
        return value
    kind = next(name for name, cls in kinds.items() if cls is type(value))
    parts = {f.name: getattr(value, f.name) for f in fields(value)}
    return {"kind": kind} | {k: to_tree(v, kinds) for k, v in parts.items() if v is not None}


def from_tree(tree: Any, kinds: Mapping[str, type]) -> Any:
    """The inverse of `to_tree`. Only the classes in `kinds` can be built."""
    if not isinstance(tree, dict):
        return tree
    parts = {name: from_tree(part, kinds) for name, part in tree.items() if name != "kind"}
    if tree["kind"] == "list":
        return tuple(parts[str(i)] for i in range(len(parts)))
    return kinds[tree["kind"]](**parts)

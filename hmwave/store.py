"""Trees of arrays in an HDF5 file that is only ever replaced whole.

A tree is a dict of arrays, text, numbers and further trees. h5py builds the new file in memory,
because it hides a full disk; Python then writes, syncs and renames it. Each tree that is
committed gets a seal, a digest of its content, which shows an edit by any other program.
"""

import errno
import hashlib
import io
import json
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hmwave.errors import HmwaveError, InputError, TryLater
from hmwave.files import replace_file, require_writable

FORMAT = 2
Tree = dict[str, Any]
Link = h5py.SoftLink
ENOTSUPP = 524  # the kernel's own code, which Cray's DVS lets out
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, ENOTSUPP)  # also from Lustre and NFS


def runs_folder(path: Path) -> Path:
    """Where the simulator's runs happen: one place for each run file, whatever links to it."""
    path = path.resolve() if path.is_symlink() else path
    return path.with_name(f"{path.name.removesuffix('.h5')}.runs")


def beside(run: Path, stored: str) -> Path:
    """A path that a run file holds, which is relative to that file."""
    return Path(os.path.relpath(os.path.normpath(run.resolve().parent / stored)))


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    """The run file, for reading. It takes no lock: a writer never touches this copy."""
    if not path.is_file():
        meant = Path(f"{path}.h5")
        hint = f"did you mean {meant}?" if meant.is_file() else "`hmwave init CONFIG` creates one"
        raise InputError(f"{path}: no such run file; {hint}")
    if path.suffix in (".yaml", ".yml"):
        raise InputError(f"{path} is a config; give its run file, {path.with_suffix('.h5')}")
    try:
        # Through Python's file, HDF5 neither locks nor minds the user having it open as well.
        with path.open("rb") as stream, h5py.File(stream, "r") as file:
            version = file.attrs.get("hmwave_format")
            if version is None:
                raise InputError(f"{path}: an HDF5 file, but not an hmwave run file")
            if version > FORMAT:
                raise InputError(f"{path}: run file format {version} needs a newer hmwave")
            yield file
    except PermissionError as error:
        raise InputError(f"{path}: no permission to read it") from error
    except (OSError, KeyError, RuntimeError, UnicodeError) as error:
        raise InputError(f"{path}: not a run file, or a damaged one: {error}") from error


def read(node: h5py.Group | h5py.Dataset, seen: dict[Any, Any] | None = None) -> Any:
    """A node's content. What is linked from several places is read once."""
    seen = {} if seen is None else seen
    if node.id not in seen:
        if isinstance(node, h5py.Group):
            numbers = {name: value.item() for name, value in node.attrs.items()}
            seen[node.id] = numbers | {name: read(child, seen) for name, child in node.items()}
        else:
            seen[node.id] = node.asstr()[()] if h5py.check_string_dtype(node.dtype) else node[()]
    return seen[node.id]


def _storable(text: str) -> str:
    """A simulator's log may hold NULs and bytes that are not UTF-8."""
    return text.replace("\0", "").encode(errors="backslashreplace").decode()


def _texts(array: np.ndarray) -> list[str]:
    texts = array.ravel().tolist()
    storable = {text: _storable(text) for text in set(texts)}
    return [storable[text] for text in texts]


def digest(value: Any, done: dict[int, str] | None = None) -> str:
    """Of a tree's content, and so the same before it is written and after it is read."""
    done = {} if done is None else done
    if id(value) in done:
        return done[id(value)]
    found = hashlib.sha256()
    if isinstance(value, dict):
        found.update(repr([(name, digest(value[name], done)) for name in sorted(value)]).encode())
    elif isinstance(value, str):
        found.update(b"text " + _storable(value).encode())
    elif not np.ndim(value):
        found.update(repr(np.asarray(value).item()).encode())
    elif value.dtype.kind in "OU":
        found.update("\0".join([str(value.shape), *_texts(value)]).encode())
    else:
        found.update(f"{value.dtype.str} {value.shape}".encode())
        found.update(np.ascontiguousarray(value).ravel().view(np.uint8).data)
    done[id(value)] = found.hexdigest()
    return done[id(value)]


def seals(file: h5py.File) -> dict[str, str]:
    """The digest that each tree had when it was committed."""
    return json.loads(read(file["seals"])) if "seals" in file else {}


def _write(group: h5py.Group, tree: Tree, seen: dict[int, Any]) -> None:
    for name, value in tree.items():
        if id(value) in seen:  # such as a training set that many emulators share: link to it
            group[name] = seen[id(value)]
        elif isinstance(value, dict):
            seen[id(value)] = group.create_group(name)
            _write(seen[id(value)], value, seen)
        elif isinstance(value, str | Link):
            group[name] = _storable(value) if isinstance(value, str) else value
        elif not isinstance(value, np.ndarray):
            group.attrs[name] = value
        elif value.dtype.kind in "OU":
            text = np.array(_texts(value), dtype=object).reshape(value.shape)
            seen[id(value)] = group.create_dataset(name, data=text, dtype=h5py.string_dtype())
        else:
            seen[id(value)] = group.create_dataset(name, data=value, fletcher32=value.size > 100)


def _copy(old: h5py.Group, new: h5py.Group, changed: Collection[str]) -> None:
    for name in old:
        place = f"{old.name}/{name}".lstrip("/")
        if place in changed:
            continue
        if isinstance(link := old.get(name, getlink=True), Link):
            new[name] = link
        elif any(key.startswith(f"{place}/") for key in changed):
            _copy(old[name], new.create_group(name), changed)
        else:
            old.copy(name, new)


def commit(
    path: Path, changes: Mapping[str, Tree | None], links: Mapping[str, Any] | None = None
) -> dict[str, str]:
    """Replace the named groups, or with None remove them, in one step that cannot half happen.

    `links` are replaced too, and hold only `Link`s to what is sealed elsewhere. Returns the seals.
    """
    image, links, sealed = io.BytesIO(), links or {}, {}
    trees = {name: tree for name, tree in changes.items() if tree is not None}
    with h5py.File(image, "w", libver=("v110", "v110")) as new:  # whose metadata has checksums
        new.attrs["hmwave_format"] = FORMAT
        if path.exists():
            with opened(path) as old:
                _copy(old, new, {*changes, *links, "seals"})
                sealed = {name: seal for name, seal in seals(old).items() if name not in changes}
        done: dict[int, str] = {}
        sealed |= {name: digest(tree, done) for name, tree in trees.items()}
        _write(new, {**trees, **links, "seals": json.dumps(sealed, sort_keys=True)}, {})
    replace_file(path, image.getbuffer())
    return sealed


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Sole right to change the run file. The system drops it when its process dies."""
    import filelock  # reading commands are spared its 50 ms

    require_writable(path)
    name, remedy = f"{path.resolve()}.lock", ""
    lock: filelock.BaseFileLock = filelock.FileLock(name, timeout=0, fallback_to_soft=False)
    try:
        try:
            lock.acquire()
        except OSError as error:
            if error.errno not in NO_LOCKS:
                raise
            # A marker file instead. Only its own machine can tell that its owner has died.
            lock = filelock.SoftFileLock(f"{name}.held", timeout=0)
            remedy = f", or if none is running on any machine, delete {lock.lock_file}"
            with suppress(filelock.Timeout):
                lock.acquire()  # the first try may only clear a dead owner's marker
            if not lock.is_locked:
                lock.acquire()
    except filelock.Timeout as error:
        raise TryLater(f"another hmwave is working on {path}; try again later{remedy}") from error
    except OSError as error:
        raise HmwaveError(f"cannot lock {lock.lock_file}; nothing is changed: {error}") from error
    try:
        yield
    finally:
        lock.release()


def to_tree(root: Any, kinds: Mapping[str, type]) -> Any:
    """Dataclasses, tuples and dicts as groups, each labelled with its name in `kinds`."""
    names = {cls: name for name, cls in kinds.items()}
    done: dict[int, Tree] = {}

    def convert(value: Any) -> Any:
        if isinstance(value, dict):
            return {"kind": "dict", "items": convert(tuple(value.items()))}
        if isinstance(value, tuple | list):
            return {"kind": "list"} | {str(i): convert(item) for i, item in enumerate(value)}
        if not is_dataclass(value):
            return {"kind": "none"} if value is None else value
        if id(value) not in done:
            parts = ((f, getattr(value, f.name)) for f in fields(value) if f.init)
            given = {f.name: convert(v) for f, v in parts if not (v is None and f.default is None)}
            done[id(value)] = {"kind": names[type(value)]} | given
        return done[id(value)]

    return convert(root)


def from_tree(root: Any, kinds: Mapping[str, type]) -> Any:
    """The inverse of `to_tree`. Only the classes in `kinds` can be built."""
    done: dict[int, Any] = {}

    def convert(tree: Any) -> Any:
        if not isinstance(tree, dict):
            return tree
        if tree["kind"] == "none":
            return None
        if id(tree) not in done:
            parts = {name: convert(part) for name, part in tree.items() if name != "kind"}
            if tree["kind"] == "list":
                done[id(tree)] = tuple(parts[str(i)] for i in range(len(parts)))
            elif tree["kind"] == "dict":
                done[id(tree)] = dict(parts["items"])
            else:
                done[id(tree)] = kinds[tree["kind"]](**parts)
        return done[id(tree)]

    try:
        return convert(root)
    except (KeyError, TypeError) as error:
        raise InputError(f"the run file is damaged, or from another hmwave: {error}") from error

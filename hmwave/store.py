"""Trees of arrays in an HDF5 file that is only ever replaced whole.

A tree is a dict of arrays, text, numbers and further trees. h5py builds the new file in memory,
because it hides a full disk; Python then writes, syncs and renames it.
"""

import errno
import io
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hmwave.errors import HmwaveError, InputError, TryLater

FORMAT = 1
Tree = dict[str, Any]
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)  # from some Lustre and NFS mounts


def runs_folder(path: Path) -> Path:
    """Where the simulator's runs happen: one place for each run file, whatever links to it."""
    path = path.resolve() if path.is_symlink() else path
    return path.with_name(f"{path.name.removesuffix('.h5')}.runs")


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


def _write(group: h5py.Group, tree: Tree, seen: dict[int, Any]) -> None:
    for name, value in tree.items():
        if id(value) in seen:  # such as a training set that many emulators share: link to it
            group[name] = seen[id(value)]
        elif isinstance(value, dict):
            seen[id(value)] = group.create_group(name)
            _write(seen[id(value)], value, seen)
        elif isinstance(value, str):
            group[name] = _storable(value)
        elif not isinstance(value, np.ndarray):
            group.attrs[name] = value
        elif value.dtype.kind in "OU":
            text = np.array(list(map(_storable, value.ravel().tolist())), dtype=object)
            group.create_dataset(name, data=text.reshape(value.shape), dtype=h5py.string_dtype())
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
    except OSError as error:
        raise HmwaveError(
            f"cannot write {path}: {error.strerror}. Nothing is lost; "
            "mend that and give the same command again."
        ) from error
    finally:
        with suppress(OSError):
            draft.unlink()
    with suppress(OSError):  # not every file system can sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Sole right to change the run file. The system drops it when its process dies."""
    import filelock  # reading commands are spared its 50 ms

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
    """Dataclasses and tuples as groups, each labelled with its name in `kinds`."""
    names = {cls: name for name, cls in kinds.items()}
    done: dict[int, Tree] = {}

    def convert(value: Any) -> Any:
        if isinstance(value, tuple):
            return {"kind": "list"} | {str(i): convert(item) for i, item in enumerate(value)}
        if not is_dataclass(value):
            return {"kind": "none"} if value is None else value
        if id(value) not in done:
            parts = ((f, getattr(value, f.name)) for f in fields(value))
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
            else:
                done[id(tree)] = kinds[tree["kind"]](**parts)
        return done[id(tree)]

    try:
        return convert(root)
    except (KeyError, TypeError) as error:
        raise InputError(f"the run file is damaged, or from another hmwave: {error}") from error

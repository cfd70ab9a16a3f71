"""A long-lived process that calls the user's function.

It is run as a script, maybe by an older Python that has no hmwave, so it needs only the standard
library. It first writes the function's argument names. Then each line that it reads is a list of
calls, and it answers each call with a line: the folder if it stays, the error, the seconds and the
returned value, between tabs. `!ERRNO` says that the disk failed.
"""

from __future__ import annotations

import binascii
import contextlib
import dataclasses
import importlib
import importlib.util
import inspect
import itertools
import json
import operator
import os
import random
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any

ARRAY_KEY = "hmwave:array"
_FILES = ("parameters.json", "stdout", "stderr")


def folder_names(stem: str) -> Iterator[str]:
    """17, 17.2, 17.3 and so on: no attempt shares a folder with one that may still be running."""
    yield stem
    yield from (f"{stem}.{number}" for number in itertools.count(2))


def unused_name(stem: str) -> str:
    return next(name for name in folder_names(stem) if not os.access(name, os.F_OK))


def fresh_folder(stem: str) -> str:
    while True:
        with contextlib.suppress(FileExistsError):
            os.mkdir(name := unused_name(stem))
            return name


class Folder:
    """The working directory. One in which a run left nothing is renamed for the next run."""

    def __init__(self) -> None:
        self.path = ""
        self._spare = False
        self._parameters = -1
        self._length = 0

    def enter(self, path: str, ready: bool, parameters: bytes) -> None:
        if self._spare:
            self._spare = False
            os.rename(self.path, path := unused_name(path))
        else:
            path = path if ready else fresh_folder(path)
            self._open(path)
        self.path = path
        os.chdir(path)
        self._length = max(self._length, len(parameters))  # padding is cheaper than truncating
        os.pwrite(self._parameters, parameters.ljust(self._length), 0)

    def _open(self, path: str) -> None:
        if self._parameters >= 0:
            os.close(self._parameters)
        flags = os.O_WRONLY | os.O_CREAT
        self._parameters = os.open(os.path.join(path, _FILES[0]), flags, 0o666)
        self._length = 0
        for target, name in enumerate(_FILES[1:], start=1):
            log = os.open(os.path.join(path, name), flags | os.O_APPEND, 0o666)
            os.dup2(log, target)
            os.close(log)

    def release(self) -> bool:
        """Whether the folder holds nothing worth keeping, and so will go."""
        silent = not (os.lseek(1, 0, os.SEEK_END) or os.lseek(2, 0, os.SEEK_END))
        self._spare = silent and sorted(os.listdir(self.path)) == sorted(_FILES)
        return self._spare

    def close(self) -> None:
        if self._spare:
            with contextlib.suppress(OSError):
                os.close(self._parameters)
                for name in _FILES:
                    os.unlink(os.path.join(self.path, name))
                os.rmdir(self.path)


def load(module_name: str, name: str) -> Callable[..., Any]:
    if module_name.endswith(".py"):
        sys.path.insert(0, os.path.dirname(module_name))
        stem = os.path.basename(module_name)[:-3]
        spec = importlib.util.spec_from_file_location(stem, module_name)
        assert spec and spec.loader
        module = importlib.util.module_from_spec(spec)
        sys.modules.setdefault(stem, module)
        with open(module_name, "rb") as source:  # never a cached .pyc, which may be stale
            exec(compile(source.read(), module_name, "exec"), module.__dict__)
    else:
        module = importlib.import_module(module_name)
    return operator.attrgetter(name)(module)


def plain(value: Any) -> Any:
    """Arrays, data frames and records, in types that JSON has."""
    if hasattr(value, "columns") and hasattr(value, "to_dict"):
        if any(getattr(getattr(value, "index", None), "names", ())) or _has_labels(value):
            value = value.reset_index(drop=False)
        return {str(name): list(value[name]) for name in value.columns}
    if hasattr(value, "index") and hasattr(value, "to_dict") and _has_labels(value):
        if all(isinstance(label, str) for label in value.index):
            return value.to_dict()
        return plain(value.to_frame(value.name or "value"))
    dtype = getattr(value, "dtype", None)
    if getattr(dtype, "names", None):
        return {name: value[name] for name in value.dtype.names}
    if getattr(dtype, "kind", "") in ("M", "S") and hasattr(value, "astype"):
        return value.astype(str).tolist()
    if getattr(dtype, "kind", "") == "f" and type(value).__name__ == "ndarray" and value.ndim:
        data = binascii.b2a_base64(value.tobytes(), newline=False).decode()
        return {ARRAY_KEY: [value.dtype.str, value.shape, data]}
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return {str(key): item for key, item in value.items()}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if hasattr(value, "__array__"):
        return value.__array__()
    return float(value) if hasattr(value, "__float__") else str(value)


def _has_labels(frame: Any) -> bool:
    return hasattr(frame, "index") and type(frame.index).__name__ != "RangeIndex"


_encode = json.JSONEncoder(default=plain, skipkeys=True).encode


def reseed(seed: int) -> None:
    """So that a function that uses global random streams gives one answer in any worker."""
    random.seed(seed)
    if "numpy" in sys.modules:  # the function's module imported it
        sys.modules["numpy"].random.seed(seed)


def call(function: Callable[..., Any], arguments: dict[str, Any]) -> tuple[str, str]:
    """The returned value as JSON, and what went wrong."""
    try:
        returned = function(**arguments)
        return _encode(returned._asdict() if hasattr(returned, "_asdict") else returned), ""
    except (Exception, SystemExit) as error:
        below = error.__traceback__ and error.__traceback__.tb_next
        with contextlib.suppress(OSError):
            traceback.print_exception(type(error), error, below)
        return "null", f"{type(error).__name__}: {error}"[:300]
    finally:
        sys.stdout.flush()
        sys.stderr.flush()


def serve(module_name: str, name: str) -> None:
    calls, replies = os.fdopen(os.dup(0), "rb"), os.dup(1)
    os.register_at_fork(after_in_child=lambda: os.dup2(0, replies))  # or a crash would go unseen
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    answers = os.fdopen(replies, "wb")

    def answer(line: str) -> None:
        answers.write(line.encode() + b"\n")
        answers.flush()

    function = load(module_name, name)
    try:
        named = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        named = {}.values()
    answer(_encode(["**" if each.kind is each.VAR_KEYWORD else each.name for each in named]))
    folder = Folder()
    try:
        for line in calls:
            for path, ready, seed, parameters, hidden, extra, environment in json.loads(line):
                try:
                    folder.enter(path, ready, _encode(parameters).encode())
                    os.environ.update(environment)
                    for key in hidden:
                        del parameters[key]
                    reseed(seed)
                    start = time.perf_counter()
                    returned, error = call(function, {**extra, **parameters})
                    seconds = time.perf_counter() - start
                    gone = not (error or ready) and folder.release()
                except OSError as trouble:
                    answer(f"!{trouble.errno}")
                    return
                place = "" if gone else os.path.basename(folder.path)
                answer(f"{place}\t{_encode(error)}\t{seconds:.6f}\t{returned}")
    finally:
        folder.close()


if __name__ == "__main__":
    sys.path[0] = os.getcwd()  # the config's folder, in place of hmwave's own modules
    sys.dont_write_bytecode = True
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    with contextlib.suppress(BrokenPipeError):
        serve(*sys.argv[1:])

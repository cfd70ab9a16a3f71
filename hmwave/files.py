"""Writing a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hmwave.errors import HmwaveError


def require_writable(path: Path) -> None:
    """A rename would replace even a protected file, and root may write to any."""
    if path.exists() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise HmwaveError(f"{path} is write-protected, and is left as it is")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A draft that takes the file's place once it is whole. Raises `OSError`."""
    require_writable(path)
    is_stream = path.parent == Path("/dev") or path.parent.name == "fd"  # such as /dev/stdout
    if path.exists() and (not path.is_file() or (is_stream and path.is_symlink())):
        with path.open("wb") as stream:  # a pipe or a device, which no rename can fill
            yield stream
        return
    path = path.resolve()  # a link keeps pointing at the file
    draft = path.with_name(f".{path.name}.part")
    try:
        with draft.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()
    with suppress(OSError):  # not every file system can sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def replace_file(path: Path, content: bytes | memoryview) -> None:
    try:
        with replacing(path) as stream:
            stream.write(content)
    except OSError as error:
        raise HmwaveError(
            f"cannot write {path}: {error.strerror}. Nothing is lost; "
            "mend that and give the same command again."
        ) from error

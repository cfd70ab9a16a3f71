"""The files that a config names. `status` imports this, so it stays light."""

import hashlib
import os
from collections.abc import Collection, Iterable
from pathlib import Path

MOST_HASHED = 1 << 24  # bytes; a larger file goes by its size and time


def _existing(names: Iterable[str], folder: Path) -> dict[str, Path]:
    """Those of these names that are files or folders, seen from a config's folder."""
    paths = {n: folder / os.path.expanduser(n) for n in names if n}
    return {name: path for name, path in paths.items() if os.path.exists(path)}


def named_files(text: str, folder: Path) -> dict[str, Path]:
    """Any text in the YAML that is a file's name counts, whichever key it is under."""
    import yaml

    events = yaml.parse(text, yaml.BaseLoader)
    texts = {event.value for event in events if isinstance(event, yaml.ScalarEvent)}
    return {name: path for name, path in _existing(sorted(texts), folder).items() if path.is_file()}


def stamps(names: Collection[str], folder: Path) -> dict[str, str]:
    """They differ whenever one of the files has changed."""
    return {name: _stamp(path) for name, path in _existing(names, folder).items()}


def _stamp(path: Path) -> str:
    try:
        if (status := path.stat()).st_size > MOST_HASHED or not path.is_file():
            return f"{status.st_size} bytes at {status.st_mtime_ns}"
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError as error:
        return f"unreadable: {error.strerror}"

"""What stays of each run that ended well, so that new outputs can be read from it.

Run files get copied, restored and swapped, and a folder's name can be used again. So a line here
says whose run it was, and describes some of the folder's files.
"""

import filecmp
import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from hmwave.arrays import Value
from hmwave.simulator.inputs.copies import Leftovers, files_in
from hmwave.simulator.inputs.run_inputs import Run
from hmwave.simulator.results.array_json import decode, encode

Witnesses = dict[str, list[int]]  # a size and a checksum, by a file's name

_MOST_WITNESSES = 12
_BLOCK = 1 << 14


@dataclass
class Remains:
    folder: str  # its name, if the run left one
    returned: str  # a function's value or a batch's row, as JSON
    leftovers: Leftovers
    parameters: Mapping[str, Value] = field(default_factory=dict)  # as the simulator saw them
    witnesses: Witnesses = field(default_factory=dict)

    def line(self, stamp: str, seed: int, simulator: str) -> str:
        proof = encode([seed, simulator, self.parameters, self.witnesses, self.leftovers])
        return f'{stamp} ["{self.folder}",{self.returned},{proof}]\n'


@dataclass(frozen=True)
class Kept:
    folder: str  # empty if it is gone, or is now another run's
    returned: Any
    leftovers: Leftovers


class KeptRuns:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.folder = root / "kept"
        self._places: dict[bytes, list[tuple[Path, int]]] = {}
        self._indexed: dict[Path, int] = {}

    def find(self, stamp: str, run: Run, simulator: str, copies: Mapping[str, Path]) -> Kept | None:
        """The newest remains of this very run. An empty `simulator` stands for any."""
        for its_stamp, (name, returned, *proof) in self._lines(stamp):
            folder = self._root / name
            if proof:
                seed, maker, parameters, witnesses, leftovers = proof[0]
                same_maker = not (simulator and maker) or maker == simulator
                if seed == run.request.seed and same_maker and _agrees(parameters, run):
                    return Kept(name if _vouch(folder, witnesses) else "", returned, leftovers)
                continue
            # A line that hmwave 0.1.0 wrote has only its stamp, and the folder itself, to go by.
            written = _parameters_in(folder) if name else None
            if _agrees(written, run) if written else its_stamp == stamp:
                return Kept(name, returned, _equal_copies(folder, copies) if name else {})
        return None

    def _lines(self, stamp: str) -> Iterator[tuple[str, list[Any]]]:
        """Looked up without the checksum: stored parameters may be rounded, or added to."""
        key = stamp.encode().rpartition(b"-")[0]
        if key not in self._places:
            self._index()
        for file, offset in reversed(self._places.get(key, [])):
            with suppress(FileNotFoundError, ValueError), file.open("rb") as stream:
                stream.seek(offset)
                its_stamp, row = stream.readline().decode().split(" ", 1)
                yield its_stamp, decode(row)

    def _index(self) -> None:
        for file in sorted(self.folder.glob("*.jsonl")):
            with file.open("rb") as stream:
                offset = stream.seek(self._indexed.get(file, 0))
                for line in stream:
                    if line.endswith(b"\n"):
                        key = line[: line.find(b" ")].rpartition(b"-")[0]
                        self._places.setdefault(key, []).append((file, offset))
                        offset += len(line)
            self._indexed[file] = offset


def _agrees(seen: Mapping[str, Value], run: Run) -> bool:
    given = run.request.parameters
    return all(seen[name] in (given[name], run.parameters[name]) for name in given.keys() & seen)


def witnesses_of(folder: str, names: Iterable[str]) -> Witnesses:
    found = {}
    for name in islice(names, _MOST_WITNESSES):
        with suppress(OSError):
            found[name] = _describe(os.path.join(folder, name))
    return found


def _describe(file: str, size: int | None = None) -> list[int]:
    """From both ends of the first `size` bytes: a log may yet be added to."""
    handle = os.open(file, os.O_RDONLY)
    try:
        size = os.fstat(handle).st_size if size is None else size
        starts = {0, max(size - _BLOCK, 0)}
        blocks = (os.pread(handle, min(size, _BLOCK), start) for start in sorted(starts))
        return [size, zlib.crc32(b"".join(blocks))]
    finally:
        os.close(handle)


def _vouch(folder: Path, witnesses: Witnesses) -> bool:
    """Users may delete files and add others, but those that remain must be as the run left them."""
    agree = []
    for name, (size, checksum) in witnesses.items():
        with suppress(OSError):
            agree.append(_describe(str(folder / name), size) == [size, checksum])
    return bool(agree) and all(agree)


def _parameters_in(folder: Path) -> dict[str, Value] | None:
    with suppress(OSError, ValueError):
        return json.loads((folder / "parameters.json").read_bytes())
    return None


def _equal_copies(folder: Path, copies: Mapping[str, Path]) -> Leftovers:
    found = {}
    for name, source in copies.items():
        for inner in files_in(source) if source.is_dir() else [""]:
            with suppress(OSError):
                if filecmp.cmp(folder / name / inner, source / inner, shallow=False):
                    found[str(Path(name, inner))] = False
    return found

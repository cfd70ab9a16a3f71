"""Finished runs on disk, until the run file has them.

A writer appends a line of JSON a run to its own `.part` file, so a kill can tear only the last
line, which is ignored. About once a second it seals the file by renaming it to `.jsonl`. A sealed
file never changes, and may be read or removed from any machine.
"""

import os
import secrets
import time
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from hmwave.simulator.requests import Request, Result
from hmwave.simulator.results.array_json import decode, encode

LOCAL = "local"  # the writer that works under the run file's lock
_SEAL_SECONDS = 1.0


@dataclass(frozen=True)
class Outcome:
    request: Request
    result: Result
    folder: str = ""  # the name of the folder that was kept
    returned: str = "null"  # a function's value or a batch's row, as JSON


class Journal:
    def __init__(self, root: Path, study_id: str) -> None:
        self.results = root / "results"
        self.kept = root / "kept"
        self._study = f"{zlib.crc32(study_id.encode()):08x}"
        self._sealed: dict[Path, dict[str, bool]] = {}
        self._places: dict[bytes, tuple[Path, int]] = {}
        self._indexed: dict[Path, int] = {}

    def stamp(self, request: Request) -> str:
        """Names the study, run and attempt. The checksum guards against a run_id used again."""
        inputs = encode([request.seed, sorted(request.parameters.items())]).encode()
        return f"{self._study}-{request.run_id}-{request.attempt}-{zlib.crc32(inputs):08x}"

    def failures(self) -> dict[str, bool]:
        """For the stamp of each finished run, whether it failed."""
        found: dict[str, bool] = {}
        for file in self._files():
            flags = self._sealed.get(file) or {stamp: row[0] for stamp, row in _rows(file)}
            if file.suffix == ".jsonl":
                self._sealed[file] = flags
            found.update({stamp: flag and found.get(stamp, True) for stamp, flag in flags.items()})
        return found

    def collect(self, requests: Sequence[Request]) -> list[Result]:
        wanted = {self.stamp(request): request.run_id for request in requests}
        found: dict[str, Result] = {}
        for file in self._files():
            for stamp, (failed, message, seconds, written, outputs) in _rows(file):
                if stamp in wanted and (stamp not in found or found[stamp].failed):
                    found[stamp] = Result(wanted[stamp], outputs, written, failed, message, seconds)
        return [found[stamp] for stamp in wanted if stamp in found]

    def forget(self, requests: Sequence[Request]) -> None:
        stamps = {self.stamp(request).encode() for request in requests}
        self.seal({LOCAL})
        self._sealed.clear()
        for file in self._files():
            lines = list(_lines(file))
            rest = [line for line in lines if line.partition(b" ")[0] not in stamps]
            if not rest:
                file.unlink(missing_ok=True)
            elif len(rest) < len(lines):
                write_atomically(file, b"".join(rest))

    def seal(self, writers: Collection[str]) -> None:
        """Seal what these writers left behind. They must be dead, or past caring about."""
        for file in self.results.glob("*.part"):
            if file.name.partition("-")[0] in writers:
                with suppress(FileNotFoundError):
                    file.rename(file.with_suffix(".jsonl"))

    def remains(self, request: Request) -> tuple[str, Any] | None:
        """A run's kept folder and returned value. These outlive `forget`.

        The checksum is left out: the stored parameters may be rounded, or have been added to.
        """
        stamp = self.stamp(request).encode().rpartition(b"-")[0]
        if stamp not in self._places:
            self._index_places()
        if stamp not in self._places:
            return None
        file, offset = self._places[stamp]
        with suppress(FileNotFoundError, ValueError), file.open("rb") as stream:
            stream.seek(offset)
            folder, returned = decode(stream.readline().partition(b" ")[2].decode())
            return folder, returned
        return None

    def _index_places(self) -> None:
        for file in sorted(self.kept.glob("*.jsonl")):
            with file.open("rb") as stream:
                offset = stream.seek(self._indexed.get(file, 0))
                for line in stream:
                    if line.endswith(b"\n"):
                        self._places[line[: line.find(b" ")].rpartition(b"-")[0]] = file, offset
                        offset += len(line)
            self._indexed[file] = offset

    def _files(self) -> list[Path]:
        return sorted([*self.results.glob("*.jsonl"), *self.results.glob(f"{LOCAL}-*.part")])


class Writer:
    def __init__(self, journal: Journal, name: str) -> None:
        self._journal = journal
        self._name = name
        self._part: BinaryIO | None = None
        self._kept: BinaryIO | None = None
        self._sealed_at = time.monotonic()

    def add(self, outcomes: Iterable[Outcome]) -> None:
        results, places = [], []
        for outcome in outcomes:
            stamp, result = self._journal.stamp(outcome.request), outcome.result
            seconds = round(result.seconds, 6)
            row = [result.failed, result.message, seconds, result.written, result.outputs]
            results.append(f"{stamp} {encode(row)}\n")
            if outcome.folder or outcome.returned != "null":
                places.append(f'{stamp} ["{outcome.folder}",{outcome.returned}]\n')
        if places:
            self._kept = self._kept or _create(self._journal.kept, f"{time.time_ns()}", ".jsonl")
            _append(self._kept, places)
        self._part = self._part or _create(self._journal.results, self._name, ".part")
        _append(self._part, results)
        if time.monotonic() - self._sealed_at > _SEAL_SECONDS:
            self._seal()

    def _seal(self) -> None:
        part, self._part = self._part, None
        if part:
            with part:
                os.fsync(part.fileno())
            with suppress(FileNotFoundError):  # we were given up for dead, and sealed
                os.rename(part.name, Path(part.name).with_suffix(".jsonl"))
        self._sealed_at = time.monotonic()

    def close(self) -> None:
        if self._kept:
            self._kept.close()
        self._seal()


def write_atomically(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{path.name}.draft")
    with draft.open("wb") as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())
    draft.rename(path)


def _create(folder: Path, name: str, suffix: str) -> BinaryIO:
    folder.mkdir(parents=True, exist_ok=True)
    return (folder / f"{name}-{secrets.token_hex(6)}{suffix}").open("xb")


def _append(stream: BinaryIO, lines: list[str]) -> None:
    stream.write("".join(lines).encode())
    stream.flush()


def _lines(file: Path) -> Iterator[bytes]:
    with suppress(FileNotFoundError), file.open("rb") as stream:
        yield from (line for line in stream if line.endswith(b"]\n") and b"\0" not in line)


def _rows(file: Path) -> Iterator[tuple[str, Any]]:
    for line in _lines(file):
        with suppress(ValueError):  # damaged by a power cut: the run is made again
            stamp, row = line.decode().split(" ", 1)
            yield stamp, decode(row)

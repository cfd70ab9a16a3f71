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
from typing import BinaryIO

from hmwave.simulator.requests import Ending, Request, Result
from hmwave.simulator.results.array_json import decode, encode
from hmwave.simulator.results.kept_runs import KeptRuns, Remains

LOCAL = "local"  # the writer that works under the run file's lock
_SEAL_SECONDS = 1.0


@dataclass(frozen=True)
class Outcome:
    request: Request
    result: Result
    remains: Remains | None = None  # of a run that ended well
    status: int = 0  # of a process that failed, unless hmwave itself ended it


class Journal:
    def __init__(self, root: Path, study_id: str, simulator: str = "") -> None:
        """Given a simulator's digest, it passes over what another one made."""
        self.results = root / "results"
        self.kept = KeptRuns(root)
        self.simulator = simulator
        self._study = f"{zlib.crc32(study_id.encode()):08x}"
        self._sealed: dict[Path, dict[str, Ending]] = {}

    def stamp(self, request: Request) -> str:
        """Names the study, run and attempt. The checksum guards against a run_id used again."""
        inputs = encode([request.seed, sorted(request.parameters.items())]).encode()
        return f"{self._study}-{request.run_id}-{request.attempt}-{zlib.crc32(inputs):08x}"

    def endings(self) -> dict[str, Ending]:
        """By the stamp of each finished run. If a run was made twice, the better one counts."""
        found: dict[str, Ending] = {}
        for file in self._files():
            some = self._sealed.get(file) or {s: r.ending for s, r in self._results(file)}
            if file.suffix == ".jsonl":
                self._sealed[file] = some
            found.update({s: min(ending, found.get(s, ending)) for s, ending in some.items()})
        return found

    def collect(self, requests: Sequence[Request]) -> list[Result]:
        wanted = dict.fromkeys(map(self.stamp, requests))
        found: dict[str, Result] = {}
        for file in self._files():
            for stamp, result in self._results(file):
                if stamp in wanted and (stamp not in found or result.ending < found[stamp].ending):
                    found[stamp] = result
        return [found[stamp] for stamp in wanted if stamp in found]

    def _results(self, file: Path) -> Iterator[tuple[str, Result]]:
        for line in _lines(file):
            with suppress(ValueError):  # damaged by a power cut: the run is made again
                stamp, row = line.decode().split(" ", 1)
                failed, message, seconds, written, outputs, *rest = decode(row)
                run_id = int(stamp.split("-")[1])
                result = Result(run_id, outputs, written, failed, message, seconds, *rest)
                if not self.simulator or result.simulator in ("", self.simulator):
                    yield stamp, result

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
            row += [result.abandoned, self._journal.simulator]
            results.append(f"{stamp} {encode(row)}\n")
            if (remains := outcome.remains) and (remains.folder or remains.returned != "null"):
                places.append(remains.line(stamp, outcome.request.seed, self._journal.simulator))
        if places:
            folder = self._journal.kept.folder
            self._kept = self._kept or _create(folder, f"{time.time_ns()}", ".jsonl")
            _append(self._kept, places)
        self._part = self._part or _create(self._journal.results, self._name, ".part")
        _append(self._part, results)
        if time.monotonic() - self._sealed_at > _SEAL_SECONDS:
            self.seal()

    def seal(self) -> None:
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
        self.seal()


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

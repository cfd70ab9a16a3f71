"""Files in a run's folder that are not its own: unwritten copies, and whatever is linked."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from hmwave.simulator.inputs.copies import Leftovers
from hmwave.simulator.readers import Read, Reading
from hmwave.simulator.simulator_settings import SimulatorSettings


@dataclass(frozen=True)
class ForeignFiles:
    settings: SimulatorSettings
    folder: Path
    leftovers: Leftovers

    def own(self, pattern: str) -> list[Path]:
        return [self.folder / name for name in self._names(pattern) if not self._reason(name)]

    def refusals(self, readings: Mapping[str, Reading]) -> dict[str, str]:
        """The outputs that must not be read, and why."""
        found = {name: self._refusal(each.read) for name, each in readings.items() if each.read}
        return {name: reason for name, reason in found.items() if reason}

    def _refusal(self, read: Read) -> str:
        """A formula may use an input, such as a table of weights, beside what the run wrote."""
        names = [name for pattern in files_read(read) for name in self._names(pattern)]
        reasons = {name: reason for name in names if (reason := self._reason(name))}
        has_own = not read.file or not reasons.keys() >= set(names)
        for name, reason in reasons.items():
            if not (has_own and (link_to(self.settings, name) or self._is_listed(name))):
                return reason
        return ""

    def _names(self, pattern: str) -> list[str]:
        if "*" not in pattern:
            return [os.path.normpath(pattern)]
        return [str(path.relative_to(self.folder)) for path in self.folder.glob(pattern)]

    def _is_listed(self, name: str) -> bool:
        """A file that `copies` names by itself is meant as an input."""
        return name in map(os.path.normpath, self.settings.copies)

    def _reason(self, name: str) -> str:
        if link := link_to(self.settings, name):
            return shared(name, link)
        if name not in self.leftovers:
            return ""
        if not self.leftovers[name]:
            return f"{name} was not written by this run, but came with `copies`"
        if self._is_listed(name):
            return ""
        return f"{name} still starts with what came with `copies`; remove it from the original"


def files_read(read: Read) -> Iterator[str]:
    if read.file:
        yield read.file
    for other in read.let.values():
        yield from files_read(other)


def link_to(settings: SimulatorSettings, name: str) -> str | None:
    """The link that a file lies in, or is."""
    return next((link for link in settings.links if PurePosixPath(name).is_relative_to(link)), None)


def shared(name: str, link: str) -> str:
    return f"all runs share {name} through the link '{link}'; move that from `links` to `copies`"


def shared_outputs(
    settings: SimulatorSettings, readings: Mapping[str, Reading]
) -> Iterator[tuple[str, str]]:
    """The outputs that no run can have a value of its own for, and why."""
    for name, reading in readings.items():
        read = reading.read
        files = list(files_read(read)) if read and read.file else []
        links = [link_to(settings, file) for file in files]
        if links and links[0] and all(links):
            yield name, shared(files[0], links[0])

"""A text file's lines, a block at a time, so that a long log is never held whole."""

import heapq
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self, TypeVar

from hmwave.errors import InputError

BLOCK = 2**22  # characters
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")  # some programs colour their log even in a file

Choice = Literal["first", "last", "all"] | int | None
_T = TypeVar("_T")


@dataclass(frozen=True)
class Text:
    label: str
    load: Callable[[], Iterable[str]]  # all of it, in blocks of whole lines
    first: int = 1  # the lines that count
    stop: int = sys.maxsize

    @classmethod
    def of_file(cls, path: Path, label: str, errors: str = "strict") -> Self:
        def load() -> Iterator[str]:
            with open(path, encoding="utf-8-sig", errors=errors) as file:
                while block := file.read(BLOCK):
                    block += "" if block.endswith("\n") else file.readline(8 * BLOCK)
                    yield _COLOUR.sub("", block) if "\x1b" in block else block

        return cls(label, load if path.stat().st_size > BLOCK else list(load()).copy)

    def between(self, first: int, stop: int = sys.maxsize) -> Self:
        return replace(self, first=first, stop=min(stop, self.stop))

    def blocks(self) -> Iterator[tuple[int, str]]:
        """Each with the number of its first line."""
        start = 1
        for block in self.load():
            if start >= self.stop:
                return
            end = start + block.count("\n")
            if end >= self.stop:
                block = block[: len(block) - len(block.split("\n", self.stop - start)[-1])]
            if start >= self.first:
                yield start, block
            elif end >= self.first and self.first < self.stop:
                yield self.first, block.split("\n", self.first - start)[-1]
            start = end

    def lines(self) -> Iterator[tuple[int, str]]:
        for start, block in self.blocks():
            for number, line in enumerate(re.finditer(r".*\n|.+", block), start):
                yield number, line[0].rstrip("\n")

    def find(self, *patterns: str) -> Iterator[int]:
        """The numbers of the lines in which any of the patterns is."""
        for number, block in self.blocks():
            at = 0
            found = (map(re.Match.start, re.finditer(each + ".*", block)) for each in patterns)
            for index, place in enumerate(heapq.merge(*found)):
                passed, at = block.count("\n", at, place), place
                number += passed
                if passed or not index:
                    yield number


def chosen(blocks: Sequence[_T], choice: Choice, repeated: str) -> Sequence[_T]:
    """What a reader's `block` asks for. `repeated` says why there are several."""
    if choice == "all" or (choice is None and len(blocks) == 1):
        return blocks
    if choice is None:
        raise InputError(f"{repeated}; choose with block: first, last, all or a number")
    if isinstance(choice, str):
        return [blocks[0 if choice == "first" else -1]]
    if choice > len(blocks):
        raise InputError(f"{repeated}, so there is no block {choice}")
    return [blocks[choice - 1]]

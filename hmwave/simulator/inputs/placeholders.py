"""Text with {{name}} or {{name:format}} in it. Single braces are left alone."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from hmwave.arrays import Value

MAX_TEMPLATE_BYTES = 256 << 20

_PLACEHOLDER = re.compile(r"\{\{(?:'(\{\{)'|([^{}:\n]+)(?::([^{}\n]*))?)\}\}")
_NUMBER_FORMAT = re.compile(r"(?:[ 0]?[<>^=])?[-+ ]?#?\d{0,3}(?:(?:\.\d{1,3})?[eEfFgG]|d)")
_TEXT_FORMAT = re.compile(r"[<>^]?\d{0,3}s")
_LOGICAL = {"true": ".true.", "false": ".false.", "1": ".true.", "0": ".false."}


@dataclass(frozen=True)
class Placeholder:
    name: str
    format: str
    line: int

    @property
    def is_numeric(self) -> bool:
        return _NUMBER_FORMAT.fullmatch(self.format) is not None

    @property
    def has_valid_format(self) -> bool:
        return (
            self.format in ("", "fortran")
            or self.is_numeric
            or _TEXT_FORMAT.fullmatch(self.format) is not None
        )

    @property
    def width(self) -> int:
        """The columns that the format sets aside, or 0."""
        found = re.search(r"(?<![.\d])(\d+)(?:\.\d+)?[a-zA-Z]$", self.format)
        return int(found[1]) if found else 0

    def __str__(self) -> str:
        return f"{{{{{self.name}:{self.format}}}}}"

    def write(self, value: Value) -> str:
        """The value as the simulator will see it. Raises ValueError if the format does not fit."""
        plain = str(value).lower() if isinstance(value, bool) else str(value)
        if not self.format:
            return plain
        try:
            if self.format == "fortran":
                return _LOGICAL[plain.lower().removesuffix(".0")]
            if not self.is_numeric:
                return format(plain, self.format)
            number = float(value) if isinstance(value, str) else value
            return format(round(number) if self.format.endswith("d") else number, self.format)
        except (KeyError, ValueError, OverflowError):
            raise ValueError(f"{self} cannot write {plain}") from None


class Template:
    def __init__(self, text: str) -> None:
        self._parts: list[str | Placeholder] = []
        end, line = 0, 1
        for found in _PLACEHOLDER.finditer(text):
            before = text[end : found.start()]
            end, line = found.end(), line + before.count("\n")
            braces, name, style = found.groups("")
            self._parts += [before, braces or Placeholder(name.strip(), style.strip(), line)]
        self._parts.append(text[end:])
        self.placeholders = [part for part in self._parts if isinstance(part, Placeholder)]

    @classmethod
    def read(cls, path: Path) -> Self:
        """Bytes that are not UTF-8, and line ends, reach the simulator as they are."""
        if path.stat().st_size > MAX_TEMPLATE_BYTES:
            raise ValueError(f"a template may hold at most {MAX_TEMPLATE_BYTES >> 20} MB")
        text = path.read_bytes().decode("utf-8-sig", "surrogateescape")
        if "\0" in text:
            raise ValueError("it is binary or UTF-16; save it as UTF-8 text")
        return cls(text)

    def fill(self, values: Mapping[str, Value]) -> str:
        return "".join(
            part if isinstance(part, str) else part.write(values[part.name]) for part in self._parts
        )

"""What a report is made of. Sections build these; the page and the exports only read them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from matplotlib.figure import Figure


@dataclass(frozen=True)
class Text:
    """A paragraph. What stands between backticks is set as code."""

    kind: ClassVar[str] = "text"
    text: str
    heading: str = ""
    lead: bool = False


@dataclass(frozen=True)
class Facts:
    """A few large numbers, each with what it counts."""

    kind: ClassVar[str] = "facts"
    items: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Findings:
    """Sentences, each marked as good (True), as a warning (False) or not at all (None)."""

    kind: ClassVar[str] = "findings"
    heading: str
    items: Sequence[tuple[bool | None, str]]


@dataclass(frozen=True)
class Bar:
    """A table's cell that shows intervals within intervals, as shares of its width."""

    outer: Sequence[Sequence[float]]
    inner: Sequence[Sequence[float]]


@dataclass(frozen=True)
class Table:
    kind: ClassVar[str] = "table"
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | Bar]]
    caption: str = ""
    words: int = 1  # leading columns that hold words, and so are set flush left
    folded: bool = False


@dataclass(frozen=True)
class Listing:
    kind: ClassVar[str] = "listing"
    title: str
    text: str


@dataclass(frozen=True)
class Plot:
    kind: ClassVar[str] = "plot"
    name: str  # of its exported files
    title: str
    caption: str
    figure: Figure


Block = Text | Facts | Findings | Table | Listing | Plot


@dataclass(frozen=True)
class Section:
    name: str  # its anchor in the page, and its key in the JSON
    title: str
    blocks: Sequence[Block]
    numbers: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Report:
    title: str
    subtitle: str
    sections: Sequence[Section]

    @property
    def plots(self) -> list[Plot]:
        return [b for section in self.sections for b in section.blocks if isinstance(b, Plot)]

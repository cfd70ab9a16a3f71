"""What the text of one cell is: a number, a gap, a unit or a name."""

import math
import re
import unicodedata
from collections.abc import Iterable

from hmwave.errors import listing, suggestion

FORMULA = re.compile(r"'*\s*[-=+@]")  # what a spreadsheet would run, and escaped forms of it
MISSING = {"", "na", "n/a", "#n/a", "<na>", "null", "none"}
TOTAL = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
PADDED = re.compile(r"0\d{3,}|\d{16,}")  # an identifier, which would lose digits as a number
STAMP = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?Z?)?")  # NumPy reads these
UNIT = re.compile(
    r"[\[(].*[\])]|.*[/%^°µ].*|-+|\d+[sdn]|[kcmnu]?[gmlsj]\d?|[km]?(pa|w|v)|h|hrs?|d|days?|min|sec"
    r"|yr|years?|ha|cms|cfs|lps|k|deg ?[cfk]?|pp[mb]|frac|tons?|kgha|meters|feet|ft|units?",
    re.IGNORECASE,
)
_FORTRAN = re.compile(r"([-+]?(?:\d+\.\d*|\.\d+))(?:[dD]([-+]?\d+)|([-+]\d{3}))")
_FIGURE = re.compile(
    r"[<>]?=?\s*[-+\u2212]?[.,]?\d[-+\d.,:/ eEdDTZ]*(?<![dD])|\*{3,}|[-+]?(?i:nan|inf(inity)?)"
)


def to_number(cell: str) -> float | None:
    """The number in a cell, NaN if it is marked missing, or None if it holds something else."""
    cell = cell.strip().replace("\N{MINUS SIGN}", "-")
    try:
        return None if "_" in cell else float(cell)
    except ValueError:
        if fortran := _FORTRAN.fullmatch(cell):  # 1.0D+03, and 1.0-100 with no room for the letter
            return float(f"{fortran[1]}e{fortran[2] or fortran[3]}")
        return math.nan if cell.lower() in MISSING else None


def is_number(cell: str) -> bool:
    number = to_number(cell)
    return number is not None and not math.isnan(number)


def is_figure(cell: str) -> bool:
    """Whether it looks like data and not like a name: a number, a date, a limit or an overflow."""
    return _FIGURE.fullmatch(cell.strip()) is not None


def unescaped(cell: str) -> str:
    """A cell's text without padding, or the apostrophe that keeps it from being a formula."""
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def components(name: str, size: int) -> list[str]:
    """Of a vector: U_x, U_y and U_z; or U_1, U_2 and so on if it is longer."""
    return [f"{name}_{part}" for part in ("xyz"[:size] if size <= 3 else range(1, size + 1))]


def loosely(text: str) -> str:
    """Equal for two spellings of one label."""
    return unicodedata.normalize("NFKC", text).casefold().strip(" .")


def instead(name: str, present: Iterable[str]) -> str:
    """The end of a message about a name that a file lacks. Case is never guessed: R is not r."""

    def letters(text: str) -> str:
        return re.sub(r"[\W_]", "", text.casefold())

    names = list(filter(None, present))
    for other in names:
        if letters(other) == letters(name):
            return f"there is '{other}', but case, spaces and signs must match"
    hint = suggestion(name, names)
    return hint if hint.endswith("?") else f"there are: {listing(names, 20)}"

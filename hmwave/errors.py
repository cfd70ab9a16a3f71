"""Failures that a user can act on. Each prints as its message and sets the exit status."""

from collections.abc import Iterable
from difflib import get_close_matches


class HmwaveError(Exception):
    status = 1


class InputError(HmwaveError):
    """A wrong call, config or input file."""

    status = 2


class EmptyRegion(HmwaveError):
    """No NROY point was found."""

    status = 3


class TryLater(HmwaveError):
    """Runs are pending, or another hmwave holds the run file."""

    status = 75


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names joined by commas, cut short when there are many."""
    words = [str(name) for name in names]
    more = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest one, or else all of them."""
    names = list(known)
    close = get_close_matches(word, names, n=1)
    return f"did you mean '{close[0]}'?" if close else f"expected one of: {listing(names, 20)}"

"""Numbers and names, as a reader wants them."""

import math
import re
from collections.abc import Iterable

from hmwave.errors import listing

MINUS = "\N{MINUS SIGN}"
NOTHING = "\N{EN DASH}"


def number(value: float, digits: int = 3) -> str:
    if math.isnan(value):
        return NOTHING
    if math.isinf(value):
        return (MINUS if value < 0 else "") + "\N{INFINITY}"
    if 10**digits - 0.5 <= abs(value) < 1e6:
        text = f"{value:.0f}"
    elif 0 < abs(value) < 1e-3 or abs(value) >= 10**digits - 0.5:
        text = re.sub(r"\.?0*e\+?(-?)0*", r"e\1", f"{value:#.{digits - 1}e}")
    else:
        text = f"{value + 0.0:.{digits}g}"
    return text.replace("-", MINUS)


def digits_for(size: float, step: float) -> int:
    """The significant digits that tell apart numbers of this size that lie `step` apart."""
    if not (0 < step < math.inf and 0 < abs(size) < math.inf):
        return 3
    return min(max(math.floor(math.log10(abs(size))) - math.floor(math.log10(step)) + 1, 3), 15)


def interval(low: float, high: float) -> str:
    if low == high:
        return number(low, 6)
    digits = digits_for(max(abs(low), abs(high)), (high - low) / 10)
    if math.isinf(low) != math.isinf(high):
        return f"at most {number(high, 4)}" if math.isinf(low) else f"at least {number(low, 4)}"
    return f"{number(low, digits)} to {number(high, digits)}"


def percent(fraction: float) -> str:
    """Never rounded to all or nothing unless it is."""
    if math.isnan(fraction):
        return NOTHING
    if 0 < fraction < 0.001:
        return "<0.1%"
    if 0.999 < fraction < 1:
        return ">99.9%"
    return f"{fraction:.1%}" if 0 < fraction < 0.03 or 0.99 < fraction < 1 else f"{fraction:.0%}"


def series(names: Iterable[object], most: int = 6) -> str:
    """`a, b and c`."""
    words = [str(name) for name in names]
    if not 1 < len(words) <= most:
        return listing(words, most)
    return f"{', '.join(words[:-1])} and {words[-1]}"


def label(name: object, most: int = 22) -> str:
    """A name that fits a figure. Both ends stay, since long names often differ only at one."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    half = (most - 1) // 2
    return text if len(text) <= most else f"{text[:half]}\N{HORIZONTAL ELLIPSIS}{text[-half:]}"


def wrapped(name: str, width: int) -> str:
    """On two lines if it needs them, broken between words where that is possible."""
    text = label(name, 2 * width)
    if len(text) <= width:
        return text
    places = range(max(len(text) - width - 1, 1), width + 2)
    breaks = [at for at in places if text[at - 1] in "_ -.]"]
    at = breaks[-1] if breaks else width
    return f"{text[:at]}\n{text[at:]}"


def value_text(value: object) -> str:
    """A parameter's value: a real number, a whole one or a choice."""
    return number(value, 5) if isinstance(value, float) else label(value, 18)

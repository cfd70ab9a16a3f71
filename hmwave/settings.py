"""Building blocks of the config. Each package declares its own section with them.

The YAML loader hands over every scalar as text (or None), so that `NO` stays a name and
`12:00:00` a duration; the types here and pydantic's own do the converting.
"""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Section(BaseModel):
    """A mapping in the config. Attribute docstrings become the JSON Schema's descriptions."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )


_SECONDS = {"ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_AMOUNT = r"\s*(\d+\.?\d*|\.\d+)\s*(ms|min|s|m|h|d)\s*"


def _seconds(text: Any) -> Any:
    if not isinstance(text, str) or re.fullmatch(r"[-+\d.eE]+", text):
        return text
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", text):
        days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    if re.fullmatch(f"(?:{_AMOUNT})+", text):
        return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(_AMOUNT, text))
    raise ValueError(f"'{text}' is not a duration; write 90s, 10m, 1h30m, 2d or 12:00:00")


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]
Duration = Annotated[float, Field(gt=0), BeforeValidator(_seconds)]
OneOrMore = BeforeValidator(_listed)  # Annotated[list[T], OneOrMore] also takes a lone T

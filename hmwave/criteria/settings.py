"""The config's `criterion` section."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import model_validator

from hmwave.settings import Section


class CriterionSettings(Section):
    """What is emulated, and how a point is judged. A bare name is short for `{kind: NAME}`."""

    kind: Literal["implausibility", "probability", "multivariate"] = "implausibility"

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        return {"kind": given} if isinstance(given, str) else given

    def problems(self, outputs: list[str], matched: int) -> Iterator[tuple[tuple[str, ...], str]]:
        """What is wrong with these settings, given the outputs and how many have a target."""
        yield from ()

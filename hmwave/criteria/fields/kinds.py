"""What this package adds to `criteria.kinds`."""

from collections.abc import Callable

from hmwave.criteria.base import Fit
from hmwave.criteria.evidence import Evidence

CRITERIA: dict[str, Callable[[Evidence], Fit]] = {}
KINDS: dict[str, type] = {}

"""Bayesian history matching for slow simulators.

`hmwave.open("study.h5")` reads a run file: its runs, draws from its region, and predictions.
"""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hmwave.api import RunFile

__version__ = "0.1.0"


def open(path: "str | os.PathLike[str]") -> "RunFile":
    """Read a run file. Nothing that the result offers changes the file."""
    from hmwave.api import RunFile  # every command and worker imports this package

    return RunFile(path)

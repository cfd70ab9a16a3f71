"""Putting the sections together."""

import warnings
from collections.abc import Callable

import numpy as np

from hmwave.errors import counted
from hmwave.report.content import Report, Section
from hmwave.report.sections.answer import answer
from hmwave.report.sections.behaviour import behaviour
from hmwave.report.sections.conflict import conflict
from hmwave.report.sections.cuts import cuts
from hmwave.report.sections.failures import failures
from hmwave.report.sections.inference import forecasts, posterior
from hmwave.report.sections.outputs import outputs
from hmwave.report.sections.provenance import provenance
from hmwave.report.sections.region import region
from hmwave.report.sections.surfaces import surfaces
from hmwave.report.sections.validation import validation
from hmwave.report.sections.waves import waves
from hmwave.report.style import styled
from hmwave.report.view import View

# A section that has nothing to say about a study gives None.
SECTIONS: tuple[Callable[[View], Section | None], ...] = (
    answer, conflict, waves, region, surfaces, outputs, cuts, failures, validation, behaviour,
    posterior, forecasts, provenance,
)  # fmt: skip


def _title(view: View) -> str:
    """The config's first line, if that is a comment which stands alone; else the file's name."""
    first, second, *_ = [*view.study.text.splitlines()[:2], "", ""]
    text = first.strip("#=- ")
    if (
        first.startswith("# ")
        and not second.strip("# ")
        and 0 < len(text) < 120
        and "$schema" not in text
    ):
        return text
    return view.study.path.name


def build(view: View) -> Report:
    # Missing and infinite values are ordinary here: they are left out, or drawn at an edge.
    with styled(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "All-NaN|Mean of empty|Degrees of free", RuntimeWarning)
        sections = [section for write in SECTIONS if (section := write(view))]
    sizes = (
        counted(view.space.size, "free parameter"),
        counted(len(view.names), "output"),
        counted(view.number, "wave"),
        counted(len(view.runs), "run"),
    )
    return Report(_title(view), " \N{MIDDLE DOT} ".join(sizes), sections)

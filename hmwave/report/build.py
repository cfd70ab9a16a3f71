"""Putting the sections together."""

from hmwave.report.content import Findings, Report, Section
from hmwave.study import Study
from hmwave.summary import describe


def build(study: Study) -> Report:
    study.finished()
    waves = [
        Findings(f"Wave {s['wave']}", [(None, t) for t in describe(s)]) for s in study.summaries
    ]
    section = Section("waves", "Waves", waves, {"waves": study.summaries})
    return Report(study.path.stem, study.status()["reason"], [section])

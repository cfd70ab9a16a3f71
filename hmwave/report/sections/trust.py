"""Whether the region can be trusted: each finding is a test that the study could have failed."""

import re
from collections.abc import Iterator

import numpy as np

from hmwave.errors import counted
from hmwave.report.sections.validation import LARGE, doubtful, methods
from hmwave.report.view import MOST_SHOWN, View
from hmwave.report.words import percent, series
from hmwave.study.stopping import MOST_CHANGE
from hmwave.summary import share

Finding = tuple[bool | None, str]
MOST_LOST = 0.1


def trust(view: View) -> list[Finding]:
    tests = (_emulators, _matches_kept, _estimates, _settled, _circumstances)
    return [finding for test in tests for finding in test(view)]


def _emulators(view: View) -> Iterator[Finding]:
    passed = []
    for check in methods(view):
        errors = check.error[~np.isnan(check.error)]
        rate = f"{percent(float(np.mean(np.abs(errors) <= LARGE)))} of {len(errors):,}"
        if len(poor := doubtful(check)):
            yield (
                False,
                f"The {check.method} check found overconfident emulators: {series(poor)}. In all, "
                f"{rate} predictions were within {LARGE} standard deviations of the simulator.",
            )
        else:
            passed.append(f"{rate} ({check.method})")
    if passed:
        yield (
            True,
            f"Predictions of unseen runs that were within {LARGE} standard deviations: "
            f"{series(passed)}.",
        )


def _matches_kept(view: View) -> Iterator[Finding]:
    points = np.unique(view.runs.parameters[view.matching], axis=0)
    points = points[view.space.supports(points)]
    if len(points):
        outside = int(np.sum(~view.region.contains(points[: 10 * MOST_SHOWN])))
        found = counted(len(points), f"matching {view.unit}")
        if outside:
            yield outside <= 0.02 * len(points), f"Of the {found}, the region leaves out {outside}."
        else:
            yield (
                True,
                f"The region leaves out none of the {found}."
                if len(points) > 1
                else f"The region holds the {found}.",
            )
    elif not view.empty:
        yield False, "No run has matched yet, so the region rests on the emulators alone."


def _estimates(view: View) -> Iterator[Finding]:
    if view.empty:
        yield None, "The search found no plausible point, which does not prove that none exists."
        return
    if not view.emulated:
        yield False, "There are too few runs to emulate anything."
        return
    lost, precision = view.summary["lost"], view.summary["precision"]
    yield (
        lost <= MOST_LOST,
        f"By the emulators' own estimate, {percent(lost)} of all matching parameters lie outside "
        "the region.",
    )
    if precision < view.config.stop.precision:
        yield (
            False,
            f"{'Much' if precision < 0.5 else 'Some'} of the region is left only because the "
            f"emulators are unsure: {percent(precision)} of it is expected to match.",
        )


def _settled(view: View) -> Iterator[Finding]:
    readmitted = view.summary["readmitted"]
    if view.number == 1:
        yield False, "There has been one wave only. A second would test its emulators on new runs."
    elif not view.config.waves.revise:
        yield None, "The waves are nested, so a cut that an early wave got wrong stays in force."
    elif not view.empty:
        good = readmitted <= MOST_CHANGE
        yield (
            good,
            f"The previous wave had ruled out {percent(readmitted) if readmitted else 'none'} of "
            f"this region{'.' if good else ', so it has not settled.'}",
        )


def _circumstances(view: View) -> Iterator[Finding]:
    if view.study.judged < view.number:
        yield False, "Runs or settings have changed since this region was worked out."
    if failing := view.summary["failing_fraction"]:
        yield (
            False,
            f"Another {share(failing)} of the prior is left out only because runs fail there. "
            "The data do not rule it out.",
        )
    for note in view.summary["notes"]:
        if not re.match(r"Run \d+ failed", note):  # failures have a section of their own
            yield None, note

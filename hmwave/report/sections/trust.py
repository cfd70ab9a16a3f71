"""Whether the region can be trusted: each finding is a test that the study could have failed."""

import re
from collections.abc import Iterator

import numpy as np

from hmwave.emulation.validation import HELD_OUT, NEXT_WAVE
from hmwave.errors import counted
from hmwave.report.sections.validation import LARGE, doubtful, explained, methods
from hmwave.report.view import View
from hmwave.report.words import percent, series
from hmwave.study.stopping import MOST_CHANGE
from hmwave.summary import share

Finding = tuple[bool | None, str]
MOST_LOST = 0.1
LEAST_EXPLAINED = 0.5


def trust(view: View) -> list[Finding]:
    tests = (_emulators, _matches_kept, _estimates, _settled, _circumstances)
    return [finding for test in tests for finding in test(view)]


def _emulators(view: View) -> Iterator[Finding]:
    """Variances are calibrated on the held-out errors, so only their size is a test; the next
    wave's runs test the variances."""
    for check in methods(view):
        errors = check.error[~np.isnan(check.error)]
        if check.method == HELD_OUT:
            shares = explained(check)
            tested = np.isfinite(shares)
            if len(poor := check.names[tested & (shares < LEAST_EXPLAINED)]):
                yield (
                    False,
                    f"Under half of how held-out runs differ is explained in {series(poor)}.",
                )
            elif tested.any():
                least = percent(float(shares[tested].min()))
                yield True, f"The emulators explain at least {least} of how held-out runs differ."
        elif check.method == NEXT_WAVE:
            rate = f"{percent(float(np.mean(np.abs(errors) <= LARGE)))} of {len(errors):,}"
            poor = doubtful(check)
            blame = f" They were overconfident in {series(poor)}." if len(poor) else ""
            yield (
                not len(poor),
                (
                    f"Of the last emulators' predictions of this wave's runs, {rate} were within "
                    f"{LARGE} standard deviations.{blame}"
                ),
            )


def _matches_kept(view: View) -> Iterator[Finding]:
    """A region keeps the matching runs that it has seen, so the test is on those it had not."""
    tested = [wave for wave in view.summaries[1:] if "missed_matches" in wave]
    if found := sum(wave["matches"] for wave in tested):
        missed = sum(wave["missed_matches"] for wave in tested)
        yield (
            missed <= MOST_LOST * found,
            (
                f"Of the {counted(found, f'matching {view.unit}')} of later waves, the wave "
                f"before had ruled out {missed or 'none'}."
            ),
        )
    elif not view.matching.any() and not view.empty:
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

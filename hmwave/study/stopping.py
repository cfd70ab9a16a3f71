"""The stopping rules."""

from collections.abc import Sequence

from hmwave.config.schema import Config, Stop
from hmwave.summary import Summary

STALLED_WAVES = 3
STALLED_SHRINKAGE = 0.85  # of the volume, over those waves together
STALLED_CHANGE = 0.2  # the edge of a noisy region never comes to rest
MOST_CHANGE = 0.1  # a region that readmits more than this has not settled


def verdict(config: Config, waves: Sequence[Summary], runs: int, all_run: bool) -> tuple[str, str]:
    """The state of a study that has no open wave, and why."""
    if not waves:
        return "ready", "no wave has been run"
    if not waves[-1]["nroy_fraction"]:
        return "empty", "no NROY point was found"
    if all_run:
        return "converged", "every point that was found in the region has been run"
    # Waves under an earlier cutoff of a schedule answer another question than the user's last.
    stop, schedule = config.stop, config.thresholds.implausibility
    counted = waves[max((k + 1 for k, c in enumerate(schedule) if c != schedule[-1]), default=0) :]
    if stop.matches is not None:
        matches = sum(wave["matches"] for wave in counted)
        if matches >= stop.matches:
            return "converged", f"{matches} runs match, and {stop.matches} were wanted"
    elif counted and (reason := _settled(stop, waves)):
        return "converged", reason
    if stop.runs is not None and runs >= stop.runs:
        return "exhausted", f"the budget of {stop.runs} runs is spent (stop.runs)"
    if len(waves) >= stop.waves:
        return "exhausted", f"the budget of {stop.waves} waves is spent (stop.waves)"
    return "ready", "another wave should tighten the region or confirm it"


def _settled(stop: Stop, waves: Sequence[Summary]) -> str:
    """Never after one wave: only a later one tests the emulators on runs that they had not seen."""
    last = waves[-1]
    steady = len(waves) > 1 and last["readmitted"] <= MOST_CHANGE
    if steady and last["precision"] >= stop.precision:
        return f"about {last['precision']:.0%} of the region is expected to match"
    recent = waves[-1 - STALLED_WAVES :]
    volumes = [wave["nroy_fraction"] for wave in recent]
    stalled = len(recent) > STALLED_WAVES and min(volumes[1:]) > STALLED_SHRINKAGE * volumes[0]
    if stalled and last["readmitted"] <= STALLED_CHANGE and any(wave["matches"] for wave in recent):
        return f"the last {STALLED_WAVES} waves hardly shrank the region"
    return ""

"""The stopping rules."""

from collections.abc import Sequence

from hmwave.config.schema import Config, Stop
from hmwave.summary import Summary

STALLED_WAVES = 2
STALLED_GAIN = 1.25  # in the odds of a match, over those waves together
STALLED_SWING = 2.0  # of the volume, beyond which a region is still on the move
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
    elif counted and _converged(stop, waves):
        return "converged", f"about {waves[-1]['precision']:.0%} of the region is expected to match"
    elif _stalled(counted):
        return "stalled", (
            f"only about {waves[-1]['precision']:.0%} of the region is expected to match, and the "
            f"last {STALLED_WAVES} waves hardly raised that. The outputs are too rough or noisy to "
            "emulate more closely at this wave size; larger waves, more replicates, smoother "
            "outputs or a discrepancy for their roughness would help"
        )
    if stop.runs is not None and runs >= stop.runs:
        return "exhausted", f"the budget of {stop.runs} runs is spent (stop.runs)"
    if len(waves) >= stop.waves:
        return "exhausted", f"the budget of {stop.waves} waves is spent (stop.waves)"
    return "ready", "another wave should tighten the region or confirm it"


def _converged(stop: Stop, waves: Sequence[Summary]) -> bool:
    """Never after one wave, since only a later one tests the emulators on runs that they had not
    seen; nor before a run bears them out."""
    last = waves[-1]
    steady = len(waves) > 1 and last["readmitted"] <= MOST_CHANGE
    return steady and last["precision"] >= stop.precision and any(wave["matches"] for wave in waves)


def _stalled(waves: Sequence[Summary]) -> bool:
    recent = waves[-1 - STALLED_WAVES :]
    if len(waves) < STALLED_WAVES + 2 or not all(wave["matches"] for wave in recent[1:]):
        return False
    volumes = [wave["nroy_fraction"] for wave in recent]
    steady = (
        max(volumes) < STALLED_SWING * min(volumes) and recent[-1]["readmitted"] <= 2 * MOST_CHANGE
    )
    before, best = recent[0]["precision"], max(wave["precision"] for wave in recent[1:])
    return steady and best * (1 - before) < STALLED_GAIN * before * (1 - best)

"""A wave's second step: seeing its runs through, and deciding what to make of those that fail."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial

import numpy as np

from hmwave.errors import HmwaveError
from hmwave.runs import FAILED, SET_ASIDE
from hmwave.simulator.requests import Ending, Endings, Request, Result
from hmwave.simulator.simulation import Simulation
from hmwave.simulator.trials import TRIALS
from hmwave.study import Study
from hmwave.wave.control_runs import Inquiry
from hmwave.wave.failure_streaks import FailureStreaks
from hmwave.wave.simulating import (
    doubted_runs,
    fold_in,
    has_good_run,
    nothing_ran,
    pending_requests,
    store_results,
    troubled,
)

Progress = Callable[[int, int], None]  # is told the runs done, and their total


def simulate(
    study: Study, source: Simulation, jobs: int | None, wait: bool, progress: Progress, share: float
) -> None:
    """Work on the awaited runs. Once `share` of the wave is in, the rest are left to the next."""
    wave = study.last_wave
    try:
        _WaveOfRuns(study, source, jobs, wait, share).make(progress)
    except (KeyboardInterrupt, HmwaveError) as error:
        with suppress(HmwaveError) if isinstance(error, HmwaveError) else nullcontext():
            source.close()
            fold_in(study, source, pending_requests(study))
        raise
    own = study.runs[study.runs.designed == wave]
    if study.last_wave < wave:  # designing it again would give the same points
        raise HmwaveError(
            f"No run of wave {wave} was made. Run {own.run_id[-1]}: {own.message[-1]}"
        )


class _WaveOfRuns:
    def __init__(
        self, study: Study, source: Simulation, jobs: int | None, wait: bool, share: float
    ) -> None:
        self._study = study
        self._source = source
        self._share = share
        self._wave = study.last_wave
        self._jobs = jobs
        self._wait = wait or study.config.execution.scheduler == "local"
        self._inquiry = Inquiry.load(study, source.digest)

    def make(self, progress: Progress) -> None:
        study, source, inquiry = self._study, self._source, self._inquiry
        while not inquiry.control or inquiry.pursue(study, source, self._jobs, self._wait):
            requests, suffices = pending_requests(study), self._sufficiency()
            patient = has_good_run(study)
            until = partial(_time_to_look, suffices, FailureStreaks(study.runs), patient)
            going = source.advance(
                requests,
                jobs=self._jobs,
                wait=self._wait,
                progress=progress,
                patient=patient,
                until=until,
            )
            results = source.collect(requests)
            final = suffices({result.run_id: result.ending for result in results})
            self._take_in(requests, results, final)
            if not has_good_run(study) and (final or not going):
                if np.any(study.runs.status == FAILED):
                    raise nothing_ran(study)
                return
            if not inquiry.control and (final or not self._wait):
                if final:
                    self._leave_the_rest()
                return

    def _leave_the_rest(self) -> None:
        study = self._study
        self._inquiry.close(study, [])
        if len(late := study.runs.run_id[study.awaited]):
            study.defer(late)
            study.save()

    def _sufficiency(self) -> Callable[[Endings], bool]:
        """Runs that were reopened in an earlier wave are always waited for."""
        runs, pending = self._study.runs, self._study.awaited
        own = (runs.designed == self._wave) & (runs.status != SET_ASIDE)
        spare = int((1 - self._share) * own.sum() + 1e-9)
        optional = pending & (runs.wave == self._wave) & (self._share < 1)
        needed = set(runs.run_id[pending & ~optional].tolist())
        designed = set(runs.run_id[own & pending].tolist())
        everything, has_good = set(runs.run_id[pending].tolist()), has_good_run(self._study)

        def suffices(ends: Endings) -> bool:
            if len(ends) < len(needed) or not needed <= ends.keys():
                return False
            usable = has_good or any(each < Ending.FAILED for each in ends.values())
            return len(designed - ends.keys()) <= spare if usable else everything <= ends.keys()

        return suffices

    def _take_in(self, requests: list[Request], results: list[Result], final: bool) -> None:
        """Failures wait until the wave is over, so that they are weighed together."""
        study, source = self._study, self._source
        doubted = set(doubted_runs(study, results, final))
        first = not has_good_run(study)
        blind = study.runs[study.runs.status == FAILED] if first else study.runs[:0]
        if first and not any(result.ending == Ending.GOOD for result in results):
            # These are the best that there is, and a control is needed.
            hopeless = all(result.failed for result in results)
            held = [] if hopeless or (final and not doubted) else [r for r in results if r.failed]
        else:
            held = [] if final and not doubted else list(filter(troubled, results))
        ids = {result.run_id for result in held}
        store_results(study, source, requests, [r for r in results if r.run_id not in ids])
        if suspects := [result for result in held if result.run_id in doubted]:
            repeat = min(suspects, key=lambda result: (-result.ending, result.seconds))
            self._inquiry.ask(study, sorted(ids), repeat)
        elif len(blind) >= TRIALS and has_good_run(study):  # something may have been mended since
            repeat = Result(int(blind.run_id[0]), {}, {}, True, "", 0.0)
            self._inquiry.ask(study, blind.run_id.tolist(), repeat)


def _time_to_look(
    suffices: Callable[[Endings], bool], streaks: FailureStreaks, has_good: bool, ends: Endings
) -> bool:
    usable = has_good or any(each < Ending.FAILED for each in ends.values())
    return usable and (suffices(ends) or bool(streaks.suspects(ends, final=False)))

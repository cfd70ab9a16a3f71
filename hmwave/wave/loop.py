"""Running waves. Each is three commits, so any command can pick up where another stopped."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Protocol

from hmwave.errors import EmptyRegion, TryLater
from hmwave.simulator.simulation import Simulation
from hmwave.study import Study
from hmwave.summary import Summary, next_step
from hmwave.wave.judging import judge
from hmwave.wave.planning import plan
from hmwave.wave.simulating import fold_in, pending_requests, simulation_of
from hmwave.wave.supervising import simulate

FINISHED = ("converged", "stalled", "exhausted", "empty")


class Listener(Protocol):
    def stage(self, wave: int, doing: str) -> None: ...
    def progress(self, done: int, total: int) -> None: ...
    def judged(self, summary: Summary) -> None: ...


@dataclass(frozen=True)
class Orders:
    waves: int | None = None
    until_done: bool = False
    runs: int | None = None
    jobs: int | None = None
    stop_after: str | None = None
    wait: bool = True


def run_waves(study: Study, orders: Orders, listener: Listener) -> None:
    count = orders.waves or (0 if orders.until_done else 1)
    begun = study.goal[0] == count and study.goal[1] > study.judged
    if count and not begun:
        study.goal = (count, max(study.judged + 1, study.last_wave) + count - 1)
    # Cron finishes a count that it has begun, but must not run waves for ever.
    obedient = orders.until_done or not (orders.wait or begun)
    with _simulator(study) as source:
        while not (count and study.judged >= study.goal[1]):
            if obedient and study.status()["state"] in FINISHED:
                break
            # The last wave that was asked for has no next one to leave its slow runs to.
            last = orders.stop_after or (count and study.judged + 1 >= study.goal[1])
            share = 1.0 if last else study.config.execution.wait_for
            going = _advance(study, orders, listener, source, share)
            if not going or study.status()["state"] == "empty":
                break
        if source and study.status()["state"] in FINISHED and study.status()["pending"]:
            source.cancel()  # stragglers that no wave is left to see
            fold_in(study, source, pending_requests(study))
    if study.status()["state"] == "empty":
        raise EmptyRegion(next_step(study.status(), str(study.path)))


@contextmanager
def _simulator(study: Study) -> Iterator[Simulation | None]:
    """Its runs go on in the background while a wave is judged, and end with the block."""
    if study.config.simulator:
        with closing(simulation_of(study)) as source:
            yield source
    else:
        yield None


def advance(study: Study, orders: Orders, listener: Listener) -> bool:
    """Finish the open wave, opening one if there is none. False if it stopped short."""
    with _simulator(study) as source:
        return _advance(study, orders, listener, source, share=1.0)


def _advance(
    study: Study, orders: Orders, listener: Listener, source: Simulation | None, share: float
) -> bool:
    if study.last_wave == study.judged:
        listener.stage(study.judged + 1, "designing")
        plan(study, orders.runs)
        if study.last_wave == study.judged:
            study.all_run, study.goal = True, (0, 0)
            study.save()
            return False
        study.save()
    if orders.stop_after == "design":
        return False
    if source and study.awaited.any():
        listener.stage(study.last_wave, "simulating")
        simulate(study, source, orders.jobs, orders.wait, listener.progress, share)
    if study.awaited.any():
        raise TryLater(next_step(study.status(), str(study.path)))
    if orders.stop_after == "simulate":
        return False
    judge_waves(study, study.last_wave, listener)
    return True


def judge_waves(study: Study, last: int, listener: Listener) -> None:
    """Judge up to wave `last`, and save all of it or none: each wave builds on the one before."""
    first = study.judged + 1
    for number in range(first, last + 1):
        listener.stage(number, "fitting emulators and sampling the region")
        study.put_wave(number, judge(study, number))
    if study.status()["state"] == "empty":
        study.goal = (0, 0)  # `--waves N` ends here, and the next one starts its count afresh
    study.save()
    if first <= last:
        listener.judged(study.summaries[last - 1])

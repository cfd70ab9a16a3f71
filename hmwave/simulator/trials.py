"""The first runs of a study, whose failure condemns the simulator."""

from collections.abc import Sequence

from hmwave.simulator.requests import Request

# One that fails on 30% of the prior raises this alarm in 6 studies of a million.
TRIALS = 10


def trials(requests: Sequence[Request], batch: int) -> list[Request]:
    """The runs whose failure condemns the simulator, or none if there are too few to tell.

    Replicates of a point fail together, and so may the runs of a batch, so each counts once.
    """
    if batch > 1:
        return list(requests[: TRIALS * batch]) if len(requests) >= TRIALS * batch else []
    points: dict[tuple[object, ...], Request] = {}
    for request in requests:
        points.setdefault(tuple(request.parameters.values()), request)
        if len(points) == TRIALS:
            return list(points.values())
    return []

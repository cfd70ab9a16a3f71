"""What is asked of the simulator, and what comes back."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

from hmwave.arrays import Array, Value


@dataclass(frozen=True)
class Request:
    run_id: int
    attempt: int  # goes up when the user retries a run, so that an old result is not taken for it
    seed: int
    parameters: dict[str, Value]  # every parameter, fixed ones too


class Ending(IntEnum):
    """How a run went, the best first."""

    GOOD = 0
    INCOMPLETE = 1  # some outputs are missing
    FAILED = 2
    ABANDONED = 3  # hmwave did not make it, or did not wait for it: that says nothing of the point


Endings = Mapping[int, Ending]  # of finished runs, by run_id


@dataclass(frozen=True)
class Result:
    run_id: int
    outputs: dict[str, float | Array]  # a missing output is absent or NaN
    written: dict[str, float]  # parameters that a format rounded, as the simulator saw them
    failed: bool  # no output can be used
    message: str  # why the run failed, or why some outputs are missing; else empty
    seconds: float
    abandoned: bool = False
    simulator: str = ""  # the digest of the simulator that made it

    @classmethod
    def abandoning(cls, request: Request, message: str) -> "Result":
        return cls(request.run_id, {}, {}, True, message, 0.0, abandoned=True)

    @property
    def ending(self) -> Ending:
        if self.failed:
            return Ending.ABANDONED if self.abandoned else Ending.FAILED
        return Ending.INCOMPLETE if self.message else Ending.GOOD

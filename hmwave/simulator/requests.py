"""What is asked of the simulator, and what comes back."""

from dataclasses import dataclass

from hmwave.arrays import Array, Value


@dataclass(frozen=True)
class Request:
    run_id: int
    attempt: int  # goes up when the user retries a run, so that an old result is not taken for it
    seed: int
    parameters: dict[str, Value]  # every parameter, fixed ones too


@dataclass(frozen=True)
class Result:
    run_id: int
    outputs: dict[str, float | Array]  # a missing output is absent or NaN
    written: dict[str, float]  # parameters that a format rounded, as the simulator saw them
    failed: bool  # no output can be used
    message: str  # why the run failed, or why some outputs are missing; else empty
    seconds: float

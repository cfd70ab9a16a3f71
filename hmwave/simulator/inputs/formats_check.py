"""Values that a placeholder's format cannot hand to the simulator as they are meant."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from hmwave.arrays import Array
from hmwave.errors import InputError
from hmwave.simulator.inputs.placeholders import Placeholder
from hmwave.simulator.inputs.run_inputs import Inputs, Run
from hmwave.simulator.requests import Request, Result
from hmwave.space import Space

_TAIL = 1e-4  # where a prior with no bound is taken to end
_CORNERS = 200  # for derived values, which depend on several parameters
_SLIGHT = 1e-3  # the share of a prior that rounding may cut off, with only a remark
_LARGEST_SEED = 2**31 - 1
_WIDEN = "Widen the field, give it fewer decimals, or narrow the prior."


def screen(inputs: Inputs, space: Space | None, requests: Sequence[Request]) -> list[Result]:
    """Results for the runs that rounding takes out of the prior, which are not to be made.

    Raises if a value outgrows its field: that is the template's fault, and not the point's.
    """
    runs = list(_resolved(inputs, requests)) if inputs.has_formats else []
    for run in runs:
        for message in inputs.overflows(run).values():
            raise InputError(
                f"{message} (run {run.request.run_id}), so no run was started.\n"
                f"{_WIDEN} Then adopt that with `hmwave update`."
            )
    rounded = [run for run in runs if run.written]
    if not (space and rounded):
        return []
    return [
        Result.abandoning(run.request, f"not run: rounding to {_shown(run)} leaves the prior")
        for run, leaves in zip(rounded, _leaving(space, rounded), strict=True)
        if leaves
    ]


def try_ends(inputs: Inputs, space: Space) -> list[str]:
    """Raises if the formats do not suit the ends of the priors. Slight faults give remarks."""
    if not inputs.has_formats:
        return []
    runs = list(_resolved(inputs, _extremes(space)))
    overflows: dict[Placeholder, str] = {}
    for run in runs:
        overflows |= inputs.overflows(run)
    faults, remarks = [f"{message}. {_WIDEN}" for message in overflows.values()], []
    for name, prior in space.priors.items():
        seen = {run.written[name] for run in runs if name in run.written}
        for value in sorted(v for v in seen if not prior.low <= v <= prior.high)[:1]:
            bound = prior.low if value < prior.low else prior.high
            text = f"A format rounds {name} to {value:g}, beyond its prior's bound of {bound:g}"
            if value and _is_slight(inputs, space, name, runs[0].request):
                remarks.append(f"{text}; the few points that this happens to are not run")
            else:
                faults.append(f"{text}. Give the format more digits, or move the bound.")
    if faults:
        raise InputError("\n".join(faults))
    return remarks


def _resolved(inputs: Inputs, requests: Sequence[Request]) -> Iterator[Run]:
    for request in requests:
        with suppress(ValueError):  # a value that cannot be derived fails its run
            yield inputs.resolve(request)


def _leaving(space: Space, runs: list[Run]) -> Array:
    before = np.array([_row(space, run.request) for run in runs])
    after = before.copy()
    for at, (name, prior) in enumerate(space.priors.items()):
        if not prior.choices:
            after[:, at] = [run.parameters[name] for run in runs]
    return space.supports(before) & ~space.supports(after)


def _row(space: Space, request: Request) -> list[float]:
    pairs = ((prior, request.parameters[name]) for name, prior in space.priors.items())
    return [
        float(value) if not prior.choices else prior.choices.index(value) for prior, value in pairs
    ]


def _shown(run: Run) -> str:
    return ", ".join(f"{name} = {value:g}" for name, value in run.written.items())


def _extremes(space: Space) -> list[Request]:
    """Corners that obey the constraints, with every choice, and some ordinary points."""
    rng, priors = np.random.default_rng(0), space.priors.values()
    low = [0 if np.isfinite(p.low) and (p.low or not p.log) else _TAIL for p in priors]
    high = [1 if np.isfinite(p.high) else 1 - _TAIL for p in priors]
    inner = space.draw(_CORNERS, rng)
    corners = np.where(rng.random(inner.shape) < 0.5, low, high)
    faces = np.where(rng.random(inner.shape) < 0.5, corners, inner)
    values = space.from_unit(np.vstack([inner, faces, corners, low, high]))
    columns = {name: c.tolist() for name, c in space.columns(values[space.obeys(values)]).items()}
    rows = zip(*columns.values(), strict=True)
    return [Request(1, 1, _LARGEST_SEED, dict(zip(columns, row, strict=True))) for row in rows]


def _is_slight(inputs: Inputs, space: Space, name: str, base: Request) -> bool:
    prior = space.priors[name]
    values = prior.from_unit(np.array([_SLIGHT, 1 - _SLIGHT])).tolist()
    requests = [Request(1, 1, 1, base.parameters | {name: value}) for value in values]
    seen = [float(run.parameters[name]) for run in _resolved(inputs, requests)]
    return all(prior.low <= value <= prior.high for value in seen)

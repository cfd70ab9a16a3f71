"""The logbook as one config sees it: which runs count, and their values in its columns."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hmwave.arrays import Array
from hmwave.config.schema import Config
from hmwave.runfile.logbook import Logbook
from hmwave.runs import EXPLORING, FAILED, IMPORTED, OK, PENDING, SET_ASIDE, Runs
from hmwave.simulator.readers import screen
from hmwave.space import Prior, Space
from hmwave.study.adoption import Adoption
from hmwave.study.recording import any_by_output, reading_key

SCREENS = ("valid", "missing", "coordinates")  # keys of a reading that only pick among its values


def held(prior: Prior, given: Array) -> Array:
    """The values as this prior stores them, or NaN. They need not be within its bounds."""
    if prior.choices:
        index = {choice: at for at, choice in enumerate(prior.choices)}
        return np.array([index.get(value, np.nan) for value in given.tolist()], float)
    values = np.array([v if isinstance(v, int | float) else np.nan for v in given.tolist()], float)
    unfit = (prior.log & (values <= 0)) | (prior.whole & (values != np.rint(values)))
    return np.where(unfit, np.nan, values)


def with_stand_ins(space: Space, parameters: Array) -> Array:
    """Code that takes whole columns needs a number even for a run that the priors cannot hold."""
    gaps = np.isnan(parameters)
    middle = space.from_unit(np.full((1, space.size), 0.5))
    return np.where(gaps, middle, parameters) if gaps.any() else parameters


def given_values(book: Logbook, adoptions: Sequence[Adoption], name: str) -> Array:
    """A parameter's values. A run that lacked it had the value that it was first kept under."""
    values = book.values(name)
    lacking = np.equal(values, None)  # type: ignore[call-overload]
    unsaid = lacking.copy()
    for adoption in adoptions if lacking.any() else ():
        if name not in adoption.config.parameters:
            unsaid = lacking.copy()  # the parameter was taken out again, and with it what was said
        elif name in adoption.config.space.fixed:
            rows = adoption.kept[unsaid[adoption.kept - 1]] - 1
            values[rows], unsaid[rows] = adoption.config.space.fixed[name], False
    return values


def holding(book: Logbook, adoptions: Sequence[Adoption]) -> Array:
    """The runs that the last config's simulator would repeat, or that the user says it would."""
    adoption, config = adoptions[-1], adoptions[-1].config
    holds = np.array([False, *(each.digest == adoption.digest for each in adoptions)])[book.config]
    for name in {*book.parameter_names, *config.space.fixed} - config.space.priors.keys():
        holds &= book.values(name) == config.space.fixed.get(name)
    holds[adoption.kept - 1] = True
    return holds


def view(book: Logbook, adoptions: Sequence[Adoption], judged: Array) -> Runs:
    """Under the last of the configs. `judged` marks the runs that some wave has seen."""
    config, space = adoptions[-1].config, adoptions[-1].config.space
    given = {name: given_values(book, adoptions, name) for name in space.names}
    parameters = np.column_stack([held(space.priors[name], given[name]) for name in given])
    fits, parameters = ~np.isnan(parameters), with_stand_ins(space, parameters)
    holds = holding(book, adoptions) & fits.all(axis=1)
    # A run outside the waves is never read again, so it cannot stand for one with a new output.
    holds &= (book.status != SET_ASIDE) | book.read[:, adoptions[-1].blocks].all(axis=1)
    outputs = _outputs(book, config, adoptions[-1].blocks)
    status, message = _outcomes(book, config, adoptions[-1].blocks, outputs)
    for at, name in enumerate(space.names):
        for row in np.flatnonzero(~fits[:, at]):
            note = f"its {name} was {_shown(given[name][row])}"
            message[row] = "; ".join(filter(None, (message[row], note)))
    unwanted = (status == PENDING) & ~_wanted(book, adoptions, parameters)
    status[~holds | unwanted | (book.shelf > 0)] = SET_ASIDE
    wave, designed = _waves(book, status, judged)
    return Runs(
        np.arange(1, len(book) + 1), wave, book.seed.copy(),
        book.attempt.copy(), status, book.seconds.copy(), message, parameters, outputs,
        designed, book.origin.copy(), book.simulator.copy(), holds,
    )  # fmt: skip


def _shown(value: object) -> object:
    return "unset" if value is None else f"{value:.15g}" if isinstance(value, float) else value


def _wanted(book: Logbook, adoptions: Sequence[Adoption], parameters: Array) -> Array:
    """Which runs are still worth making. Those that explore a wider prior go with that prior."""
    config = adoptions[-1].config
    wanted = config.space.supports(parameters)
    exploring = (book.origin == EXPLORING) & (book.status == PENDING)
    for number in np.unique(book.config[exploring]):
        if adoptions[number - 1].config.parameters != config.parameters:
            wanted &= ~(exploring & (book.config == number))
    return wanted


def _waves(book: Logbook, status: Array, judged: Array) -> tuple[Array, Array]:
    """The wave that sees each run, and the one that asked for it."""
    wave, designed, counts = book.wave.copy(), book.designed.copy(), status != SET_ASIDE
    if (good := (status == OK) & judged).any():
        # A design that comes back after its wave has ended joins the next one.
        last = wave[counts & judged].max()
        late = (status == PENDING) & ~judged & (wave <= last)
        wave[late] = designed[late] = last + 1
        wave[counts & (wave <= wave[good].min())] = 1  # wave 1 must have runs to be judged by
    return wave, designed


def _outcomes(book: Logbook, config: Config, blocks: Array, outputs: Array) -> tuple[Array, Array]:
    """A run that failed for want of outputs is good under a reader that finds them."""
    status, message = book.status.copy(), book.message.copy()
    found = any_by_output(config, np.isfinite(outputs))
    status[(status == FAILED) & found.any(axis=1)] = OK
    message[(status == OK) & np.isfinite(outputs).all(axis=1)] = ""
    refused = book.read[:, blocks] & ~found
    names = list(config.outputs)
    silent = (status == OK) & (message == "") & (book.origin != IMPORTED)
    for row in np.flatnonzero(silent & refused.any(axis=1)):
        message[row] = f"{names[refused[row].argmax()]}: its reader accepts no value"
    return status, message


def _outputs(book: Logbook, config: Config, blocks: Array) -> Array:
    """Until a run has been read anew, a reader that only screens otherwise takes the old values."""
    outputs = book.outputs[:, book.columns_of(blocks)]
    unread = ~book.read[:, blocks] & (book.status != PENDING)[:, None]
    if not unread.any() or len(blocks) == len(book.blocks):
        return outputs
    sources = [
        reading_key({key: v for key, v in block.reading.items() if key not in SCREENS})
        for block in book.blocks
    ]
    alike = defaultdict(list)
    for block, source in zip(book.blocks, sources, strict=True):
        for column in range(block.start, block.stop):
            alike[book.output_names[column], source].append(column)
    for at, (name, span) in enumerate(config.spans.items()):
        if not len(rows := np.flatnonzero(unread[:, at])):
            continue
        for column in range(span.start, span.stop):
            for other in alike[config.columns[column], sources[blocks[at]]]:
                values = screen(config.outputs, name, book.outputs[rows, other])
                outputs[rows, column] = np.where(np.isnan(values), outputs[rows, column], values)
    return outputs

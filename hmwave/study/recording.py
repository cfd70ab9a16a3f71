"""Entering in the logbook what has happened to a study's table of runs."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from hmwave.arrays import Array
from hmwave.config.schema import Config
from hmwave.runfile.logbook import NO_LABEL, Logbook
from hmwave.runs import IMPORTED, OK, PENDING, SET_ASIDE, Runs
from hmwave.simulator.readers import Reading
from hmwave.store import Tree
from hmwave.study.adoption import Adoption

STAMPS = ("wave", "designed", "seed", "attempt", "seconds", "message", "origin", "simulator")


def reading_of(output: Reading) -> dict[str, Any]:
    keys = set(Reading.model_fields)
    return output.model_dump(mode="json", include=keys, exclude_defaults=True, by_alias=True)


def reading_key(reading: Mapping[str, Any]) -> str:
    """Equal for equal readings, also if an earlier hmwave spelt one otherwise."""
    return _respelt(json.dumps(reading))


@lru_cache(maxsize=1024)
def _respelt(text: str) -> str:
    try:
        return json.dumps(reading_of(Reading.model_validate(json.loads(text))))
    except ValueError:
        return text


def blocks_for(book: Logbook, config: Config) -> Array:
    """Each output's block. One that has not been read in this way before gets a new one."""
    known = {
        (block.name, reading_key(block.reading), *book.output_names[block.span]): at
        for at, block in enumerate(book.blocks)
    }
    found = []
    new: list[tuple[str, dict[str, Any], list[str]]] = []
    for name, output in config.outputs.items():
        reading, cells = reading_of(output), config.columns[config.spans[name]]
        if (at := known.get((name, reading_key(reading), *cells))) is None:
            at = len(book.blocks) + len(new)
            new.append((name, reading, cells))
        found.append(at)
    book.add_blocks(new)
    return np.array(found)


def differs(a: Array, b: Array) -> Array:
    return (a != b) & ((a == a) | (b == b))


def any_by_output(config: Config, cells: Array) -> Array:
    """From a flag for each column of `Runs.outputs` to one for each output."""
    return np.logical_or.reduceat(cells, [span.start for span in config.spans.values()], axis=1)


def enter(book: Logbook, before: Runs, after: Runs, adoption: Adoption, number: int) -> Tree | None:
    """Bring the logbook from `before` to `after`, which are both seen under config `number`.

    Returns the rows, as they were, of any finished runs that this reopens or corrects.
    """
    count, same = len(before), after[: len(before)]
    if len(after) < count:
        raise ValueError("runs are never removed")
    book.grow(len(after))
    moved = differs(before.parameters, same.parameters)
    edited = differs(before.outputs, same.outputs)
    turned, counts = before.status != same.status, same.status != SET_ASIDE
    done, waiting = book.finished[:count], book.status[:count] == PENDING
    corrected = (edited & ~np.isnan(before.outputs)).any(axis=1) | moved.any(axis=1)
    corrected = done & counts & (corrected | (turned & (same.status != book.status[:count])))
    superseded = book.rows(np.flatnonzero(corrected)) if corrected.any() else None

    def and_new(marked: Array) -> Array:
        return np.append(np.flatnonzero(marked), np.arange(count, len(after)))

    for name in STAMPS:
        rows = and_new(differs(getattr(before, name), getattr(same, name)))
        book.put(name, rows, getattr(after, name)[rows])
    rows = and_new(corrected | (waiting & turned))
    book.put("status", rows, after.status[rows])
    book.shelve(np.flatnonzero(done & turned & ~counts))
    book.put("shelf", np.flatnonzero(turned & counts), 0)
    if len(rows := np.flatnonzero(corrected & (same.status != OK))):
        book.put("outputs", rows, np.nan)
        book.put("read", rows, False)
    if len(rows := and_new(waiting & same.finished)):
        _enter_made(book, after, rows, adoption, number)
    for at, (name, prior) in enumerate(adoption.config.space.priors.items()):
        if len(rows := np.flatnonzero(moved[:, at] & counts)):
            book.put_parameters(rows, {name: prior.typed(same.parameters[rows, at])})
    if len(rows := np.flatnonzero(done & same.finished & edited.any(axis=1))):
        _enter_amended(book, before[rows], same[rows], adoption)
    return superseded


def _enter_made(book: Logbook, runs: Runs, rows: Array, adoption: Adoption, number: int) -> None:
    """Runs that are new, or that have just ended: all of their values are the present config's."""
    config = adoption.config
    book.put("config", rows, number)
    for name in ("wave", "designed"):  # the view may have moved it on
        book.put(name, rows, getattr(runs, name)[rows])
    book.put("parameters", rows, np.nan)
    book.put("labels", rows, NO_LABEL)
    book.put_parameters(rows, config.space.columns(runs.parameters[rows]))
    if len(rows := rows[runs.status[rows] != PENDING]):
        outputs, simulated = runs.outputs[rows], runs.origin[rows] != IMPORTED
        book.put("outputs", np.ix_(rows, book.columns_of(adoption.blocks)), outputs)
        read = any_by_output(config, np.isfinite(outputs)) | simulated[:, None]
        book.put("read", np.ix_(rows, adoption.blocks), read)


def _enter_amended(book: Logbook, before: Runs, after: Runs, adoption: Adoption) -> None:
    """Gaps filled and values corrected. Other readings of a corrected output no longer stand."""
    config, edited = adoption.config, differs(before.outputs, after.outputs)
    touched = any_by_output(config, edited)
    wrong = any_by_output(config, edited & ~np.isnan(before.outputs))
    places = {name: at for at, name in enumerate(config.outputs)}
    for index, block in enumerate(book.blocks):
        if (at := places.get(block.name)) is None:
            continue
        own = index == adoption.blocks[at]
        which = touched[:, at] if own else wrong[:, at]
        rows, values = after.run_id[which] - 1, after.outputs[which, config.spans[block.name]]
        book.put("outputs", (rows, block.span), values if own else np.nan)
        book.put("read", (rows, index), own)

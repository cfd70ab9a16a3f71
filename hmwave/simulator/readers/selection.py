"""Selecting values from a source: line up its variables, keep some rows, evaluate a formula."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from hmwave.arrays import Array, Value
from hmwave.expressions import is_text, numeric, truth
from hmwave.simulator.readers.functions import formula
from hmwave.simulator.readers.settings import Read
from hmwave.simulator.readers.sources import Sources
from hmwave.simulator.readers.variables import MAX_VALUES, Source, Variable, variable
from hmwave.tables import to_number

_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'|`[^`]*`""")


def select(
    name: str,
    read: Read,
    sources: Sources,
    parameters: Mapping[str, Value],
    missing: Sequence[float] = (),
    outer: Read | None = None,
) -> Array:
    """The numbers that `read` gives: one if its formula reduces, else one for each row kept."""
    return select_rows(name, read, sources, parameters, missing, outer)[0]


def select_rows(
    name: str,
    read: Read,
    sources: Sources,
    parameters: Mapping[str, Value],
    missing: Sequence[float] = (),
    outer: Read | None = None,
    keys: Sequence[str] = (),
) -> tuple[Array, dict[str, Array], dict[str, int]]:
    """As `select`, with the variables `keys` on the same rows, and the length of each axis."""
    origin = outer if outer and not any(read.origin) else read
    if outer and not origin.file:
        origin = origin.model_copy(update={"file": outer.file})
    value = formula(read.value) if read.value else None
    where = formula(read.where) if read.where else None
    own = "match" if origin.pattern else name
    used = value.names if value else {own}
    variables = {}
    for key, inner in read.let.items():
        result = select(key, inner, sources, parameters, missing, origin)
        variables[key] = variable(result.squeeze())
    total, place = "", None
    if wanted := sorted({*used, *keys, *(where.names if where else ())} - variables.keys()):
        source = sources.open(origin)
        # A column that only picks rows, such as a depth, may well hold a true 0.
        codes = {key: [code for code in missing if code or key in used] for key in wanted}
        variables = _with_names(variables, codes, source, parameters)
        total, place = source.total, source.place
    columns, shape = _aligned(variables)
    try:
        if where:
            _refuse_near_misses(where.text, [columns[key] for key in sorted(where.names)])
        kept = np.broadcast_to(truth(where.evaluate(columns)) if where else True, shape)
        if not kept.any():
            raise ValueError(f"no row has {read.where}" if where else "there are no values")
        rows = {key: _kept(columns[key], kept) for key in used}
        if total and kept.ndim == 1 and kept[-1] and kept[:-1].any():
            raise ValueError(
                f"{total}: this row sums up the others; use 'where' to take it or them"
            )
        result = np.asarray(numeric(value.evaluate(rows) if value else rows[own]), dtype=float)
        if result.size == 1 and np.isnan(result).all():
            _refuse_gaps(rows)
        return result, {key: _kept(columns[key], kept) for key in keys}, _lengths(variables)
    except ValueError as error:
        raise ValueError(_placed(str(error), variables, place)) from None


def _placed(
    message: str, variables: Mapping[str, Variable], place: Callable[[int], str] | None
) -> str:
    """A table can say on which line the cell is, and why it is not a number."""
    for found in variables.values():
        if message.removesuffix(" is not a number") in found.fault:
            return found.fault
    if place and (cell := re.match(r"'(.*?)' is ", message, re.DOTALL)):
        for found in variables.values():
            for row in np.flatnonzero(found.values == cell[1])[:1] if found.fault else ():
                return f"{place(int(row))}: {message}"
    return message


def _refuse_near_misses(where: str, columns: Sequence[Array]) -> None:
    """A row labelled 'North' must not drop out of a sum over "north" unnoticed."""
    named = {double or single for double, single in _QUOTED.findall(where)} - {""}
    if not named:
        return
    wanted = {_loosely(text): text for text in sorted(named)}
    for column in filter(is_text, columns):
        for cell in sorted(set(column.ravel().tolist()) - named):
            if text := wanted.get(_loosely(cell)):
                raise ValueError(
                    f"'{cell}' is nearly \"{text}\"; name both in 'where', to take it or leave it:"
                    f' x in ["{text}", "{cell}"], or x == "{text}" and x != "{cell}"'
                )


def _loosely(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip(" .")


def _kept(column: Array, kept: Array) -> Array:
    return np.broadcast_to(column, kept.shape)[kept] if column.ndim else column


def _refuse_gaps(rows: Mapping[str, Array]) -> None:
    for name, column in sorted(rows.items()):
        if column.dtype == float and (gaps := np.isnan(column).sum()):
            hint = f" in {gaps} of {column.size} rows; to skip them, use where: isfinite({name})"
            raise ValueError(f"'{name}' is missing{hint if gaps < column.size else ''}")


def one(values: Array) -> float:
    """The only value of a selection."""
    if values.size != 1:
        raise ValueError(
            f"found {values.size} values, not one; narrow them with 'where',"
            " or reduce them in 'value' with first(), last(), mean() or the like"
        )
    return values.item()


def is_code(values: Array, codes: Sequence[float]) -> Array:
    """Where `values` hold a missing-value code, which may have been stored in single precision."""
    with np.errstate(over="ignore"):
        return np.isin(values, [*codes, *np.array(codes, dtype=np.float32)])


def _without(stored: Variable, codes: Sequence[float]) -> Variable:
    if not codes:
        return stored
    if is_text(stored.values):  # numbers among the text may yet be selected
        numbers = np.vectorize(to_number, otypes=[float])(stored.values)
        return stored._replace(values=np.where(is_code(numbers, codes), "nan", stored.values))
    return stored._replace(values=np.where(is_code(stored.values, codes), np.nan, stored.values))


def _with_names(
    known: dict[str, Variable],
    names: Mapping[str, Sequence[float]],
    source: Source,
    parameters: Mapping[str, Value],
) -> dict[str, Variable]:
    """Each name is the source's variable, or else a parameter, or else a position along an axis.

    `names` gives the missing-value codes of each.
    """
    found = dict(known)
    for name, codes in names.items():
        if stored := source.get(name):
            found[name] = _without(stored, codes)
    lengths = _lengths(found)
    for name in names:
        if name in found:
            continue
        if name in parameters:
            found[name] = Variable(np.asarray(parameters[name]), ())
        elif name in lengths:
            found[name] = Variable(np.arange(1.0, lengths[name] + 1), (name,))
        elif name == "row" and source.rows:
            found[name] = Variable(np.arange(1.0, source.rows + 1), (name,))
        elif name != "row" or all(other in found for other in names if other != "row"):
            raise ValueError(source.lacks(name))
    return found


def _lengths(variables: Mapping[str, Variable]) -> dict[str, int]:
    lengths: dict[str, int] = {}
    # The widest variable comes first, so that the axes keep its order.
    for name, (values, axes, _) in sorted(variables.items(), key=lambda item: -len(item[1].axes)):
        for axis, length in zip(axes, values.shape, strict=True):
            if lengths.setdefault(axis, length) != length:
                raise ValueError(
                    f"'{name}' has {length} values along '{axis}', but others have {lengths[axis]}"
                )
    return lengths


def _aligned(variables: Mapping[str, Variable]) -> tuple[dict[str, Any], tuple[int, ...]]:
    """The variables shaped so that they broadcast together by their axes' names, and that shape."""
    lengths = _lengths(variables)
    if math.prod(lengths.values()) > MAX_VALUES:
        raise ValueError(f"together the variables span more than {MAX_VALUES:,} values")
    columns = {}
    for name, (values, axes, _) in variables.items():
        order = [axes.index(axis) for axis in lengths if axis in axes]
        shape = [length if axis in axes else 1 for axis, length in lengths.items()]
        columns[name] = values.transpose(order).reshape(shape) if axes else values
    return columns, tuple(lengths.values())

"""Selecting values from a source: line up its variables, keep some rows, evaluate a formula."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hmwave.arrays import Array, Value
from hmwave.expressions import numeric, truth
from hmwave.simulator.readers.functions import formula
from hmwave.simulator.readers.settings import Read
from hmwave.simulator.readers.sources import Sources
from hmwave.simulator.readers.variables import MAX_VALUES, Source, Variable, variable


def select(
    name: str,
    read: Read,
    sources: Sources,
    parameters: Mapping[str, Value],
    missing: Sequence[float] = (),
    outer: Read | None = None,
) -> Array:
    """The numbers that `read` gives: one if its formula reduces, else one for each row kept."""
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
    if wanted := sorted({*used, *(where.names if where else ())} - variables.keys()):
        variables = _with_names(variables, wanted, sources.open(origin), parameters)
    columns, shape = _aligned(variables)
    try:
        kept = np.broadcast_to(truth(where.evaluate(columns)) if where else True, shape)
        if not kept.any():
            raise ValueError(f"no row has {read.where}" if where else "there are no values")
        rows = {key: _kept(columns[key], kept) for key in used}
        for key in used - parameters.keys() - {"row"} if missing else ():
            if rows[key].dtype == float:
                rows[key] = np.where(is_code(rows[key], missing), np.nan, rows[key])
        return np.asarray(numeric(value.evaluate(rows) if value else rows[own]), dtype=float)
    except ValueError as error:
        # A table can say on which line the cell is, and why it is not a number.
        cell = str(error).removesuffix(" is not a number")
        faults = (found.fault for found in variables.values() if cell in found.fault)
        raise ValueError(next(faults, str(error))) from None


def _kept(column: Array, kept: Array) -> Array:
    return np.broadcast_to(column, kept.shape)[kept] if column.ndim else column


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


def _with_names(
    known: dict[str, Variable],
    names: Sequence[str],
    source: Source,
    parameters: Mapping[str, Value],
) -> dict[str, Variable]:
    """Each name is the source's variable, or else a parameter, or else a position along an axis."""
    found = known | {name: stored for name in names if (stored := source.get(name))}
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

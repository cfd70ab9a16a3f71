"""An output's `read` formula, applied to imported columns that have one value a run."""

from collections.abc import Callable, Mapping

import numpy as np

from hmwave.arrays import Array
from hmwave.config.schema import Config
from hmwave.expressions import numeric
from hmwave.simulator.readers import Read, formula
from hmwave.simulator.readers.functions import REDUCTIONS
from hmwave.simulator.readers.rows import is_code

WRITTEN = "\n"  # after a column's name: as it was before the formula of an output of that name


def is_row_by_row(read: Read | None) -> bool:
    if not (read and read.value) or read.where or read.let or read.at or read.pattern:
        return False
    return not formula(read.value).calls & REDUCTIONS.keys()


def columns_for(config: Config, name: str) -> set[str]:
    """Those that the output's value is made from."""
    read = config.outputs[name].read
    if not (read and read.value):
        return {name}
    return set(formula(read.value).names - config.parameters.keys() - read.let.keys())


def headings_for(config: Config, name: str) -> set[str]:
    """The same, with their cells: for a series, T - 273 takes its cell [3] from T[3]."""
    cells = {"", *(column.removeprefix(name) for column in config.columns[config.spans[name]])}
    return {own + cell for own in columns_for(config, name) for cell in cells}


def applied(
    config: Config,
    name: str,
    columns: Mapping[str, Array],
    parameters: Callable[[], Mapping[str, Array]],
) -> dict[str, Array]:
    """The output's cells for which there is all that its formula needs."""
    output, found, needed = config.outputs[name], {}, columns_for(config, name)
    value = formula(output.read.value) if output.read and output.read.value else None
    known = parameters() if columns and value and value.names != needed else {}
    for cell in config.columns[config.spans[name]] if needed else ():
        headings = {own: own + cell.removeprefix(name) for own in needed}
        given = {own: columns.get(heading, columns.get(own)) for own, heading in headings.items()}
        values = {
            own: np.where(is_code(column, output.missing), np.nan, column)
            for own, column in given.items()
            if column is not None
        }
        if values.keys() == needed:
            found[cell] = numeric(value.evaluate({**known, **values})) if value else values[name]
    return found

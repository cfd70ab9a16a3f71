"""A run file, for scripts and notebooks. Its tables are those that the commands print."""

import os
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from hmwave.arrays import Array
from hmwave.errors import InputError, counted
from hmwave.inference import stored
from hmwave.parallel import single_threaded_blas
from hmwave.sampling.region import draws
from hmwave.study import Study
from hmwave.tables import Table
from hmwave.wave.points import matching_runs, prediction_table, read_points, run_table

MOST_DRAWS = 1_000_000
Columns = dict[str, Array]  # `pandas.DataFrame` takes this as it is


class RunFile:
    """A study as it was when `hmwave.open` read it. Open it again to see later waves."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._study = Study.open(Path(path).expanduser().absolute())

    def __repr__(self) -> str:
        status = self._study.status()
        sizes = f"{counted(self.waves, 'wave')}, {counted(status['runs'], 'run')}"
        return f"<hmwave run file {self._study.path}: {sizes}, {status['state']}>"

    @property
    def parameters(self) -> list[str]:
        """The names of the free parameters."""
        return self._study.config.space.names

    @property
    def outputs(self) -> list[str]:
        """The names of the outputs, with one for each cell of a series or field."""
        return list(self._study.config.columns)

    @property
    def waves(self) -> int:
        """How many waves are finished."""
        return len(self._study.summaries)

    def status(self) -> dict[str, Any]:
        """The state of the study and each wave's figures, as in `hmwave status --json`."""
        return deepcopy(self._study.status())

    def runs(self, matching: bool = False) -> Columns:
        """A row for each run, or for each that matches, as in `hmwave export`."""
        study = self._study
        return deepcopy(
            run_table(study, matching_runs(study) if matching else study.runs[study.runs.listed])
        )

    def sample(self, n: int = 1000, wave: int | None = None) -> Columns:
        """`n` distinct draws from the prior within the region, as in `hmwave sample`.

        A region of whole numbers may have fewer. The same call gives the same draws.
        """
        if not (isinstance(n, int | np.integer) and 1 <= n <= MOST_DRAWS):
            raise InputError(f"n must be a whole number from 1 to {MOST_DRAWS:,}, not {n!r}")
        study = self._study
        with single_threaded_blas():
            rng = study.rng(study.finished(wave), "sample")
            values = draws(study.region(wave), study.cloud(wave), int(n), rng)
        return study.config.space.columns(values)

    def predict(self, points: Mapping[str, Any], wave: int | None = None) -> Columns:
        """Emulate and judge points, as in `hmwave predict`.

        `points` is a dict or a DataFrame with a column for each free parameter. A lone value
        stands for a whole column.
        """
        space = self._study.config.space
        values = read_points(_table(points, [*space.names, *space.fixed]), space)
        with single_threaded_blas():
            return prediction_table(self._study, values, wave)

    def posterior(self) -> Columns:
        """The draws that `hmwave calibrate` last stored."""
        study = self._study
        if not (found := stored.posterior(study)):
            raise InputError(f"{study.path} holds no posterior; run: hmwave calibrate {study.path}")
        return study.config.space.columns(found.values)


def _table(points: Mapping[str, Any], used: list[str]) -> Table:
    """As text, which keeps every digit, so that points are checked just as a file's are."""
    if not hasattr(points, "keys") or not len(names := list(points.keys())):
        raise InputError("points must be a dict or a DataFrame, with a column for each parameter")
    try:
        given = (np.array(points[name] if name in used else "", object, ndmin=1) for name in names)
        cells = np.stack(np.broadcast_arrays(*given), axis=1)
    except ValueError as error:
        raise InputError("points: the columns differ in length") from error
    if cells.ndim != 2:
        raise InputError("points: each column must be one value, or a flat list of them")
    text = cells.astype(np.dtypes.StringDType())
    return Table("points", list(map(str, names)), text, range(len(text)), ",")

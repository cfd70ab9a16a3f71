"""The statistical model of a finished study: what the sampler and the forecasts ask of it.

A unit point here has the free parameters, and then the sampled hyperparameters of each learned
discrepancy.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hmwave.arrays import Array
from hmwave.config.fields import FieldOutput
from hmwave.config.outputs import absolute
from hmwave.config.schema import Config
from hmwave.criteria.evidence import within_reach
from hmwave.criteria.fit import Fit
from hmwave.criteria.observations import Observations
from hmwave.emulation.prediction import Prediction
from hmwave.errors import InputError, listing
from hmwave.fields import Field
from hmwave.inference.discrepancy import FEW, Declared, Drawn, Learned, directions
from hmwave.sampling.region import Region
from hmwave.space import Space
from hmwave.study import Study
from hmwave.targets import Targets

MOST_VALUES = 2_000_000  # predicted in one task
TYPICAL = 200  # points that stand for the region

Process = Learned | Declared


@dataclass(frozen=True)
class Model:
    config: Config
    fit: Fit
    region: Region
    targets: Targets
    fields: tuple[Field, ...]
    typical: Array  # features of some points of the region

    @classmethod
    def of(cls, study: Study) -> "Model":
        config, space, number = study.config, study.config.space, study.finished()
        unit = study.wave().cloud.some(TYPICAL, study.rng(number, "inference"))
        typical = space.features(space.from_unit(unit))
        seen = study.runs.outputs[study.runs.finished & (study.runs.wave <= number)]
        targets, fields = within_reach(config.targets(number), config.fields, seen)
        return cls(config, study.wave().fit, study.region(), targets, fields, typical)

    @property
    def space(self) -> Space:
        return self.config.space

    def values(self, unit: Array) -> Array:
        return self.space.from_unit(unit[:, : self.space.size])

    def predict(self, values: Array) -> Prediction:
        return self.fit.predict(self.space.features(values))

    @cached_property
    def usual(self) -> Prediction:
        return self.fit.predict(self.typical[: max(MOST_VALUES // self.fit.size, 20)])

    @cached_property
    def discrepancy_sd(self) -> Array:
        """For each column. Where nothing is observed, a percentage is of the usual prediction."""
        usual, sizes = np.nan_to_num(np.median(self.usual.mean, axis=0)), []
        reference = np.where(self.targets.matched, self.targets.centre, usual)
        for output, span in zip(
            self.config.outputs.values(), self.config.spans.values(), strict=True
        ):
            if not isinstance(output, FieldOutput):
                sizes.append([absolute(output.discrepancy, reference[span.start])])
            elif output.discrepancy is None:
                sizes.append(np.zeros(output.size))  # type: ignore[arg-type]
            else:  # a table of observations has no sd for the gaps
                own = output.discrepancy.sizes(reference[span])
                gaps = (own == 0) & ~self.targets.matched[span] & own.any()
                sizes.append(np.where(gaps, np.sqrt(own @ own / max(np.sum(own > 0), 1)), own))  # type: ignore[arg-type]
        return np.concatenate(sizes)

    @cached_property
    def processes(self) -> tuple[Process, ...]:
        """One for each observed field whose errors are correlated or learned."""
        made = (self._process(field) for field in self.fields if len(field.seen))
        return tuple(process for process in made if process)

    def _process(self, field: Field) -> Process | None:
        output = self.config.outputs[field.name]
        assert isinstance(output, FieldOutput)
        if not (output.discrepancy and output.discrepancy.learn):
            return Declared(field, self.discrepancy_sd[field.columns]) if field.correlated else None
        residual, extra = residuals(field, self.usual)
        if not np.isfinite(residual).all():
            raise InputError(
                f"outputs.{field.name}: its discrepancy cannot be learned, as some observed "
                "cells have no emulator; see `hmwave status`"
            )
        errors = output.discrepancy
        kernel = errors.kernel if "kernel" in errors.model_fields_set else "matern"
        most = self.discrepancy_sd[field.columns]
        indices = np.indices(field.shape).reshape(len(field.axes), -1)
        learned = Learned(field, most, kernel, tuple(directions(output, field.axes, indices)))
        return learned if len(field.seen) <= FEW else learned.with_likeliest_shape(residual, extra)

    @cached_property
    def learned(self) -> tuple[Learned, ...]:
        return tuple(process for process in self.processes if isinstance(process, Learned))

    @property
    def names(self) -> list[str]:
        """Of a unit point's coordinates."""
        own = [f"the discrepancy of {p.field.name}" for p in self.learned for _ in range(p.size)]
        return self.space.names + own

    def hyperparameters(self, unit: Array) -> Iterator[tuple[Process, Array]]:
        start = self.space.size
        for process in self.processes:
            yield process, process.from_unit(unit[:, start : start + process.size])
            start += process.size

    def density(self, unit: Array) -> Array:
        """The log likelihood. The region does not clip it, unless its waves are nested."""
        values = self.values(unit)
        logs = self.fit.log_likelihood(
            self.space.features(values),
            (lambda rows: self.errors(unit[rows])) if self.learned else None,
        )
        allowed = (
            self.space.obeys(values) if self.config.waves.revise else self.region.contains(values)
        )
        return np.where(allowed & ~np.isnan(logs), logs, -np.inf)

    def errors(self, unit: Array) -> Observations:
        """The criterion's, with each learned discrepancy in place of the waves' allowance."""
        own = self.fit.criterion.observations
        drawn = [
            Drawn(p, np.searchsorted(own.columns, p.field.columns[p.field.seen]), hyper)
            for p, hyper in self.hyperparameters(unit)
            if isinstance(p, Learned)
        ]
        taken = {block.places[0] for block in drawn}
        return replace(own, blocks=(*(b for b in own.blocks if b.places[0] not in taken), *drawn))

    def unemulated(self) -> str:
        """The targets that have no emulator, in words."""
        own, lacking = (
            self.fit.criterion.observations,
            np.asarray(np.isnan(self.usual.mean).all(axis=0)),
        )
        if own.ignored is not None:
            lacking[own.columns[own.ignored]] = True
        lacking &= self.targets.matched & (self.fit.model is self.fit.outputs)
        return listing(np.array(self.config.columns)[lacking])


def residuals(field: Field, outputs: Prediction) -> tuple[Array, Array]:
    """The observations less the simulator, and the variance that the simulator's side adds."""
    columns = field.columns[field.seen]
    extra = outputs.variance[:, columns] + outputs.noise[:, columns]
    return field.observed[field.seen] - outputs.mean[:, columns], extra

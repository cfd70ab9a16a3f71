"""The statistical model of a finished study: what the sampler and the forecasts ask of it.

A unit point here has the free parameters, and then the sampled hyperparameters of each learned
discrepancy.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.config.fields import FieldOutput
from hmwave.config.outputs import absolute
from hmwave.config.schema import Config
from hmwave.criteria.base import Fit
from hmwave.errors import InputError, listing
from hmwave.fields import Field
from hmwave.inference.discrepancy import FEW, Declared, Learned, directions
from hmwave.inference.gaussian import log_normal
from hmwave.parallel import spread
from hmwave.prediction import Prediction
from hmwave.region.region import Region
from hmwave.space import Space
from hmwave.study import Study
from hmwave.targets import Targets

# Points a task, which must not follow the number of cores. Costly emulators repay more tasks.
CHUNK, SMALL_CHUNK, COSTLY = 500, 125, 4000
MOST_VALUES = 2_000_000  # predicted in one task
TYPICAL = 200  # points that stand for the region

Process = Learned | Declared


@dataclass(frozen=True)
class Model:
    config: Config
    fit: Fit
    region: Region
    targets: Targets
    typical: Array  # features of some points of the region

    @classmethod
    def of(cls, study: Study) -> "Model":
        config, space, number = study.config, study.config.space, study.finished()
        unit = study.wave().cloud.some(TYPICAL, study.rng(number, "inference"))
        typical = space.features(space.from_unit(unit))
        return cls(config, study.wave().fit, study.region(), config.targets(number), typical)

    @property
    def space(self) -> Space:
        return self.config.space

    def values(self, unit: Array) -> Array:
        return self.space.from_unit(unit[:, : self.space.size])

    def predict(self, values: Array) -> Prediction:
        return self.fit.predict(self.space.features(values))

    @cached_property
    def usual(self) -> Prediction:
        return self.fit.predict(self.typical[: max(MOST_VALUES // self.fit.outputs, 20)])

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
        made = (self._process(field) for field in self.config.fields if len(field.seen))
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

    def density(self, unit: Array, floor: Array) -> Array:
        """See `walking.Density`."""

        def task(rows: Array) -> Array:
            values = self.values(unit[rows])
            logs = np.nan_to_num(
                self.log_likelihood(unit[rows], values), nan=-np.inf, neginf=-np.inf
            )
            hopeful = np.flatnonzero(logs > floor[rows])
            if len(hopeful):
                logs[hopeful[~self.region.contains(values[hopeful])]] = -np.inf
            return logs

        size = SMALL_CHUNK if work(self.config, self.fit) > COSTLY else CHUNK
        size = max(min(size, MOST_VALUES // self.fit.outputs), 1)
        return np.hstack(spread(task, np.array_split(np.arange(len(unit)), -(-len(unit) // size))))

    def log_likelihood(self, unit: Array, values: Array) -> Array:
        """The criterion's own, with each learned discrepancy in place of the waves' allowance."""
        x = self.space.features(values)
        if not self.learned:
            return self.fit.judge.log_likelihood(x)
        logs, own = np.zeros(len(x)), np.zeros(self.fit.outputs, dtype=bool)
        mean, variance, noise = np.zeros((3, len(x), self.fit.outputs))
        for part, touched in zip(self.fit.emulation.parts, self._touched, strict=True):
            if touched:
                found, columns = part.predict(x), part.columns
                mean[:, columns], variance[:, columns] = found.mean, found.variance
                noise[:, columns], own[columns] = found.noise, True
            elif self.targets.matched[part.columns].any():
                logs += part.log_likelihood(x)
        return logs + self.log_given(unit, Prediction(mean, variance, noise), own)

    @cached_property
    def _touched(self) -> list[bool]:
        """Which of the fit's parts emulate an observation whose discrepancy is learned."""
        columns = np.hstack([p.field.columns[p.field.seen] for p in self.learned])
        return [bool(np.isin(part.columns, columns).any()) for part in self.fit.emulation.parts]

    def log_given(self, unit: Array, outputs: Prediction, columns: Array) -> Array:
        """The log likelihood of the targets in the mask `columns`, were these the outputs."""
        logs, left = np.zeros(len(unit)), columns & self.targets.matched
        for process, hyper in self.hyperparameters(unit):
            if left[own := process.field.columns[process.field.seen]].all():
                logs += process.log_density(hyper, *residuals(process.field, outputs))
                left[own] = False
        below, above = self.targets.below[left], self.targets.above[left]
        gap = outputs.mean[:, left] - self.targets.centre[left]
        variance = (
            outputs.variance[:, left] + outputs.noise[:, left] + np.minimum(below, above) ** 2
        )
        limit = np.maximum(below, above) == np.inf
        inward = np.where(above > below, gap, -gap)[:, limit]
        logs += special.log_ndtr(inward / np.sqrt(variance[:, limit] + 1e-300)).sum(axis=1)
        return logs + log_normal(gap[:, ~limit], variance[:, ~limit])

    def unemulated(self) -> str:
        """The targets that have no emulator, in words."""
        lacking = self.targets.matched & np.isnan(self.usual.mean).all(axis=0)
        return listing(np.array(self.config.columns)[lacking])


def work(config: Config, fit: Fit) -> int:
    """A measure of one prediction's cost: emulators times design points."""
    emulators = sum(min(len(part.columns), 30) for part in fit.emulation.parts)  # a part has many
    return max(emulators, 1) * min(max(len(fit.matching) // config.replicates, 100), 600)


def residuals(field: Field, outputs: Prediction) -> tuple[Array, Array]:
    """The observations less the simulator, and the variance that the simulator's side adds."""
    columns = field.columns[field.seen]
    extra = outputs.variance[:, columns] + outputs.noise[:, columns]
    return field.observed[field.seen] - outputs.mean[:, columns], extra

"""A study as of one wave, with what several sections need of it, each worked out once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hmwave.arrays import Array
from hmwave.config.outputs import Output, absolute
from hmwave.emulation.prediction import Prediction
from hmwave.emulation.validation import Check
from hmwave.report import picking
from hmwave.report.projection import Projection, explore
from hmwave.report.rulers import Ruler
from hmwave.runs import FAILED
from hmwave.sampling.region import draws
from hmwave.study import Study
from hmwave.targets import Targets, implausibility
from hmwave.wave.points import matching_runs

MOST_SHOWN = 1200  # runs in a figure
MOST_VALUES = 8_000_000  # points times outputs, held at a time
EASY_WORK = 3000  # emulators times runs, up to which nothing is stinted
LATTICE = 10  # parameters
ZOOM = 0.4  # a region that spans less of a prior's range than this is magnified


@dataclass(frozen=True)
class Sample:
    """Points that stand for the whole prior, and are densest near the region."""

    values: Array
    mass: Array
    implausibility: Array


class View:
    def __init__(self, study: Study, number: int | None = None, show: Sequence[str] = ()) -> None:
        self.number, self.waves_run = study.finished(number), len(study.summaries)
        self.study = study = study.as_of(self.number)
        self.config, self.space, self.names = study.config, study.config.space, study.config.columns
        self.chosen_parameters, self.chosen_outputs = picking.chosen(study, show)
        wave = study.wave(self.number)
        self.fit, self.cloud, self.summary = wave.fit, wave.cloud, wave.summary
        self.checks = [Check(**check) for check in wave.validation]
        self.summaries = study.summaries
        self.region, self.targets = study.region(self.number), self.config.targets(self.number)
        self.cutoff, self.empty = self.summary["cutoff"], not wave.cloud.volume
        self.runs = study.runs[study.runs.finished & (study.runs.wave <= self.number)]
        self.rulers = [Ruler.of(*item) for item in self.space.priors.items()]
        self._samples: dict[int, Sample] = {}

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream for each purpose, so that no figure depends on which others are drawn."""
        root = self.study.rng(self.number, "report").integers(2**63)
        return np.random.default_rng([root, *purpose.encode()])

    def afford(self, points: int, every_output: bool = False) -> int:
        """Fewer points where emulation is costly. It goes by counts, so a report is repeatable."""
        work = self.fit.work * len(self.region.fits) * (1 + min(self.distinct_points, 600) / 300)
        points = int(points * min((EASY_WORK / (work + 20 * len(self.names))) ** 0.5, 1))
        return max(min(points, MOST_VALUES // len(self.names)) if every_output else points, 60)

    @cached_property
    def distinct_points(self) -> int:
        return len(np.unique(self.runs.parameters, axis=0))

    @cached_property
    def matching(self) -> Array:
        return np.isin(self.runs.run_id, matching_runs(self.study).run_id)

    @cached_property
    def failed(self) -> Array:
        """Runs that crashed, or that left out an output which a match needs."""
        lacking = np.isnan(self.runs.outputs[:, self.targets.matched]).any(axis=1)
        return (self.runs.status == FAILED) | (lacking & (self.runs.message != ""))

    @cached_property
    def misfit(self) -> Array:
        return self.targets.misfit(self.runs.outputs)

    @cached_property
    def best(self) -> Array:
        """A row for each point at which a run worked, the best first."""
        rows = np.flatnonzero(self.runs.status != FAILED)
        rows = rows[np.lexsort((self.misfit[rows], ~self.matching[rows]))]
        rows = rows[np.sort(np.unique(self.runs.parameters[rows], axis=0, return_index=True)[1])]
        if self.direct:
            return rows
        rows = rows[: 4 * MOST_SHOWN]
        return rows[np.lexsort((-self.merit(rows)[1], ~self.matching[rows]))]

    def merit(self, rows: Array) -> tuple[str, Array]:
        """A name, and a figure that is highest for the best of these runs."""
        criterion, outputs = self.config.criterion, self.runs.outputs[rows]
        if criterion.kind != "distance":
            x = self.space.features(self.runs.parameters[rows])
            return "Emulated log-likelihood", self.fit.log_likelihood(x)
        if criterion.output is None:
            return "Minus the squared misses", -np.sum(self.bands.misses(outputs) ** 2, axis=1)
        own = outputs[:, self.names.index(criterion.output)]
        maximised = criterion.goal == "maximise"
        return (criterion.output, own) if maximised else (f"Minus {criterion.output}", -own)

    @cached_property
    def direct(self) -> bool:
        """Whether each run is judged by itself, each output against its target."""
        alike = np.array_equal(self.matching, self.misfit <= self.targets.cutoff)
        return alike and self.by_output and not self.noisy

    @cached_property
    def by_output(self) -> bool:
        """Whether single outputs rule points out, which under a likelihood they do not."""
        scores = self.fit.each(self.space.features(self.prior[:20]))
        return self.cutoff == self.targets.cutoff and bool(scores.any())

    @property
    def emulated(self) -> bool:
        """Whether there is any emulator, and so any ground for an estimate."""
        return self.fit.model is not None

    @cached_property
    def unit(self) -> str:
        """What is counted as matching."""
        return "run" if self.direct or self.distinct_points == len(self.runs) else "design point"

    @cached_property
    def prediction(self) -> Prediction:
        """At the first points of `values`."""
        points = self.values[: self.afford(600, every_output=True)]
        return self.fit.predict(self.space.features(points))

    @cached_property
    def noisy(self) -> bool:
        return bool(np.any(self.prediction.noise > 0))

    @cached_property
    def noise(self) -> Array:
        """Each output's stochastic variance within the region, if a match allows for it."""
        noise = np.nan_to_num(np.median(self.prediction.noise, axis=0))
        return noise * (self.config.criterion.match == "realisation")

    @cached_property
    def bands(self) -> Targets:
        """The targets, widened by that."""
        own, sd = self.targets, np.sqrt(self.noise)
        return replace(own, below=np.hypot(own.below, sd), above=np.hypot(own.above, sd))

    @cached_property
    def shown(self) -> Array:
        """The rows that figures draw: all, or else some matches and a random share of the rest."""
        rows = self.rng("shown").permutation(len(self.runs))
        matches = rows[self.matching[rows]][: MOST_SHOWN // 6]
        return np.sort(np.append(matches, rows[~np.isin(rows, matches)])[:MOST_SHOWN])

    def implausibility(self, values: Array, number: int | None = None) -> Array:
        """For figures, in which a point that only the trim excludes is just over the cutoff."""
        number = number or self.number
        within, trim, _ = self.study.region(number).margins(values)
        over = np.where(trim < 0, 1.001 + 1e-3 * np.log1p(np.abs(trim)), 0)
        return np.maximum(1 - within, over) * self.summaries[number - 1]["cutoff"]

    def sample(self, number: int | None = None) -> Sample:
        number = number or self.number
        if number not in self._samples:
            cloud = self.study.wave(number).cloud
            step = max(len(cloud.outside) // self.afford(2000), 1)
            inside = cloud.some(self.afford(1000), self.rng("sample"))
            left = cloud.volume or max(1 - cloud.outside_mass.sum(), 0)
            mass = np.append(
                cloud.outside_mass[::step] * step, np.full(len(inside), left / len(inside))
            )
            values = self.space.from_unit(np.vstack([cloud.outside[::step], inside]))
            self._samples[number] = Sample(values, mass, self.implausibility(values, number))
        return self._samples[number]

    @cached_property
    def values(self) -> Array:
        """A uniform sample of the region or, if it is empty, the least implausible points."""
        stored = self.space.from_unit(self.rng("order").permutation(self.cloud.unit))
        if self.empty or all(prior.whole for prior in self.space.priors.values()):
            return stored
        volume = self.cloud.volume
        tries = 1 / volume if volume > 0.05 else 5 + self.space.size // 2  # for each new point
        more = min(int(self.afford(60_000) / tries) // len(stored), 10) * len(stored)
        return np.vstack([stored, draws(self.region, self.cloud, more, self.rng("values"))])

    @cached_property
    def prior(self) -> Array:
        return self.space.from_unit(self.space.draw(20_000, self.rng("prior")))

    @cached_property
    def centre(self) -> Array:
        """The least implausible point of the sample."""
        sample = self.sample()
        return sample.values[np.argmin(sample.implausibility)]

    @cached_property
    def _ranked_parameters(self) -> list[int]:
        inside, prior = (self.space.to_unit(points[:4000]) for points in (self.values, self.prior))
        return picking.parameters(inside, prior)

    def parameters(self, most: int) -> list[int]:
        """Those to draw: the user's choice, or else the most constrained, in the config's order."""
        return self.chosen_parameters or sorted(self._ranked_parameters[:most])

    @cached_property
    def windows(self) -> list[Ruler]:
        """Each parameter's ruler, narrowed to the region where that is small."""
        windows = []
        for ruler, column in zip(self.rulers, self.values.T, strict=True):
            start, end = ruler([column.min(), column.max()])
            pad = max(0.35 * (end - start), 1e-9)
            if not (self.empty or ruler.labels or self.space.size == 1) and end - start < ZOOM:
                ruler = ruler.part(max(start - pad, min(start, 0)), min(end + pad, max(end, 1)))
            windows.append(ruler)
        return windows

    @cached_property
    def projection(self) -> Projection:
        columns, sample = self.parameters(LATTICE), self.sample()
        projection = Projection.blank(columns, [self.windows[c] for c in columns], self.space.size)
        projection.add(sample.values, sample.implausibility)
        budget = self.afford(min(4000 * len(columns), 20_000))
        explore(projection, self.space, self.implausibility, budget, self.rng("projection"))
        return projection

    def scores(self, values: Array) -> Array:
        """Each output's implausibility; if the criterion has none, as if it were judged alone."""
        x, targets = self.space.features(values), self.targets
        if self.by_output:
            return self.fit.each(x)
        found, sides = self.fit.predict(x), (targets.below, targets.above)
        scores = implausibility(
            found.mean, found.variance + found.noise * (self.noise > 0), targets.centre, *sides
        )
        return np.nan_to_num(scores)

    @cached_property
    def prior_misses(self) -> Array:
        """Which outputs are implausible at the first points of `prior`."""
        return self.scores(self.prior[: self.afford(3000, every_output=True)]) > self.targets.cutoff

    @cached_property
    def ruled_out(self) -> Array:
        """The share of the prior that each output would rule out alone."""
        return self.prior_misses.mean(axis=0)

    @cached_property
    def centre_scores(self) -> Array:
        return self.scores(self.centre[None])[0]

    @cached_property
    def discrepancy(self) -> Array:
        """Each output's, as a standard deviation."""
        sd = np.zeros(len(self.names))
        for name, output in self.config.outputs.items():
            if isinstance(output, Output):
                column = self.config.spans[name].start
                sd[column] = absolute(output.discrepancy, self.targets.centre[column])
        for field in self.config.fields:
            sd[field.columns] = field.discrepancy.sd
        return sd

    @cached_property
    def _ranked_outputs(self) -> list[int]:
        weight, tier = self.ruled_out + 0.2, self.targets.matched + 1 * (self.ruled_out == 1)
        if self.empty:
            tier = tier + 2 * (self.centre_scores > self.targets.cutoff)
            weight = np.minimum(self.centre_scores / self.sample().implausibility.min(), 1)
        return picking.outputs(self.runs.outputs[self.shown], np.nan_to_num(weight), tier)

    def outputs(self, most: int) -> list[int]:
        """Those to draw: the user's choice, or else those that rule out most, in order."""
        return self.chosen_outputs or sorted(self._ranked_outputs[:most])

"""Every output's real value under a distribution of the parameters."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from hmwave.arrays import Array
from hmwave.emulation.prediction import Prediction
from hmwave.inference.discrepancy import Learned
from hmwave.inference.elsewhere import Places
from hmwave.inference.model import Model, Process, residuals
from hmwave.inference.stored import Forecast, Posterior
from hmwave.sampling.region import draws
from hmwave.study import Study

DRAWS, FEWEST_DRAWS = 4000, 200
MOST_VALUES = 1_000_000  # draws x outputs, unless that leaves too few draws
SAMPLE = 12_000  # values of each output from which its band is read
BLOCK = 2_000_000  # such values at a time

Simulated = Callable[[Array, np.random.Generator], Array]  # these columns, at each draw
Informed = tuple[Process, Array, tuple[Array, Array]]  # with its hyperparameters and residuals


def forecast(study: Study, under: str | Posterior, level: float = 0.95) -> Forecast:
    """`under` is "nroy", "prior" or a posterior."""
    model, values, outputs, processes = _drawn(study, under)
    shift, doubt = (
        np.zeros_like(outputs.mean),
        np.tile(model.discrepancy_sd**2, (len(outputs.mean), 1)),
    )
    for process, hyper, known in processes:
        own = process.field.columns
        shift[:, own], doubt[:, own] = process.given(hyper, *known)
    x, mixture = model.space.features(values), model.fit.outputs

    def simulated(columns: Array, rng: np.random.Generator) -> Array:
        return mixture.draw(x, columns, rng) if mixture else outputs.mean[:, columns]

    return _summary(
        study, under, level, np.arange(model.fit.size), outputs, simulated, shift, doubt
    )


def forecast_at(
    study: Study, under: str | Posterior, level: float, wanted: list[Places]
) -> Iterator[Forecast]:
    """For each field, at the rows of a table."""
    model, _, outputs, processes = _drawn(study, under)
    for places in wanted:
        own, near = places.interpolated(outputs), places.field.columns[places.nearest]
        shift, doubt = (
            np.zeros_like(own.mean),
            np.tile(model.discrepancy_sd[near] ** 2, (len(own.mean), 1)),
        )
        for process, hyper, known in processes:
            if process.field.name == places.field.name:
                shift, doubt = places.given(process, hyper, known)
        found = _summary(study, under, level, near, own, partial(_normal, own), shift, doubt)
        yield replace(found, names=np.full(len(near), places.field.name))


def _drawn(study: Study, under: str | Posterior) -> tuple[Model, Array, Prediction, list[Informed]]:
    model, rng = Model.of(study), study.rng(study.finished(), "inference")
    count = int(np.clip(MOST_VALUES // model.fit.size, FEWEST_DRAWS, DRAWS))
    if isinstance(under, Posterior):
        outputs = model.predict((under := under.thinned(count)).values)
        found = [(p, hyper, residuals(p.field, outputs)) for p, hyper in _conditioned(model, under)]
        return model, under.values, outputs, [each for each in found if np.isfinite(each[2]).all()]
    if under == "nroy":
        values = draws(study.region(), study.cloud(), count, rng)
    else:
        values = model.space.from_unit(model.space.draw(count, rng))
    return model, values, model.predict(values), []


def _normal(own: Prediction, columns: Array, rng: np.random.Generator) -> Array:
    return rng.normal(own.mean[:, columns], np.sqrt(own.variance + own.noise)[:, columns])


def _summary(
    study: Study, under: str | Posterior, level: float, columns: Array,
    outputs: Prediction, simulated: Simulated, shift: Array, doubt: Array,
) -> Forecast:  # fmt: skip
    """`shift` and `doubt` are the discrepancy's mean and variance, for each draw."""
    positive = np.sum(study.runs.outputs[study.runs.finished] < 0, axis=0)[columns] == 0
    low, median, high = _bands(simulated, shift, doubt, positive, level, study.rng(0, "inference"))
    real, names = outputs.mean + shift, np.array(study.config.columns)[columns]
    return Forecast(
        under if isinstance(under, str) else "posterior", level, names, real.mean(axis=0),
        low, median, high, real.var(axis=0), outputs.variance.mean(axis=0),
        outputs.noise.mean(axis=0), doubt.mean(axis=0),
    )  # fmt: skip


def _conditioned(model: Model, posterior: Posterior) -> Iterator[tuple[Process, Array]]:
    """The fields whose observations say something of their discrepancy, with its parameters."""
    found = {each.output: each for each in posterior.discrepancies}
    for process in model.processes:
        if isinstance(process, Learned):
            own = found[process.field.name]
            shares = own.amplitude / process.allowance
            yield process, np.column_stack([shares, own.roughness, own.lengths])
        elif process.field.discrepancy.correlated:
            yield process, np.ones((len(posterior.values), 1))


def _bands(
    simulated: Simulated, shift: Array, doubt: Array, positive: Array, level: float,
    rng: np.random.Generator,
) -> Array:  # fmt: skip
    """Quantiles of simulator + discrepancy. An output that no run has made negative stays so."""
    count, outputs = shift.shape
    repeats = max(min(SAMPLE, 10 * BLOCK // outputs) // count, 1)
    bands = []
    for columns in np.array_split(np.arange(outputs), -(-outputs * count * repeats // BLOCK)):
        least = np.where(positive[columns], 0, -np.inf)
        sample = np.maximum([simulated(columns, rng) for _ in range(repeats)], least)
        sample += shift[:, columns] + np.sqrt(doubt[:, columns]) * rng.standard_normal(sample.shape)
        bands.append(np.quantile(sample, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=(0, 1)))
    return np.hstack(bands)

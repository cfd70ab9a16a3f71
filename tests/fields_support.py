"""Small models with series for outputs, and studies of them that live in memory."""

from pathlib import Path

import numpy as np
from scipy.stats import qmc

from hmwave.config.schema import Config
from hmwave.criteria.fitting import learn
from hmwave.runs import OK, Runs
from hmwave.sampling.survey import Survey
from hmwave.study import Study
from hmwave.wave.evidence import evidence_for

RAIN = np.random.default_rng(5).gamma(1.0, 1.0, 41)


def pulse(x, count=30):
    a, b, times = x[:, :1], x[:, 1:2], np.linspace(0, 1, count)
    return (1 + a) * np.exp(-(((times - 0.3 - 0.3 * b) / 0.2) ** 2)) + np.exp(-(1 + a) * times)


def reservoir(x, count=13, rain=RAIN):
    """A store that drains faster the fuller it is. `rain` may have a row for each point."""
    levels = [1 + x[:, 1]]
    for step in range(1, count):
        kept = levels[-1] - (0.1 + 0.2 * x[:, 0]) * levels[-1] ** 1.3
        levels.append(kept + (0.5 + x[:, 1]) * rain[..., step])
    return np.column_stack(levels)


def series(count, **keys):
    return {"coordinates": {"t": {"from": 0, "to": count - 1}}, **keys}


def design(runs, seed=0):
    return qmc.LatinHypercube(2, rng=seed).random(runs)


def config_of(outputs, **sections):
    parameters = {"a": [0, 1], "b": [0, 1]}
    return Config.model_validate({"parameters": parameters, "outputs": outputs, **sections})


def evidence_of(config, x, y):
    runs = Runs.pending(x, np.arange(len(x)), 1, 1, y.shape[1])
    runs = runs.changed(np.arange(len(x)), status=OK, outputs=y)
    return evidence_for(Study(Path("a.h5"), config, "", Path("a.yaml"), {}, runs), 1, runs)


def learned(outputs, x, y, **sections):
    return learn(evidence_of(config_of(outputs, **sections), x, y))


def fit_of(outputs, x, y, **sections):
    return trimmed(learned(outputs, x, y, **sections).fit)


def trimmed(fit, space=None):
    """As a wave leaves it."""
    space = space or config_of({"y": {}}).space
    return Survey(space, (), np.empty((0, space.size)), np.random.default_rng(0)).of(fit).fit


def kept(fit, x):
    return fit.margins(fit.assess(x)).min(axis=0) >= 0


def notes(fit):
    return " ".join(fit.notes)

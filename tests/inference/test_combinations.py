"""Noise, series, correlated errors, wild values and failures in any mix, against closed forms."""

from itertools import product

import numpy as np
import pytest
from scipy import special
from stochastic_support import run

from hmwave.inference.forecast import forecast
from hmwave.inference.posterior import calibrate

DAYS, TRUTH = np.arange(8), np.array([0.45, 0.55])
MATRIX = np.array([np.ones(8), np.linspace(-1, 1, 8)])
OBSERVED = TRUTH @ MATRIX + 0.02 * np.sin(DAYS)
TIED = 0.05**2 * np.exp(-np.abs(DAYS[:, None] - DAYS) / 4)
GRID = np.stack(np.meshgrid(*[np.linspace(0, 1, 151)] * 2), axis=-1).reshape(-1, 2)
FORMS = {
    "scalars": {f"y{t}": {"observed": z, "sd": 0.03} for t, z in enumerate(OBSERVED.tolist())},
    "series": {
        "y": {"coordinates": {"day": DAYS.tolist()}, "observed": OBSERVED.tolist(), "sd": 0.03}
    },
}
FORMS["correlated"] = {"y": FORMS["series"]["y"] | {"discrepancy": {"sd": 0.05, "length": 4}}}
# Every pair of levels meets, and the last has everything at once.
MIXES = [
    ("scalars", 0, False, False), ("scalars", 0.04, True, False), ("scalars", 0.002, True, True),
    ("series", 0, True, True), ("series", 0.04, False, True), ("series", 0.002, False, False),
    ("correlated", 0, True, False), ("correlated", 0.002, False, True),
    ("correlated", 0.04, True, True),
]  # fmt: skip


def test_the_mixes_hold_every_pair_of_levels():
    for a, b in product(range(4), repeat=2):
        levels = [{mix[factor] for mix in MIXES} for factor in (a, b)]
        assert a == b or {(mix[a], mix[b]) for mix in MIXES} == set(product(*levels))


@pytest.mark.parametrize(("form", "noise", "wild", "failing"), MIXES)
def test_region_posterior_and_forecast_are_the_closed_forms(tmp_path, form, noise, wild, failing):
    def simulate(x, rng):
        y = x @ MATRIX + noise * rng.standard_normal((len(x), 8))
        y[[3, 11] if wild else [], 2] = -999
        return np.where(failing & (x[:, :1] > 0.8), np.nan, y)

    study = run(
        tmp_path, simulate, 2, 20 if noise else 1, parameters={"a": [0, 1], "b": [0, 1]},
        outputs=FORMS[form], thresholds={"implausibility": 3}, waves={"runs": 20},
    )  # fmt: skip
    covariance = (0.03**2 + noise**2) * np.eye(8) + TIED * (form == "correlated")
    gaps = GRID @ MATRIX - OBSERVED
    exact, found = (
        (np.abs(gaps) <= 3 * np.sqrt(covariance.diagonal())).all(axis=1),
        study.region().contains(GRID),
    )
    assert (exact & found).sum() / (exact | found).sum() > 0.85

    weights = special.softmax(-np.sum(gaps * np.linalg.solve(covariance, gaps.T).T, axis=1) / 2)
    mean = weights @ GRID
    sd, posterior = np.sqrt(weights @ (GRID - mean) ** 2), calibrate(study, 2000)
    assert np.abs((posterior.values.mean(axis=0) - mean) / sd).max() < 0.2
    assert posterior.values.std(axis=0) == pytest.approx(sd, rel=0.1)
    assert forecast(study, posterior).mean == pytest.approx(mean @ MATRIX, abs=0.02)


def test_the_region_does_not_clip_a_posterior_that_fits_one_output_badly(tmp_path):
    outputs = {"y": {"observed": 0.4, "sd": 0.04}, "z": {"observed": 0.6, "sd": 0.04}}
    study = run(
        tmp_path, lambda x, _: np.hstack([x, x]), 2, parameters={"a": [0, 1]}, outputs=outputs
    )
    assert study.cloud().volume == pytest.approx(0.04, rel=0.15)
    assert calibrate(study, 4000).values.std() == pytest.approx(0.04 / np.sqrt(2), rel=0.05)

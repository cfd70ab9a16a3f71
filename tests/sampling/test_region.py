"""Samples and volumes of regions whose shape is known."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import special, stats
from wave_support import new_study

from hmwave.criteria.fit import Assessment, Fit
from hmwave.sampling.region import Region, draws
from hmwave.sampling.survey import Survey


class Plain:
    cutoff, trims = 1.0, False


@dataclass(frozen=True)
class Shape(Fit):
    """As an exact emulator would judge it. `size` is a function that is at most 1 inside."""

    def assess(self, x, share=1.0):
        size = self.size(x)
        logs = np.where(size <= 1, 0, -10 - np.log1p(size))
        return Assessment(size, logs, logs, np.full(len(x), -np.inf), size)


def region_of(inputs, size, **sections):
    shape = Shape(None, None, Plain(), size, None)
    return Region(new_study(inputs, [(0, 1)], **sections).config.space, (shape,))


def surveyed(region, runs=None, seed=0):
    runs = np.empty((0, region.space.size)) if runs is None else runs
    return Survey(region.space, (), runs, np.random.default_rng(seed)).of(region.fits[0]).cloud


def ball(centre, radius):
    return lambda x: np.linalg.norm(x - centre, axis=1) / radius


def ball_volume(inputs, radius):
    return np.pi ** (inputs / 2) / special.gamma(inputs / 2 + 1) * radius**inputs


@pytest.mark.parametrize(("inputs", "radius"), [(1, 1e-6), (2, 0.3), (8, 0.026), (20, 0.3)])
def test_a_ball_is_measured_and_filled_evenly_however_small(inputs, radius):
    cloud = surveyed(region_of(inputs, ball(0.4, radius)))
    assert cloud.volume == pytest.approx(ball_volume(inputs, radius), rel=0.15)
    assert cloud.volume_sd < 0.15 * cloud.volume
    assert stats.kstest(ball(0.4, radius)(cloud.unit) ** inputs, "uniform").statistic < 0.07


def test_separate_pieces_get_their_shares():
    large, small = ball(0.25, 0.05), ball(0.8, 0.035)
    cloud = surveyed(region_of(4, lambda x: np.minimum(large(x), small(x))))
    assert np.mean(small(cloud.unit) <= 1) == pytest.approx(1 / (1 + (5 / 3.5) ** 4), abs=0.04)


def test_a_piece_that_no_slope_leads_to_is_found_from_a_run_in_it():
    def size(x):
        return np.where(ball(0.8, 0.01)(x) <= 1, 0, 2 + x[:, 0])

    region = region_of(4, size)
    assert surveyed(region).volume == 0
    cloud = surveyed(region, np.full((1, 4), 0.803))
    assert cloud.volume == pytest.approx(ball_volume(4, 0.01), rel=0.25)


def test_volume_is_a_share_of_the_constrained_prior():
    cloud = surveyed(region_of(3, ball([0.2, 0.7, 0.5], 0.05), constraints=["x0 < x1"]))
    assert cloud.volume == pytest.approx(2 * ball_volume(3, 0.05), rel=0.12)


def test_an_empty_region_gives_its_least_implausible_points():
    cloud = surveyed(region_of(3, lambda x: 2 + ball(0.3, 0.1)(x)))
    assert cloud.volume == 0
    assert np.allclose(cloud.unit[0], 0.3, atol=0.01)


def test_draws_are_distinct_and_inside():
    region = region_of(3, ball(0.5, 0.02))
    values = draws(region, surveyed(region), 5000, np.random.default_rng(1))
    assert len(np.unique(values, axis=0)) == 5000
    assert region.contains(values).all()

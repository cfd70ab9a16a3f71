"""Problems of further kinds, on which the method may be tuned. All observations are synthetic."""

from __future__ import annotations

import numpy as np
from problems import Array, Problem, integrate, observed_at, start

CLIMATE_YEARS = [1940, 1970, 1992, 2005, 2020]


def climate(points: Array) -> Array:
    """A two-layer energy balance: smooth, with long ridges where inputs offset each other."""
    doubling, feedback, aerosol, peak, volcano, mixed, deep, exchange, efficacy, offset = points.T

    def rate(time: float, y: Array) -> Array:
        year = 1850 + time
        forcing = (
            doubling * 0.8 * np.expm1(time / 55) / np.expm1(170 / 55)
            + aerosol * np.exp(-(((year - peak) / 45) ** 2))
            - volcano * np.exp(-(((year - 1991.5) / 1.5) ** 2))
        )
        uptake = exchange * (y[0] - y[1])
        return np.array([(forcing - feedback * y[0] - efficacy * uptake) / mixed, uptake / deep])

    path = integrate(rate, start([0, 0], len(points)), 1, 170)
    surface = path[[year - 1850 for year in CLIMATE_YEARS], 0] + offset
    heat = mixed * path[:, 0] + deep * path[:, 1]
    return np.vstack([surface, heat[170] - heat[120], heat[170] - heat[155]]).T


PLUME_SENSORS = [
    (600, -60),
    (600, 90),
    (1000, -150),
    (1000, 40),
    (1000, 220),
    (1800, 0),
    (1800, 300),
]


def plume(points: Array) -> Array:
    """A Gaussian plume: each sensor reads only the background over much of the prior."""
    release, east, north, height, heading, spread, background = points.T
    dx, dy = np.array(PLUME_SENSORS).T[:, :, None] - np.array([east, north])[:, None]
    along = dx * np.cos(heading) + dy * np.sin(heading)
    across = dy * np.cos(heading) - dx * np.sin(heading)
    wide, tall = spread * along**0.9, 0.6 * spread * along**0.85
    shape = np.exp(-0.5 * ((across / wide) ** 2 + (height / tall) ** 2))
    return (background + 1e6 * release * shape / (4 * np.pi * wide * tall)).T


FISHERY_YEARS = [5, 12, 18, 24, 30, 40]
FISHERY_CATCH = np.interp(np.arange(40), [0, 12, 20, 26, 39], [30, 130, 120, 50, 60])


def fishery(points: Array) -> Array:
    """A Pella-Tomlinson stock under known catches: many runs collapse onto one flat floor."""
    growth, capacity, shape, depletion, catchability, unreported = points.T
    stock, path = depletion * capacity, []
    for catch in FISHERY_CATCH:
        surplus = growth / shape * stock * (1 - (stock / capacity) ** shape)
        stock = np.maximum(stock + surplus - catch * (1 + unreported), 1)
        path.append(stock)
    return (catchability * np.array(path)[[year - 1 for year in FISHERY_YEARS]]).T


def arm(points: Array) -> Array:
    """A planar arm of four links: the matches form a thin curved sheet."""
    lengths, angles = points[:, :4], np.cumsum(points[:, 4:], axis=1)
    joints = np.cumsum(lengths * np.exp(1j * angles), axis=1)
    hand, elbow = joints[:, 3], joints[:, 1]
    return np.column_stack([hand.real, hand.imag, np.abs(elbow), np.abs(hand - elbow)])


PROBLEMS = {
    "climate": Problem(
        {"doubling": (3, 4.5), "feedback": (0.5, 2.5), "aerosol": (-2, 0), "peak": (1975, 2015),
         "volcano": (0.5, 4), "mixed": (4, 14), "deep": (40, 250), "exchange": (0.3, 1.3),
         "efficacy": (0.7, 1.8), "offset": (-0.2, 0.2)},
        observed_at(
            climate, [3.8, 1.2, -0.7, 1992, 1.8, 8, 110, 0.7, 1.3, 0.06],
            [*(f"warming_{year}" for year in CLIMATE_YEARS), "heat_50y", "heat_15y"], 0.04),
        climate,
    ),
    "plume": Problem(
        {"release": (0.5, 10), "east": (-300, 300), "north": (-200, 200), "height": (5, 80),
         "heading": (-0.3, 0.3), "spread": (0.1, 0.4), "background": (0.5, 5)},
        observed_at(
            plume, [4, -60, 30, 35, 0.05, 0.24, 2],
            [f"sensor{i + 1}" for i in range(len(PLUME_SENSORS))], 0.07),
        plume,
    ),
    "fishery": Problem(
        {"growth": (0.1, 0.7), "capacity": (600, 3000), "shape": (0.3, 2.5), "depletion": (0.5, 1),
         "catchability": (0.2, 1), "unreported": (0, 0.4)},
        observed_at(
            fishery, [0.33, 1350, 1, 0.9, 0.55, 0.15],
            [f"survey_{year}" for year in FISHERY_YEARS], 0.04),
        fishery,
    ),
    "arm": Problem(
        {f"length{i}": (0.4, 1) for i in range(1, 5)}
        | {f"angle{i}": (-1.6, 1.6) for i in range(1, 5)},
        {"x": (1.2, 0.03), "y": (1.4, 0.03), "upper_reach": (1.25, 0.02),
         "lower_reach": (1.1, 0.02)},
        arm,
    ),
}  # fmt: skip

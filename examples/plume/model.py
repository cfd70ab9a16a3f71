"""A Gaussian plume that leaves a deposit on the ground, in a steady wind along bearing 0."""

from pathlib import Path

import numpy as np

WIND = 5.0  # m/s
HEIGHT = 60.0  # of the release, m
PATH = np.geomspace(50, 30_000, 400)  # m downwind, over which the plume's losses are summed

SITES = np.genfromtxt(Path(__file__).with_name("survey.csv"), delimiter=",", names=True)


def widths(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The plume's sd across the wind and upward, m: Briggs's curves for open country, class C."""
    return 0.11 * x / np.sqrt(1 + 1e-4 * x), 0.08 * x / np.sqrt(1 + 2e-4 * x)


def at_ground(x: np.ndarray) -> np.ndarray:
    """The concentration at the ground, summed across the wind, for a release of 1."""
    upward = widths(x)[1]
    return np.sqrt(2 / np.pi) * np.exp(-((HEIGHT / upward) ** 2) / 2) / (upward * WIND)


def simulate(source: float, velocity: float) -> dict[str, np.ndarray]:
    """The natural log of the deposit (kBq/m2) at each site, for `source` TBq and `velocity` m/s."""
    bearing = np.radians(SITES["degrees"])
    x, y = 1000 * SITES["km"] * np.cos(bearing), 1000 * SITES["km"] * np.sin(bearing)
    lost = velocity * np.interp(x, PATH, np.cumsum(at_ground(PATH) * np.gradient(PATH)))
    across = widths(x)[0]
    spread = -((y / across) ** 2) / 2 - np.log(np.sqrt(2 * np.pi) * across)
    return {"log_deposit": np.log(1e9 * source * velocity * at_ground(x)) - lost + spread}

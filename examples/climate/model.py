"""A seasonal energy-balance climate model, with bands of latitude and an ice-albedo feedback.

    C dT/dt = S(latitude, t) (1 - albedo(T)) - (A + B T) + d/dx [D (1 - x^2) dT/dx]

with x the sine of latitude and T in degrees Celsius. It runs until the years repeat.
"""

import numpy as np

LATITUDE = np.arange(-85, 86, 10)
SOLAR_CONSTANT = 1361.0  # W/m^2
TILT = np.radians(23.44)
STEPS, YEARS = 48, 25  # steps a year


def sunlight():
    """The daily mean at the top of the atmosphere: (steps of the year, latitudes)."""
    season = 2 * np.pi * ((np.arange(STEPS)[:, None] + 0.5) / STEPS - 80 / 365)
    sun, phi = np.arcsin(np.sin(TILT) * np.sin(season)), np.radians(LATITUDE)
    sunset = np.arccos(np.clip(-np.tan(phi) * np.tan(sun), -1, 1))
    height = sunset * np.sin(phi) * np.sin(sun) + np.cos(phi) * np.cos(sun) * np.sin(sunset)
    return SOLAR_CONSTANT / np.pi * height


def transport():
    """The diffusion operator between bands; no heat passes the poles."""
    edges = np.sin(np.radians(np.arange(-90, 91, 10)))
    difference = np.diff(np.eye(len(LATITUDE)), axis=0)
    conductance = (1 - edges[1:-1] ** 2) / np.diff(np.sin(np.radians(LATITUDE)))
    return -(difference.T * conductance) @ difference / np.diff(edges)[:, None]


def simulate(A, B, D, capacity, albedo, ice_albedo):
    """Monthly mean temperatures: (latitudes, months)."""
    inertia = capacity * STEPS
    implicit = np.linalg.inv((inertia + B) * np.eye(len(LATITUDE)) - D * transport())
    bare = albedo + 0.05 * (3 * np.sin(np.radians(LATITUDE)) ** 2 - 1)
    temperature, light = 28 - 40 * np.sin(np.radians(LATITUDE)) ** 2, sunlight()
    year = np.empty_like(light)
    for _ in range(YEARS):
        for step in range(STEPS):
            ice = (1 - np.tanh((temperature + 10) / 8)) / 2
            absorbed = light[step] * (1 - bare - ice * (ice_albedo - bare))
            year[step] = temperature = implicit @ (inertia * temperature + absorbed - A)
    return {"T": year.reshape(12, -1, len(LATITUDE)).mean(axis=1).T}

"""Writes survey.csv: 695 SYNTHETIC measurements, from a plume that model.py cannot reproduce.

Here the wind is a little off the assumed bearing and veers with distance, the plume is wider, the
release is a mix of fine and coarse particles of which the coarse ones settle, and a forest catches
more than open ground. The measurements have a 15% error.
"""

from pathlib import Path

import numpy as np

SOURCE, WIND, HEIGHT, ERROR = 12.0, 5.0, 60.0, 0.15
PARTICLES = ((0.7, 0.01, 0.0), (0.3, 0.06, 0.05))  # share, deposition and settling speeds in m/s
PATH = np.geomspace(50, 30_000, 400)


def centre_line(km: np.ndarray) -> np.ndarray:
    """The plume's bearing, in degrees."""
    return 1.5 + 0.1 * km


def log_deposit(km: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    x, upward = 1000 * km, 0.06 * PATH / np.sqrt(1 + 1.5e-3 * PATH)
    deposit = np.zeros(len(km))
    for share, velocity, settling in PARTICLES:
        height = np.maximum(HEIGHT - settling * PATH / WIND, 0)
        rate = velocity * np.sqrt(2 / np.pi) * np.exp(-((height / upward) ** 2) / 2) / upward / WIND
        deposit += share * np.interp(x, PATH, rate * np.exp(-np.cumsum(rate * np.gradient(PATH))))
    across, y = 0.13 * x / np.sqrt(1 + 1e-4 * x), x * np.radians(degrees - centre_line(km))
    spread = np.exp(-((y / across) ** 2) / 2) / (np.sqrt(2 * np.pi) * across)
    forest = 1 + 0.6 * np.exp(-(((km - 9) / 3) ** 2 + ((degrees + 2) / 5) ** 2) / 2)
    return np.log(1e9 * SOURCE * deposit * spread * forest)


def main() -> None:
    rng = np.random.default_rng(1993)
    # 20 passes across the plume, each as wide as the deposit is easy to detect.
    km = np.repeat(np.linspace(2, 16, 20), 35)[:695] + rng.normal(0, 0.1, 695)
    reach = 1.5 * np.degrees(0.13 / np.sqrt(1 + 0.1 * km))
    degrees = centre_line(km) + reach * np.tile(np.linspace(-1, 1, 35), 20)[:695]
    km, degrees = km.round(3), degrees.round(3)
    measured = log_deposit(km, degrees) + rng.normal(0, ERROR, 695)
    table = np.column_stack([np.arange(1, 696), km, degrees, measured, rng.permutation(695) + 1])
    header, forms = "site,km,degrees,synthetic_log_deposit,order", "%d,%.3f,%.3f,%.3f,%d"
    np.savetxt(Path(__file__).with_name("survey.csv"), table, forms, header=header, comments="")


if __name__ == "__main__":
    main()

"""Prints observations.csv: the model at known parameters, with the errors that the config says."""

import numpy as np
from model import LATITUDE, simulate

TRUTH = {"A": 208, "B": 2.05, "D": 0.58, "capacity": 2.2, "albedo": 0.305, "ice_albedo": 0.56}

if __name__ == "__main__":
    rng = np.random.default_rng(1)
    latitude, month = (a.ravel() for a in np.meshgrid(LATITUDE, np.arange(1, 13), indexing="ij"))
    months = 12 / np.pi * abs(np.sin(np.pi * (month[:, None] - month) / 12))
    correlation = np.exp(-abs(latitude[:, None] - latitude) / 30 - months / 6)
    error = np.where(abs(latitude) > 60, 0.8, 0.4)
    values = simulate(**TRUTH)["T"].ravel() + error * rng.standard_normal(len(error))
    values += 0.7 * np.linalg.cholesky(correlation) @ rng.standard_normal(len(error))
    polar_night = (abs(latitude) > 70) & np.isin((month + 6 * (latitude < 0)) % 12, [11, 0, 1, 2])
    print("latitude,month,T,error")
    for row in np.column_stack([latitude, month, values, error])[~polar_night]:
        print("{:.0f},{:.0f},{:.2f},{:.1f}".format(*row))

"""Prints gauge.csv: the model at known parameters, with the errors that the config says."""

import numpy as np
from model import simulate

TRUTH = {"capacity": 70, "shape": 1.6, "drying": 4.2, "recession": 0.3}

if __name__ == "__main__":
    rng, run = np.random.default_rng(1), simulate(**TRUTH)
    day = run["day"]
    drift = np.linalg.cholesky(np.exp(-abs(day[:, None] - day) / 5)) @ rng.normal(size=len(day))
    flow = run["flow"] + 0.04 * rng.normal(size=len(day)) + 0.06 * drift
    print("day,flow")
    for index in np.setdiff1d(day, [0, 17, 18, 19, 20]):  # the gauge was down for four days
        print(f"{index},{flow[index]:.3f}")

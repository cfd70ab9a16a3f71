"""The Ricker model of an animal population, summarised as in Wood (2010, Nature 466).

    N[t + 1] = r N[t] exp(-N[t] + e[t]),   e[t] ~ Normal(0, sigma^2),   count[t] ~ Poisson(phi N[t])

Usage: python model.py COUNTS DESIGN RESULTS
"""

import sys

import numpy as np

SETTLING, YEARS = 50, 50  # steps before the first count, and counts
NAMES = [
    "mean", "zeros", *(f"autocovariance{lag}" for lag in range(6)),
    "changes1", "changes2", "changes3", "growth", "crowding",
]  # fmt: skip


def counts(log_r: np.ndarray, sigma: np.ndarray, phi: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """A series for each run, (runs, YEARS). Each depends on its own parameters and seed alone."""
    streams = [np.random.default_rng(int(seed)) for seed in seeds]
    shocks = np.array([stream.standard_normal(SETTLING + YEARS) for stream in streams]).T
    log_size, sizes = np.zeros(len(seeds)), []
    for shock in shocks:
        log_size = log_size + log_r - np.exp(log_size) + sigma * shock
        sizes.append(np.exp(log_size))
    expected = (phi * np.array(sizes[SETTLING:])).T
    return np.array([stream.poisson(row) for stream, row in zip(streams, expected, strict=True)])


def summaries(series: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Wood's 13 statistics of each series, in the order of NAMES."""
    centred = series - series.mean(axis=1, keepdims=True)
    lags = [(centred[:, lag:] * centred[:, : YEARS - lag]).mean(axis=1) for lag in range(6)]
    # A cubic regression of the sorted yearly changes on the observed ones.
    changes = np.sort(np.diff(observed)) / np.diff(observed).std()
    cubic = np.linalg.pinv(changes[:, None] ** [1, 2, 3]) @ np.sort(np.diff(series)).T
    # The autoregression  next^0.3 = growth * count^0.3 + crowding * count^0.6.
    power = series**0.3
    terms = np.stack([power[:, :-1], power[:, :-1] ** 2], axis=1)
    normal = terms @ terms.transpose(0, 2, 1) + 1e-9 * np.eye(2)
    slopes = np.linalg.solve(normal, terms @ power[:, 1:, None])[:, :, 0]
    return np.column_stack([series.mean(axis=1), (series == 0).sum(axis=1), *lags, *cubic, slopes])


def main(counts_file: str, design_file: str, results_file: str) -> None:
    design = np.genfromtxt(design_file, delimiter=",", names=True, ndmin=1)
    series = counts(design["log_r"], design["sigma"], design["phi"], design["seed"])
    table = np.column_stack([design["run_id"], summaries(series, np.loadtxt(counts_file))])
    np.savetxt(results_file, table, "%.10g", ",", header=",".join(["run_id", *NAMES]), comments="")


if __name__ == "__main__":
    main(*sys.argv[1:])

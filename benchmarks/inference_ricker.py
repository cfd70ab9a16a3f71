"""The Ricker posterior without an emulator: Metropolis on Wood's synthetic likelihood."""

import numpy as np

from hmwave.inference.convergence import effective_size

REPLICATES, CHAINS, STEPS, WARM_UP = 500, 8, 2000, 150


def reference(config: dict, model: dict, observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each parameter's median and sd."""
    rng, (low, high) = np.random.default_rng(0), np.array(list(config["parameters"].values())).T
    target = model["summaries"](observed[None], observed)[0]

    def log_likelihood(point: np.ndarray) -> float:
        """The example's model, with one random stream for all replicates, which is far quicker."""
        if np.any((point < low) | (point > high)):
            return -np.inf
        (log_r, sigma, phi), log_size, sizes = point, np.zeros(REPLICATES), []
        for shock in log_r + sigma * rng.standard_normal((100, REPLICATES)):
            sizes.append(np.exp(log_size))
            log_size = log_size + shock - sizes[-1]
        sizes.append(np.exp(log_size))
        summaries = model["summaries"](rng.poisson(phi * np.array(sizes[51:]).T), observed)
        scale = summaries.std(axis=0)
        gap, matrix = (target - summaries.mean(axis=0)) / scale, np.corrcoef(summaries.T)
        size = np.linalg.slogdet(matrix)[1] + 2 * np.log(scale).sum()
        return -(gap @ np.linalg.solve(matrix, gap) + size) / 2

    points = np.array([3.8, 0.3, 10.0]) * rng.uniform(0.97, 1.03, (CHAINS, 3))
    logs, root, trace = np.array(list(map(log_likelihood, points))), np.diag([0.1, 0.1, 0.5]), []
    for step in range(STEPS):
        if step == WARM_UP:
            root = 1.2 * np.linalg.cholesky(np.cov(np.vstack(trace[WARM_UP // 3 :]).T))
        trial = points + rng.standard_normal(points.shape) @ root.T
        new = np.array(list(map(log_likelihood, trial)))
        taken = new > logs - rng.exponential(size=CHAINS)
        points, logs = np.where(taken[:, None], trial, points), np.where(taken, new, logs)
        trace.append(points)
    draws = np.stack(trace[WARM_UP:], axis=1)
    median, sd = np.median(draws, axis=(0, 1)), draws.std(axis=(0, 1))
    print(f"reference, from {CHAINS * STEPS * REPLICATES:,} runs: medians {median.round(3)},")
    print(f"  sds {sd.round(3)}, effective sizes {effective_size(draws).round()}", flush=True)
    return median, sd

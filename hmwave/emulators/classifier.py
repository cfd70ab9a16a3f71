"""A GP classifier: which side of an unknown surface a point is on.

Expectation propagation stands in a normal observation for each label, after which everything is
ordinary GP regression. Unlike Laplace's method, it stays honest when the boundary is sharp.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.emulators.gp import GP
from hmwave.emulators.kernels import KERNELS
from hmwave.emulators.linalg import squared_distances, standardised, whitener

KERNEL = "rational_quadratic"
MOST_RUNS = 400
RATE, RATE_SD, RATE_SPREAD = 0.15, 1.0, 2.5  # few inputs usually set a boundary
BLUR, BLUR_SD = -9.0, 4.0  # log variance of the noise that blurs it
DAMPING = 0.6


@dataclass(frozen=True)
class Classifier:
    gp: GP  # positive where the label is true
    gain: float  # log evidence for it, over labels that ignore the inputs

    def margin(self, x: Array) -> Array:
        """The normal score of the probability."""
        mean, variance = self.gp.predict(x)
        return (mean / np.sqrt(variance))[:, 0]

    def probability(self, x: Array) -> Array:
        return special.ndtr(self.margin(x))


class _Propagation:
    """The labels' stand-ins, which carry over from one set of hyperparameters to the next."""

    def __init__(self, z: Array, labels: Array) -> None:
        self.z, self.sign = z, np.where(labels, 1.0, -1.0)
        self.values, self.noise = 0.3 * self.sign, np.full(len(z), 0.3)
        self.sweeps = 8

    def cost(self, theta: Array) -> tuple[float, Array]:
        """Minus the log posterior of the log blur and the log rates, and its gradient."""
        blur, rates, sign = np.exp(theta[0]), theta[1:], self.sign
        mapped = self.z * np.exp(rates)
        covariance, slope = KERNELS[KERNEL].with_slope(squared_distances(mapped, mapped))
        covariance += 1
        for sweep in range(self.sweeps, -1, -1):
            root = whitener(covariance + np.diag(self.noise))
            precision = np.einsum("ij,ij->j", root, root)
            weights = root.T @ (root @ self.values)
            mean = self.values - weights / precision  # given all the other labels
            variance = np.maximum(1 / precision - self.noise, 1e-12)
            sd = np.sqrt(variance + blur)
            margin = sign * mean / sd
            log_chance = special.log_ndtr(margin)
            hazard = np.exp(-(margin**2) / 2 - log_chance) / np.sqrt(2 * np.pi)
            if sweep:
                noise = sd**2 / np.clip(hazard * (margin + hazard), 1e-4, 1) - variance + 1e-10
                values = mean + sign * sd / np.maximum(margin + hazard, 1e-3)
                new, old = DAMPING / noise, (1 - DAMPING) / self.noise
                self.values, self.noise = (
                    (new * values + old * self.values) / (new + old),
                    1 / (new + old),
                )
        self.sweeps = 3
        self.evidence = float(
            log_chance.sum() + np.log(root.diagonal()).sum() - self.values @ weights / 2
            + (weights**2 / precision - np.log(precision)).sum() / 2
        )  # fmt: skip
        slope *= root.T @ root - np.outer(weights, weights)
        by_rate = -2 * np.einsum(
            "ij,ij->j", mapped, slope.sum(1)[:, None] * mapped - slope @ mapped
        )
        by_blur = blur * np.sum(hazard * margin / sd**2) / 2
        apart, common = (rates - rates.mean()) / RATE_SPREAD, (rates.max() - np.log(RATE)) / RATE_SD
        blurred = (theta[0] - BLUR) / BLUR_SD
        by_rate += apart / RATE_SPREAD + (rates == rates.max()) * common / RATE_SD
        cost = (apart @ apart + common**2 + blurred**2) / 2 - self.evidence
        return float(cost), np.append(by_blur + blurred / BLUR_SD, by_rate)


def classify(x: Array, labels: Array, prior: Array) -> Classifier:
    """Put the rows that matter most first: of very many, only the first of each label are used."""
    from scipy.optimize import minimize  # reading commands are spared its import

    labels = labels.astype(bool)
    seen = np.where(labels, np.cumsum(labels), np.cumsum(~labels))
    share = np.where(labels, labels.mean(), 1 - labels.mean())
    rows = np.argsort(seen / np.sqrt(share), kind="stable")[:MOST_RUNS]  # favours the rarer label
    x, labels, d = x[rows], labels[rows], x.shape[1]
    origin, width = standardised(prior)
    state = _Propagation((x - origin) / width, labels)
    start = np.append(-5.0, np.log(RATE) - np.linspace(0.5, 0.51, d))
    theta = minimize(
        state.cost, start, jac=True, method="L-BFGS-B", bounds=[(-16, 3)] + [(-9, 1.5)] * d,
        options={"maxfun": 25, "maxls": 4, "gtol": 0.1},
    ).x  # fmt: skip
    state.sweeps = 8
    cost = state.cost(theta)[0]
    count = labels.sum()
    gp = GP(
        KERNEL, x, state.values[:, None], origin, width, np.zeros(d), np.diag(np.exp(theta[1:])),
        0.0, state.noise, float(np.exp(theta[0])), np.zeros(1), np.ones(1),
    )  # fmt: skip
    return Classifier(gp, float(-cost - special.betaln(count + 1, len(x) - count + 1)))

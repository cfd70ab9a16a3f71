"""A GP classifier: which side of an unknown surface a point is on.

Expectation propagation stands in a normal observation for each label, after which everything is
ordinary GP regression. Unlike Laplace's method, it stays honest when the boundary is sharp. Equal
labels at one point share their stand-in, so the same classifier learns a probability from counts.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from hmwave.arrays import Array
from hmwave.emulation.gp import GP
from hmwave.emulation.kernels import KERNELS
from hmwave.emulation.linalg import squared_distances, standardised, whitener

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

    def chance_variance(self, x: Array) -> Array:
        """The expected p (1 - p), by Owen's T function."""
        mean, variance = (column[:, 0] for column in self.gp.predict(x))
        blur = self.gp.nugget
        return 2 * special.owens_t(mean / np.sqrt(variance), np.sqrt(blur / (2 * variance - blur)))


class _Propagation:
    """The labels' stand-ins, which carry over from one set of hyperparameters to the next."""

    def __init__(self, z: Array, labels: Array, counts: Array) -> None:
        self.z, self.sign, self.counts = z, np.where(labels, 1.0, -1.0), counts
        self.values, self.noise = 0.3 * self.sign, 0.3 / counts
        self.sweeps = 8

    def cost(self, theta: Array) -> tuple[float, Array]:
        """Minus the log posterior of the log blur and the log rates, and its gradient."""
        blur, rates, sign, counts = np.exp(theta[0]), theta[1:], self.sign, self.counts
        mapped = self.z * np.exp(rates)
        covariance, slope = KERNELS[KERNEL].with_slope(squared_distances(mapped, mapped))
        covariance += 1
        for sweep in range(self.sweeps, -1, -1):
            root = whitener(covariance + np.diag(self.noise))
            precision = np.einsum("ij,ij->j", root, root)
            weights = root.T @ (root @ self.values)
            mean = self.values - weights / precision  # given the other rows ...
            variance = np.maximum(1 / precision - self.noise, 1e-12)
            copies = (counts - 1) / (counts * self.noise)  # ... and all but one of a row's labels
            mean += (self.values - mean) * copies * variance / (1 + copies * variance)
            variance /= 1 + copies * variance
            sd = np.sqrt(variance + blur)
            margin = sign * mean / sd
            log_chance = special.log_ndtr(margin)
            hazard = np.exp(-(margin**2) / 2 - log_chance) / np.sqrt(2 * np.pi)
            if sweep:
                noise = sd**2 / np.clip(hazard * (margin + hazard), 1e-4, 1) - variance + 1e-10
                values = mean + sign * sd / np.maximum(margin + hazard, 1e-3)
                new, old = DAMPING * counts / noise, (1 - DAMPING) / self.noise
                self.values, self.noise = (
                    (new * values + old * self.values) / (new + old),
                    1 / (new + old),
                )
        self.sweeps = 3
        total = variance + counts * self.noise
        each = (
            log_chance
            + (np.log(total / counts / self.noise) + (mean - self.values) ** 2 / total) / 2
        )
        self.evidence = float(
            counts @ each
            + np.log(root.diagonal() * self.noise**0.5).sum()
            - self.values @ weights / 2
        )
        slope *= root.T @ root - np.outer(weights, weights)
        by_rate = -2 * np.einsum(
            "ij,ij->j", mapped, slope.sum(1)[:, None] * mapped - slope @ mapped
        )
        by_blur = blur * np.sum(counts * hazard * margin / sd**2) / 2
        apart, common = (rates - rates.mean()) / RATE_SPREAD, (rates.max() - np.log(RATE)) / RATE_SD
        blurred = (theta[0] - BLUR) / BLUR_SD
        by_rate += apart / RATE_SPREAD + (rates == rates.max()) * common / RATE_SD
        cost = (apart @ apart + common**2 + blurred**2) / 2 - self.evidence
        return float(cost), np.append(by_blur + blurred / BLUR_SD, by_rate)


def classify(x: Array, labels: Array, prior: Array, counts: Array | None = None) -> Classifier:
    """Put the rows that matter most first: of very many, only the first of each label are used."""
    from scipy.optimize import minimize  # reading commands are spared its import

    labels = labels.astype(bool)
    seen = np.where(labels, np.cumsum(labels), np.cumsum(~labels))
    share = np.where(labels, labels.mean(), 1 - labels.mean())
    rows = np.argsort(seen / np.sqrt(share), kind="stable")[:MOST_RUNS]  # favours the rarer label
    x, labels, d = x[rows], labels[rows], x.shape[1]
    counts = np.ones(len(x)) if counts is None else counts[rows].astype(float)
    origin, width = standardised(prior)
    state = _Propagation((x - origin) / width, labels, counts)
    sharp = counts.max() == 1  # shares, unlike labels, show a gradual change and its shape
    start = np.append(
        -5.0 if sharp else -2.0, np.log(RATE) + 1.5 * (not sharp) - np.linspace(0.5, 0.51, d)
    )
    theta = minimize(
        state.cost, start, jac=True, method="L-BFGS-B", bounds=[(-16, 3)] + [(-9, 1.5)] * d,
        options={"maxfun": 25 if sharp else 50, "maxls": 4, "gtol": 0.1},
    ).x  # fmt: skip
    state.sweeps = 8
    cost = state.cost(theta)[0]
    count = counts @ labels
    gp = GP(
        KERNEL, x, state.values[:, None], origin, width, np.zeros(d), np.diag(np.exp(theta[1:])),
        0.0, state.noise, float(np.exp(theta[0])), np.zeros(1), np.ones(1),
    )  # fmt: skip
    return Classifier(gp, float(-cost - special.betaln(count + 1, counts.sum() - count + 1)))

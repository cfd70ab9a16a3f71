"""SOAP (Vyas et al. 2024): Adam, in the principal axes of a weight matrix's gradients.

On small networks it reaches in hundreds of steps what takes Adam many thousands.
"""

import numpy as np

from hmwave.arrays import Array

MOMENTUM, MEMORY = 0.95, 0.97
REFRESH = 20  # steps between new axes


class Soap:
    """For a stack of matrices, which `step` changes in place."""

    def __init__(self, weights: Array) -> None:
        self.weights, self.steps = weights, 0
        self.first, self.second = np.zeros_like(weights), np.zeros_like(weights)
        sizes = weights.shape[1:]
        self.scatters = [np.zeros((len(weights), size, size), weights.dtype) for size in sizes]
        self.axes: list[Array] = []

    def step(self, gradient: Array, rate: float) -> None:
        if self.steps % 2 == 0:
            for scatter, side in zip(self.scatters, (gradient, gradient.mT), strict=True):
                scatter += 0.1 * (side @ side.mT.copy() - scatter)
        if not self.steps:
            self.axes = [np.linalg.eigh(s)[1][..., ::-1].copy() for s in self.scatters]
        elif self.steps % REFRESH == 0:  # a step of power iteration keeps the axes in their order
            self.axes = [
                np.linalg.qr(s @ a)[0] for s, a in zip(self.scatters, self.axes, strict=True)
            ]
        self.steps += 1
        left, right = self.axes
        self.first += (1 - MOMENTUM) * (gradient - self.first)
        self.second += (1 - MEMORY) * ((left.mT @ gradient @ right) ** 2 - self.second)
        move = left.mT @ self.first @ right / (np.sqrt(self.second) + 1e-12)
        rate *= (1 - MEMORY**self.steps) ** 0.5 / (1 - MOMENTUM**self.steps)
        self.weights -= rate * (left @ move @ right.mT)

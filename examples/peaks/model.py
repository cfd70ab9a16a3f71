"""A surface with two summits of the same height, one broad and one narrow."""

import math

PEAKS = ((0.25, 0.7, 0.15), (0.78, 0.28, 0.1))  # x, y and width


def simulate(x: float, y: float) -> dict[str, float]:
    hills = (math.exp(-((x - a) ** 2 + (y - b) ** 2) / (2 * width**2)) for a, b, width in PEAKS)
    return {"height": 10 * sum(hills)}

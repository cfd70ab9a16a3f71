"""The simulators of the stored studies. Their run files hold this file's digest: do not edit it."""

import random


def scalar(a, b, kind, scale):
    assert a < 0.9, "too large"
    return {"y": scale * (a + b * b), "z": a * (1 + b) + (kind == "wet") / 50, "w": a - b}


def replicated(a, b, seed):
    noise = random.Random(seed)
    return {"y": a + b * b + noise.gauss(0, 0.03), "z": a * (1 + b) + noise.gauss(0, 0.03)}


def field(a, b):
    return {"curve": [a + b * t / 5 for t in range(6)]}

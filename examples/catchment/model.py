"""A catchment as two stores, driven by daily rain. Water is in millimetres."""

from pathlib import Path

import numpy as np

RAIN = np.loadtxt(Path(__file__).with_name("rain.csv"), delimiter=",", skiprows=1)[:, 1]
DAYS = 40  # that a run covers; the forecast goes on for as long again


def simulate(capacity, shape, drying, recession, days=DAYS, rain=RAIN):
    soil, flow = [40.0], [1.5]
    for fall in rain[1 : days + 1]:
        wetness = 1 - np.exp(-soil[-1] / capacity)
        runoff = fall * wetness**shape
        soil.append(soil[-1] + fall - runoff - drying * wetness)
        flow.append(flow[-1] + recession * (runoff - flow[-1]))
    return {"day": np.arange(days + 1), "soil": np.array(soil), "flow": np.array(flow)}

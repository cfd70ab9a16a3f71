"""Problems kept out of the method's tuning: score on them, but change nothing to suit them.

All observations are synthetic.
"""

from __future__ import annotations

import numpy as np
from problems import Array, Problem, observed_at

DAYS = np.arange(180)
RAIN = 32 * np.maximum(np.sin(0.9 * DAYS) * np.sin(0.23 * DAYS + 1) - 0.15, 0)  # mm a day
AIR = 7 - 12 * np.cos(DAYS * np.pi / 170) + 4 * np.sin(0.4 * DAYS)  # degrees C, from midwinter


def catchment(points: Array) -> Array:
    """Snow, soil and groundwater buckets, whose thresholds put kinks in every output."""
    freeze, melt_rate, capacity, wilting, percolation, spill_level, fast, slow = points.T
    snow, soil, upper, lower, flows = 0.0, 0.5 * capacity, 0.0, 20.0, []
    for rain, air in zip(RAIN, AIR, strict=True):
        snowfall = rain * (air < freeze)
        melt = np.minimum(snow, melt_rate * np.maximum(air - freeze, 0))
        snow = snow + snowfall - melt
        soil = soil + rain - snowfall + melt
        excess = np.maximum(soil - capacity, 0)
        evaporation = 0.2 * max(air, 0) * np.minimum(soil / (wilting * capacity), 1)
        soil = soil - excess - evaporation
        recharge = np.minimum(upper + excess, percolation)
        upper, lower = upper + excess - recharge, lower + recharge
        quick, base = 0.04 * upper + fast * np.maximum(upper - spill_level, 0), slow * lower
        upper, lower = upper - quick, lower - base
        flows.append(quick + base)
    flow = np.array(flows)
    monthly = flow.reshape(6, 30, -1).mean(axis=1)
    return np.vstack([monthly[1:], flow.max(axis=0), flow[-30:].min(axis=0)]).T


DRUG_HOURS = [0.5, 2, 8, 24, 48]


def drug(points: Array) -> Array:
    """An oral dose with saturable elimination: concentrations span orders of magnitude."""
    absorb, volume, vmax, km, to_tissue, from_tissue, renal, clear_metabolite = 10**points.T
    gut, plasma, tissue, metabolite, rows, step = 100.0, 0.0, 0.0, 0.0, [], 0.25
    for index in range(1, int(DRUG_HOURS[-1] / step) + 1):
        absorbed = -gut * np.expm1(-absorb * step)
        liver = vmax / (km * volume + plasma)
        # Losses are implicit, so that the step is stable however stiff the rates are.
        tissue = tissue / (1 + step * from_tissue)
        gained = absorbed + step * from_tissue * tissue
        plasma = (plasma + gained) / (1 + step * (liver + renal + to_tissue))
        gut, tissue = gut - absorbed, tissue + step * to_tissue * plasma
        metabolite = (metabolite + step * liver * plasma) / (1 + step * clear_metabolite)
        if index * step in DRUG_HOURS:
            rows.append([plasma / volume, metabolite / volume])
    parent, product = np.array(rows).swapaxes(0, 1)
    return np.vstack([parent, product[1::2], product[-1]]).T


DAMPER_FREQUENCIES = [6, 8.5, 10, 11.5, 15]  # radians a second


def damper(points: Array) -> Array:
    """A lightly damped structure with a tuned mass: amplitudes peak sharply at two resonances."""
    mass, stiffness, damping, small_mass, small_stiffness, small_damping = points.T
    omega = np.array(DAMPER_FREQUENCIES)[:, None]
    link = small_stiffness + 1j * omega * small_damping
    follow = link / (link - small_mass * omega**2)
    sway = 1000 / (stiffness + 1j * omega * damping - omega**2 * (mass + small_mass * follow))
    return np.abs(np.vstack([sway, (sway * follow)[[1, 3]]])).T


def scramble(points: Array, columns: int) -> Array:
    """Repeatable values in [0, 1) that change wholly with the slightest move of any input."""
    mixing = 1e4 * np.sqrt(np.arange(2, 2 + points.shape[1] * columns)).reshape(-1, columns)
    return 43758.5453 * np.sin((points[:, :, None] * mixing).sum(axis=1)) % 1


def reactor(points: Array) -> Array:
    """A cooled tubular reactor, loosely solved: outputs jitter, and 3% of runs come back wild."""
    rate, activation, side_rate, side_activation, heat, cooling, order = points.T
    feed, product, warmth, path, step = 1.0, 0.0, 0.0, [], 1 / 40
    for _ in range(40):
        drive = warmth / (1 + warmth / 3)
        made = -feed * np.expm1(-step * rate * np.exp(activation * drive) * feed ** (order - 1))
        lost = -product * np.expm1(-step * side_rate * np.exp(side_activation * drive))
        feed, product = feed - made, product + made - lost
        warmth = (warmth + heat * (made + 0.5 * lost)) / (1 + step * cooling)
        path.append([feed, product, warmth])
    feeds, products, warmths = np.array(path).swapaxes(0, 1)
    clean = np.vstack([1 - feeds[[9, 39]], products[[19, 39]], warmths.max(axis=0), warmths[39]]).T
    noise = scramble(points, 8)
    rough = clean * (1 + 0.02 * (noise[:, :6] - 0.5))
    return np.where(noise[:, 6:7] < 0.03, rough * 10 ** (1 + noise[:, 7:]), rough)


PROBLEMS = {
    "catchment": Problem(
        {"freeze": (-2, 3), "melt_rate": (1, 6), "capacity": (40, 300), "wilting": (0.3, 1),
         "percolation": (0.3, 4), "spill_level": (5, 60), "fast": (0.05, 0.6),
         "slow": (0.005, 0.08)},
        observed_at(
            catchment, [0.6, 3, 130, 0.7, 1.6, 28, 0.25, 0.03],
            [*(f"flow_month{month}" for month in range(2, 7)), "peak", "low"], 0.04),
        catchment,
    ),
    "drug": Problem(
        {"log_absorb": (-0.7, 0.7), "log_volume": (0.7, 1.7), "log_vmax": (0.3, 1.7),
         "log_km": (-0.7, 0.7), "log_to_tissue": (-1.7, 0), "log_from_tissue": (-1.5, 0),
         "log_renal": (-2, -0.5), "log_clear_metabolite": (-1.3, 0)},
        observed_at(
            drug, [0.1, 1.25, 1.1, -0.1, -0.7, -0.8, -1.3, -0.6],
            [*(f"parent_{i}" for i in range(1, 6)), *(f"metabolite_{i}" for i in (2, 4, 5))], 0.1),
        drug,
    ),
    "damper": Problem(
        {"mass": (70, 140), "stiffness": (7000, 14000), "damping": (10, 120), "small_mass": (3, 12),
         "small_stiffness": (300, 1200), "small_damping": (1, 20)},
        observed_at(
            damper, [104, 9800, 45, 7, 660, 7],
            [*(f"sway_{i}" for i in range(1, 6)), "stroke_2", "stroke_4"], 0.05),
        damper,
    ),
    "reactor": Problem(
        {"rate": (0.4, 3), "activation": (0.5, 2.5), "side_rate": (0.05, 1),
         "side_activation": (0.5, 2.5), "heat": (0.5, 3), "cooling": (1, 10), "order": (1, 2)},
        {"conversion_early": (0.316, 0.01), "conversion": (0.75, 0.015),
         "yield_middle": (0.483, 0.012), "yield": (0.58, 0.015), "hot_spot": (0.358, 0.012),
         "outlet": (0.194, 0.008)},
        reactor,
    ),
}  # fmt: skip

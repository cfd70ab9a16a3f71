"""An individual-based epidemic in a town of households, with a lockdown part way through.

Each household has a child, two adults and an elder. Every person draws a resistance, a latent
period, an infectious period, an infectiousness and a course of illness. They are infected on the
day that their exposure at home, at school, at work and in the community passes their resistance.

Usage: python model.py DESIGN RESULTS
"""

import sys
from collections.abc import Mapping

import numpy as np

HOUSEHOLDS, DAYS, PERIOD = 200, 60, 15
AGES = {"child": [0], "adult": [1, 2], "elder": [3]}  # places in a household
RUNS_AT_ONCE = 50
NEVER = np.float32(1e6)

Columns = Mapping[str, np.ndarray]


def by_age(child: np.ndarray | float, adult: np.ndarray | float, elder: np.ndarray) -> np.ndarray:
    return np.concatenate(np.broadcast_arrays(child, adult, adult, elder), axis=1, dtype=np.float32)


def people(p: Columns, seeds: np.ndarray) -> dict[str, np.ndarray]:
    """Each person's traits, as arrays of (runs, place in household, household)."""
    streams = (np.random.default_rng(int(seed)) for seed in seeds)
    draws = np.stack([s.random((7, 4, HOUSEHOLDS), np.float32) for s in streams], axis=1)
    resistance, latent, lasting, shedding = -np.log1p(-draws[:4])
    course, willing, past = draws[4:]
    chance_ill = by_age(p["child_symptoms"], p["adult_symptoms"], p["elder_symptoms"])
    ill = course < chance_ill
    resistance /= by_age(p["child_susceptibility"], 1.0, p["elder_susceptibility"])
    resistance[past < p["immune"]] = NEVER
    resistance[past > 1 - p["seeded"]] = -1
    shedding = 1 + p["superspreading"] * (shedding - 1)
    return {
        "resistance": resistance,
        "latent": p["latent_days"] * (1 + latent) / 2,
        "lasting": p["infectious_days"] * (1 + lasting) / 2,
        "shedding": np.where(ill, shedding, p["silent_spread"] * shedding),
        "at_large": np.where(ill & (willing < p["isolation"]), p["isolation_delay"], NEVER),
        "ill": ill,
        "admitted": course < chance_ill * p["severity"] * by_age(0.1, 0.4, np.ones((1, 1, 1))),
    }


def spread(p: Columns, town: Columns) -> tuple[np.ndarray, np.ndarray]:
    """The day on which each person was infected, and the number infectious on each day."""
    resistance, prevalence = town["resistance"].copy(), []
    infected, onset = np.full((2, *resistance.shape), NEVER)
    for day in range(DAYS):
        new = np.flatnonzero(resistance < 0)
        resistance.flat[new], infected.flat[new] = NEVER, day
        onset.flat[new] = day + town["latent"].flat[new]
        since = day - onset
        infectious = (since >= 0) & (since < town["lasting"])
        shed = town["shedding"] * infectious
        out = (shed * (since < town["at_large"])).mean(axis=2, keepdims=True)
        start, end = p["lockdown_day"], p["lockdown_day"] + p["lockdown_length"]
        locked = np.clip(day - start, 0, 1) - np.clip(day - end, 0, 1)
        mixing = 1 - locked * p["distancing"]
        community = p["community_rate"] * mixing * out.mean(axis=1, keepdims=True)
        school = p["school_rate"] * (1 - locked * p["school_closure"]) * out[:, :1]
        work = p["work_rate"] * mixing * out[:, 1:3].mean(axis=1, keepdims=True)
        shielded = community * (1 - locked * p["shielding"])
        resistance -= by_age(community + school, community + work, shielded)
        resistance -= p["home_rate"] * shed.sum(axis=1, keepdims=True)
        prevalence.append(np.count_nonzero(infectious, axis=(1, 2)))
    return infected, np.array(prevalence)


def simulate(parameters: Columns, seeds: np.ndarray) -> dict[str, np.ndarray]:
    """Each output for some runs. A run depends on its own parameters and seed alone."""
    p = {name: np.asarray(v, np.float32)[:, None, None] for name, v in parameters.items()}
    town = people(p, seeds)
    infected, prevalence = spread(p, town)
    ever, period = infected < NEVER, (infected + town["latent"]) // PERIOD
    counted = {}
    for age, places in AGES.items():
        for index in range(DAYS // PERIOD):
            counted[f"{age}_cases{index + 1}"] = (town["ill"] & (period == index))[:, places]
        counted[f"{age}_infected"] = ever[:, places]
    counted |= {f"infected_by{day}": infected <= day for day in (10, 25, 40)}
    counted["early_admissions"] = town["admitted"] & (period < 2)
    counted["late_admissions"] = town["admitted"] & ever & (period >= 2)
    counted["households_hit"] = ever.any(axis=1, keepdims=True)
    outputs = {name: which.sum(axis=(1, 2)) for name, which in counted.items()}
    return outputs | {"peak": prevalence.max(axis=0), "last_prevalence": prevalence[-1]}


def simulate_many(parameters: Columns, seeds: np.ndarray) -> dict[str, np.ndarray]:
    """`simulate`, on few enough runs at a time to stay in the cache."""
    blocks = np.array_split(np.arange(len(seeds)), -(-len(seeds) // RUNS_AT_ONCE))
    parts = [simulate({k: v[rows] for k, v in parameters.items()}, seeds[rows]) for rows in blocks]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def main(design_file: str, results_file: str) -> None:
    design = np.genfromtxt(design_file, delimiter=",", names=True, ndmin=1)
    outputs = simulate_many({name: design[name] for name in design.dtype.names}, design["seed"])
    table = np.column_stack([design["run_id"], *outputs.values()])
    np.savetxt(results_file, table, "%d", ",", header=",".join(["run_id", *outputs]), comments="")


if __name__ == "__main__":
    main(*sys.argv[1:])

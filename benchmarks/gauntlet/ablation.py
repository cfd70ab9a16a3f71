"""Score the everyday problems with one part of the method switched off at a time.

    python ablation.py [PART...] [--numbers 1 2] [--models spill frame]

Studies run in this process. `none` switches nothing off.
"""

import argparse
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import gauntlet
import models
import numpy as np
import truth

from hmwave.parallel import single_threaded_blas

sys.path.append(str(Path(__file__).parents[1]))
from studies import finished

PARTS = {
    "none": {},
    "optimism": {"emulation.calibration.OPTIMISM": 0.0},
    "unseen": {"emulation.calibration.UNSEEN": 0.0},
    "modesty": {"emulation.calibration.MODESTY": 1e-3},
    "remote_nugget": {"emulation.gp.GP.remote_nugget": lambda gp, r: 0 * r[:, None]},
    "tails": {"criteria.allowances.FREEDOM": (1e6, 1)},
    "caution": {"criteria.allowances.CAUTION": 0.0},
    "forgiveness": {"criteria.allowances.FORGIVEN": (0, 0)},
    "witnesses": {"criteria.allowances.WITNESSES": 0},
    "trim": {"criteria.base.Criterion.trims": False},
    "networks": {"emulation.automatic.FOLDS": 10**6, "emulation.automatic.COSTLY": np.inf},
    "parents": {"emulation.chained.CHAIN_POINTS": 10**6},
    "jumps": {"emulation.jumps.FEWEST_POINTS": 10**6},
    "checks": {"design.learning.CHECKED": 0, "design.learning.AUDITED": 0},
}


def attempt(model: models.Model, known: truth.Truth, number: int) -> dict:
    config = {
        "seed": number,
        "parameters": {f"x{i}": [0, 1] for i in range(model.inputs)},
        "outputs": {
            f"y{j}": {"observed": value, "sd": sd}
            for j, (value, sd) in enumerate(zip(known.observed, known.sd, strict=True))
        },
        "thresholds": {"implausibility": truth.MATCH},
        "waves": {"runs": 5 * model.inputs},
        "stop": {"waves": 10},
    }
    began = time.process_time()
    with finished(config, lambda x, _: model.simulate(x)) as study:
        last, cpu = study.summaries[-1], time.process_time() - began
        misfit = truth.misfit(model, known.observed, known.sd, study.wave().cloud.unit)
        return {
            "state": study.status()["state"],
            "cpu": cpu,
            "precision": np.mean(misfit <= truth.MATCH),
            "claimed_precision": last["precision"],
            "kept": study.region().contains(known.matches).mean(),
            "claimed_lost": last["lost"],
            "clear": [
                study.region(w["wave"]).contains(known.clear).mean() for w in study.summaries
            ],
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--numbers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--models", nargs="+", default=list(models.MODELS))
    options = parser.parse_args()
    for part in options.parts:
        with ExitStack() as stack:
            stack.enter_context(single_threaded_blas())
            for name, value in PARTS[part].items():
                stack.enter_context(patch(f"hmwave.{name}", value))
            results = [
                attempt(model, truth.load(name, model, number, gauntlet.CACHE), number)
                for number in options.numbers
                for name, model in ((name, models.MODELS[name]) for name in options.models)
            ]
        least = min(min(result["clear"]) for result in results)
        print(f"{part:14} {gauntlet.summary(results)}; least kept {least:.2f}", flush=True)


if __name__ == "__main__":
    main()

"""A few of the benchmark problems whose answer is known, run to their own end."""

import sys
from pathlib import Path

import numpy as np
import pytest
from wave_support import new_study, run_waves

sys.path.append(str(Path(__file__).parents[2] / "benchmarks" / "gauntlet"))
import gauntlet
import models
import truth


@pytest.mark.parametrize(("name", "number"), [("valves", 1), ("impedance", 2), ("frame", 1)])
def test_a_problem_is_solved_safely_and_honestly(name, number, tmp_path):
    model = models.MODELS[name]
    known = truth.load(name, model, number, tmp_path)
    study = new_study(model.inputs, zip(known.observed, known.sd, strict=True), number)
    while study.status()["state"] == "ready" and len(study.summaries) < 6:
        run_waves(study, lambda *x: model.simulate(np.transpose(x)).T, 5 * model.inputs)
    last, misfit = (
        study.summaries[-1],
        truth.misfit(model, known.observed, known.sd, study.cloud().unit),
    )
    result = {
        "state": study.status()["state"],
        "precision": np.mean(misfit <= truth.MATCH),
        "claimed_precision": last["precision"],
        "kept": study.region().contains(known.matches).mean(),
        "claimed_lost": last["lost"],
        "clear": [study.region(w["wave"]).contains(known.clear).mean() for w in study.summaries],
    }
    assert result["state"] == "converged"
    assert gauntlet.solved(result) and gauntlet.safe(result) and gauntlet.honest(result), result

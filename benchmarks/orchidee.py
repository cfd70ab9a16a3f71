"""Fit waves 1 and 2 of a published ORCHIDEE study, and test on its waves 3 and 4.

    python benchmarks/orchidee.py FOLDER

FOLDER holds Obs.csv and wave1.csv to wave4.csv, from simonbeylat/History_Matching_ORCHIDEE.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from speed import hmwave as call

import hmwave


def main(data: Path) -> bool:
    observed = pd.read_csv(data / "Obs.csv")
    later = pd.concat(pd.read_csv(data / f"wave{k}.csv") for k in (3, 4))
    names = list(later.columns[:6])
    config = {
        "parameters": {name: [-1, 1] for name in names},
        "outputs": {name: {"observed": z, "sd": sd} for name, (z, sd) in observed.items()},
        "thresholds": {"implausibility": 3},
    }
    misses = (later[observed.columns] - observed.iloc[0]) / observed.iloc[1]
    matching = later[misses.abs().max(axis=1) <= 3]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "study.yaml").write_text(json.dumps(config))
        call(folder, "init", "study.yaml")
        for k in (1, 2):
            call(folder, "import", "study.h5", str(data.resolve() / f"wave{k}.csv"))
            call(folder, "run-wave", "study.h5")
        study = hmwave.open(folder / "study.h5")
        kept = np.mean(study.predict(matching[names])["nroy"])
        volume = study.status()["waves"][-1]["nroy_fraction"]
    print(f"kept {kept:.1%} of {len(matching)} matching runs, at a volume of {volume:.2g}")
    return kept >= 0.95 and volume < 5e-4


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1])))

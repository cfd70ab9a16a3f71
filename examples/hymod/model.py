"""HYMOD, a rainfall-runoff model, on a catchment of 1.783 km2 from 2012 to 2016.

The model and the daily weather are those of spotpy (Houska et al. 2015; MIT licence).
"""

import csv
from datetime import datetime
from importlib.resources import files

try:
    from spotpy.examples.hymod_python.hymod import hymod
except ModuleNotFoundError as error:
    raise SystemExit(
        f"the hymod example needs {error.name}; install it with: pip install 'hmwave[hymod]'"
    ) from None

LITRES_PER_SECOND = 1.783e6 / 86400  # for each mm a day
WARM_UP = 366  # days: 2012 only fills the stores

with (files("spotpy") / "examples/hymod_python/hymod_input.csv").open() as file:
    DAYS = list(csv.DictReader(file, delimiter=";"))
RAIN = [float(day["rainfall[mm]"]) for day in DAYS]
EVAPORATION = [float(day["TURC [mm d-1]"]) for day in DAYS]
MONTHS = [datetime.strptime(day["Date"], "%d.%m.%Y").month for day in DAYS]


def simulate(*, cmax: float, bexp: float, alpha: float, Rs: float, Rq: float) -> dict[str, list]:
    """Each day's month and discharge in l/s, from 2013 to 2016."""
    runoff = hymod(RAIN, EVAPORATION, cmax, bexp, alpha, Rs, Rq)
    return {
        "month": MONTHS[WARM_UP:],
        "discharge": [depth * LITRES_PER_SECOND for depth in runoff[WARM_UP:]],
    }

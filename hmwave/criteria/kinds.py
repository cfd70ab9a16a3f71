"""The criteria by name, and the classes that a stored fit may be built from."""

from collections.abc import Callable

from hmwave.criteria.band import Band
from hmwave.criteria.base import Check, Emulation, Fit
from hmwave.criteria.cascade import Cascade, Link
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.failures import Failures
from hmwave.criteria.fields import kinds as fields
from hmwave.criteria.outputs import fit_implausibility, fit_probability
from hmwave.criteria.regimes import Regimes
from hmwave.criteria.stochastic import kinds as stochastic
from hmwave.criteria.unlikely import Unlikely
from hmwave.criteria.worst import Worst
from hmwave.emulators.classifier import Classifier
from hmwave.emulators.gp import GP
from hmwave.emulators.warps import Warp

CRITERIA: dict[str, Callable[[Evidence], Fit]] = {
    "implausibility": fit_implausibility,
    "probability": fit_probability,
    **stochastic.CRITERIA,
    **fields.CRITERIA,
}

KINDS: dict[str, type] = {
    "band": Band,
    "check": Check,
    "classifier": Classifier,
    "failures": Failures,
    "cascade": Cascade,
    "link": Link,
    "regimes": Regimes,
    "unlikely": Unlikely,
    "emulation": Emulation,
    "fit": Fit,
    "gp": GP,
    "warp": Warp,
    "worst": Worst,
    **stochastic.KINDS,
    **fields.KINDS,
}

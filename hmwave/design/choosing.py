"""The designs, by their names in the config."""

from pkgutil import resolve_name

from hmwave.criteria.base import Criterion
from hmwave.design.base import Design
from hmwave.design.filling import latin_hypercube, sobol
from hmwave.design.settings import DESIGNS

FIRST = {"latin_hypercube": latin_hypercube, "sobol": sobol}


def later_design(name: str, criterion: Criterion) -> Design:
    design: Design = resolve_name(DESIGNS[criterion.design if name == "auto" else name])
    return design

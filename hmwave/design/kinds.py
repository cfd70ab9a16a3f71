"""The designs, by their names in the config."""

from collections.abc import Callable

import numpy as np

from hmwave.arrays import Array
from hmwave.design import learning, optimising, seeking
from hmwave.design.base import Situation
from hmwave.design.filling import latin_hypercube, maximin, sobol
from hmwave.design.peaking import peak_and_edge
from hmwave.design.resampling import resampling

FIRST: dict[str, Callable[[int, int, np.random.Generator], Array]] = {
    "latin_hypercube": latin_hypercube,
    "sobol": sobol,
}
LATER: dict[str, Callable[[Situation], Array]] = {
    "auto": learning.mixed,
    "maximin": maximin,
    "entropy": learning.entropy,
    "expected_entropy": learning.expected_entropy,
    "matches": seeking.matches,
    "peak_and_edge": peak_and_edge,
    "resampling": resampling,
    "expected_improvement": optimising.expected_improvement,
    "lower_confidence_bound": optimising.lower_confidence_bound,
}
# What `auto` means under a criterion whose aim is not the whole region.
AUTOMATIC = {
    "distance": "expected_improvement",
    "likelihood": "peak_and_edge",
    "synthetic_likelihood": "peak_and_edge",
    "abc_likelihood": "peak_and_edge",
    "emulated_likelihood": "peak_and_edge",
}

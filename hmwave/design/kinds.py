"""The designs, by their names in the config."""

from collections.abc import Callable

import numpy as np

from hmwave.arrays import Array
from hmwave.design import learning
from hmwave.design.base import Situation
from hmwave.design.filling import latin_hypercube, maximin, sobol

FIRST: dict[str, Callable[[int, int, np.random.Generator], Array]] = {
    "latin_hypercube": latin_hypercube,
    "sobol": sobol,
}
LATER: dict[str, Callable[[Situation], Array]] = {
    "auto": learning.mixed,
    "maximin": maximin,
    "entropy": learning.entropy,
    "expected_entropy": learning.expected_entropy,
    "matches": learning.matches,
}

"""The names of the designs, for the config."""

from typing import Literal

FirstDesign = Literal["latin_hypercube", "sobol"]
LaterDesign = Literal["auto", "maximin", "entropy", "expected_entropy", "matches"]

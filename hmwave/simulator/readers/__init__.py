"""Getting outputs out of a finished run: an output's `read`, `valid` and `missing` keys.

`sources` types a file's contents once. `rows` lines them up and applies `where`. `colocation`
brings them to the observations' places, an axis at a time: `lines` puts both on one scale, and
`weights` says what each row gives to each cell. `reader` takes these steps for one output.
"""

from hmwave.simulator.readers.functions import formula
from hmwave.simulator.readers.outputs import read_outputs, screen
from hmwave.simulator.readers.settings import Read, Reading

__all__ = ["Read", "Reading", "formula", "read_outputs", "screen"]

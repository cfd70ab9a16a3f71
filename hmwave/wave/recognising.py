"""Which stored run, if any, each row of an imported table is."""

import numpy as np

from hmwave.arrays import Array
from hmwave.wave.row_comparison import NEW, TWICE, Comparison
from hmwave.wave.rows_by_id import by_id
from hmwave.wave.rows_by_point import by_point

__all__ = ["NEW", "TWICE", "Recognition"]


class Recognition(Comparison):
    def stored_rows(self) -> Array:
        """For each row of the table, the study's row of the same run; else NEW or TWICE."""
        if self.rows.labels is not None:
            by_id(self, self.rows.labels)
        if self.rows.points is not None and len(self.runs) and np.any(self.found == NEW):
            by_point(self, self.rows.points)
        return self.found

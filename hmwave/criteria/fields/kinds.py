"""What this package adds to `criteria.kinds`."""

from collections.abc import Callable

from hmwave.criteria.base import Fit
from hmwave.criteria.evidence import Evidence
from hmwave.criteria.fields.errors import Block, Errors, Source
from hmwave.criteria.fields.joint import Joint
from hmwave.criteria.fields.model import Model
from hmwave.criteria.fields.multivariate import Mahalanobis, fit_multivariate
from hmwave.criteria.fields.part import Cells, Counted, Unjudged
from hmwave.emulators.components import Components
from hmwave.emulators.multivariate import Stretch
from hmwave.emulators.outer import OuterProduct, Side
from hmwave.emulators.recursive import Recursive
from hmwave.fields import Axis

CRITERIA: dict[str, Callable[[Evidence], Fit]] = {"multivariate": fit_multivariate}
KINDS: dict[str, type] = {
    "axis": Axis,
    "cells": Cells,
    "components": Components,
    "counted": Counted,
    "error_block": Block,
    "error_source": Source,
    "field_errors": Errors,
    "field_model": Model,
    "joint": Joint,
    "mahalanobis": Mahalanobis,
    "outer_product": OuterProduct,
    "outer_side": Side,
    "recursive": Recursive,
    "stretch": Stretch,
    "unjudged": Unjudged,
}

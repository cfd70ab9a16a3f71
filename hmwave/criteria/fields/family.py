from hmwave.arrays import Array
from hmwave.criteria.base import Emulation
from hmwave.criteria.evidence import Evidence


def emulate_fields(evidence: Evidence, columns: Array) -> Emulation:
    return Emulation()

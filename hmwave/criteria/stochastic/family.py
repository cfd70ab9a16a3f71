from hmwave.arrays import Array
from hmwave.criteria.base import Emulation
from hmwave.criteria.evidence import Evidence


def emulate_stochastic(evidence: Evidence, columns: Array) -> Emulation:
    return Emulation()

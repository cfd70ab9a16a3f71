"""What held-out errors cannot show: how a region allows for features that the runs have missed."""

from dataclasses import dataclass

from hmwave.criteria.box import MOST_OUTPUTS

FREEDOM = 3.0, 3.0  # with no points, and the points an input that add one
CAUTION = 12.0  # over the points an input
FORGIVEN = 0.2, 0.5  # always, and more if the outputs far outnumber the inputs
WITNESSES = 4  # matching runs


@dataclass(frozen=True)
class Allowances:
    freedom: float  # of the Student's t that the emulator's errors are taken to follow
    caution: float  # how many times its sd counts in an implausibility, to cover those tails
    # A vague emulator spreads its chance over outputs that the simulator could never give together,
    # the more so the more outputs there are to each input. A score leaves out this share of that.
    forgiven: float
    borne_out: float  # 0 to 1: how far matching runs have confirmed that the emulator is sharp

    @classmethod
    def of(cls, points: int, inputs: int, targets: int, matches: int) -> "Allowances":
        each = max(points, 1) / inputs
        spare = max(1 - inputs / min(max(targets, 1), MOST_OUTPUTS), 0)
        borne_out = (matches / WITNESSES) ** 2 if matches < WITNESSES else 1.0
        return cls(
            FREEDOM[0] + each / FREEDOM[1],
            1 + CAUTION / max(each, 4) * (2 - borne_out),
            FORGIVEN[0] + FORGIVEN[1] * spare,
            borne_out,
        )

"""The config's `criterion` section."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, model_validator

from hmwave.errors import suggestion
from hmwave.settings import Positive, Section

# Where each `Criterion` is. They are loaded when used, so that reading a config stays quick.
CRITERIA = {
    "implausibility": "hmwave.criteria.base:Criterion",
    "probability": "hmwave.criteria.probability:Probability",
    "multivariate": "hmwave.criteria.multivariate:Multivariate",
    "emulated_likelihood": "hmwave.criteria.emulated_likelihood:EmulatedLikelihood",
    "synthetic_likelihood": "hmwave.criteria.surfaces:SyntheticLikelihood",
    "abc_likelihood": "hmwave.criteria.surfaces:AbcLikelihood",
    "likelihood": "hmwave.criteria.surfaces:PrintedLikelihood",
    "distance": "hmwave.criteria.surfaces:Distance",
}
if TYPE_CHECKING:
    Kind = str
else:
    Kind = Literal[tuple(CRITERIA)]
Problem = tuple[tuple[str, ...], str]

ESTIMATED = ("synthetic_likelihood", "abc_likelihood")  # from each point's own replicates
SURFACES = (*ESTIMATED, "likelihood", "distance")  # one emulated number judges a point
SPARE_REPLICATES = 10  # beyond one an output, before a covariance matrix is of any use
MOST_JOINT_OUTPUTS = 500
# The kinds that a key has a meaning for.
KEYS = {
    "output": ("likelihood", "distance"),
    "depth": (*ESTIMATED, "likelihood", "emulated_likelihood"),
    "bandwidth": ("abc_likelihood",),
    "tolerance": ("distance",),
    "goal": ("distance",),
    "emulate_outputs": SURFACES,
}


class CriterionSettings(Section):
    """What is emulated, and how a point is judged. A bare name is short for `{kind: NAME}`."""

    kind: Kind = "implausibility"
    match: Literal["realisation", "mean"] = "realisation"
    """Whether an observation is one run of a stochastic simulator, or the mean of many."""
    modes: Literal["auto", "none"] = "auto"
    """Whether replicates that fall into two groups are emulated as two."""
    rarest_mode: Annotated[float, Field(gt=0, le=0.4)] = 0.01
    """The least probability that a mode needs for its match to count."""
    output: str | None = None
    """The output that holds the log-likelihood, or the distance."""
    depth: Positive | None = None
    """How far below the best a log-likelihood may lie. Default: chi2.ppf(0.999, d) / 2."""
    bandwidth: Annotated[float, Field(ge=0)] | None = None
    """Widens the ABC kernel by this many of the simulator's own sds. Default: automatic."""
    tolerance: Positive | None = None
    """How much worse than the best a distance may be. Default: automatic."""
    goal: Literal["minimise", "maximise"] = "minimise"
    """`maximise` suits a goodness of fit in `output`."""
    emulate_outputs: bool = True
    """false saves time, but `predict` and `forecast` then know nothing of the outputs."""

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        return {"kind": given} if isinstance(given, str) else given

    def fewest_replicates(self, matched: int) -> int:
        """That a point needs before this criterion can use it."""
        return {
            "synthetic_likelihood": matched + SPARE_REPLICATES,
            "abc_likelihood": SPARE_REPLICATES,
            "emulated_likelihood": 2,
        }.get(self.kind, 1)

    def problems(
        self, outputs: list[str], matched: int, replicates: int | None = None
    ) -> Iterator[Problem]:
        """What is wrong with these settings, given the outputs and how many have a target."""
        kind = self.kind
        for key, kinds in KEYS.items():
            if key in self.model_fields_set and kind not in kinds:
                yield ("criterion", key), f"this goes with {' or '.join(kinds)}, not with {kind}"
        if self.output is not None and self.output not in outputs:
            hint = suggestion(self.output, outputs)
            yield ("criterion", "output"), f"no output '{self.output}'; {hint}"
        if self.output is None:
            if kind == "likelihood":
                yield ("criterion",), "'output' is missing: which one is the log-likelihood?"
            elif kind in (*SURFACES, "emulated_likelihood") and not matched:
                yield ("criterion",), f"{kind} needs outputs with `observed` or `range`"
            elif self.goal == "maximise":
                yield ("criterion", "goal"), "name the `output` that is to be maximised"
        if self.match == "mean" and kind in (*ESTIMATED, "likelihood"):
            yield ("criterion", "match"), f"{kind} takes the observation as one realisation"
        if kind in ESTIMATED and matched > MOST_JOINT_OUTPUTS:
            yield ("criterion",), f"{kind} takes at most {MOST_JOINT_OUTPUTS} matched outputs"
        elif replicates and replicates < (fewest := self.fewest_replicates(matched)):
            other = ", or use emulated_likelihood, which needs 2" * (kind in ESTIMATED)
            yield ("simulator", "replicates"), f"{kind} needs at least {fewest}; raise it{other}"

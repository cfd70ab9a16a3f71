"""Between tables and a study's points."""

import numpy as np

from hmwave.arrays import Array, Value
from hmwave.criteria.evidence import within_reach
from hmwave.criteria.fitting import KINDS
from hmwave.errors import InputError, listing, suggestion
from hmwave.runs import STATUS_NAMES, Runs
from hmwave.sampling.region import Region
from hmwave.space import Prior, Space
from hmwave.study import Study
from hmwave.tables import Table, to_number


def require_columns(table: Table, names: list[str], what: str) -> None:
    present = set(table.columns)
    if absent := [name for name in names if name not in present]:
        wanted = set(names)
        spare = [name for name in table.columns if name and name not in wanted]
        hint = f"; {suggestion(absent[0], spare)}".replace("expected one of", "it has") * bool(
            spare
        )
        for other in (name for name in spare if name.casefold() == absent[0].casefold()):
            hint = f"; there is '{other}', but letter case must match"
        raise InputError(f"{table.source}: no column for the {what} {listing(absent)}{hint}")


def read_points(table: Table, space: Space) -> Array:
    require_columns(table, space.names, "parameter")
    for name in space.fixed.keys() & set(table.columns):
        for row, cell in enumerate(table.text(name)):
            if not _means(cell, space.fixed[name]):
                raise InputError(
                    f"{table.place(row)}: {name} is '{cell}', but the config fixes it at "
                    f"{space.fixed[name]}"
                )
    return np.column_stack([_read_column(table, n, prior) for n, prior in space.priors.items()])


def _means(cell: str, value: Value) -> bool:
    if isinstance(value, bool | str):
        return cell == value or (isinstance(value, bool) and cell.lower() == str(value).lower())
    number = to_number(cell.replace(",", "."))
    return number is not None and abs(number - value) <= 1e-6 * abs(value)


def _read_column(table: Table, name: str, prior: Prior) -> Array:
    if prior.choices:
        cells, options = table.text(name), list(enumerate(prior.choices))
        index = {c: next((i for i, v in options if _means(c, v)), np.nan) for c in set(cells)}
        values, wanted = (
            np.array([index[c] for c in cells], float),
            f"one of {listing(prior.choices)}",
        )
    else:
        values = table.numbers(name)
        wanted = "a whole number" if prior.whole else f"a {'positive ' * prior.log}number"
    bad = ~np.isfinite(values) | (prior.log & (values <= 0))
    bad |= prior.whole & (values != np.rint(values))
    if bad.any():
        row = int(bad.argmax())
        raise InputError(
            f"{table.place(row)}: {name} must be {wanted}, not '{table.text(name)[row]}'"
        )
    return values


def run_table(study: Study, runs: Runs) -> dict[str, Array]:
    stamps = {"run_id": runs.run_id, "wave": runs.wave, "seed": runs.seed}
    status = {"status": np.array(STATUS_NAMES)[runs.status]}
    outputs = dict(zip(study.config.columns, runs.outputs.T, strict=True))
    return stamps | status | study.parameters_of(runs) | outputs


def matching_runs(study: Study) -> Runs:
    """By the last wave's criterion; runs that it has not seen, by their targets alone."""
    runs, number = study.runs[study.runs.finished], len(study.summaries)
    config, targets = study.config, study.config.targets(max(number, 1))
    matching = KINDS[config.criterion.kind].matches(
        *within_reach(targets, config.fields, runs.outputs), runs.outputs
    )
    if number and study.judged == number:
        seen = runs.wave <= number
        matching[seen] = np.isin(runs.run_id[seen], study.recorded(number)["matching"])
    return runs[matching]


def prediction_table(study: Study, values: Array, number: int | None) -> dict[str, Array]:
    """`sd` is the emulator's error, together with a stochastic simulator's own variation."""
    space, names = study.config.space, study.config.columns
    fit, region = study.wave(number).fit, study.region(number)
    table, x = space.columns(values), space.features(values)
    prediction, found = fit.predict(x), fit.assess(x)
    sd = np.sqrt(prediction.variance + prediction.noise)
    for name, means, sds in zip(names, prediction.mean.T, sd.T, strict=True):
        table |= {f"{name}_mean": means, f"{name}_sd": sds}
    margins = np.minimum(fit.margins(found), Region(space, region.fits[1:]).margins(values))
    reasons = region.reasons(values, margins)
    return table | {
        "implausibility": (1 - margins[0]) * fit.criterion.cutoff,
        "probability": fit.chance(found) * space.supports(values),
        "ruled_out_by": reasons,
        "nroy": reasons == "",
    }

"""Commands that come after the waves."""

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hmwave.cli.common import (
    FILE,
    MOST_DRAWS,
    changing,
    output_option,
    reading,
    run_argument,
    say,
)
from hmwave.cli.guards import protect
from hmwave.cli.progress import LINE_SECONDS, Progress
from hmwave.errors import HmwaveError, InputError, TryLater, listing

if TYPE_CHECKING:
    from hmwave.inference.posterior import Effort
    from hmwave.inference.stored import Forecast, Posterior, Sensitivity
    from hmwave.study import Study

COUNT = click.IntRange(1, MOST_DRAWS)
QUIET_SECONDS = 10
EXACT = ("importance", "delayed-acceptance")
only_option = click.option(
    "--only", multiple=True, metavar="NAME", help="Just this output. May be given again."
)


def _effort(cap: int | None) -> "Effort":
    from hmwave.inference.posterior import Effort

    due = time.monotonic() + QUIET_SECONDS

    def tell(calls: int) -> None:
        nonlocal due
        if time.monotonic() > due:
            due = time.monotonic() + LINE_SECONDS
            say(f"Sampling the posterior: {calls:,} emulator calls so far")

    return Effort(cap, tell)


def _keep(study: "Study", *results: "Posterior | Forecast | Sensitivity") -> None:
    """Store results that were worked out without the lock. They are printed whatever happens."""
    from hmwave.inference import stored

    try:
        with changing(study.path) as now:
            if (now.identity, now.entries) != (study.identity, study.entries):
                raise TryLater("the study has moved on meanwhile")
            now.take_fits(study)
            stored.save(now, *results)
    except HmwaveError as error:
        say(f"Not stored in the run file: {error}")


def _require_judged(study: "Study") -> None:
    if study.judged < study.finished():
        raise InputError(
            f"{study.path} has waves to judge again; run: hmwave run-wave {study.path}"
        )


def _accept(study: "Study", found: "Posterior", unconverged: bool = False) -> None:
    from hmwave.inference.export import describe

    say("\n".join(describe(found, study.config.space)))
    if not (found.converged or unconverged):
        more = "--runs" if found.runs else "--cap"
        raise HmwaveError(
            f"the draws have not converged. Give `hmwave calibrate` a larger {more}, "
            "or take them as they are with --unconverged"
        )


def _polish(study: "Study", runs: int | None, jobs: int | None, cap: int | None) -> "Posterior":
    """Returns the old posterior. A wave that is open, or was made for this, is the one wave."""
    from hmwave.inference.polishing import plan_polish
    from hmwave.inference.posterior import calibrate as draw
    from hmwave.wave.loop import Orders, advance

    if study.polishing == study.last_wave == study.judged:
        say(f"Resuming: wave {study.judged} was run to polish the posterior.")
        return draw(study.as_of(study.judged - 1), 1, _effort(cap))
    before = draw(study, 1, _effort(cap))
    count = runs or study.config.wave_size
    if study.last_wave == study.judged and not plan_polish(study, before, count):
        say("Nothing to polish: every draw of the posterior has been run.")
        return before
    study.polishing = study.last_wave
    study.save()
    with Progress(study.path) as progress:
        advance(study, Orders(jobs=jobs), progress)
    return before


def _with_runs(
    study: "Study", count: int, method: str, polish: bool,
    runs: int | None, jobs: int | None, cap: int | None,
) -> "Posterior":  # fmt: skip
    from hmwave.inference import exact, posterior
    from hmwave.wave.setup import require_unchanged

    require_unchanged(study)
    if method in EXACT:
        exact.check(study, method, runs)
    before = _polish(study, None if method in EXACT else runs, jobs, cap) if polish else None
    if study.last_wave > study.judged:
        raise InputError(f"wave {study.last_wave} is open; first: hmwave run-wave {study.path}")
    if method in EXACT:
        with Progress(study.path) as progress:
            progress.stage(study.judged, "correcting the posterior with simulator runs")
            return exact.correct(study, method, count, runs, _effort(cap), jobs, progress.progress)
    found = posterior.calibrate(study, count, _effort(cap))
    assert before
    note = f"Polished. {posterior.change(before.values, found.values, study.config.space.names)}"
    return replace(found, notes=(note, *found.notes))


@click.command()
@run_argument
@click.option("-n", "count", type=COUNT, default=1000, show_default=True, help="Draws.")
@output_option
@click.option(
    "--method", type=click.Choice(["emulator", *EXACT, "abc"]), default="emulator",
    show_default=True, help="The middle two correct the emulator with simulator runs.",
)  # fmt: skip
@click.option("--polish", is_flag=True, help="First run one more wave, where the posterior is.")
@click.option("--runs", type=COUNT, metavar="N", help="Points to simulate, to polish or correct.")
@click.option("--jobs", type=COUNT, metavar="N", help="Simulator runs at a time.")
@click.option(
    "--tolerance", type=click.FloatRange(0), help="For abc: the largest RMS miss, in sds."
)
@click.option("--cap", type=click.IntRange(10_000), metavar="N", help="The most emulator calls.")
@click.option("--unconverged", is_flag=True, help="Give the draws even if they have not converged.")
@click.option("--discrepancy", type=FILE, help="Also write the learned discrepancy to this file.")
def calibrate(
    run: Path, count: int, output: Path | None, method: str, polish: bool, runs: int | None,
    jobs: int | None, tolerance: float | None, cap: int | None, unconverged: bool,
    discrepancy: Path | None,
) -> None:  # fmt: skip
    """Draw from the posterior.

    The draws are a table, or with `-o FILE.nc` a NetCDF file for ArviZ.
    """
    from hmwave.inference import export, posterior, rejection, stored
    from hmwave.tables import write_table

    simulates = polish or method in EXACT
    if (runs or jobs) and not simulates:
        raise click.UsageError(f"--runs and --jobs go with --polish, or with {' or '.join(EXACT)}")
    if method == "abc" and (polish or discrepancy):
        raise click.UsageError("--method abc takes neither --polish nor --discrepancy")
    if tolerance is not None and method != "abc":
        raise click.UsageError("--tolerance goes with --method abc")
    protect(output, run)
    protect(discrepancy, run)
    with (changing if simulates else reading)(run) as study:
        _require_judged(study)
        if discrepancy and not any(field.learned for field in study.config.fields):
            raise InputError("--discrepancy needs an output with `discrepancy: {learn: true}`")
        if simulates:
            found = _with_runs(study, count, method, polish, runs, jobs, cap)
        elif method == "abc":
            found = rejection.reject(study, count, tolerance)
        else:
            found = posterior.calibrate(study, count, _effort(cap))
        _accept(study, found, unconverged)
        (stored.save if simulates else _keep)(study, found)
        if discrepancy:
            write_table(discrepancy, export.discrepancy_table(found, study.config))
        if output and output.suffix == ".nc":
            export.write_netcdf(output, found.thinned(count), study.config.space)
        else:
            with suppress(BrokenPipeError):  # as with `| head`, which has had what it wanted
                write_table(output, study.config.space.columns(found.thinned(count).values))
        if polish:  # only now would the same command be a new request
            study.polishing = 0
            study.save()


@click.command()
@run_argument
@click.option(
    "--under", type=click.Choice(["nroy", "posterior", "prior"]),
    help="Default: the posterior if `calibrate` has stored one, else nroy.",
)  # fmt: skip
@click.option(
    "--level", type=click.FloatRange(0, 0.999, min_open=True), default=0.95, show_default=True,
    help="The probability within each band.",
)  # fmt: skip
@click.option(
    "--at", type=FILE, metavar="TABLE", help="Predict fields at this table's coordinates."
)
@only_option
@output_option
def forecast(
    run: Path,
    under: str | None,
    level: float,
    at: Path | None,
    only: tuple[str, ...],
    output: Path | None,
) -> None:
    """Predict each output's real value, with a band and the sources of its width."""
    from hmwave.inference import elsewhere, export, posterior, stored
    from hmwave.inference import forecast as predicting
    from hmwave.tables import read_table, write_table

    if not level > 0:
        raise click.BadParameter("give a probability, such as 0.95", param_hint="--level")
    protect(output, run, at or run)
    with reading(run) as study:
        _require_judged(study)
        rows, given = export.chosen(study.config, only), read_table(at) if at else None
        wanted = [] if given is None else elsewhere.read_places(given, study.config, only)
        draws = stored.posterior(study) if under in (None, "posterior") else None
        if under == "posterior" and not draws:
            _accept(study, draws := posterior.calibrate(study, 1, _effort(None)))
            _keep(study, draws)
        source = draws or under or "nroy"
        if given is None:
            _keep(study, found := predicting.forecast(study, source, level))
            table = export.forecast_table(found)
            table = table if rows is None else {name: c[rows] for name, c in table.items()}
        else:
            each = list(predicting.forecast_at(study, source, level, wanted))
            table = export.places_table(each, wanted, given)
    name = (
        f"the posterior ({draws.method}{', unconverged' * (not draws.converged)})"
        if draws
        else source
    )
    say(f"Forecast under {name}, with {100 * level:g}% bands.")
    if len(lacking := table["output"][table["mean"] != table["mean"]]):
        say(f"Left blank, for want of an emulator: {listing(lacking)}.")
    write_table(output, table)


@click.command()
@run_argument
@click.option("--effects", is_flag=True, help="Write the main effects, not the indices.")
@only_option
@output_option
def sensitivity(run: Path, effects: bool, only: tuple[str, ...], output: Path | None) -> None:
    """Find which parameters move which outputs, over the prior."""
    from hmwave.inference import export
    from hmwave.inference.sensitivity import analyse
    from hmwave.tables import write_table

    protect(output, run)
    with reading(run) as study:
        _require_judged(study)
        found = analyse(study, columns=export.chosen(study.config, only))
        if not only:
            _keep(study, found)
    say("\n".join(export.findings(found, study.config)))
    if not only and len(found.outputs) < (columns := len(study.config.columns)):
        say(
            f"These are {len(found.outputs):,} of the {columns:,} outputs; name others with --only."
        )
    space = study.config.space
    write_table(output, export.effect_table(found, space) if effects else export.index_table(found))


COMMANDS = (calibrate, forecast, sensitivity)

"""Commands that need the run file alone, and leave it as it is."""

from pathlib import Path

import click

from hmwave.cli.common import (
    FILE,
    MOST_DRAWS,
    output_option,
    reading,
    run_argument,
    say,
    say_if_edited,
    unsaid,
    wave_option,
)
from hmwave.cli.guards import protect
from hmwave.errors import InputError

MOST_PREDICTIONS = 100_000_000


@click.command()
@run_argument
@click.option(
    "-n", "count", type=click.IntRange(1, MOST_DRAWS), default=1000, show_default=True,
    help="How many.",
)  # fmt: skip
@wave_option
@output_option
def sample(run: Path, count: int, wave: int | None, output: Path | None) -> None:
    """Draw distinct points from the prior, within the NROY region."""
    from hmwave.sampling.region import draws
    from hmwave.tables import write_table

    protect(output, run)
    with reading(run) as study:
        rng = study.rng(study.finished(wave), "sample")
        values = draws(study.region(wave), study.cloud(wave), count, rng)
    if len(values) < count:
        say(f"Only {len(values)} distinct points were found in the region.")
    write_table(output, study.config.space.columns(values))


@click.command()
@run_argument
@click.argument("points", type=FILE)
@wave_option
@output_option
def predict(run: Path, points: Path, wave: int | None, output: Path | None) -> None:
    """Emulate and judge each row of the table POINTS."""
    from hmwave.tables import read_table, write_table
    from hmwave.wave.points import prediction_table, read_points

    protect(output, run, points)
    with reading(run) as study:
        table, outputs = read_table(points), len(study.config.columns)
        if len(table) * outputs > MOST_PREDICTIONS:
            raise InputError(
                f"{points}: {len(table):,} points times {outputs:,} outputs is over the limit of "
                f"{MOST_PREDICTIONS:,} predictions; split the table"
            )
        values = read_points(table, study.config.space)
        write_table(output, prediction_table(study, values, wave))


@click.command()
@run_argument
@click.option("--pending", is_flag=True, help="Only runs that are designed and not yet run.")
@click.option("--matching", is_flag=True, help="Only runs that match the targets.")
@click.option("--messages", is_flag=True, help="Add each run's time, and why it failed.")
@output_option
def export(run: Path, pending: bool, matching: bool, messages: bool, output: Path | None) -> None:
    """Write the simulator runs as a table."""
    from hmwave.runs import PENDING
    from hmwave.tables import write_table
    from hmwave.wave.points import matching_runs, run_table

    if pending and matching:
        raise click.UsageError("give --pending or --matching, not both")
    protect(output, run)
    with reading(run) as study:
        runs = matching_runs(study) if matching else study.runs[study.runs.listed]
    runs = runs[runs.status == PENDING] if pending else runs
    extra = {"run_seconds": runs.seconds, "run_message": runs.message} if messages else {}
    write_table(output, run_table(study, runs) | extra)


@click.command()
@run_argument
@click.option("--against", type=FILE, metavar="OTHER", help="Compare with this run file instead.")
@click.option("--rerun", type=click.IntRange(0), default=0, metavar="N", help="Also repeat N runs.")
@click.option(
    "--tolerance", type=click.FloatRange(0), default=1e-6, show_default=True,
    help="The relative difference allowed in a run's parameters and outputs.",
)  # fmt: skip
@click.option(
    "--region-tolerance", type=click.FloatRange(0, 1), default=0.05, show_default=True,
    help="The share of a wave's region that may differ.",
)  # fmt: skip
def verify(
    run: Path, against: Path | None, rerun: int, tolerance: float, region_tolerance: float
) -> None:
    """Check that RUN is whole and reproducible; exit 1 if not."""
    from hmwave.parallel import single_threaded_blas
    from hmwave.wave import verifying

    study = verifying.whole(run, say if against else unsaid)
    say_if_edited(run)
    with single_threaded_blas():
        if against:
            other = verifying.whole(against, say)
            verifying.compare(study, other, tolerance, region_tolerance)
            say(f"{run} agrees with {against}: {len(study.runs)} runs, {study.judged} waves")
        else:
            verifying.require_unaltered(study)
            say(f"{run} is whole, and {verifying.recompute(study, region_tolerance)}")
    if rerun:
        say(f"{verifying.rerun(study, rerun, tolerance)} reruns gave the stored outputs")


COMMANDS = (sample, predict, export, verify)

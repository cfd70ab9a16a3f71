"""Commands that change a study between waves."""

from pathlib import Path

import click

from hmwave.cli.common import FILE, changing, run_argument, say, say_if_edited
from hmwave.cli.progress import Progress
from hmwave.errors import EmptyRegion
from hmwave.summary import next_step


@click.command("import")
@run_argument
@click.argument("tables", type=FILE, nargs=-1, required=True)
@click.option("--replace", is_flag=True, help="Let the tables correct runs that are stored.")
@click.option("--by", metavar="NAME", help="The id that joins a design to its outputs, or `order`.")
def import_runs(run: Path, tables: tuple[Path, ...], replace: bool, by: str | None) -> None:
    """Add runs made elsewhere to the open wave."""
    from hmwave.wave.importing import import_files

    with changing(run) as study:
        say_if_edited(run)
        lines = list(import_files(study, tables, replace, by))
        study.save()
    say("\n".join([*lines, next_step(study.status(), str(run))]))


@click.command()
@run_argument
@click.argument("config", type=FILE, required=False)
@click.option("--back-to", type=click.IntRange(0), metavar="K", help="Make wave K the last.")
@click.option("--restore", is_flag=True, help="Bring back the runs that were last set aside.")
@click.option(
    "--old-runs", type=click.Choice(["keep", "set-aside"]),
    help="What becomes of the stored runs if the simulator has changed.",
)  # fmt: skip
def update(
    run: Path, config: Path | None, back_to: int | None, restore: bool, old_runs: str | None
) -> None:
    """Adopt an edited config, and judge again from the stored runs."""
    from hmwave.wave.updating import Update, adopt

    orders = Update(back_to, old_runs, restore)
    with changing(run) as study, Progress(run) as progress:
        for line in adopt(study, config or study.config_path, orders, progress):
            say(line)
    status = study.status()
    if status["state"] == "empty":
        raise EmptyRegion(next_step(status, str(run)))
    say(f"Adopted {study.config_path}.\n{next_step(status, str(run))}")


@click.command()
@run_argument
def retry(run: Path) -> None:
    """Reopen the failed runs, for run-wave to try again."""
    from hmwave.wave.carrying import reopen_failed

    with changing(run) as study:
        say_if_edited(run)
        count = reopen_failed(study)
        study.save()
    say(f"Reopened {count} failed runs.\n{next_step(study.status(), str(run))}")


@click.command()
@run_argument
@click.option("--drop", is_flag=True, help="Also give up the pending runs, so the wave can end.")
def cancel(run: Path, drop: bool) -> None:
    """Stop queued jobs. Their runs stay pending."""
    from hmwave.wave.updating import cancel_jobs

    with changing(run) as study:
        stopped, pending = cancel_jobs(study, drop)
    say(f"Stopped {stopped} tasks; {pending} runs {'were set aside' if drop else 'stay pending'}.")


COMMANDS = (import_runs, update, retry, cancel)

"""The report."""

from pathlib import Path

import click

from hmwave.cli.common import FILE, run_argument, say


@click.command()
@run_argument
@click.option("-o", "--output", type=FILE, help="Default: RUN, ending in .html.")
def report(run: Path, output: Path | None) -> None:
    """Write one self-contained HTML report."""
    say("The report is not built yet.")


COMMANDS = (report,)

"""The report."""

from pathlib import Path

import click

from hmwave.cli.common import FILE, protect, reading, run_argument, say


@click.command()
@run_argument
@click.option("-o", "--output", type=FILE, help="Default: RUN, ending in .html.")
def report(run: Path, output: Path | None) -> None:
    """Write one self-contained HTML report."""
    from hmwave.report import files
    from hmwave.report.build import build

    output = output or run.with_suffix(".html")
    protect(output, run)
    with reading(run) as study:
        files.write_page(build(study), output)
    say(f"Wrote {output}")


COMMANDS = (report,)

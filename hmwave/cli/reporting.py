"""The report."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from hmwave.cli.common import FILE, reading, run_argument, say, wave_option
from hmwave.cli.guards import protect
from hmwave.errors import InputError, counted

FORMATS = ("png", "svg", "pdf")


@contextmanager
def _uncollected() -> Iterator[None]:
    """Figures are many small objects that all stay alive. Scanning them adds a tenth."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@click.command()
@run_argument
@click.option("-o", "--output", type=FILE, help="The page. Default: RUN, ending in .html.")
@click.option(
    "--figures", type=click.Path(file_okay=False, path_type=Path), metavar="DIR",
    help="Also write each figure to a file in this folder.",
)  # fmt: skip
@click.option(
    "--format", "formats", type=click.Choice(FORMATS, case_sensitive=False), multiple=True,
    help="Of those files; repeat it for several. Default: all three.",
)  # fmt: skip
@click.option("--json", "numbers", type=FILE, help="Also write the report's numbers here.")
@click.option(
    "--show", metavar="NAME", multiple=True,
    help="A parameter or output to draw, in place of those that hmwave picks; repeat it.",
)  # fmt: skip
@wave_option
def report(
    run: Path,
    output: Path | None,
    figures: Path | None,
    formats: Sequence[str],
    numbers: Path | None,
    show: Sequence[str],
    wave: int | None,
) -> None:
    """Write one self-contained HTML report."""
    if formats and not figures:
        raise click.UsageError("--format needs --figures DIR")
    output = output or run.with_suffix(".html")
    for path in filter(None, (output, numbers)):
        protect(path, run)
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if numbers and numbers.resolve() == output.resolve():
        raise InputError(f"{output} cannot be both the page and the JSON")
    with _uncollected(), reading(run) as study:
        from hmwave.report import files
        from hmwave.report.build import build
        from hmwave.report.view import View

        built = build(View(study, wave, show or ()))
        files.write_page(built, output)
    say(f"Wrote the report: {output}")
    if numbers:
        files.write_numbers(built, numbers)
        say(f"Wrote its numbers: {numbers}")
    if figures:
        files.write_figures(built, figures, dict.fromkeys(formats or FORMATS))
        say(f"Wrote its {counted(len(built.plots), 'figure')}: {figures}")


COMMANDS = (report,)

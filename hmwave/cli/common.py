"""What the commands share."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

from hmwave.cli.guards import edit_notice
from hmwave.errors import HmwaveError

if TYPE_CHECKING:
    from hmwave.study import Study

FILE = click.Path(dir_okay=False, path_type=Path)
MOST_DRAWS = 1_000_000
run_argument = click.argument("run", type=FILE)
output_option = click.option(
    "-o",
    "--output",
    type=FILE,
    callback=lambda ctx, option, path: None if path == Path("-") else path,
    help="Write here, not to standard output.",
)
wave_option = click.option("--wave", type=int, metavar="K", help="Use wave K, not the last one.")


def say(text: str) -> None:
    """A log that cannot be written is no reason to stop the work."""
    try:
        click.echo(text, err=True)
    except OSError:
        give_up(sys.stderr)


def unsaid(text: str) -> None:
    """For a warning that is about to be given as an error."""


def give_up(stream: TextIO) -> None:
    """Discard what is still to be written, or Python would complain of it on exit."""
    with suppress(OSError), open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def say_if_edited(run: Path) -> None:
    if notice := edit_notice(run):
        say(notice)


@contextmanager
def reading(run: Path) -> Iterator["Study"]:
    from hmwave.parallel import single_threaded_blas
    from hmwave.study import Study

    study = Study.open(run, say)
    say_if_edited(run)
    with single_threaded_blas():
        yield study


@contextmanager
def changing(run: Path) -> Iterator["Study"]:
    from hmwave import store
    from hmwave.parallel import single_threaded_blas
    from hmwave.study import Study

    with store.opened(run):
        pass  # so that a wrong name leaves no lock file behind
    with store.locked(run):
        study = Study.open(run, unsaid)
        study.tell = say
        if study.record.altered:
            raise HmwaveError(
                f"{study.record.altered}.\nPut back a copy of it, or `export` its runs, check "
                "them, and `import` them into a new study."
            )
        with single_threaded_blas():
            yield study

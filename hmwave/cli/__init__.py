"""The `hmwave` command. Each command imports what it needs when it is called."""

import os
import signal
import sys
from typing import Any

import click

from hmwave import __version__
from hmwave.cli import changing, inferring, reading, reporting, running, starting
from hmwave.errors import EmptyRegion, HmwaveError, TryLater


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except HmwaveError as error:
            plain = isinstance(error, EmptyRegion | TryLater) or "\n" in str(error)
            click.echo(str(error) if plain else f"Error: {error}", err=True)
            sys.exit(error.status)
        except KeyboardInterrupt:
            click.echo("\nStopped. Finished runs are saved; the same command resumes.", err=True)
            sys.exit(130)
        except BrokenPipeError:  # as with `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(0)
        except (OSError, MemoryError) as error:
            click.echo(f"Error: {error or 'out of memory'}", err=True)
            sys.exit(1)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="hmwave")
def cli() -> None:
    """Bayesian history matching: find the parameters at which a simulator can match the data.

    New here? Try `hmwave demo`, then `hmwave template > study.yaml`.

    \b
    Exit status: 0 done; 1 failed; 2 wrong call, config or input file;
    3 no NROY point was found; 75 try later.
    """


for module in (starting, running, reporting, reading, changing, inferring):
    for command in module.COMMANDS:
        cli.add_command(command)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop is a Ctrl-C
    cli(prog_name="hmwave")

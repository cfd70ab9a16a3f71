"""The `hmwave` command. Each command imports what it needs when it is called."""

import os
import signal
import sys
import threading
from typing import Any

import click

from hmwave import __version__
from hmwave.cli import changing, inferring, reading, reporting, running, starting
from hmwave.cli.common import give_up, say
from hmwave.errors import EmptyRegion, HmwaveError, TryLater

if sys.platform == "win32":  # hmwave needs process groups, signals and file locks as POSIX has them
    sys.exit("hmwave does not run on Windows itself; install it in WSL, after: wsl --install")

STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use

    def invoke(self, ctx: click.Context) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()  # here, a full disk is still ours to report
            return result
        except HmwaveError as error:
            plain = isinstance(error, EmptyRegion | TryLater) or "\n" in str(error)
            say(str(error) if plain else f"Error: {error}")
            sys.exit(error.status)
        except (KeyboardInterrupt, ImportError) as error:
            # A compiled module that is interrupted while it loads reports that as its own failure.
            if isinstance(error, ImportError) and not isinstance(
                error.__cause__, KeyboardInterrupt
            ):
                raise
            say("\nStopped. Finished runs are saved; the same command resumes.")
            sys.exit(130)
        except BrokenPipeError:  # as with `| head`
            give_up(sys.stdout)
            sys.exit(0)
        except (OSError, MemoryError) as error:
            say(f"Error: {'out of memory' if isinstance(error, MemoryError) else error}")
            give_up(sys.stdout)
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
for command in starting.AIDS:
    cli.add_command(command)


def _keep_interrupts(event: Any) -> None:
    """Python drops a Ctrl-C that lands in a finaliser, and h5py has many. Send it again."""
    if event.exc_type is KeyboardInterrupt:
        threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGTERM)).start()
    else:
        sys.__unraisablehook__(event)


def main() -> None:
    # A scheduler's stop and a closed terminal act as Ctrl-C, unless ignored, as under nohup.
    for number in STOPS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    sys.unraisablehook = _keep_interrupts
    try:
        cli(prog_name="hmwave")
    finally:
        for number in STOPS:
            signal.signal(number, signal.SIG_IGN)  # all is done and said

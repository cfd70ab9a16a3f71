"""Commands that come after the waves."""

import click

COMMANDS: tuple[click.Command, ...] = ()

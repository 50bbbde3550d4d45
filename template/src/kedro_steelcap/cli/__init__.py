"""The commands that Steelcap adds to `kedro`."""

import click

from kedro_steelcap.cli.branch import branch, clean
from kedro_steelcap.cli.debug import debug


@click.group(name="Steelcap")
def commands() -> None:
    pass


commands.add_command(branch)
commands.add_command(debug)
commands.add_command(clean, name="clean-branch")

"""The commands that Steelcap adds to `kedro`."""

import click

from kedro_steelcap.cli.branch import branch, clean


@click.group(name="Steelcap")
def commands() -> None:
    pass


commands.add_command(branch)
commands.add_command(clean, name="clean-branch")

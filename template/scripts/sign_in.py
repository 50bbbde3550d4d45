"""Run a command in a CI job, signed in to the data root's cloud."""

import sys

import click
from kedro_steelcap.ci.sign_in import run_signed_in


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--role",
    default="",
    help="An AWS role's ARN, a Google Cloud provider's name, or Azure's TENANT/CLIENT.",
)
@click.argument("command", nargs=-1, required=True)
def main(role: str, command: tuple[str, ...]) -> None:
    """Run COMMAND with a role that trusts this job, or else with the stored key."""
    sys.exit(run_signed_in(role, command))


if __name__ == "__main__":
    # On Windows, click would expand a $NAME or %NAME% in the branch's name.
    main(windows_expand_args=False)

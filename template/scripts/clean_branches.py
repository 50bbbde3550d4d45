"""Remove the data of deleted git branches from the shared data root."""

import os
import subprocess
import sys
from pathlib import Path

import click
from kedro.framework.project import settings
from kedro.framework.startup import bootstrap_project

PROJECT = Path(__file__).resolve().parents[1]


def require_data_root() -> None:
    """A folder that is not mounted would pass for one with nothing to clean."""
    bootstrap_project(PROJECT)
    config = settings.CONFIG_LOADER_CLASS(
        conf_source=str(PROJECT / settings.CONF_SOURCE),
        env=os.environ.get("KEDRO_ENV"),
        **settings.CONFIG_LOADER_ARGS,
    )
    data_root = config["globals"]["data_root"]
    if "://" not in data_root and not (PROJECT / data_root).is_dir():
        raise click.ClickException(
            f"The data root {data_root} is not on this machine. Mount it first."
        )


@click.command()
@click.option(
    "--branch",
    default="",
    help="One deleted branch, to clean at once. With no name, every deleted branch "
    "that was not written for 14 days.",
)
@click.option("--dryrun", is_flag=True, help="Only list what would go.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def main(branch: str, dryrun: bool, yes: bool) -> None:
    """Remove the data of branches that git has no more, here or on a remote."""
    require_data_root()
    command = [sys.executable, "-m", "kedro", "branch", "clean", "--stale"]
    # Only a named branch goes at once: a branch never pushed looks deleted too.
    if branch:
        command += ["--days=0", f"--branch={branch}"]
    if dryrun:
        command.append("--dryrun")
    if yes:
        command.append("--yes")
    sys.exit(subprocess.call(command, cwd=PROJECT))


if __name__ == "__main__":
    # On Windows, click would expand a $NAME or %NAME% in the branch's name.
    main(windows_expand_args=False)

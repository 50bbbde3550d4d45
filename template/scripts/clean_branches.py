"""Remove the data of deleted git branches from the shared data root."""

import subprocess
import sys
from pathlib import Path

import click
from kedro_steelcap.ci.facts import gather_facts
from kedro_steelcap.ci.trunk import awaits_promotion, last_pushed

PROJECT = Path(__file__).resolve().parents[1]


@click.command()
@click.option(
    "--branch",
    default="",
    help="One deleted branch, to clean at once. With no name, every deleted branch "
    "that was not written for 14 days.",
)
@click.option(
    "--unless-merged",
    is_flag=True,
    help="Leave the named branch to promote_data.py, if it may have been merged.",
)
@click.option("--dryrun", is_flag=True, help="Only list what would go.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def main(branch: str, unless_merged: bool, dryrun: bool, yes: bool) -> None:
    """Remove the data of branches that git has no more, here or on a remote."""
    project = gather_facts(PROJECT, with_branches=bool(branch))
    project.require_data_root()
    if unless_merged and awaits_promotion(project, branch):
        click.echo("Kept for the trunk's job to promote: the branch may be merged.")
        return
    command = [sys.executable, "-m", "kedro", "branch", "clean", "--stale"]
    # Only a named branch goes at once: a branch never pushed looks deleted too.
    if branch:
        command += ["--days=0", f"--branch={branch}"]
    if commit := last_pushed(project, branch):
        command.append(f"--at={commit}")
    if dryrun:
        command.append("--dryrun")
    if yes:
        command.append("--yes")
    sys.exit(subprocess.call(command, cwd=PROJECT))


if __name__ == "__main__":
    # On Windows, click would expand a $NAME or %NAME% in the branch's name.
    main(windows_expand_args=False)

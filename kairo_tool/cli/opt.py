"""`kairo opt`"""

from dataclasses import replace
from pathlib import Path

import click

from kairo_tool.cli import options
from kairo_tool.cli.report import Reporter
from kairo_tool.engine.driver import run_until
from kairo_tool.engine.request import Request
from kairo_tool.engine.workspace import Workspace


@click.command()
@click.argument("file", type=options.PATH)
@click.option("--until", metavar="STAGE", required=True, help="The last stage to run.")
@options.targets
@options.scene
@options.defines
@options.directory
def command(
    file: Path, until: str, targets: tuple[str, ...], scene: str | None, defines: dict[str, str]
) -> None:
    """Print the IR of a file after a stage. Needs no project."""
    request = replace(
        Request.for_file(file), scenes=(scene,) if scene else (), targets=targets, defines=defines
    )
    for artifact in run_until(Workspace(request, Reporter()), until):
        click.echo(artifact.text.rstrip("\n"))

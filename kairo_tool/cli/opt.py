"""`kairo opt`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from kairo_tool.cli import options
from kairo_tool.cli.building import Flags, builds
from kairo_tool.cli.report import Reporter
from kairo_tool.engine.driver import run_until
from kairo_tool.engine.request import Request
from kairo_tool.engine.workspace import Workspace


@builds
def command(
    file: Annotated[Path, options.argument("FILE")],
    until: Annotated[str, Option("--until", metavar="STAGE|PASS", help="The last stage or pass to run.")],
    targets: options.Targets = (),
    scene: options.Scene = None,
    *,
    flags: Flags,
) -> None:
    """Print the IR of a file after a stage or a pass. Needs no project."""
    request = replace(
        Request.for_file(file),
        scenes=(scene,) if scene else (),
        targets=targets,
        **flags,
    )
    for artifact in run_until(Workspace(request, Reporter()), until):
        typer.echo(artifact.text.rstrip("\n"))

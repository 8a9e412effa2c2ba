"""`kairo opt`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from kairo_tool.cli import options
from kairo_tool.cli.report import Reporter
from kairo_tool.engine.request import Request


def opt(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A source file; it needs no project.")],
    until: Annotated[str, typer.Option("--until", metavar="STAGE", help="The last stage to run.")],
    targets: options.Targets = None,
    scene: options.Scene = None,
    defines: options.Defines = None,
    _directory: options.Directory = None,
) -> None:
    """Print the IR of a file after a stage."""
    from kairo_tool.engine.driver import run_until
    from kairo_tool.engine.workspace import Workspace

    request = replace(
        Request.for_file(file),
        scenes=(scene,) if scene else (),
        targets=options.unique(targets),
        defines=options.parse_defines(defines),
    )
    for artifact in run_until(Workspace(request, Reporter()), until):
        print(artifact.text.rstrip("\n"))

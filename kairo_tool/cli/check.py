"""`kairo check`"""

from dataclasses import replace

import click

from kairo_tool.cli import options
from kairo_tool.cli.report import count, reporting
from kairo_tool.engine.driver import check
from kairo_tool.engine.request import Request
from kairo_tool.engine.workspace import Workspace


@click.command()
@options.scenes
@options.defines
@options.jobs
@options.message_format
@options.directory
def command(scenes: tuple[str, ...], defines: dict[str, str], jobs: int | None, message_format: str) -> None:
    """Look for errors, without making code. Needs no LLVM."""
    with reporting(message_format) as reporter:
        request = replace(Request.for_project(), scenes=scenes, defines=defines, jobs=jobs)
        outcome = check(Workspace(request, reporter))
        warned = sum(diagnostic.severity == "warning" for diagnostic in outcome.warnings)
        warnings = f", {count(warned, 'warning')}" if warned else ""
        reporter.succeeded(f"Checked {count(len(outcome.origins), 'scene')}: no errors{warnings}")

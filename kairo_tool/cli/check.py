"""`kairo check`"""

from dataclasses import replace

from kairo_tool.cli import options
from kairo_tool.cli.report import count, reporting
from kairo_tool.engine.request import Request


def check(
    scenes: options.Scenes = None,
    defines: options.Defines = None,
    jobs: options.Jobs = None,
    message_format: options.Format = options.MessageFormat.HUMAN,
    _directory: options.Directory = None,
) -> None:
    """Look for errors, without making code. Needs no LLVM."""
    from kairo_tool.engine import driver
    from kairo_tool.engine.workspace import Workspace

    with reporting(message_format) as reporter:
        request = replace(
            Request.for_project(),
            scenes=options.unique(scenes),
            defines=options.parse_defines(defines),
            jobs=jobs,
        )
        outcome = driver.check(Workspace(request, reporter))
        warnings = f", {count(len(outcome.warnings), 'warning')}" if outcome.warnings else ""
        reporter.succeeded(f"Checked {count(len(outcome.origins), 'scene')}: no errors{warnings}")

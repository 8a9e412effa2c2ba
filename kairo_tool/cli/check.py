"""`kairo check`"""

from dataclasses import replace

from kairo_tool.cli import options
from kairo_tool.cli.building import Flags, builds
from kairo_tool.cli.report import count, reporting, scenes_and_modules
from kairo_tool.engine.driver import check
from kairo_tool.engine.request import Request
from kairo_tool.engine.workspace import Workspace


@builds
def command(
    scenes: options.Scenes = (),
    message_format: options.MessageFormat = "human",
    *,
    flags: Flags,
) -> None:
    """Look for errors in every source, and write nothing. Scenes need no LLVM for that."""
    with reporting(message_format) as reporter:
        request = replace(Request.for_project(), scenes=scenes, **flags)
        outcome = check(Workspace(request, reporter))
        warned = sum(diagnostic.severity == "warning" for diagnostic in outcome.warnings)
        warnings = f", {count(warned, 'warning')}" if warned else ""
        reporter.succeeded(
            f"Checked {scenes_and_modules(len(outcome.origins), outcome.modules)}: no errors{warnings}"
        )

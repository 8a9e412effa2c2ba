"""`kairo lock`"""

from dataclasses import replace

from kairo_tool.cli import options
from kairo_tool.cli.building import Flags, builds
from kairo_tool.cli.report import Reporter, tell
from kairo_tool.engine.driver import versions_used
from kairo_tool.engine.request import Request
from kairo_tool.project.lock import LOCK_NAME, Lock


@builds
def command(targets: options.Targets = (), *, flags: Flags) -> None:
    """Write toolchain.lock, for every profile, and no bundle. --target adds a target to the usual ones."""
    request = replace(Request.for_project(), targets=targets, **flags)
    lock = Lock(request.root, request.is_locked)
    changes = lock.update(versions_used(request, Reporter()), is_partial=False)
    tell("\n".join(changes) or f"{LOCK_NAME} is up to date")

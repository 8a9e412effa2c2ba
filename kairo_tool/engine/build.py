"""Brings a bundle up to date, without loading the compiler if it is so already."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kairo_tool.diagnostics import Diagnostic
from kairo_tool.engine.depfile import Depfile
from kairo_tool.engine.inputs import CLOCK_TICK_NS, Files
from kairo_tool.engine.messages import Listener, render
from kairo_tool.engine.receipt import Receipt
from kairo_tool.engine.request import Request
from kairo_tool.project.lock import Lock
from kairo_tool.tools import servers


@dataclass(frozen=True)
class Built:
    receipt: Receipt
    was_up_to_date: bool
    """Whether the bundle is as it was before."""


def build(
    request: Request,
    folder: Path,
    listener: Listener,
    lock: Lock | None = None,
    depfile: Depfile | None = None,
) -> Built:
    start_ns, files = time.time_ns(), Files(request)
    if receipt := Receipt.find(request, folder, files):
        receipt.replay(files, listener)
        built, changed_inputs = Built(receipt, was_up_to_date=True), files.changed
    else:
        with servers.warming_up():
            # These imports take several times as long as the check above.
            from kairo_tool.engine.driver import compile_project
            from kairo_tool.engine.workspace import Workspace

            workspace = Workspace(request, listener)
            compiled = compile_project(workspace)
        built, changed_inputs = Built(*compiled.write(folder, listener)), workspace.changed_inputs
    is_partial = bool(request.scenes or request.targets or built.receipt.has_profiles)
    for change in lock.update(built.receipt.versions, is_partial) if lock else ():
        listener.changed(change)
    if depfile:
        depfile.write(request.root, folder, built.receipt)

    # Make judges by the manifest's time. It is set after all else is written, since that may be in a folder
    # which the depfile lists, and before the last look at the inputs, so that no edit falls between the two.
    manifest = folder / "manifest.json"
    with suppress(OSError):
        manifest.touch()
    if changed := changed_inputs():
        text = f"{changed[0]} changed during the build; the next one will take that up"
        listener.warn(render(Diagnostic(text, severity="warning"), files))
        with suppress(OSError):
            os.utime(manifest, ns=(start_ns, start_ns - CLOCK_TICK_NS))
    return built

"""Brings a bundle up to date, without loading the compiler if it is so already."""

from contextlib import suppress
from pathlib import Path

from kairo_tool.engine.messages import Listener
from kairo_tool.engine.receipt import Receipt
from kairo_tool.engine.request import Request
from kairo_tool.project.lock import Lock


def build(request: Request, folder: Path, listener: Listener, lock: Lock | None = None) -> Receipt:
    if receipt := Receipt.find(request, folder):
        if lock:
            lock.check(receipt.versions)
        receipt.replay(request, listener)
        with suppress(OSError):
            (folder / "manifest.json").touch()  # Make judges by this file's time
        return receipt

    # These imports take several times as long as the check above.
    from kairo_tool.engine.driver import make_bundle
    from kairo_tool.engine.workspace import Workspace

    receipt, _ = make_bundle(Workspace(request, listener), folder, lock=lock)
    return receipt

"""Builds scenes in the cache and loads them, for callers that want to run them at once."""

import ctypes
import platform
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kairo_tool import runtime
from kairo_tool.engine.inputs import Files
from kairo_tool.engine.messages import Listener
from kairo_tool.engine.receipt import Receipt
from kairo_tool.engine.request import Request
from kairo_tool.errors import KairoError
from kairo_tool.float_mode import default_float_mode
from kairo_tool.runtime.devices import TARGETS
from kairo_tool.runtime.manifest import MANIFEST
from kairo_tool.tools.storage import cache_folder, digest_json


def load_scenes(
    request: Request, device: str = "auto", listener: Listener | None = None, sanitize: bool = False
) -> runtime.Bundle:
    """Build only the target that `device` needs."""
    request, device = _for_device(request, device)
    listener, files, folder = listener or Listener(), Files(request), _folder(request)
    if receipt := Receipt.find(request, folder, files):
        receipt.replay(files, listener)
        with suppress(OSError):
            (folder / MANIFEST).touch()  # for pruning
        return runtime.load(folder, device=device, sanitize=sanitize)
    bundle = _compile(request, device, listener, sanitize)
    # The heaps of the build's threads would otherwise keep many times the size of a scene's weights.
    ctypes.CDLL(None).malloc_trim(0)
    return bundle


def _compile(request: Request, device: str, listener: Listener, sanitize: bool) -> runtime.Bundle:
    """The bundle is loaded from memory. Its copy in the cache only saves time later."""
    with default_float_mode():
        # Slow to import, and a receipt often makes them needless.
        from kairo_tool.engine.driver import compile_project
        from kairo_tool.engine.workspace import Workspace

        compiled = compile_project(Workspace(request, listener))
        with suppress(KairoError):
            compiled.write(_folder(request), Listener())
    return runtime.Bundle(compiled.contents.manifest(), compiled.contents.files, device, sanitize)


def _for_device(request: Request, device: str) -> tuple[Request, str]:
    if device not in ("auto", *TARGETS):
        from kairo_tool.engine.workspace import Workspace  # slow to import

        Workspace(request, Listener())  # the device may be of the project's own plugins
    device, target = runtime.choose_device(device)
    return replace(request, targets=(target,)), device


def _folder(request: Request) -> Path:
    # Machines that share a cache may have other sources at the same path.
    return cache_folder() / "bundles" / digest_json([request.digest, platform.node()])

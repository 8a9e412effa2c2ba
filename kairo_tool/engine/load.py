"""Builds scenes in the cache and loads them, for callers that want to run them at once."""

import platform
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from kairo_tool import runtime
from kairo_tool.engine.artifact import Artifact
from kairo_tool.engine.build import build
from kairo_tool.engine.messages import Listener
from kairo_tool.engine.request import Request
from kairo_tool.runtime.devices import TARGETS
from kairo_tool.tools.storage import cache_folder, digest_json

if TYPE_CHECKING:
    from kairo_tool.ir.op import Op


@dataclass(frozen=True)
class Inspection:
    bundle: runtime.Bundle
    artifacts: dict[str, Artifact]
    """By scene."""
    ops: tuple["Op", ...]
    rates: dict[str, int]


def load_scenes(
    request: Request, device: str = "auto", listener: Listener | None = None, sanitize: bool = False
) -> runtime.Bundle:
    """Build only the target that `device` needs."""
    request, device, folder = _for_device(request, device)
    build(request, folder, listener or Listener())
    return runtime.load(folder, device=device, sanitize=sanitize)


def inspect_scenes(
    request: Request,
    kind: str,
    device: str = "auto",
    listener: Listener | None = None,
    sanitize: bool = False,
) -> Inspection:
    """Like `load_scenes`, with each scene's last artifact of one kind, and the ops of all plugins."""
    # Slow to import, and `load_scenes` often does without.
    from kairo_tool.engine.driver import make_bundle
    from kairo_tool.engine.workspace import Workspace

    request, device, folder = _for_device(request, device)
    workspace = Workspace(request, listener or Listener())
    _, artifacts = make_bundle(workspace, folder, also=[kind])
    bundle = runtime.load(folder, device=device, sanitize=sanitize)
    by_scene = {artifact.unit: artifact for artifact in artifacts}
    return Inspection(bundle, by_scene, workspace.plugins.ops, dict(workspace.settings.rates))


def _for_device(request: Request, device: str) -> tuple[Request, str, Path]:
    if device not in ("auto", *TARGETS):
        from kairo_tool.engine.workspace import Workspace  # slow to import

        Workspace(request, Listener())  # the device may be of the project's own plugins
    device, target = runtime.choose_device(device)
    request = replace(request, targets=(target,))
    # Machines that share a cache may have other sources at the same path.
    return request, device, cache_folder() / "bundles" / digest_json([request.digest, platform.node()])

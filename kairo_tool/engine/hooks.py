"""The hooks through which plugins, the built-in ones included, extend Kairo."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pluggy

from kairo_tool.engine.passes import Pass
from kairo_tool.engine.stage import Stage
from kairo_tool.runtime.driver import Device

if TYPE_CHECKING:
    from kairo_tool.codegen.kernel import Kernel
    from kairo_tool.codegen.target import Target
    from kairo_tool.ir.op import Op
    from kairo_tool.ir.primitive import Primitive
    from kairo_tool.ir.program import Rewrite

VERSION = 6
"""Of the API. It goes up when something is added, and nothing is taken away."""

hookimpl = pluggy.HookimplMarker("kairo")
"""Marks a function of a plugin as one of the hooks."""
_hookspec = pluggy.HookspecMarker("kairo")


@_hookspec
def kairo_stages() -> Iterable[Stage]:
    """Stages that `toolchain.toml` may then name."""
    raise NotImplementedError


@_hookspec
def kairo_ops() -> Iterable["Op"]:
    """Ops for sources, graphs and dialect IR."""
    raise NotImplementedError


@_hookspec
def kairo_primitives() -> Iterable[type["Primitive"]]:
    """Classes of primitive that ops may then expand into."""
    raise NotImplementedError


@_hookspec
def kairo_rewrites() -> Iterable["Rewrite"]:
    """Passes over a program of primitives, which `lower` runs for all targets."""
    raise NotImplementedError


@_hookspec
def kairo_kernels() -> Iterable[type["Kernel[Any]"]]:
    """Classes of kernel, each for some primitives on some kinds of processor."""
    raise NotImplementedError


@_hookspec
def kairo_targets() -> Iterable["Target"]:
    """Targets that `--target` may then name."""
    raise NotImplementedError


@_hookspec
def kairo_passes() -> Iterable[Pass]:
    """Passes that a stage's `passes` and `extra_passes` may then name."""
    raise NotImplementedError


@_hookspec
def kairo_devices() -> Iterable[Device]:
    """Devices that `runtime.load` and `--device` may then name."""
    raise NotImplementedError


@_hookspec
def kairo_templates() -> Iterable[Path]:
    """Folders of templates, searched before the built-in ones."""
    raise NotImplementedError

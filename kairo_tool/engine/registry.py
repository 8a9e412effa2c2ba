"""The one plugin manager, and what each plugin gives through its hooks."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pluggy

from kairo_tool.engine import hooks
from kairo_tool.engine.passes import PHASES, Pass
from kairo_tool.engine.stage import Stage
from kairo_tool.engine.templates import hides_built_in
from kairo_tool.errors import KairoError, suggest
from kairo_tool.ir.primitive import Primitive
from kairo_tool.ir.program import Rewrite
from kairo_tool.runtime.devices import TARGETS
from kairo_tool.runtime.driver import Device

if TYPE_CHECKING:
    from kairo_tool.codegen.kernel import Kernel
    from kairo_tool.codegen.target import Target
    from kairo_tool.ir.op import Op

LOCAL = "this project"
HOST = "kairo-tool"

_manager, _registering = pluggy.PluginManager("kairo"), threading.RLock()
_manager.add_hookspecs(hooks)


@dataclass(frozen=True)
class Plugin:
    name: str
    origin: str
    """Its distribution and version, or "this project"."""
    module: str
    stages: tuple[Stage, ...]
    ops: tuple["Op", ...]
    primitives: tuple[type[Primitive], ...]
    rewrites: tuple[Rewrite, ...]
    kernels: tuple[type["Kernel[Any]"], ...]
    targets: tuple["Target", ...]
    passes: tuple[Pass, ...]
    template_folders: tuple[Path, ...]
    devices: tuple[Device, ...]

    @property
    def distribution(self) -> str:
        return self.origin.partition(" ")[0]

    @property
    def is_built_in(self) -> bool:
        return self.distribution == HOST

    @property
    def is_always_used(self) -> bool:
        """Whether it has a part in every build: as Kairo's, as the project's, through a template, or since it
        may change what becomes of other plugins' primitives."""
        own = set(self.primitives)
        meddles = self.rewrites or any(
            not kernel.primitives or {*kernel.primitives} - own for kernel in self.kernels
        )
        is_ours = self.is_built_in or self.origin == LOCAL
        return bool(is_ours or meddles or any(map(hides_built_in, self.template_folders)))

    @property
    def read_later(self) -> list[Path]:
        of_passes = (path for each in self.passes for path in (each.run, each.library))
        return [*self.template_folders, *(path for path in of_passes if isinstance(path, Path))]

    def has_stage(self, stage: Stage) -> bool:
        return any(own.name == stage.name for own in self.stages)


def gather(name: str, origin: str, module: object) -> Plugin:
    """Each plugin is called alone, so that a fault is known to be its own. It then leaves the manager, since
    the next project in this process has other plugins."""
    wanted = getattr(module, "KAIRO_API", hooks.VERSION)
    if not isinstance(wanted, int) or not 1 <= wanted <= hooks.VERSION:
        raise KairoError(f"it is for version {wanted!r} of the API, and this Kairo has 1 to {hooks.VERSION}")
    with _registering:
        try:
            _manager.register(module, name)
            _manager.check_pending()
            given = {hook: _results(hook, *rule) for hook, rule in _RULES.items()}
        finally:
            _manager.unregister(module, name)
    for each in given["passes"]:
        _check_pass(each)
    folders = tuple(map(Path, given.pop("templates")))
    return Plugin(name, origin, getattr(module, "__name__", name), template_folders=folders, **given)


_RULES: dict[str, tuple[Callable[[Any], object], str]] = {
    "stages": (
        lambda stage: isinstance(stage, Stage) and hasattr(stage, "name") and hasattr(stage, "routes"),
        "not an instance of Stage with a name and routes",
    ),
    "ops": (lambda op: not isinstance(op, type) and hasattr(op, "qualified_name"), "which is not an op"),
    "primitives": (
        lambda item: (
            isinstance(item, type) and issubclass(item, Primitive) and "__dataclass_fields__" in vars(item)
        ),
        "not a subclass of Primitive that is a frozen dataclass",
    ),
    "rewrites": (lambda item: isinstance(item, Rewrite), "not a Rewrite"),
    "kernels": (lambda item: isinstance(item, type) and hasattr(item, "claims"), "not a subclass of Kernel"),
    "targets": (
        lambda target: (
            not isinstance(target, type) and all(hasattr(target, a) for a in ("name", "makes", "emit"))
        ),
        "not an instance of Target with a name and what it makes",
    ),
    "passes": (lambda each: isinstance(each, Pass) and each.name, "not a Pass with a name"),
    "templates": (lambda folder: isinstance(folder, str | Path), "not a path"),
    "devices": (
        lambda device: isinstance(device, Device) and device.name not in ("auto", *TARGETS),
        "not a Device with a name of its own",
    ),
}
"""For each hook, what must hold of all that it gives, and what is said otherwise."""


def _results(hook: str, is_valid: Callable[[Any], object], complaint: str) -> tuple[Any, ...]:
    results = tuple(item for items in getattr(_manager.hook, f"kairo_{hook}")() for item in items)
    for item in results:
        if not is_valid(item):
            raise KairoError(f"kairo_{hook} gave {item!r}, {complaint}")
    return results


def _check_pass(each: Pass) -> None:
    if each.phase not in PHASES:
        raise KairoError(
            f"the pass '{each.name}' has the unknown phase '{each.phase}'; {suggest(each.phase, PHASES)}"
        )
    if isinstance(each.run, Path) and (each.phase == "kernels" or not each.run.is_file()):
        raise KairoError(f"the script of the pass '{each.name}' must be a file, and can only edit LLVM IR")
    if each.library and not (isinstance(each.run, str) and each.library.is_file()):
        raise KairoError(
            f"the pass '{each.name}' needs a pipeline to run, "
            f"and its library {each.library} must be built first"
        )


def refuse_clashes(plugins: tuple[Plugin, ...]) -> None:
    owners: dict[tuple[str, str], Plugin] = {}
    for plugin in plugins:
        claims = [("stage", stage.name) for stage in plugin.stages]
        claims += [("device", device.name) for device in plugin.devices]
        claims += [("pass", each.name) for each in plugin.passes]
        claims += [("primitive", primitive.name) for primitive in plugin.primitives]
        claims += [("target", name) for target in plugin.targets for name in {target.name, target.makes}]
        # A plugin's op may hide a built-in one, so that a release with new ops breaks no plugin.
        of_op = "built-in op" if plugin.is_built_in else "op"
        claims += [
            (of_op, name) for op in plugin.ops for name in dict.fromkeys([op.name, op.qualified_name]) if name
        ]
        for kind, name in claims:
            if other := owners.get((kind, name)):
                raise KairoError(
                    f"the {kind} '{name}' is defined twice: by plugin '{other.name}' ({other.origin}) "
                    f"and by plugin '{plugin.name}' ({plugin.origin})"
                )
            owners[kind, name] = plugin

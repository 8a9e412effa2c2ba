"""What a library has besides its kernels and the C runtime."""

import re
from collections.abc import Sequence

from kairo_plugins.targets.cpu.constants import Address, Constants
from kairo_plugins.targets.cpu.plan_compiler import PlanCompiler
from kairo_plugins.targets.cpu.rehearsal import imagined_block
from kairo_plugins.targets.cpu.scene_description import describe
from kairo_tool.api import Artifact, Context, Function, Level, Planned

_C_TYPES = {
    "float16": "uint16_t", "float32": "float", "float64": "double", "int32": "int32_t",
    "complex64": "float", "complex128": "double",
}  # fmt: skip
_X86_LEVELS = ("x86-64", "x86-64-v3", "x86-64-v4")
_FORWARDED = {
    "destroy": ("void", ["ptr"]),
    "prepare": ("i32", ["ptr", "i64"]),
    "measure": ("i32", ["ptr", "ptr", "i32"]),
    "process": ("i32", ["ptr", "ptr"]),
    "flush": ("i32", ["ptr", "ptr"]),
    "reset": ("void", ["ptr"]),
    "message": ("ptr", ["ptr"]),
    "save": ("i64", ["ptr", "ptr"]),
    "restore": ("i32", ["ptr", "ptr"]),
    "pool": ("ptr", []),
    "use_pool": ("void", ["ptr", "ptr"]),
    "reserved": ("i64", ["ptr"]),
    "watch": ("void", ["ptr"]),
    "profile": ("void", ["ptr"]),
}
"""The runtime's functions that a library exports under its prefix. The last three are only for Python."""


def host_module(context: Context, name: str, planned: Planned, modules: Sequence[str] = ()) -> str:
    """LLVM IR for x86-64. For a GPU, `modules` are the symbols of its PTX."""
    prefix, constants, launches = f"kairo_{name}", Constants(), planned.plan.launches
    kernels: dict[str, tuple[object, ...]] = {
        kernel: tuple(_task(kernel, function, level) for level in Level)
        for kernel, function in planned.functions.items()
    }
    if modules:
        kernels = {
            each.kernel: (each.kernel, each.threads, each.shared, len(each.arguments)) for each in launches
        }
    compiled = PlanCompiler(planned.plan, imagined_block(planned.signature), list(kernels), constants)
    constants.define("scene", describe(planned, list(kernels.values()), compiled, modules, prefix))
    return context.render(
        "cpu/host.ll.j2",
        prefix=prefix,
        is_vjp=planned.signature["is_vjp"],
        forwarded=_FORWARDED,
        kernels=planned.functions,
        most_arguments=max((len(each.arguments) for each in launches), default=0),
        levels=_X86_LEVELS,
        sections=compiled.sections,
        tables=[*planned.tables, *modules],
        constants=constants.lines,
    )


def for_machine(module: str, machine: str) -> str:
    """Other processors have one level, so the optimiser drops the tasks of the higher ones."""
    if machine == "x86_64":
        return module
    return re.sub(
        r'ptr @[\w.]+\.x86-64-v\d|("target-cpu"="x86-64[^"]*")', lambda x: "" if x[1] else "ptr null", module
    )


def header(context: Context, scenes: Sequence[Artifact]) -> bytes:
    """Of a scene, and of its vjp if that follows."""
    name, (signature, *vjp) = scenes[0].unit, (scene.info["signature"] for scene in scenes)
    values = {"scene": name, "prefix": f"kairo_{name}", "signature": signature, "vjp": vjp and vjp[0]}
    return context.render("cpu/header.h.j2", c_types=_C_TYPES, **values).encode()


def _task(name: str, function: Function, level: Level) -> Address:
    """The highest version of a kernel that a processor of this level runs, if it runs any."""
    fitting = [f"{name}.{_X86_LEVELS[version]}" for version in function.versions if version <= level]
    return Address(fitting[-1] if fitting else None)

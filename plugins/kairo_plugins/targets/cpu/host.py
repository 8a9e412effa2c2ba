"""What a library has besides its kernels and the C runtime."""

import platform
from collections.abc import Sequence

from kairo_plugins.targets.cpu.constants import Address, Constants
from kairo_plugins.targets.cpu.plan_compiler import PlanCompiler
from kairo_plugins.targets.cpu.scene_description import describe
from kairo_tool.api import Context, Function, Level, Planned

_C_TYPES = {
    "float16": "uint16_t", "float32": "float", "float64": "double", "int32": "int32_t",
    "complex64": "float", "complex128": "double",
}  # fmt: skip
_X86_LEVELS = ("x86-64", "x86-64-v3", "x86-64-v4")
_FORWARDED = {
    "destroy": ("void", ["ptr"]),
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


def host_files(context: Context, name: str, planned: Planned, modules: Sequence[str] = ()) -> tuple[str, str]:
    """LLVM IR, and the C header. For a GPU, `modules` are the symbols of its PTX."""
    is_x86, prefix, constants = platform.machine() == "x86_64", f"kairo_{name}", Constants()
    levels, launches = _X86_LEVELS if is_x86 else ("generic",), planned.plan.launches
    kernels: dict[str, tuple[object, ...]] = {
        kernel: tuple(_task(kernel, function, level, levels) for level in Level)
        for kernel, function in planned.functions.items()
    }
    if modules:
        kernels = {
            each.kernel: (each.kernel, each.threads, each.shared, len(each.arguments)) for each in launches
        }
    compiled = PlanCompiler(planned.plan, list(kernels), constants)
    constants.define("scene", describe(planned, list(kernels.values()), compiled, modules))
    host = context.render(
        "cpu/host.ll.j2",
        prefix=prefix,
        forwarded=_FORWARDED,
        kernels=planned.functions,
        most_arguments=max((len(each.arguments) for each in launches), default=0),
        levels=levels,
        x86=is_x86,
        sections=compiled.sections,
        tables=[*planned.tables, *modules],
        constants=constants.lines,
    )
    header = context.render(
        "cpu/header.h.j2", scene=name, prefix=prefix, c_types=_C_TYPES, signature=planned.signature
    )
    return host, header


def _task(name: str, function: Function, level: Level, levels: tuple[str, ...]) -> Address:
    """The highest version of a kernel that a processor of this level runs, if it runs any."""
    fitting = [f"{name}.{levels[version]}" for version in function.versions if version <= level < len(levels)]
    return Address(fitting[-1] if fitting else None)

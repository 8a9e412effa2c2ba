"""What a CPU library has besides its kernels and the C runtime."""

import platform

from kairo_plugins.targets.cpu.constants import Address, Constants
from kairo_plugins.targets.cpu.plan_compiler import PlanCompiler
from kairo_plugins.targets.cpu.scene_description import describe
from kairo_tool.api import Context, Function, Level, Planned, Program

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


def host_files(context: Context, program: Program, planned: Planned) -> tuple[str, str]:
    """LLVM IR, and the C header."""
    is_x86, prefix, constants = platform.machine() == "x86_64", f"kairo_{program.name}", Constants()
    kernels = planned.functions
    levels = _X86_LEVELS if is_x86 else ("generic",)
    compiled = PlanCompiler(planned.plan, list(kernels), constants)
    tasks = [
        tuple(_task(name, function, level, levels) for level in Level) for name, function in kernels.items()
    ]
    constants.define("scene", describe(planned, tasks, compiled))
    host = context.render(
        "cpu/host.ll.j2",
        prefix=prefix,
        forwarded=_FORWARDED,
        kernels=kernels,
        levels=levels,
        x86=is_x86,
        sections=compiled.sections,
        tables=list(planned.tables),
        constants=constants.lines,
    )
    header = context.render(
        "cpu/header.h.j2", scene=program.name, prefix=prefix, c_types=_C_TYPES, signature=planned.signature
    )
    return host, header


def _task(name: str, function: Function, level: Level, levels: tuple[str, ...]) -> Address:
    """The highest version of a kernel that a processor of this level runs, if it runs any."""
    fitting = [f"{name}.{levels[version]}" for version in function.versions if version <= level < len(levels)]
    return Address(fitting[-1] if fitting else None)

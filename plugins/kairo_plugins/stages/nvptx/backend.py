"""Runs llc and ptxas, and turns what they refuse into diagnostics. Only their messages are parsed here."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from kairo_plugins.stages.nvptx.options import NEWEST_PTX, PTX_VERSIONS
from kairo_tool.api import Context, Diagnostic, IrError, KairoError, LlvmTarget, plain_name

_USAGE = re.compile(
    r"entry function '(\S+)'.*?(\d+) bytes stack frame, (\d+) bytes spill stores.*?Used (\d+) registers"
    r"(?:[^\n]*?(\d+) bytes smem)?",
    re.S,
)
_PARAMETER = re.compile(r"\b\w+_param_\d+\b")
_UNSELECTED = re.compile(r"Cannot select: (?:intrinsic %(\S+)|.*?= (\S+))")
_REFUSED = re.compile(
    r"(?:LLVM ERROR|^error|ptxas .*?(?:error|fatal) *): (?:<unknown>:0:0: )?(.*)", re.MULTILINE
)
_NEEDS_VERSION = re.compile(r"PTX ISA (?:\.version|version >=|version) (\d)\.(\d)")
_SURE_PTX = 87
"""The newest version that every supported `ptxas` takes."""
_TOO_NEW = re.compile(r"Unsupported \.version|is not defined for option 'gpu-name'")


class Assembled(NamedTuple):
    ptx: str
    cubin: bytes
    kernels: dict[str, dict[str, int]]
    """What each uses."""


def machine_for(arch: str, flags: tuple[str, ...] = ()) -> LlvmTarget:
    return LlvmTarget("nvptx64-nvidia-cuda", arch, f"+ptx{PTX_VERSIONS[arch]}", flags)


def assembled(
    context: Context, module: str, machine: LlvmTarget, parameters: Mapping[str, str] | None = None
) -> Assembled:
    """In the lowest version of PTX that serves. A scene gives its `parameters` new names, and its kernels
    give up occupancy before they spill."""
    built, is_scene = _in_lowest_version(context, module, machine, parameters or {}), parameters is not None
    if is_scene and (spilling := [name for name, used in built.kernels.items() if used["spilled"]]):
        bound = re.compile(rf"(\.entry (?:{'|'.join(spilling)})\([^{{]*\.minnctapersm )\d+")
        built = _assemble(context, bound.sub(r"\g<1>1", built.ptx), machine.cpu)
    for name, used in built.kernels.items():
        if used["spilled"]:
            spills = f"spills {used['spilled']} bytes of registers on {machine.cpu}, which slows it"
            context.report(Diagnostic(f"the kernel {plain_name(name)} {spills}", 0, severity="warning"))
    return built


def _in_lowest_version(
    context: Context, module: str, machine: LlvmTarget, names: Mapping[str, str]
) -> Assembled:
    arch, version = machine.cpu, PTX_VERSIONS[machine.cpu]
    while True:
        try:
            ptx = _compile(context, module, replace(machine, features=f"+ptx{version}"))
            renamed = _PARAMETER.sub(lambda found: names.get(found[0], found[0]), ptx) if names else ptx
            return _assemble(context, renamed, arch)
        except KairoError as error:
            named = [int(major + minor) for major, minor in _NEEDS_VERSION.findall(str(error))]
            # llc does not say whether it is the version or the architecture that lacks an instruction.
            needed = max(named, default=_SURE_PTX if _UNSELECTED.search(str(error)) else 0)
            if not version < needed <= NEWEST_PTX:
                raise _explained(error, arch) from None
            version = needed


def _explained(error: KairoError, arch: str) -> KairoError:
    if unselected := _UNSELECTED.search(str(error)):
        what = unselected[1] or unselected[2]
        return IrError(f"{arch} has no instruction for '{what}'; set a newer arch, or do without it", what)
    if _TOO_NEW.search(str(error)):
        return IrError(
            f"ptxas is too old for this code on {arch}; pip install --upgrade nvidia-cuda-nvcc-cu12", ""
        )
    if reasons := list(dict.fromkeys(_REFUSED.findall(str(error)))):
        quoted = re.search(r"'([^']+)'", reasons[0])
        return IrError(f"it cannot be compiled for {arch}: {reasons[0]}", quoted[1] if quoted else "")
    return error


def _compile(context: Context, module: str, machine: LlvmTarget) -> str:
    flags = (f"-mtriple={machine.triple}", f"-mcpu={machine.cpu}", f"-mattr={machine.features}")
    return context.tool(
        "llc", "-O3", *flags, *machine.flags, "scene.ll", "-o", "-", inputs={"scene.ll": module}
    ).stdout


def _assemble(context: Context, ptx: str, arch: str) -> Assembled:
    flags = [f"-arch={arch}", "-v", *["-lineinfo"] * ("\t.loc\t" in ptx), "scene.ptx", "-o", "scene.cubin"]
    done = context.tool("ptxas", *flags, inputs={"scene.ptx": ptx}, outputs=["scene.cubin"])
    kernels = {}
    for name, stack, spilled, registers, shared in sorted(_USAGE.findall(done.stderr)):
        kernels[name] = {
            "registers": int(registers),
            "stack": int(stack),
            "spilled": int(spilled),
            "shared": int(shared or 0),
        }
    return Assembled(ptx, done.outputs["scene.cubin"], kernels)

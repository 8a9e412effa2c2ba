"""The `nvptx` stage: from LLVM IR to PTX that `ptxas` has assembled."""

import re
from collections.abc import Iterable
from typing import Any

from pydantic import field_validator

from kairo_tool.api import Artifact, Context, Diagnostic, Options, Stage, hookimpl, suggest

# The lowest PTX version of each architecture: a driver refuses a newer one than it knows.
PTX_VERSIONS = {
    "sm_70": 63, "sm_75": 63, "sm_80": 70, "sm_86": 71, "sm_87": 74, "sm_89": 78,
    "sm_90": 78, "sm_100": 86, "sm_103": 88, "sm_120": 87, "sm_121": 88,
}  # fmt: skip
_NEWER_INSTRUCTIONS = {"mma.sp::ordered_metadata": 85}
_TRIPLE = "-mtriple=nvptx64-nvidia-cuda"
_LIBDEVICE = "libdevice.10.bc"
_USAGE = re.compile(
    r"entry function '(\S+)'.*?(\d+) bytes stack frame, (\d+) bytes spill stores.*?Used (\d+) registers", re.S
)


class NvptxOptions(Options):
    arch: str | list[str] = "sm_80"

    @field_validator("arch")
    @classmethod
    def _known(cls, arch: str | list[str]) -> str | list[str]:
        for name in [arch] if isinstance(arch, str) else arch or [""]:
            if name not in PTX_VERSIONS:
                raise ValueError(f"unknown architecture '{name}'; {suggest(name, PTX_VERSIONS)}")
        return arch


class Nvptx(Stage):
    """Compiles each scene to PTX, for one architecture or several."""

    name = "nvptx"
    routes = {"gpu-llvm": ("ptx",)}  # noqa: RUF012
    target = "ptx"
    order = 50
    options = NvptxOptions
    uses_tools = True

    def run(self, context: Context, artifact: Artifact, options: NvptxOptions) -> Iterable[Artifact]:
        module = _with_libdevice(context, artifact.text)
        tables = {f"${name}": f"ptx/data/{artifact.unit}/{name}.bin" for name in artifact.files}
        files = dict(zip(tables.values(), artifact.files.values(), strict=True))
        modules: dict[str, Any] = {}
        texts = []
        for arch in [options.arch] if isinstance(options.arch, str) else options.arch:
            path, ptx = f"ptx/{arch}/{artifact.unit}.ptx", _compile(context, module, arch)
            files[path] = ptx.encode()
            texts.append(ptx)
            modules[arch] = {"path": path, "kernels": _assemble(context, ptx, arch)}
        target = {"modules": modules, "tables": tables, "plan": artifact.info["plan"]}
        text = "\n".join(texts)
        return [
            Artifact(
                "ptx", artifact.unit, text, files, {"signature": artifact.info["signature"], "target": target}
            )
        ]


def _with_libdevice(context: Context, module: str) -> str:
    if "@__nv_" not in module:
        return module
    inputs: dict[str, str | bytes] = {"scene.ll": module, _LIBDEVICE: context.tool_file(_LIBDEVICE)}
    return context.tool("llvm-link", "-S", "--only-needed", "--internalize", *inputs, inputs=inputs).stdout


def _compile(context: Context, module: str, arch: str) -> str:
    def machine(version: int) -> tuple[str, ...]:
        return _TRIPLE, f"-mcpu={arch}", f"-mattr=+ptx{version}"

    lowest = PTX_VERSIONS[arch]
    optimised = context.tool(
        "opt", "-O3", *machine(lowest), "-S", "scene.ll", inputs={"scene.ll": module}
    ).stdout
    needed = max([lowest, *(version for name, version in _NEWER_INSTRUCTIONS.items() if name in optimised)])
    return context.tool(
        "llc", "-O3", *machine(needed), "scene.ll", "-o", "-", inputs={"scene.ll": optimised}
    ).stdout


def _assemble(context: Context, ptx: str, arch: str) -> dict[str, Any]:
    """Proves that the module assembles, and gives what each kernel uses."""
    log = context.tool(
        "ptxas", f"-arch={arch}", "-v", "scene.ptx", "-o", "scene.cubin", inputs={"scene.ptx": ptx}
    ).stderr
    kernels = {}
    for name, stack, spilled, registers in sorted(_USAGE.findall(log)):
        kernels[name] = {"registers": int(registers), "stack": int(stack), "spilled": int(spilled)}
        if int(spilled):
            message = f"the kernel {name} spills {spilled} bytes of registers on {arch}, which slows it"
            context.report(Diagnostic(message, 0, severity="warning"))
    return kernels


@hookimpl
def kairo_stages() -> Iterable[Stage]:
    return [Nvptx()]

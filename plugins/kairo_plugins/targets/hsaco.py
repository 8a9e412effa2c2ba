"""The target `hsaco`: code objects for AMD's GPUs. They are compiled and linked, and have never been run."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from pydantic import Field

from kairo_tool.api import (
    Artifact,
    Context,
    Diagnostic,
    GpuCosts,
    GpuPrinter,
    Options,
    Package,
    Pass,
    Program,
    Stage,
    Target,
    hookimpl,
    lower_to_llvm,
    plan_for,
    print_module,
)

DEVICE_LIBRARIES = Package(
    "rocm-device-libs", "6.4.3", "hc43e286_0", 560187,
    "40ffc06c3bd954d703d98287ef7c9d412684b5cbf6466d012accbed6d9cff1af",
)  # fmt: skip
WAVE_WIDTHS = {"gfx90a": 64, "gfx942": 64, "gfx1030": 32, "gfx1100": 32}
# Each of these but the first defines one constant, which tells the math library how exact to be.
_MATH = (
    "ocml",
    "oclc_finite_only_off",
    "oclc_unsafe_math_off",
    "oclc_daz_opt_off",
    "oclc_correctly_rounded_sqrt_on",
)
_PIPELINE = (
    "gpu.module(canonicalize,cse,convert-scf-to-cf,"
    "convert-gpu-to-rocdl{{chipset={arch} use-bare-ptr-memref-call-conv=true}}),"
    "convert-vector-to-llvm,convert-arith-to-llvm,convert-cf-to-llvm,convert-ub-to-llvm,reconcile-unrealized-casts"
)
_USAGE = {
    "registers": " VGPRs",
    "stack": r"ScratchSize \[bytes/lane\]",
    "shared": r"LDS Size \[bytes/block\]",
}

Architecture = Literal["gfx90a", "gfx942", "gfx1030", "gfx1100"]


class HsacoOptions(Options):
    arch: Architecture | list[Architecture] = Field(default=["gfx90a", "gfx1100"], min_length=1)
    code_object_version: Literal[4, 5, 6] = 4
    """A ROCm refuses versions that are newer than itself."""


class AmdKernels(Target):
    name, makes = "hsaco", "gpu-mlir"

    def emit(self, context: Context, program: Program, passes: Sequence[Pass]) -> Artifact:
        planned = plan_for(context, program, GpuCosts())
        text = print_module(
            context, "gpu/module.mlir.j2", planned.functions, GpuPrinter, passes, attributes=""
        )
        return Artifact(self.makes, program.name, text, planned.tables, planned.for_devices())


class Hsaco(Stage):
    """Compiles scenes to code objects for ROCm. No kernel depends on the width of a wave."""

    name = "hsaco"
    routes = {"gpu-mlir": ("hsaco",)}  # noqa: RUF012
    suffixes = {"hsaco": ".ll"}  # noqa: RUF012
    target = "hsaco"
    options = HsacoOptions
    uses_tools = True
    needs = {"gpu-mlir": (DEVICE_LIBRARIES,)}  # noqa: RUF012

    def run(self, context: Context, artifact: Artifact, options: HsacoOptions) -> Iterable[Artifact]:
        name, modules, texts = artifact.unit, {}, []
        tables = {f"${table}": f"hsaco/data/{name}/{table}.bin" for table in artifact.files}
        files = dict(zip(tables.values(), artifact.files.values(), strict=True))
        for arch in [options.arch] if isinstance(options.arch, str) else options.arch:
            machine = _machine(arch, options.code_object_version)
            texts.append(_optimised(context, artifact.text, arch, machine))
            path = f"hsaco/{arch}/{name}.hsaco"
            files[path], kernels = _linked(context, texts[-1], arch, machine)
            modules[arch] = {"path": path, "wave": WAVE_WIDTHS[arch], "kernels": kernels}
        target = {"modules": modules, "tables": tables, "plan": artifact.info["plan"]}
        info = {"signature": artifact.info["signature"], "target": target}
        return [Artifact("hsaco", name, "\n".join(texts), files, info)]


def _machine(arch: str, version: int) -> list[str]:
    wave, code_object = f"-mattr=+wavefrontsize{WAVE_WIDTHS[arch]}", f"-amdhsa-code-object-version={version}"
    return ["-mtriple=amdgcn-amd-amdhsa", f"-mcpu={arch}", wave, code_object]


def _optimised(context: Context, kernels: str, arch: str, machine: list[str]) -> str:
    def through(tool: str, text: str, *flags: str, **others: bytes) -> str:
        return context.tool(tool, *flags, "scene", *others, inputs={"scene": text, **others}).stdout

    text = lower_to_llvm(context, kernels, _PIPELINE.format(arch=arch), is_gpu=True)
    if "@__ocml_" in text:
        wave = f"oclc_wavefrontsize64_{'on' if WAVE_WIDTHS[arch] == 64 else 'off'}"
        names = (*_MATH, wave, f"oclc_isa_version_{arch.removeprefix('gfx')}")
        libraries = {n: context.package_file(DEVICE_LIBRARIES, f"lib/amdgcn/bitcode/{n}.bc") for n in names}
        text = through("llvm-link", text, "-S", "--only-needed", "--internalize", **libraries)
    return through("opt", text, "-O3", "-S", *machine)


def _linked(
    context: Context, text: str, arch: str, machine: list[str]
) -> tuple[bytes, dict[str, dict[str, int]]]:
    """The code object, and what each kernel uses."""
    flags = ("-O3", *machine, "-filetype=obj", "-pass-remarks-analysis=kernel-resource-usage")
    compiled = context.tool(
        "llc", *flags, "scene.ll", "-o", "scene.o", inputs={"scene.ll": text}, outputs=["scene.o"]
    )
    kernels = {}
    for report in compiled.stderr.split("Function Name: ")[1:]:
        kernel = report.split()[0]
        kernels[kernel] = {
            key: int(re.findall(rf"{label}: (\d+)", report)[0]) for key, label in _USAGE.items()
        }
        if re.search(r"VGPRs Spill: [1-9]", report):
            context.report(
                Diagnostic(
                    f"the kernel {kernel} spills registers on {arch}, which slows it", 0, severity="warning"
                )
            )
    linking = ("-shared", "--no-undefined", "scene.o", "-o", "scene.hsaco")
    return context.tool("ld.lld", *linking, inputs=compiled.outputs, outputs=["scene.hsaco"]).outputs[
        "scene.hsaco"
    ], kernels


@hookimpl
def kairo_stages() -> Iterable[Stage]:
    return [Hsaco()]


@hookimpl
def kairo_targets() -> Iterable[Target]:
    return [AmdKernels()]

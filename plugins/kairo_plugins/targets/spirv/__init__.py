"""The target `spirv`: compute shaders for Vulkan."""

from collections.abc import Iterable, Sequence

from kairo_plugins.targets.spirv.binary import Module
from kairo_plugins.targets.spirv.printer import ShaderPrinter
from kairo_plugins.targets.spirv.signs import state_signs
from kairo_tool.api import (
    Artifact,
    Context,
    GpuCosts,
    Options,
    Pass,
    Program,
    Stage,
    Target,
    hookimpl,
    plan_for,
    print_module,
)

_TARGET = (
    "#spirv.target_env<#spirv.vce<v1.3, [Shader, Int64, Float64, Float16, StorageBuffer16BitAccess], "
    "[SPV_KHR_storage_buffer_storage_class, SPV_KHR_16bit_storage]>, #spirv.resource_limits<>>"
)
# A `for` would lose its initial values if it took no turn.
_PIPELINE = (
    "builtin.module(gpu.module(canonicalize,cse,scf-for-to-while,convert-math-to-spirv),convert-gpu-to-spirv,"
    "spirv.module(spirv-lower-abi-attrs,spirv-update-vce))"
)


class Shaders(Target):
    name, makes = "spirv", "shader-mlir"

    def emit(self, context: Context, program: Program, passes: Sequence[Pass]) -> Artifact:
        planned = plan_for(context, program, GpuCosts(shared_bytes=32 * 1024, lanes=1))
        text = print_module(context, "gpu/shader.mlir.j2", planned.functions, ShaderPrinter, passes)
        return Artifact(self.makes, program.name, text, planned.tables, planned.for_devices())


class Spirv(Stage):
    """Compiles scenes to SPIR-V, with an entry point for each kernel."""

    name = "spirv"
    routes = {"shader-mlir": ("spirv",)}  # noqa: RUF012
    suffixes = {"spirv": ".mlir"}  # noqa: RUF012
    target = "spirv"
    uses_tools = True

    def run(self, context: Context, artifact: Artifact, options: Options) -> Iterable[Artifact]:
        name, text = artifact.unit, _lowered(context, artifact.text)
        flags = ("--serialize-spirv", "--no-implicit-module", "scene.mlir", "-o", "scene.spv")
        done = context.tool("mlir-translate", *flags, inputs={"scene.mlir": text}, outputs=["scene.spv"])
        module = Module(done.outputs["scene.spv"])
        state_signs(module)
        tables = {f"${table}": f"spirv/data/{name}/{table}.bin" for table in artifact.files}
        files = dict(zip(tables.values(), artifact.files.values(), strict=True))
        files[path := f"spirv/{name}.spv"] = bytes(module)
        target = {"path": path, "types": module.types(), "kernels": module.kernels(), "tables": tables}
        info = {"signature": artifact.info["signature"], "target": target | {"plan": artifact.info["plan"]}}
        return [Artifact("spirv", name, text, files, info)]


def _lowered(context: Context, kernels: str) -> str:
    """The `spirv.module` alone, which mlir-opt prints beside what it was made of."""
    inner = (
        kernels.strip().removeprefix("module {").removesuffix("}")
        if kernels.startswith("module")
        else kernels
    )
    whole = f"module attributes {{gpu.container_module, spirv.target_env = {_TARGET}}} {{\n{inner}\n}}"
    text = context.tool(
        "mlir-opt", f"--pass-pipeline={_PIPELINE}", "scene.mlir", inputs={"scene.mlir": whole}
    ).stdout
    start = text.index("  spirv.module")
    return text[start : text.index("\n  }\n", start)] + "\n  }\n"


@hookimpl
def kairo_stages() -> Iterable[Stage]:
    return [Spirv()]


@hookimpl
def kairo_targets() -> Iterable[Target]:
    return [Shaders()]

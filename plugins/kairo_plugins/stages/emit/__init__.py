"""The `emit` stage: from primitives to LLVM IR and a plan, for each kind of target.

`schedule/` decides what is computed when, and where it is kept. `kernel/` writes the code at one
point of a kernel. `targets/` puts that code into a target's templates, and runs MLIR on them.
"""

from collections.abc import Iterable

from kairo_plugins.stages.emit.targets.cpu import emit_cpu
from kairo_plugins.stages.emit.targets.gpu import emit_gpu
from kairo_tool.api import Artifact, Context, PassOptions, Stage, hookimpl, primitives

_TARGETS = {"gpu-llvm": emit_gpu, "cpu-llvm": emit_cpu, "gpu-mlir": emit_gpu, "shader-mlir": emit_gpu}


class Emit(Stage):
    """Fuses primitives into kernels, plans their launches, and lowers them through MLIR."""

    name = "emit"
    routes = {"primitives": tuple(_TARGETS)}  # noqa: RUF012
    suffixes = {kind: ".ll" if kind.endswith("llvm") else ".mlir" for kind in _TARGETS}  # noqa: RUF012
    order = 40
    options = PassOptions
    uses_tools = True

    def run(self, context: Context, artifact: Artifact, options: PassOptions) -> Iterable[Artifact]:
        program = primitives.Program.from_text(artifact.text, artifact.files)
        return [_TARGETS[context.goal](context, program, options.chosen(context.passes, "kernels"))]


@hookimpl
def kairo_stages() -> Iterable[Stage]:
    return [Emit()]

"""The targets `cpu` and `cuda`: a native library for each scene, with its plan compiled in."""

from collections.abc import Iterable, Sequence

from kairo_plugins.targets.cpu.cuda_stage import Cuda
from kairo_plugins.targets.cpu.host import host_files
from kairo_plugins.targets.cpu.printer import CpuPrinter
from kairo_plugins.targets.cpu.stage import Cpu
from kairo_tool.api import (
    Artifact,
    Context,
    CpuCosts,
    Pass,
    Program,
    Stage,
    Target,
    hookimpl,
    lower_to_llvm,
    plan_for,
    print_module,
)

_PIPELINE = (
    "canonicalize,cse,convert-scf-to-cf,convert-vector-to-llvm,convert-math-to-llvm,finalize-memref-to-llvm,"
    "convert-arith-to-llvm,convert-func-to-llvm{use-bare-ptr-memref-call-conv=true},convert-cf-to-llvm,"
    "convert-ub-to-llvm,reconcile-unrealized-casts"
)


class CpuTarget(Target):
    name, makes, suffix = "cpu", "cpu-llvm", ".ll"

    def emit(self, context: Context, program: Program, passes: Sequence[Pass]) -> Artifact:
        planned = plan_for(context, program, CpuCosts())
        module = print_module(context, "cpu/module.mlir.j2", planned.functions, CpuPrinter, passes)
        host, header = host_files(context, program.name, planned)
        inputs = {"host.ll": host, "kernels.ll": lower_to_llvm(context, module, _PIPELINE)}
        text = context.tool("llvm-link", "-S", "--internalize", *inputs, inputs=inputs).stdout
        info = {"signature": planned.signature, "header": header, "kernels": list(planned.functions)}
        return Artifact(self.makes, program.name, text, planned.tables, info)


@hookimpl
def kairo_targets() -> Iterable[Target]:
    return [CpuTarget()]


@hookimpl
def kairo_stages() -> Iterable[Stage]:
    return [Cpu(), Cuda()]

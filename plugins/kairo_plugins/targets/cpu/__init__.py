"""The targets `cpu` and `cuda`: a native library for each scene, with its plan compiled in."""

from collections.abc import Iterable, Sequence

from kairo_plugins.targets.cpu.cuda_stage import Cuda
from kairo_plugins.targets.cpu.host import host_module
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
        text = lower_to_llvm(context, module, _PIPELINE) + host_module(context, program.name, planned)
        info = {"signature": planned.signature, "kernels": list(planned.functions)}
        return Artifact(self.makes, program.name, text, planned.tables, info)


@hookimpl
def kairo_targets() -> Iterable[Target]:
    return [CpuTarget()]


@hookimpl
def kairo_stages() -> Iterable[Stage]:
    return [Cpu(), Cuda()]

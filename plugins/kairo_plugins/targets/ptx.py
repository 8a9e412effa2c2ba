"""The target `ptx`: kernels for NVIDIA's GPUs as LLVM IR, which the stage `nvptx` compiles."""

from collections.abc import Iterable, Sequence

from kairo_tool.api import (
    ARCHITECTURE,
    Artifact,
    Context,
    GpuCosts,
    GpuPrinter,
    Node,
    Pass,
    Program,
    Target,
    hookimpl,
    instructions,
    lower_to_llvm,
    plan_for,
    print_module,
    type_of,
    vectors,
)

_COSTS = GpuCosts(has_tensor_cores=True)
_PIPELINE = (
    "gpu.module(canonicalize,cse,convert-scf-to-cf,convert-gpu-to-nvvm{use-bare-ptr-memref-call-conv=true}),"
    "convert-vector-to-llvm,convert-arith-to-llvm,convert-cf-to-llvm,convert-ub-to-llvm,reconcile-unrealized-casts"
)
# Asking for only one block on a multiprocessor keeps ptxas from spilling to fit more.
_ATTRIBUTES = ", nvvm.minctasm = 1 : i32"
_REFLECTION = (
    'llvm.mlir.global private constant @architecture("__CUDA_ARCH\\00")',
    "llvm.func @__nvvm_reflect(!llvm.ptr) -> i32",
)


class _Printer(GpuPrinter):
    def value(self, value: Node, names: Sequence[str]) -> str:
        if value is ARCHITECTURE:
            self.declarations |= dict.fromkeys(_REFLECTION)
            question = self.emit("llvm.mlir.addressof @architecture : !llvm.ptr")
            answer = self.emit(f"llvm.call @__nvvm_reflect({question}) : (!llvm.ptr) -> i32")
            return self.emit(f"arith.extui {answer} : i32 to i64")
        return self._mma(value, names) if value.is_a(instructions.Mma) else super().value(value, names)

    def _mma(self, value: Node, names: Sequence[str]) -> str:
        """LLVM 21 has no intrinsic for the sparse one, so both are inline assembly."""
        outputs, kinds = vectors.lanes_of(value), [str(operand.dtype) for operand in value.operands]
        constraints = ",".join(["=f"] * outputs + ["f" if kind == "f32" else "r" for kind in kinds])
        struct = f"!llvm.struct<({', '.join(['f32'] * outputs)})>"
        call = f'"{instructions.Mma.of(value).assembly}", "{constraints}" {", ".join(names)}'
        result = self.scopes.effect(
            f"llvm.inline_asm has_side_effects {call} : ({', '.join(kinds)}) -> {struct}"
        )
        parts = [self.emit(f"llvm.extractvalue {result}[{k}] : {struct}") for k in range(outputs)]
        return self.emit(f"vector.from_elements {', '.join(parts)} : {type_of(value)}")


class Ptx(Target):
    name, makes, suffix = "ptx", "gpu-llvm", ".ll"

    def emit(self, context: Context, program: Program, passes: Sequence[Pass]) -> Artifact:
        has_lines = bool(context.option("nvptx", "line_info") and context.spans)
        planned = plan_for(context, program, _COSTS, has_lines)
        module = print_module(
            context,
            "gpu/module.mlir.j2",
            planned.functions,
            _Printer,
            passes,
            has_lines,
            attributes=_ATTRIBUTES,
        )
        text = lower_to_llvm(context, module, _PIPELINE, has_lines, is_gpu=True)
        return Artifact(self.makes, program.name, text, planned.tables, planned.for_devices())


@hookimpl
def kairo_targets() -> Iterable[Target]:
    return [Ptx()]

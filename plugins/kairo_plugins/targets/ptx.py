"""The target `ptx`: kernels for NVIDIA's GPUs as LLVM IR, which the stage `nvptx` compiles."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from kairo_tool.api import (
    ARCHITECTURE,
    F16,
    F32,
    Architecture,
    Artifact,
    Context,
    GpuCosts,
    GpuLegaliser,
    GpuPrinter,
    Node,
    Pass,
    Program,
    Store,
    Target,
    hookimpl,
    instructions,
    lower_to_llvm,
    plan_for,
    primitives,
    print_module,
    type_of,
    vectors,
)

_COSTS = GpuCosts(most_shared_bytes=96 * 1024, has_tensor_cores=True, has_shuffles=True)
_PIPELINE = (
    "gpu.module(canonicalize,cse,convert-nvgpu-to-nvvm,convert-scf-to-cf,"
    "convert-gpu-to-nvvm{use-bare-ptr-memref-call-conv=true}),"
    "convert-vector-to-llvm,convert-arith-to-llvm,convert-cf-to-llvm,convert-ub-to-llvm,reconcile-unrealized-casts"
)
# Left to itself, ptxas spills to fit more blocks on a multiprocessor. If two spill, it is asked for one.
_ATTRIBUTES = ", nvvm.minctasm = 2 : i32"
_REFLECTION = (
    'llvm.mlir.global private constant @architecture("__CUDA_ARCH\\00")',
    "llvm.func @__nvvm_reflect(!llvm.ptr) -> i32",
)


class _Printer(GpuPrinter):
    await_copies = "nvvm.cp.async.commit.group\nnvvm.cp.async.wait.group 0"

    def copy(self, copy: Store, to: str, source: str) -> str:
        dtype, pointers = (
            copy.buffer.dtype,
            (instructions.Load.of(copy.parts[0]).pointer, copy.buffer.address),
        )
        places = (
            f"{self.view(pointer, dtype)}[{self.index(at)}]"
            for pointer, at in zip(pointers, (source, to), strict=True)
        )
        types = " to ".join(self.memref_type(pointer, dtype) for pointer in pointers)
        return f"nvgpu.device_async_copy {', '.join(places)}, {copy.lanes} {{bypassL1}} : {types}"

    def value(self, value: Node, names: Sequence[str]) -> str:
        if value is ARCHITECTURE:
            self.declarations |= dict.fromkeys(_REFLECTION)
            question = self.emit("llvm.mlir.addressof @architecture : !llvm.ptr")
            answer = self.emit(f"llvm.call @__nvvm_reflect({question}) : (!llvm.ptr) -> i32")
            return self.emit(f"arith.extui {answer} : i32 to i64")
        if value.is_a(instructions.Word):
            return self.emit(f"llvm.bitcast {names[0]} : vector<2xf16> to i32")
        if value.is_a(instructions.LoadMatrices):
            return self._matrices(instructions.LoadMatrices.of(value), names[0])
        return self._mma(value, names) if value.is_a(instructions.Mma) else super().value(value, names)

    def _matrices(self, load: instructions.LoadMatrices, offset: str) -> str:
        # With a view for the part of the offset that varies, a constant one ends up in the instruction.
        *varying, last = self.terms(offset)
        view, whole = self.shifted(load.pointer, F16, varying, f"{self.arrays[load.pointer] // F16.size}xf16")
        place, halves = f"{view}[{self.index(last)}]", "vector<4x2xf16>"
        options = f"numTiles = 4 : i32, transpose = {str(load.transposes).lower()}"
        loaded = self.scopes.effect(f"nvgpu.ldmatrix {place} {{{options}}} : {whole} -> {halves}")
        pairs = (self.emit(f"vector.extract {loaded}[{k}] : vector<2xf16> from {halves}") for k in range(4))
        words = ", ".join(self.emit(f"llvm.bitcast {pair} : vector<2xf16> to i32") for pair in pairs)
        return self.emit(f"vector.from_elements {words} : vector<4xi32>")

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


class _PassingNan(GpuLegaliser):
    def expand(self, value: Node, operands: Sequence[Node]) -> Node | None:
        return None if _is_extreme(value) else super().expand(value, operands)


class _AmperePrinter(_Printer):
    """From sm_80 on, one instruction gives the greater or the lesser of two f32, and passes a NaN on."""

    legaliser = _PassingNan

    def value(self, value: Node, names: Sequence[str]) -> str:
        if _is_extreme(value):
            return self.intrinsic(f"{primitives.Apply.of(value).function}imum", value, names)
        return super().value(value, names)


def _is_extreme(value: Node) -> bool:
    return value.dtype is F32 and value.primitive in (primitives.Apply("min"), primitives.Apply("max"))


class Ptx(Target):
    name, makes, suffix = "ptx", "gpu-llvm", ".ll"

    def emit(self, context: Context, program: Program, passes: Sequence[Pass]) -> Artifact:
        has_lines = bool(context.option("nvptx", "line_info") and context.spans)
        named = context.option("nvptx", "arch") or "sm_80"
        oldest = min(map(Architecture.named, [named] if isinstance(named, str) else named)).number
        planned = plan_for(context, program, replace(_COSTS, has_pipelines=oldest >= 80), has_lines)
        module = print_module(
            context,
            "gpu/module.mlir.j2",
            planned.functions,
            _AmperePrinter if oldest >= 80 else _Printer,
            passes,
            has_lines,
            attributes=_ATTRIBUTES,
            dynamic={step.kernel for step in planned.plan.launches if step.shared},
        )
        text = lower_to_llvm(context, module, _PIPELINE, has_lines, is_gpu=True)
        # MLIR 21 defines the dynamic shared memory, as empty, where it should only declare it.
        text = text.replace(
            "internal addrspace(3) global [0 x i8] undef", "external addrspace(3) global [0 x i8]"
        )
        return Artifact(self.makes, program.name, text, planned.tables, planned.for_devices())


@hookimpl
def kairo_targets() -> Iterable[Target]:
    return [Ptx()]

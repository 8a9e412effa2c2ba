"""What the kernels of all GPUs that have pointers spell in the same way."""

from collections.abc import Sequence

from kairo_tool.codegen.costs import GpuCosts
from kairo_tool.codegen.loops import vectors
from kairo_tool.codegen.loops.instructions import Builtin, Exchange, Load, LoadEither
from kairo_tool.codegen.mlir.instructions import InstructionPrinter
from kairo_tool.codegen.mlir.legalise import Legaliser
from kairo_tool.ir.dtype import F32, I32, I64
from kairo_tool.ir.maps import Apply
from kairo_tool.ir.node import Node, apply, node

# MLIR would send these to the vendor's library, which takes time to link, and whose square root is
# approximate.
_INTRINSICS = {"abs": "fabs", "floor": "floor", "sqrt": "sqrt", "copysign": "copysign"}


class GpuLegaliser(Legaliser):
    def expand(self, value: Node, operands: Sequence[Node]) -> Node | None:
        """A thread has no gather, so it loads each lane by itself."""
        if value.is_a(Load, LoadEither) and any(operand.space for operand in operands):
            lanes = ([vectors.extract(x, k) for x in operands] for k in range(vectors.lanes_of(value)))
            return vectors.pack([node(value.primitive, value.dtype, (), *scalars) for scalars in lanes])
        if value.is_a(Exchange) and value.dtype.bits != 32:
            return _exchanged_as_words(value, operands[0])
        return super().expand(value, operands)


def _exchanged_as_words(exchange: Node, value: Node) -> Node:
    def exchanged(word: Node) -> Node:
        return node(exchange.primitive, word.dtype, (), word)

    if value.dtype.bits < 32:
        return exchanged(value.cast(F32)).cast(value.dtype)
    bits = value.bitcast(I64) if value.dtype.is_float else value
    low, high = (
        exchanged(half.cast(I32)).cast(I64) for half in (bits, apply("shift_right_unsigned", bits, 32))
    )
    whole = (low & 0xFFFFFFFF) | (high << 32)
    return whole.bitcast(value.dtype) if value.dtype.is_float else whole


class GpuPrinter(InstructionPrinter):
    """Prints instructions as MLIR for a GPU. A target extends it with its own spellings."""

    legaliser = GpuLegaliser
    local_space = ", #gpu.address_space<workgroup>"

    def value(self, value: Node, names: Sequence[str]) -> str:
        match value.primitive:
            case Builtin("thread" | "block" as name):
                return self.emit(f"arith.index_castui {self.emit(f'gpu.{name}_id x')} : index to i64")
            case Exchange(partner):
                numbers = ", ".join(
                    self.emit(f"arith.constant {n} : i32", 0) for n in (partner, GpuCosts.warp)
                )
                pair = self.scopes.fresh_name()
                self.scopes.line(f"{pair}:2 = gpu.shuffle xor {names[0]}, {numbers} : {value.dtype}")
                return f"{pair}#0"
            case Apply(function) if function in _INTRINSICS:
                return self.intrinsic(_INTRINSICS[function], value, names)
        return super().value(value, names)

"""What the kernels of all GPUs that have pointers spell in the same way."""

from collections.abc import Sequence

from kairo_tool.codegen.loops import vectors
from kairo_tool.codegen.loops.instructions import Builtin, Load, LoadEither
from kairo_tool.codegen.mlir.instructions import InstructionPrinter
from kairo_tool.codegen.mlir.legalise import Legaliser
from kairo_tool.ir.maps import Apply
from kairo_tool.ir.node import Node, node

# MLIR would send these to the vendor's library, which takes time to link, and whose square root is
# approximate.
_INTRINSICS = {"abs": "fabs", "floor": "floor", "sqrt": "sqrt", "copysign": "copysign"}


class GpuLegaliser(Legaliser):
    def expand(self, value: Node, operands: Sequence[Node]) -> Node | None:
        """A thread has no gather, so it loads each lane by itself."""
        if value.is_a(Load, LoadEither) and any(operand.space for operand in operands):
            lanes = ([vectors.extract(x, k) for x in operands] for k in range(vectors.lanes_of(value)))
            return vectors.pack([node(value.primitive, value.dtype, (), *scalars) for scalars in lanes])
        return super().expand(value, operands)


class GpuPrinter(InstructionPrinter):
    legaliser = GpuLegaliser
    local_space = ", #gpu.address_space<workgroup>"

    def value(self, value: Node, names: Sequence[str]) -> str:
        match value.primitive:
            case Builtin("thread" | "block" as name):
                return self.emit(f"arith.index_castui {self.emit(f'gpu.{name}_id x')} : index to i64")
            case Apply(function) if function in _INTRINSICS:
                return self.intrinsic(_INTRINSICS[function], value, names)
        return super().value(value, names)

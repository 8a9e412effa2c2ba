"""Memory, as the plan names it and as kernels reach it."""

from dataclasses import dataclass

from kairo_tool.codegen.plan import Set
from kairo_tool.ir import size
from kairo_tool.ir.dtype import DType
from kairo_tool.ir.size import Size


@dataclass(frozen=True)
class Buffer:
    """Memory with a row of elements for each instance. The plan has its address and its stride."""

    address: str
    """A variable of the plan; or with a % in front, a pointer of the kernel's own."""
    stride: Size
    """Elements from one instance to the next."""
    dtype: DType
    width: int = 1
    """The real numbers in an element."""

    @property
    def is_local(self) -> bool:
        return self.address.startswith("%")

    def bind(self, condition: Size, if_true: "Buffer", if_false: "Buffer") -> list[Set]:
        """Steps that make it stand for one of two others."""
        return [
            Set(self.address, size.select(condition, if_true.address, if_false.address)),
            Set(str(self.stride), size.select(condition, if_true.stride, if_false.stride)),
        ]

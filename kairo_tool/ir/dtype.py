"""The machine types that primitives compute with."""

from enum import StrEnum

import numpy as np


class DType(StrEnum):
    """Named as in MLIR. Integers are signed and wrap around."""

    BOOL = "i1"
    I32 = "i32"
    I64 = "i64"
    F16 = "f16"
    F32 = "f32"
    F64 = "f64"

    @property
    def bits(self) -> int:
        return int(self.value[1:])

    @property
    def size(self) -> int:
        """Bytes in memory."""
        return max(self.bits // 8, 1)

    @property
    def is_float(self) -> bool:
        return self.value.startswith("f")

    @property
    def numpy(self) -> np.dtype:
        return np.dtype(bool if self is DType.BOOL else f"{self.value[0]}{self.size}")


BOOL, I32, I64, F16, F32, F64 = DType
"""The types of a node's numbers."""

"""All that a plugin may import."""

from kairo_tool.ir.dtype import BOOL, F16, F32, F64, I32, I64, DType
from kairo_tool.ir.node import Complex, Node, apply, constant, mul_add, node, polynomial, select, walk

__all__ = ["BOOL", "F16", "F32", "F64", "I32", "I64", "Complex", "DType", "Node", "apply", "constant", "mul_add", "node", "polynomial", "select", "walk"]

"""What a source may hold besides Kairo's own ops: standard ones, promises, and ops that are unknown."""

from collections.abc import Mapping, Sequence

from xdsl.ir import Attribute, Operation, SSAValue

from kairo_tool.ir import construct
from kairo_tool.ir.mlir import sparseflow
from kairo_tool.ir.mlir.linalg import read_linalg
from kairo_tool.ir.mlir.maker import Maker, Unreadable
from kairo_tool.ir.mlir.parser import name_of
from kairo_tool.ir.mlir.standard import read_standard
from kairo_tool.ir.mlir.tensors import read_tensor
from kairo_tool.ir.mlir.types import from_mlir
from kairo_tool.ir.scenes import OPAQUE, PROMISE, Value
from kairo_tool.ir.types import Mismatch, Tensor


def read_foreign(
    make: Maker, operation: Operation, operands: Sequence[Value], outer: Mapping[SSAValue, Value]
) -> list[Value]:
    try:
        if name_of(operation).startswith("linalg."):
            return read_linalg(make, operation, operands, outer)
        if name_of(operation).startswith("tensor.") and len(operation.results) == 1:
            return [read_tensor(make, operation, operands, outer)]
        return [read_standard(make, operation, operands)]
    except Unreadable as unknown:
        if not operation.results:
            raise Mismatch(
                f"{name_of(operation)} cannot be used in a scene, which has no side effects"
            ) from None
        used = (outer[value] for inner in operation.walk() for value in inner.operands if value in outer)
        given = {"op": str(unknown), "operands": tuple(dict.fromkeys(used))}
        types = (from_mlir(written, {}, make.rate) for written in operation.result_types)
        return [construct.call(make.ops[OPAQUE], given, make.rate, make.place, written=t) for t in types]


def promised(make: Maker, value: Value, attributes: Mapping[str, Attribute]) -> Value:
    """The value, under the promises that those attributes make of it."""
    for promise in sparseflow.promises(value, attributes):
        if isinstance(value.type, Tensor):
            value = construct.call(make.ops[PROMISE], {"x": value, **promise}, make.rate, make.place)
    return value

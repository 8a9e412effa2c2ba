"""Ops on tensors: products, and promises of sparsity."""

from collections.abc import Iterable

from kairo_plugins.ops.tensor.axes import Extent, Stretch
from kairo_plugins.ops.tensor.matmul import MatMul
from kairo_plugins.ops.tensor.opaque import Opaque
from kairo_plugins.ops.tensor.promise import Promise
from kairo_tool.api import Op, hookimpl


@hookimpl
def kairo_ops() -> Iterable[Op]:
    return (MatMul(), Stretch(), Extent(), Promise(), Opaque())

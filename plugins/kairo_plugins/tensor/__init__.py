"""Ops on tensors: products, the order of axes, and promises of sparsity."""

from collections.abc import Iterable

from kairo_plugins.tensor.axes import Extent, Rearrange, Stretch, Transpose
from kairo_plugins.tensor.matmul import MatMul
from kairo_plugins.tensor.opaque import Opaque
from kairo_plugins.tensor.promise import Promise
from kairo_tool.api import Op, hookimpl


@hookimpl
def kairo_ops() -> Iterable[Op]:
    return (MatMul(), Transpose(), Rearrange(), Stretch(), Extent(), Promise(), Opaque())

"""The reducers of index notation."""

from kairo_plugins.ops.shape.reduce import Reduce
from kairo_tool.api import F16, F32, DType, Node, Site


class Fold(Reduce):
    """`reduce`, over the last axes. Like a matrix product, it sums short runs of terms in their own
    precision."""

    name = None
    label = "a reducer"
    qualified_name = "kairo.index.fold"
    foldable = False
    most_unrolled = 32

    def accumulator(self, site: Site, x: Node, op: str) -> DType:
        if op != "prod" and site.result.element.dtype.is_float and x.dtype.is_float:
            return F32 if x.dtype is F16 else x.dtype
        return super().accumulator(site, x, op)

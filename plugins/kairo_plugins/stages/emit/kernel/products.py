"""A matrix product as all targets see it: two factors and a result, each computed or used point by point.

The rows of all instances are counted as one run. Those that share a right factor can then be multiplied
together, so a batch of vectors is as fast as a matrix.
"""

import hashlib
from dataclasses import dataclass

import numpy as np

from kairo_plugins.stages.emit.kernel import code
from kairo_plugins.stages.emit.kernel.folds import Summands
from kairo_plugins.stages.emit.kernel.point import Point
from kairo_plugins.stages.emit.kernel.work import Compute, Work
from kairo_plugins.stages.emit.schedule.checking import distinct_instances
from kairo_plugins.stages.emit.schedule.fusion import Product
from kairo_plugins.stages.emit.schedule.storage import Buffer, Storage
from kairo_tool.api import DType, Node, Size, masks, primitives, size

LEFT, RIGHT = 0, 1


@dataclass
class Multiplication:
    storage: Storage
    product: Product

    def __post_init__(self) -> None:
        storage, value = self.storage, self.product.value
        self.left, self.right = (
            Summands(storage, kernel, may_flatten=False) for kernel in self.product.factors
        )
        self.result = _Result(storage, self.product.kernel)
        self.dtype, self.factor_dtype = value.dtype, value.operands[0].dtype
        self.sparse, lines, self.two_of_four = value.attributes
        self.tiles = np.array(list(map(masks.parse, lines))) if lines else None
        """For each 16 rows of a left factor, or columns of a right one, a flag for each 16 inner
        positions."""
        *stacks, depth = self.right.outer
        self.depth: Size = depth if isinstance(depth, int) else self.left.columns
        self.columns = self.right.columns
        self._stacks = Work(storage)
        self._stacks.outer = stacks

        outer, is_shared = self.left.outer, size.less(distinct_instances(value.operands[1]), 2)
        self.sharing = outer[-1] if stacks else size.select(is_shared, self.left.rows, size.multiply(*outer))
        """How many rows in a run have the same right factor."""
        has_layout = self.has_zeros_on(LEFT) or self.constant(LEFT) is not None
        self.sheet = size.multiply(*outer[-1:]) if has_layout else self.sharing
        """How many are multiplied together."""
        self.sheets = size.floor_divide(self.left.rows, size.maximum(self.sheet, 1))

    def has_zeros_on(self, side: int) -> bool:
        return self.sparse == side and (self.tiles is not None or self.two_of_four)

    def constant(self, side: int) -> np.ndarray | None:
        """A factor that can be packed at build time."""
        factor = self.product.value.operands[side]
        is_matrix = factor.op == "table" and len(factor.space) == 2
        return primitives.table_values(factor, self.storage.fusion.program.tables) if is_matrix else None

    def gathers_columns(self, side: int) -> bool:
        return any(map(_gathers_columns, (self.left, self.right)[side].nodes))

    def packed(self, values: np.ndarray, dtype: DType) -> Buffer:
        data = np.ascontiguousarray(values, dtype.numpy).tobytes()
        return self.storage.table(f"packed_{hashlib.sha256(data).hexdigest()[:16]}", data, dtype)

    def left_point(self, arguments: code.Arguments, row: Node, inner: Node, lanes: int = 1) -> Point:
        return self.left.point(arguments, row, inner, lanes)

    def right_point(
        self, arguments: code.Arguments, number: Node, inner: Node, column: Node, lanes: int = 1
    ) -> Point:
        """In the right factor of that number."""
        point = self._stacks.point(arguments, number, column, lanes)
        point.coordinates = [*point.coordinates[:-1], inner, column]
        return point

    def stores(self, point: Point, value: Node) -> list[code.Store]:
        """At a point of `result`, where the product has that value."""
        return self.result.stores(point, {self.product.value: value})


def _gathers_columns(value: Node) -> bool:
    last = value.operands[-1] if value.op == "take" else None
    return last is not None and (last.op != "index" or last.attributes[0] != len(last.space) - 1)


class _Result(Compute):
    def can_flatten(self) -> bool:
        return False

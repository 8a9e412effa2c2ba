"""A matrix product as all targets see it: two factors and a result, each computed or used point by point.

The rows of all instances are counted as one run. Those that share a right factor can then be multiplied
together, so a batch of vectors is as fast as a matrix.
"""

import hashlib
from dataclasses import dataclass

import numpy as np

from kairo_tool.api import (
    BLOCK,
    Anywhere,
    Buffer,
    Code,
    Compute,
    DType,
    Group,
    Node,
    Point,
    Size,
    Storage,
    Store,
    Work,
    apply,
    distinct_instances,
    divided_in_32_bits,
    primitives,
    select,
    size,
    vectors,
)

LEFT, RIGHT = 0, 1


@dataclass
class Multiplication:
    storage: Storage
    group: Group

    def __post_init__(self) -> None:
        assert self.group.anchor is not None
        storage, value, matmul = self.storage, self.group.anchor, primitives.Matmul.of(self.group.anchor)
        self.left, self.right, self.result = (
            Compute(storage, body) for body in (*self.group.prologue, *self.group.bodies)
        )
        self.value, self.dtype, self.factor_dtype = value, value.dtype, value.operands[0].dtype
        self.sparse, self.two_of_four, self.tiles = matmul.sparse, matmul.two_of_four, matmul.tile_flags()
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
        has_layout = self.has_zeros_on(LEFT) or self.constant(LEFT) is not None or self.is_transposed(LEFT)
        self.sheet = size.multiply(*outer[-1:]) if has_layout else self.sharing
        """How many are multiplied together."""
        self.sheets = size.floor_divide(self.left.rows, size.maximum(self.sheet, 1))

    def take_matrices_apart(self) -> None:
        """Each is a sheet, even if they share their right factor."""
        self.sheet = self.left.outer[-1]
        self.sheets = size.floor_divide(self.left.rows, size.maximum(self.sheet, 1))

    @property
    def by_entries(self) -> bool:
        """Whether the sparse factor is better taken entry by entry, and is a matrix that can be."""
        is_wanted = primitives.Matmul.of(self.value).scattered and len(self.right.outer) == 1
        return is_wanted and self.constant(self.sparse) is not None

    def has_zeros_on(self, side: int) -> bool:
        return self.sparse == side and (self.tiles is not None or self.two_of_four)

    def constant(self, side: int) -> np.ndarray | None:
        """A factor that can be packed at build time."""
        factor = self.value.operands[side]
        is_matrix = factor.is_a(primitives.Table) and len(factor.space) == 2
        return primitives.Table.of(factor).values(factor, self.storage.program.tables) if is_matrix else None

    def gathers_columns(self, side: int) -> bool:
        return any(map(_gathers_columns, (self.left, self.right)[side].nodes))

    @property
    def is_symmetric(self) -> bool:
        """Whether it is that of a matrix and its own transpose."""
        a, b = self.value.operands
        return self.tiles is None and (_is_transpose(a, b) or _is_transpose(b, a))

    def is_transposed(self, side: int) -> bool:
        """Whether that factor's columns are rows of all the arrays that it is read from."""
        factor = (self.left, self.right)[side]
        reads = [read for read in self.storage.fusion.reads(factor.body) if len(read[0].space) > 1]
        return bool(reads and factor.outer and not factor.positions) and all(
            isinstance(access, Anywhere) and -1 in access.follows[:-1] and access.follows[-1] == -2
            for _, access in reads
        )

    def down_right(self, code: Code, number: Node, inner: Node, column: Node, lanes: int) -> Node:
        """Values of the right factor that follow each other on the inner axis."""
        point = self.right_point(code, number, inner + vectors.lane(lanes), column)
        return vectors.splat(self.right.operand(point), lanes)

    def down_left(self, code: Code, row: Node, further: Node, inner: Node) -> Node:
        """Values of the left factor that are so many rows further down the same matrix."""
        point = self.left_point(code, row, inner)
        *stacks, top, _ = point.coordinates
        point.coordinates = [*stacks, top + further, inner]
        return self.left.operand(point)

    def packed(self, values: np.ndarray, dtype: DType) -> Buffer:
        data = np.ascontiguousarray(values, dtype.numpy).tobytes()
        return self.storage.table(f"packed_{hashlib.sha256(data).hexdigest()[:16]}", data, dtype)

    def left_point(self, code: Code, row: Node, inner: Node, lanes: int = 1) -> Point:
        return self.left.point(code, row, inner, lanes)

    def right_point(self, code: Code, number: Node, inner: Node, column: Node, lanes: int = 1) -> Point:
        """In the right factor of that number."""
        point = self._stacks.point(code, number, column, lanes)
        point.coordinates = [*point.coordinates[:-1], inner, column]
        return point

    def block(self, code: Code, height: int, width: int) -> tuple[Size, Node, tuple[Node, Node]]:
        """Where a GPU's blocks take tiles of the result: how many there are, the first row of this one's
        sheet, and its corner in that."""
        down, across = size.ceil_divide(self.sheet, height), size.ceil_divide(self.columns, width)
        band, column = divided_in_32_bits(BLOCK, code.size(size.maximum(across, 1)))
        sheet, row = divided_in_32_bits(band, code.size(size.maximum(down, 1)))
        return (
            size.multiply(self.sheets, down, across),
            sheet * code.size(self.sheet),
            (row * height, column * width),
        )

    def right_number(self, code: Code, row: Node) -> Node:
        return apply("quotient", row, code.size(size.maximum(self.sharing, 1)))

    def padded(self, code: Code, side: int, first_row: Node, line: Node, inner: Node) -> Node:
        """A factor's value in one of a sheet's rows, or in a column. Beyond the inner axis it is 0. Lines
        beyond the last repeat that."""
        line = apply("min", line, code.size((self.sheet, self.columns)[side]) - 1)
        value = self.factor(code, side, first_row, line, apply("min", inner, code.size(self.depth) - 1))
        return select(inner < code.size(self.depth), value, 0)

    def factor(self, code: Code, side: int, first_row: Node, line: Node, inner: Node) -> Node:
        if side == LEFT:
            return self.left.operand(self.left_point(code, first_row + line, inner))
        return self.right.operand(self.right_point(code, self.right_number(code, first_row), inner, line))

    def stores(self, point: Point, value: Node) -> list[Store]:
        """At a point of `result`, where the product has that value."""
        return self.result.stores(point, {self.value: value})


def _is_transpose(value: Node, source: Node) -> bool:
    if value.primitive != primitives.Take("inside") or value.operands[0] is not source:
        return False
    indices, swapped = value.operands[1:], (*source.space[:-2], *source.space[:-3:-1])
    are_plain = all(index.is_a(primitives.Index) for index in indices)
    axes = (*range(-len(swapped), -2), -1, -2)
    return are_plain and value.space == swapped and primitives.Take.of(value).follows(value) == axes


def _gathers_columns(value: Node) -> bool:
    last = value.operands[-1] if value.is_a(primitives.Take) else None
    return last is not None and last.primitive != primitives.Index(len(last.space) - 1)

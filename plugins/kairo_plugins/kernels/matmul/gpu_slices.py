"""Slices of factors in shared memory, for the tensor cores. A slice lies as its factor does, and `ldmatrix`
may turn it. It comes by `cp.async` if it needs no computing."""

from dataclasses import dataclass

from kairo_plugins.kernels.matmul.multiplication import LEFT, RIGHT, Multiplication
from kairo_tool.api import (
    ARCHITECTURE,
    I32,
    THREAD,
    AsyncCopy,
    AwaitCopies,
    Buffer,
    Code,
    Node,
    Point,
    Store,
    Work,
    apply,
    divided_in_32_bits,
    instructions,
    node,
    vectors,
    with_aligned_loads,
)

THREADS = 256
HAS_PIPELINE = ARCHITECTURE >= 800
"""LLVM folds the question, so that a GPU never sees an instruction that it lacks."""
_CHUNK = 8
"""Halves in 16 bytes. Rows of a slice have one to spare, so that eight of them lie in different banks."""


@dataclass(frozen=True)
class Slice:
    """So many rows of a left factor, or columns of a right one, over a stretch of the inner axis."""

    product: Multiplication
    side: int
    lines: int
    depth: int
    start: int = 0

    @property
    def runs_along_inner(self) -> bool:
        return self.product.is_transposed(self.side) == (self.side == RIGHT)

    @property
    def shape(self) -> tuple[int, int]:
        return (self.lines, self.depth) if self.runs_along_inner else (self.depth, self.lines)

    @property
    def end(self) -> int:
        return self.start + self.shape[0] * (self.shape[1] + _CHUNK)

    def distance(self, line: Node | int, inner: Node | int) -> Node | int:
        row, column = (line, inner) if self.runs_along_inner else (inner, line)
        return row * (self.shape[1] + _CHUNK) + column


@dataclass(frozen=True)
class Stage:
    """A part of shared memory, for the sheet that starts at `first_row`."""

    code: Code
    halves: Buffer
    first_row: Node
    start: Node

    def fetch(self, own: Slice, first_line: Node, first_inner: Node) -> None:
        """Neighbouring threads take neighbouring chunks."""
        code, (rows, columns) = self.code, own.shape
        for first in range(0, count := rows * columns // _CHUNK, THREADS):
            row, chunk = divided_in_32_bits(THREAD + first, code.size(columns // _CHUNK))
            line, inner = (row, chunk * _CHUNK) if own.runs_along_inner else (chunk * _CHUNK, row)
            offset = self.start + (own.distance(line, inner) + own.start)
            line, inner = first_line + line, first_inner + inner
            value, is_whole = self._chunk(own, line, inner)
            with code.when(count - first > THREAD, guards=False):
                with code.when(is_whole):
                    self._put(Store(self.halves, offset, (value,), _CHUNK, aligned=True))
                with code.otherwise(), code.loop(0, _CHUNK, unroll=1) as k:
                    place = (line, inner + k) if own.runs_along_inner else (line + k, inner)
                    single = own.product.padded(code, own.side, self.first_row, *place)
                    code.store(Store(self.halves, offset + k, (single,)))

    def fragments(self, own: Slice, first_line: Node | int, line: int, inner: int) -> list[Node]:
        """Of 16 lines by 16: a left factor's for one `mma`, or a right one's for two, in turns."""
        row, lower, deeper = THREAD & 7, THREAD & 8, (THREAD >> 1) & 8
        place = (lower + row, deeper) if own.runs_along_inner else (lower, deeper + row)
        offset = self.start + own.distance(place[0] + first_line, place[1])
        load = instructions.LoadMatrices(self.halves.address, not own.runs_along_inner)
        words = node(load, I32, (4,), offset + (own.distance(line, inner) + own.start))
        return [vectors.extract(words, k) for k in range(4)]

    def _put(self, store: Store) -> None:
        (value,), code = store.parts, self.code
        if not (isinstance(load := value.primitive, instructions.Load) and load.aligned and load.width == 1):
            code.store(store)
            return
        with code.when(HAS_PIPELINE, guards=False):
            code.store(AsyncCopy(**vars(store)))
        with code.otherwise():
            code.store(store)

    def _chunk(self, own: Slice, line: Node, inner: Node) -> tuple[Node, Node]:
        """As a vector, with the condition for that."""
        code, product = self.code, own.product
        lines, depth = code.size((product.sheet, product.columns)[own.side]), code.size(product.depth)
        if own.runs_along_inner:
            line, is_whole = apply("min", line, lines - 1), inner + _CHUNK <= depth
        else:
            is_whole = (line + _CHUNK <= lines) & (inner < depth)
        number = product.right_number(code, self.first_row)
        if product.is_transposed(LEFT) and own.side == LEFT:
            value = product.down_left(code, self.first_row, line + vectors.lane(_CHUNK), inner)
        elif product.is_transposed(RIGHT) and own.side == RIGHT:
            value = product.down_right(code, number, inner, line, _CHUNK)
        else:
            work = (product.left, product.right)[own.side]
            point = (
                product.left_point(code, self.first_row + line, inner, _CHUNK)
                if own.side == LEFT
                else product.right_point(code, number, inner, line, _CHUNK)
            )
            value, (start, stop) = work.operand(point), work.interior(point)
            is_whole &= (point.coordinates[-1] >= start) & (point.coordinates[-1] + _CHUNK <= stop)
        value, is_aligned = with_aligned_loads(code, vectors.splat(value, _CHUNK))
        return value, is_whole & is_aligned


def await_slices(code: Code) -> None:
    with code.when(HAS_PIPELINE):
        code.extend([AwaitCopies()])
    code.barrier()


@dataclass
class Finish(Work):
    """What follows a product, whose sums have come through shared memory."""

    product: Multiplication
    totals: Buffer
    origin: Node

    def __post_init__(self) -> None:
        self.last, self.vectorises = self.product.columns, True

    def point(self, code: Code, row: Node, column: Node, lanes: int = 1, aligned: bool = False) -> Point:
        return self.product.result.point(code, row, column, lanes, aligned)

    def stores(self, point: Point) -> list[Store]:
        total = point.code.load(
            self.totals, self.origin + point.coordinates[-1], 0, point.lanes, point.lanes > 1
        )
        return self.product.stores(point, total)

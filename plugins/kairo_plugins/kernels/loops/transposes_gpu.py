"""Maps on a GPU that read an array across its rows. A block loads a square of it along those rows, and turns
it in shared memory, so that both sides are whole sectors."""

from collections.abc import Sequence

from kairo_plugins.kernels.loops.transposes import crossing_takes
from kairo_tool.api import (
    THREAD,
    Compute,
    GpuEmitter,
    Group,
    Kernel,
    Node,
    Point,
    Size,
    Store,
    apply,
    corner_of_block,
    divided_in_32_bits,
    plan,
    size,
)

_SIDES = (64, 32)
_SHORTEST = 8


class GpuTransposing(Kernel[GpuEmitter]):
    processors = ("gpu",)

    def claims(self, emitter: GpuEmitter, group: Group) -> Size:
        if not group.is_plain or group.domain.timing or group.bodies[0].in_place:
            return 0
        if not (axes := crossing_takes(emitter.storage.fusion, group.bodies[0])):
            return 0
        lengths = group.domain.sizes[next(iter(axes.values()))], group.domain.sizes[-1]
        return size.both(*(size.less(_SHORTEST - 1, length) for length in lengths))

    def steps(self, emitter: GpuEmitter, group: Group) -> Sequence[plan.Step]:
        storage, costs, code, sizes = emitter.storage, emitter.costs, emitter.code(), group.domain.sizes
        work, crossing = Compute(storage, group.bodies[0]), crossing_takes(storage.fusion, group.bodies[0])
        axis = next(iter(crossing.values()))
        dtypes = {
            take: storage.homes[take.operands[0]].dtype for take, own in crossing.items() if own == axis
        }
        point_bytes = sum(dtype.size for dtype in dtypes.values())
        side = next((n for n in _SIDES if n * (n + 1) * point_bytes <= costs.shared_bytes // 2), _SIDES[-1])
        # One column more puts a column's values into different banks.
        pitch, most = side + 1, max(costs.shared_bytes // (side * (side + 1) * 8), 1)
        squares = {take: code.array(dtype, side * pitch) for take, dtype in list(dtypes.items())[:most]}

        sides = [side if k - len(sizes) in (axis, -1) else 1 for k in range(len(sizes))]
        blocks, instance, corner = corner_of_block(code, sizes, sides)
        rows, columns = (apply("min", code.size(sizes[k]) - corner[k], side) for k in (axis, -1))
        first, x = divided_in_32_bits(THREAD, code.size(side))

        def at(row: Node, column: Node) -> Point:
            coordinates = [*corner[:-1], corner[-1] + column]
            coordinates[axis] += row
            return Point(storage, code, instance, coordinates)

        with code.when(x < rows), code.loop(first, columns, costs.threads // side, unroll=4) as y:
            values = work.evaluate(at(x, y), squares)
            code.store(
                *(Store(own, y * pitch + x, (values[take].cast(own.dtype),)) for take, own in squares.items())
            )
        code.barrier()
        with code.when(x < columns), code.loop(first, rows, costs.threads // side) as y:
            given = {take: code.load(own, x * pitch + y).cast(take.dtype) for take, own in squares.items()}
            code.store(*work.stores(at(y, x), given))
        return [emitter.launch(code, "transpose", blocks, costs.threads, work)]

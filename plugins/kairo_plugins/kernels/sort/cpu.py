"""On a CPU a task sorts whole rows, between the two halves of its thread's own memory."""

from collections.abc import Sequence

from kairo_tool.api import (
    I32,
    I64,
    TASK,
    WORKER,
    Buffer,
    Code,
    Compute,
    CpuEmitter,
    Group,
    Kernel,
    Node,
    Store,
    apply,
    plan,
    primitives,
    select,
    share,
    size,
)


class CpuSort(Kernel[CpuEmitter]):
    primitives, processors, prologue = (primitives.Argsort,), ("cpu",), (0,)

    def steps(self, emitter: CpuEmitter, group: Group) -> Sequence[plan.Step]:
        assert group.anchor is not None
        storage, code, source = emitter.storage, emitter.code(), Compute(emitter.storage, group.prologue[0])
        keys, order = (
            storage.reserve(size.multiply(2, source.last), dtype, plan.WORKERS) for dtype in (I64, I32)
        )
        length, origin = code.size(source.last), WORKER * code.size(keys.stride)
        band = emitter.costs.rows_a_task(source.last, emitter.costs.worth_a_task(instructions=128))
        with code.loop(*share(code, TASK, band, 0, source.rows)) as row:
            with code.loop(0, length) as k:
                key = source.operand(source.point(code, row, k))
                code.store(Store(keys, origin + k, (key,)), Store(order, origin + k, (k.cast(I32),)))
            width, start = code.variables([code.size(1), origin])
            with code.repeat_while(width < length):
                other = 2 * origin + length - start
                with code.loop(0, length, 2 * width) as first:
                    ends = (start + apply("min", first + runs * width, length) for runs in range(3))
                    _merge(code, keys, order, next(ends), next(ends), next(ends), other - start)
                code.assign([width, start], [2 * width, other])
            with code.loop(0, length) as k:
                home, point = storage.homes[group.anchor], source.point(code, row, k)
                code.store(
                    point.store(home, source.body.space, source.positions, [code.load(order, start + k)])
                )
        return [emitter.launch(code, "sort", size.ceil_divide(source.rows, band), like=source)]


def _merge(
    code: Code, keys: Buffer, order: Buffer, first: Node, middle: Node, end: Node, shift: Node
) -> None:
    """With no branch, since no processor could foresee it."""
    left, right = code.variables([first, middle])
    with code.loop(first, end) as k:
        a, b = (code.load(keys, apply("min", at, end - 1)) for at in (left, right))
        is_left = (right >= end) | ((left < middle) & (a <= b))
        stores = [
            Store(keys, k + shift, (select(is_left, a, b),)),
            Store(order, k + shift, (code.load(order, select(is_left, left, right)),)),
        ]
        code.assign([left, right], [left + is_left.cast(I64), right + (~is_left).cast(I64)], stores)

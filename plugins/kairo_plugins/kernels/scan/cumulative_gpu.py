"""Running sums along rows on a GPU. A warp, or for a long row a block, takes a stretch at a time, and joins
its threads' values by shuffles."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from kairo_tool.api import (
    BLOCK,
    THREAD,
    Body,
    Compute,
    GpuEmitter,
    Group,
    Kernel,
    Size,
    Store,
    apply,
    constant,
    instructions,
    node,
    place_in_row,
    plan,
    select,
    size,
)
from kairo_tool.api import primitives as p

_LONGEST_FOR_A_WARP, _RUN = 2048, 4


class CumulatingRows(Kernel[GpuEmitter]):
    primitives, processors, priority = (p.Cumulative,), ("gpu",), 1

    def claims(self, emitter: GpuEmitter, group: Group) -> Size:
        if not super().claims(emitter, group) or (value := group.anchor) is None or group.domain.timing:
            return 0
        is_by_rows = emitter.costs.has_shuffles and p.Cumulative.of(value).axis == len(value.space) - 1
        return size.both(int(is_by_rows), size.less(emitter.costs.warp // 2, group.domain.sizes[-1]))

    def steps(self, emitter: GpuEmitter, group: Group) -> Sequence[plan.Step]:
        assert group.anchor is not None
        storage, code, costs, value = emitter.storage, emitter.code(), emitter.costs, group.anchor
        work, dtype = (
            Compute(storage, Body(value.space, group.domain)),
            p.Cumulative.of(value).working_dtype(value),
        )
        in_warp, in_block = (n.bit_length() - 1 for n in (costs.warp, costs.threads))
        is_long = size.less(_LONGEST_FOR_A_WARP, work.last)
        bits, last = size.select(is_long, in_block, in_warp), code.size(work.last)
        row, x, across = place_in_row(BLOCK * costs.threads + THREAD, code.size(bits))
        # Adding -0.0 changes nothing.
        nothing, totals = (
            constant(-0.0 if dtype.is_float else 0, dtype),
            code.array(dtype, costs.threads // costs.warp),
        )
        carried = code.variable(constant(0, dtype))
        with code.when(row < code.size(work.rows)), code.loop(0, last, across * _RUN, unroll=1) as left:
            columns = [left + x * _RUN + k for k in range(_RUN)]
            points = [work.point(code, row, apply("min", column, last - 1)) for column in columns]
            sums = code.variables(
                itertools.accumulate(at.read(value.operands[0]).cast(dtype) for at in points)
            )
            own, total = code.variables([nothing, sums[-1]])
            # In each round a thread learns the sum of the group beside its own, which may lie before it.
            for partner in (1 << bit for bit in range(in_warp)):
                other = code.variable(node(instructions.Exchange(partner), dtype, (), total))
                code.assign(
                    [own, total], [select((THREAD & partner).differs(0), other + own, own), total + other]
                )
            with code.when(code.size(is_long).differs(0)):
                code.store(
                    Store(totals, THREAD >> in_warp, (total,), when=(THREAD & costs.warp - 1).equal(0))
                )
                code.barrier()
                code.assign([total], [nothing])
                for warp in range(costs.threads // costs.warp):
                    code.assign(
                        [own, total],
                        [
                            select((THREAD >> in_warp).equal(warp), total + own, own),
                            total + code.load(totals, code.size(warp)),
                        ],
                    )
                code.barrier()
            stores = (
                at.store(storage.homes[value], value.space, None, [carried + own + each])
                for at, each in zip(points, sums, strict=True)
            )
            code.store(
                *(replace(store, when=column < last) for store, column in zip(stores, columns, strict=True))
            )
            code.assign([carried], [carried + total])
        return [emitter.launch(code, "cumulative", costs.blocks_for(work.rows, bits), costs.threads)]

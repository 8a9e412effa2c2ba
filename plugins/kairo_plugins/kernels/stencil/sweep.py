"""Several steps of a stencil in one pass over memory.

The field is cut into bands along its first axis. In a first launch each band goes through the steps
on a trapezoid, which narrows by the stencil's reach at each step. A second fills the wedges that are
left between the bands. Within both, each step follows the one before by just that reach, so the few
rows in use stay in the cache. Nothing is computed twice, and two buffers for each variable suffice. Where a
step has several kernels, each follows the one before in the same way.
"""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from kairo_plugins.kernels.stencil.neighbours import reach_of, volume_reach
from kairo_tool.api import (
    TASK,
    Buffer,
    Code,
    Compute,
    CpuCosts,
    CpuEmitter,
    Flow,
    Kernel,
    Level,
    Node,
    Size,
    apply,
    divided,
    plan,
    select,
    size,
)

MOST_STEPS, _FEW_STEPS = 16, 8
MOST_KERNELS = 6
STAGGER_BYTES = 17 * CpuCosts.cache_line
"""Between the buffers' offsets in a page. Rows of 2 ** n bytes would else all compete for the same sets."""
_WEDGES = "$wedges"


class Sweep(Kernel[CpuEmitter]):
    """For a flow whose every step is a few maps over one grid."""

    processors = ("cpu",)

    def flow_steps(self, emitter: CpuEmitter, flow: Flow) -> Sequence[plan.Step] | None:
        bodies, carried = flow.plain_bodies() or [], [variable.value for variable in flow.variables]
        if not bodies or any(body.timing or body.domain != bodies[0].domain for body in bodies):
            return None
        storage, works = emitter.storage, [Compute(emitter.storage, body) for body in bodies]
        changing = {*carried, *(value for body in bodies for value in body.stored)}
        accesses = (access for body in bodies for v, access in storage.fusion.reads(body) if v in changing)
        if any(value.space != bodies[0].space for value in changing) or not all(a.aligns for a in accesses):
            return None
        # Several steps of a plane fit the cache, but seldom those of a volume.
        is_volume = max(map(volume_reach, works)) > 1 or (flow.leapfrogs and len(works[0].outer) > 1)
        if not works[0].outer or is_volume or len(works) > MOST_KERNELS:
            return None
        return storage.over(bodies[0].domain, _Sweep(emitter, flow, works, changing).steps)


@dataclass
class _Sweep:
    emitter: CpuEmitter
    flow: Flow
    works: Sequence[Compute]
    changing: Collection[Node]

    def __post_init__(self) -> None:
        self.reaches = [
            reach_of((v for v in work.nodes if v.operands and v.operands[0] in self.changing), 0)
            for work in self.works
        ]
        # A kernel must not write over a row of the step before while a later one may still need it.
        self.reaches[0] = max(*self.reaches, 1)
        self.reach = sum(self.reaches)
        self.work = self.works[0]
        self.height, *self.inner = self.work.outer
        self.slab = size.maximum(size.multiply(*self.inner, self.work.columns), 1)
        """The points at one position on the first axis."""

    def steps(self) -> Sequence[plan.Step]:
        flow, storage, reach = self.flow, self.flow.storage, self.reach
        point_bytes = sum(
            {(home := storage.homes[v]).address: home.dtype.size for v in self.changing}.values()
        )
        costs, step_bytes = self.emitter.costs, size.multiply(self.slab, point_bytes * reach)
        near, far = (
            size.add(size.floor_divide(n, step_bytes), -2)
            for n in (costs.cached_bytes(3 / 4), costs.last_level_bytes)
        )
        # Long rows allow only a step or two. A few more pay even from the slower cache.
        fitting = size.maximum(near, size.minimum(far, _FEW_STEPS))
        # Two wedges must not meet, so a band is at least twice as high as one of them reaches.
        shared = size.floor_divide(self.height, size.multiply(4 * reach, plan.WORKERS))
        most = size.minimum(size.minimum(fitting, MOST_STEPS), shared)
        depth = storage.name(size.maximum(most, 1))
        worthwhile = size.ceil_divide(
            self.emitter.costs.worth_a_task(instructions=8), size.multiply(self.slab, depth.variable)
        )
        inset = size.subtract(size.multiply(depth.variable, reach), self.reaches[0])
        possible = size.floor_divide(self.height, size.maximum(worthwhile, size.multiply(inset, 4)))
        spare = size.select(size.less(plan.WORKERS, possible), size.remainder(possible, plan.WORKERS), 0)
        bands = storage.name(size.maximum(size.subtract(possible, spare), 1))

        group, count = (
            f"{flow.counter}.group",
            size.minimum(depth.variable, size.subtract(flow.steps, flow.counter)),
        )
        binding: list[plan.Step] = []
        for variable in flow.variables:
            binding += variable.current.bind(1, variable.initial, variable.initial)
            result = variable.result or storage.scratch(variable.value)
            binding += variable.following.bind(1, result, result)
        launches = self._launches(bands.variable, count)
        body = (
            plan.Set(flow.counter, size.multiply(group, depth.variable)),
            plan.Set(_WEDGES, 0),
            *launches,
            plan.Set(_WEDGES, 1),
            *plan.only_if(size.less(self.reaches[0], size.multiply(count, reach)), launches),
        )
        return [depth, bands, *binding, plan.Loop(group, size.ceil_divide(flow.steps, depth.variable), body)]

    def _launches(self, bands: Size, count: Size) -> Sequence[plan.Step]:
        """It works within the cache, so unlike a map it gains from wider vectors."""
        emitter, self.buffers = self.emitter, self._spare_buffers()
        lanes = [emitter.lanes_for(work) for work in self.works]
        if emitter.costs.lanes not in lanes:
            self.work.versions = tuple(Level)
            return [self._launch(bands, count, lanes)]
        return emitter.at_full_width(
            self.work, lambda full: [self._launch(bands, count, [max(n, full) for n in lanes])]
        )

    def _launch(self, bands: Size, count: Size, lanes: Sequence[int]) -> plan.Launch:
        """`count` steps on one band's trapezoid, or on the wedge around its first slab. At each position of
        the front, every step does one slab."""
        emitter, work, code = self.emitter, self.work, self.emitter.code()
        height, slab_rows, steps = map(code.size, (self.height, size.multiply(*self.inner), count))
        instance, band = divided(TASK, code.size(bands))
        top, bottom = (apply("quotient", (band + k) * height, code.size(bands)) for k in (0, 1))
        is_wedge, first_step = code.size(_WEDGES).differs(0), code.size(self.flow.counter)
        # A field too low for its wedges gets one step at a time, and each kernel waits for the last to end.
        is_low, insets = (
            height < 2 * (self.reach - self.reaches[0]),
            itertools.accumulate([0, *self.reaches[1:]]),
        )
        fronts = bottom - top + select(is_low, height * (len(self.works) - 1), 0)
        with (
            code.loop(0, select(is_wedge, steps * (2 * self.reach), fronts)) as front,
            code.loop(0, steps) as step,
        ):
            self._choose_buffers(code, first_step + step)
            for number, (each, first_inset) in enumerate(zip(self.works, insets, strict=True)):
                inset = select(is_low, 0, step * self.reach + first_inset)
                position = top + front - select(is_low, height * number, inset)
                is_within = (position >= top + inset) & (position < bottom)
                with code.when(select(is_wedge, position < top + inset, is_within) & ~(is_low & is_wedge)):
                    # The first band's wedge wraps around to the field's end.
                    first = (
                        instance * height + select(position < 0, position + height, position)
                    ) * slab_rows
                    with code.loop(first, first + slab_rows) as row:
                        ends = volume_reach(each) > 0
                        emitter.row(code, each, row, code.size(0), code.size(each.last), lanes[number], ends)
        tasks = size.select(size.less(0, work.rows), size.multiply(plan.BATCH, bands), 0)
        return emitter.launch(code, "sweep", tasks, like=work)

    def _choose_buffers(self, code: Code, step: Node) -> None:
        """Only the first step reads the initial values, and only the last writes the result. Those between
        use two buffers of their own, which unlike the caller's are aligned."""
        flow, is_odd = self.flow, (step & 1).differs(0)
        for variable, (even, odd) in zip(flow.variables, self.buffers, strict=True):
            read, written = code.chosen(is_odd, even, odd), code.chosen(is_odd, odd, even)
            code.rebind(variable.current, code.chosen(step.equal(0), variable.current, read))
            code.rebind(
                variable.following,
                code.chosen(step.equal(code.size(flow.steps) - 1), variable.following, written),
            )
        code.bound[flow.counter] = step

    def _spare_buffers(self) -> list[list[Buffer]]:
        return [
            [self._staggered(variable.value, 2 * k + n, size.less(1 + n, self.flow.steps)) for n in (0, 1)]
            for k, variable in enumerate(self.flow.variables)
        ]

    def _staggered(self, like: Node, number: int, when: Size) -> Buffer:
        storage = self.flow.storage
        offset, dtype = number * STAGGER_BYTES % 4096, storage.homes[like].dtype
        count = size.add(size.multiply(self.height, self.slab, when), offset // dtype.size)
        memory = storage.reserve(count, dtype, storage.instances_of(like))
        storage.plan.prepare.append(start := storage.name(size.add(memory.address, offset)))
        return replace(memory, address=start.variable)

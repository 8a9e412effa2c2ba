"""Several steps of a stencil in one pass over memory.

The field is cut into bands along its first axis. In a first launch each band goes through the steps
on a trapezoid, which narrows by the stencil's reach at each step. A second fills the wedges that are
left between the bands. Within both, each step follows the one before by just that reach, so the few
rows in use stay in the cache. Nothing is computed twice, and two buffers for each variable suffice.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kairo_plugins.kernels.stencil.neighbours import reach_of, volume_reach
from kairo_tool.api import (
    TASK,
    Anywhere,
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

MOST_STEPS = 16
STAGGER_BYTES = 17 * CpuCosts.cache_line
"""Between the buffers' offsets in a page. Rows of 2 ** n bytes would else all compete for the same sets."""
_WEDGES = "$wedges"


class Sweep(Kernel[CpuEmitter]):
    """For a flow whose every step is one map over a field."""

    processors = ("cpu",)

    def flow_steps(self, emitter: CpuEmitter, flow: Flow) -> Sequence[plan.Step] | None:
        bodies, carried = flow.plain_bodies() or [], [variable.value for variable in flow.variables]
        if len(bodies) != 1 or bodies[0].timing or any(value.space != bodies[0].space for value in carried):
            return None
        work, reads = Compute(emitter.storage, bodies[0]), emitter.storage.fusion.reads(bodies[0])
        reads_anywhere = any(value in carried and isinstance(access, Anywhere) for value, access in reads)
        # Several steps of a plane fit the cache, but seldom those of a volume.
        if (
            not work.outer
            or reads_anywhere
            or volume_reach(work) > 1
            or (flow.leapfrogs and len(work.outer) > 1)
        ):
            return None
        return emitter.storage.over(work.body.domain, _Sweep(emitter, flow, work).steps)


@dataclass
class _Sweep:
    emitter: CpuEmitter
    flow: Flow
    work: Compute

    def __post_init__(self) -> None:
        carried = [variable.value for variable in self.flow.variables]
        self.reach = max(
            reach_of((v for v in self.work.nodes if v.operands and v.operands[0] in carried), 0), 1
        )
        self.height, *self.inner = self.work.outer
        self.slab = size.maximum(size.multiply(*self.inner, self.work.columns), 1)
        """The points at one position on the first axis."""

    def steps(self) -> Sequence[plan.Step]:
        flow, storage, reach = self.flow, self.flow.storage, self.reach
        point_bytes = sum(2 * variable.current.dtype.size for variable in flow.variables)
        cached = self.emitter.costs.cached_bytes(3 / 4)
        fitting = size.add(size.floor_divide(cached, size.multiply(self.slab, point_bytes * reach)), -2)
        # Two wedges must not meet, so a band is at least twice as high as one of them reaches.
        most = size.minimum(size.minimum(fitting, MOST_STEPS), size.floor_divide(self.height, 2 * reach))
        depth = storage.name(size.maximum(most, 1))
        worthwhile = size.ceil_divide(
            self.emitter.costs.worth_a_task(instructions=8), size.multiply(self.slab, depth.variable)
        )
        band_height = size.maximum(worthwhile, size.multiply(size.add(depth.variable, -1), 4 * reach))
        bands = storage.name(size.maximum(size.floor_divide(self.height, band_height), 1))

        group, count = (
            f"{flow.counter}.group",
            size.minimum(depth.variable, size.subtract(flow.steps, flow.counter)),
        )
        binding: list[plan.Step] = []
        for variable in flow.variables:
            binding += variable.current.bind(1, variable.initial, variable.initial)
            result = variable.result or storage.scratch(variable.value)
            binding += variable.following.bind(1, result, result)
        launch = self._launch(bands.variable, count)
        body = (
            plan.Set(flow.counter, size.multiply(group, depth.variable)),
            plan.Set(_WEDGES, 0),
            launch,
            plan.Set(_WEDGES, 1),
            replace(launch, tasks=size.select(size.less(1, count), launch.tasks, 0)),
        )
        return [depth, bands, *binding, plan.Loop(group, size.ceil_divide(flow.steps, depth.variable), body)]

    def _launch(self, bands: Size, count: Size) -> plan.Launch:
        """`count` steps on one band's trapezoid, or on the wedge around its first slab. At each position of
        the front, every step does one slab."""
        emitter, work, code = self.emitter, self.work, self.emitter.code()
        height, slab_rows, steps = map(code.size, (self.height, size.multiply(*self.inner), count))
        instance, band = divided(TASK, code.size(bands))
        top, bottom = (apply("quotient", (band + k) * height, code.size(bands)) for k in (0, 1))
        is_wedge, first_step = code.size(_WEDGES).differs(0), code.size(self.flow.counter)
        with (
            code.loop(0, select(is_wedge, steps * (2 * self.reach), bottom - top)) as front,
            code.loop(0, steps) as step,
            code.when((front < step * (2 * self.reach)).equal(is_wedge)),
        ):
            self._choose_buffers(code, first_step + step)
            # The first band's wedge wraps around to the field's end.
            position = top + front - step * self.reach
            first_row = (instance * height + select(position < 0, position + height, position)) * slab_rows
            with code.loop(first_row, first_row + slab_rows) as row:
                lanes, ends = emitter.lanes_for(work), volume_reach(work) > 0
                emitter.row(code, work, row, code.size(0), code.size(work.last), lanes, ends)
        # It works within the cache, so unlike a map it gains from wider vectors.
        work.versions = tuple(Level)
        tasks = size.select(size.less(0, work.rows), size.multiply(plan.BATCH, bands), 0)
        return emitter.launch(code, "sweep", tasks, like=work)

    def _choose_buffers(self, code: Code, step: Node) -> None:
        """Only the first step reads the initial values, and only the last writes the result. Those between
        use two buffers of their own, which unlike the caller's are aligned."""
        flow, is_odd = self.flow, (step & 1).differs(0)
        for k, variable in enumerate(flow.variables):
            even, odd = (
                self._staggered(variable.value, 2 * k + n, size.less(1 + n, flow.steps)) for n in (0, 1)
            )
            read, written = code.chosen(is_odd, even, odd), code.chosen(is_odd, odd, even)
            code.rebind(variable.current, code.chosen(step.equal(0), variable.current, read))
            code.rebind(
                variable.following,
                code.chosen(step.equal(code.size(flow.steps) - 1), variable.following, written),
            )
        code.bound[flow.counter] = step

    def _staggered(self, like: Node, number: int, when: Size) -> Buffer:
        storage = self.flow.storage
        offset, dtype = number * STAGGER_BYTES % 4096, storage.homes[like].dtype
        count = size.add(size.multiply(self.height, self.slab, when), offset // dtype.size)
        memory = storage.reserve(count, dtype, storage.instances_of(like))
        storage.plan.prepare.append(start := storage.name(size.add(memory.address, offset)))
        return replace(memory, address=start.variable)

"""Several steps of a stencil in one pass over memory.

The field is cut into bands along its first axis. In a first launch each band goes through the steps
on a trapezoid, which narrows by the stencil's reach at each step. A second fills the wedges that are
left between the bands. Within both, each step follows the one before by just that reach, so the few
rows in use stay in the cache. Nothing is computed twice, and two buffers for each variable suffice.
"""

from collections.abc import Sequence
from dataclasses import replace

from kairo_plugins.stages.emit.schedule import plan
from kairo_plugins.stages.emit.schedule.flows import Flow
from kairo_plugins.stages.emit.schedule.storage import Buffer, Storage, aim
from kairo_plugins.stages.emit.targets.kernels import Draft, Run
from kairo_tool.api import Node, Size, size

CACHE_BYTES = 384 * 1024
"""Of the second-level cache that most processors have for each core."""
MOST_STEPS = 16
LEAST_BAND_UPDATES = 1 << 17
STAGGER_BYTES = 17 * 64
"""Between the buffers' offsets in a page. Rows of 2 ** n bytes would else all compete for the same sets."""
_WEDGES = "$wedges"


def sweep(draft: Draft, run: Run, lanes: int, flow: Flow, nodes: Sequence[Node]) -> Sequence[plan.Step]:
    job, storage, carried = draft.job, flow.storage, [variable.value for variable in flow.variables]
    shifts = (value for value in nodes if value.op == "shift" and value.operands[0] in carried)
    reach = max([1, *(abs(shift.attributes[0][0]) for shift in shifts)])
    height, *inner = job.outer
    slab = size.maximum(size.multiply(*inner, job.columns), 1)
    point_bytes = sum(2 * variable.current.dtype.size for variable in flow.variables)
    fitting = size.add(size.floor_divide(CACHE_BYTES, size.multiply(slab, point_bytes * reach)), -2)
    # Two wedges must not meet, so a band is at least twice as high as one of them reaches.
    most = size.minimum(size.minimum(fitting, MOST_STEPS), size.floor_divide(height, 2 * reach))
    depth = storage.name(size.maximum(most, 1))
    worthwhile = size.ceil_divide(LEAST_BAND_UPDATES, size.multiply(slab, depth.variable))
    band_height = size.maximum(worthwhile, size.multiply(size.add(depth.variable, -1), 4 * reach))
    bands = storage.name(size.maximum(size.floor_divide(height, band_height), 1))

    group = f"{flow.counter}.group"
    count = size.minimum(depth.variable, size.subtract(flow.steps, flow.counter))
    sizes: dict[str, Size] = {"height": height, "slab_rows": size.multiply(*inner), "bands": bands.variable}
    sizes |= {"reach": reach, "count": count, "wedges": _WEDGES, "last_step": size.add(flow.steps, -1)}
    aiming, routes = _routes(draft, flow, size.multiply(height, slab))
    draft.arguments.size(flow.counter)
    counter = draft.arguments.numbers[flow.counter]
    tasks = size.select(size.less(0, job.rows), size.multiply(plan.BATCH, bands.variable), 0)
    launch = draft.launch(
        "sweep", tasks, sizes, label="sweep", lanes=lanes, run=run, routes=routes, counter=counter
    )
    body = (
        plan.Set(flow.counter, size.multiply(group, depth.variable)),
        plan.Set(_WEDGES, 0),
        launch,
        plan.Set(_WEDGES, 1),
        replace(launch, tasks=size.select(size.less(1, count), launch.tasks, 0)),
    )
    return [depth, bands, *aiming, plan.Loop(group, size.ceil_divide(flow.steps, depth.variable), body)]


def _routes(draft: Draft, flow: Flow, points: Size) -> tuple[list[plan.Step], list[tuple[int, ...]]]:
    """Only the first step reads the initial values, and only the last writes the result. Those between use
    two buffers of their own, which unlike the caller's are aligned. A route is the numbers of four arguments:
    what is read, what is written, and what even steps and odd steps leave."""
    storage, arguments = flow.storage, draft.arguments
    aiming: list[plan.Step] = []
    routes: list[tuple[int, ...]] = []
    for k, variable in enumerate(flow.variables):
        even, odd = (
            _staggered(
                storage, variable.value, size.multiply(points, size.less(1 + n, flow.steps)), 2 * k + n
            )
            for n in (0, 1)
        )
        result = variable.result or storage.scratch(variable.value)
        aiming += [
            *aim(variable.current, 1, variable.initial, even),
            *aim(variable.following, 1, result, even),
        ]
        buffers = (variable.current, variable.following, even, odd)
        for buffer in buffers:
            arguments.pointer(buffer)
            arguments.size(buffer.stride)
        routes.append(tuple(arguments.numbers[buffer.address] for buffer in buffers))
        routes.append(tuple(arguments.numbers[buffer.stride] for buffer in buffers))
    return aiming, routes


def _staggered(storage: Storage, like: Node, points: Size, number: int) -> Buffer:
    offset, dtype = number * STAGGER_BYTES % 4096, storage.homes[like].dtype
    memory = storage.reserve(size.add(points, offset // dtype.size), dtype, storage.instances_of(like))
    storage.plan.prepare.append(start := storage.name(size.add(memory.address, offset)))
    return replace(memory, address=start.variable)
